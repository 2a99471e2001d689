"""Usage: python agent.py ORDER_ID"""

import sys
from uuid import uuid4

import agent_reach

YUAN_A_DAY = 10


def answer(client: agent_reach.Client, order_id: int, session: str) -> str:
    if client.call("order-records", "find_order", {"order_id": order_id}, session_id=session).data is None:
        return "There is no such order."

    # The session holds the order, so its values need not pass through the agent again.
    parcel = {"tracking_no": {"$session": "order.tracking_no"}}
    shipment = client.call("shipping", "track", parcel, session_id=session).data
    where = f"Your parcel is in {shipment['location']}."
    if not shipment["days_late"]:
        return where

    coupon = client.call(
        "coupons",
        "issue",
        {"customer_id": {"$session": "order.customer_id"}, "amount": YUAN_A_DAY * shipment["days_late"]},
        session_id=session,
        reason=f"Order {order_id} is {shipment['days_late']} days late.",
        idempotency_key=f"late-order-{order_id}",  # Asking twice earns one coupon.
    )
    if coupon.pending:
        return f"{where} A coupon is waiting for approval."
    return f"{where} Here is a coupon for the delay: {coupon.data['code']}."


with agent_reach.Client() as client:
    session = f"ticket-{uuid4()}"
    print(answer(client, int(sys.argv[1]), session))
    client.release(session)
