"""Usage: python agent.py ORDER_ID shipped|cancelled REASON

Each of the two agents runs this with its own key.
"""

import sys

import agent_reach

order_id, status, reason = sys.argv[1:]
with agent_reach.Client() as client:
    change = client.call("fulfilment", "set_status", {"order_id": order_id, "status": status}, reason=reason)
    if change.pending:
        print(f"Waiting for approval of the call {change.call_id}", flush=True)
        change = client.wait(change)
    print(f"Order {order_id} is {status}." if change.ok else f"Not changed. {change.message}")
