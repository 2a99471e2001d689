"""The scripted agents. Like any agent, they have only a key and the gateway's address."""

import json
import random
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click
import httpx

from reach_admin.cli.demo.shop import FEATURED_ORDER, ORDERS

Envelope = dict[str, Any]
SUPPORT, REPORTING = "support-agent", "reporting-agent"
TICK = 0.5
TICKS_BETWEEN_SCENES = 6
MOST_SCENES = 1200
"""About an hour's worth, after which the agents only wait for decisions."""
MOST_HELD = 3
# Large refunds have orders to themselves: any other write would change the preview under the approver.
_FOR_LARGE_REFUNDS = range(FEATURED_ORDER, ORDERS.stop, 2)
_FOR_THE_REST = range(ORDERS.start, FEATURED_ORDER)
_REASONS = (
    "It arrived broken, and the customer sent a photo.",
    "The customer was charged for an order that they had cancelled.",
    "客户收到的商品与描述不符，要求全额退款。",
)
_REPORT = "SELECT status, count(*) AS orders, sum(total - refunded) AS revenue FROM orders GROUP BY status"


def say(text: str) -> None:
    click.echo(text, err=True)


class Script:
    def __init__(self, url: str, keys: dict[str, str], *, has_database: bool) -> None:
        self._url, self._keys, self._has_database = url, keys, has_database
        self._http = httpx.Client(base_url=url, timeout=30, trust_env=False)
        self._chance = random.Random(0)
        self._large_refunds = iter(_FOR_LARGE_REFUNDS)
        self._held: dict[str, str] = {}
        """The order of each refund that waits, by call id."""
        self._scenes = 0
        self._session = "ticket-1"
        self._stopped = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._play, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _play(self) -> None:
        self._attempt(self._opening)
        ticks = 0
        while not self._stopped.wait(TICK):
            ticks += 1
            self._attempt(self._report_decisions)
            # Briskly at first, so that the console has something to show.
            if self._scenes < MOST_SCENES and (ticks < 30 or ticks % TICKS_BETWEEN_SCENES == 0):
                self._attempt(self._next_scene)

    def _attempt(self, part: Callable[[], object]) -> None:
        # The gateway may be restarting or stopping, and the next tick tries again.
        with suppress(httpx.HTTPError, json.JSONDecodeError):
            part()

    def _opening(self) -> None:
        say(f"The agent {SUPPORT} is at work:")
        self._narrate(f"looks up order {FEATURED_ORDER}", self._on_order("get_order", FEATURED_ORDER))
        self._narrate("refunds 12.00 on order 10021", self._on_order("refund", 10021, amount=12))
        self._narrate("tries to delete order 10022", self._on_order("delete_order", 10022))
        if held := self._large_refund():
            self._narrate(f"asks to refund all of order {FEATURED_ORDER}", held)
            say("\nA refund over 100 needs a person. Sign in as approver and decide:")
            say(f"  {self._url}/approvals/{held['meta']['call_id']}\n")

    def _narrate(self, deed: str, envelope: Envelope) -> None:
        colour = {"succeeded": "green", "pending_approval": "yellow"}.get(envelope["status"], "red")
        say(f"  {deed:<36}{click.style(envelope['status'].replace('_', ' '), fg=colour)}")

    def _report_decisions(self) -> None:
        for call_id, order in list(self._held.items()):
            envelope = self._http.get(f"/api/calls/{call_id}", headers=self._as(SUPPORT)).json()
            if envelope["code"] in (202, 503):
                continue
            del self._held[call_id]
            if envelope["status"] == "succeeded":
                say(f"Approved: the shop has refunded {envelope['data']['amount']:.2f} on order {order}.")
            else:
                say(f"The refund on order {order} ended as {envelope['status']}.")
            say(f"  Sign in as auditor to see the record: {self._url}/audit?q={order}")

    def _next_scene(self) -> None:
        self._scenes += 1
        self._session = f"ticket-{self._scenes + 1}"
        order = self._chance.choice(_FOR_THE_REST)
        scenes: list[Callable[[], object]] = [
            lambda: self._on_order("track_parcel", order),
            self._report,
            lambda: self._on_order("refund", order, "It came a day late.", amount=self._chance.randint(2, 9)),
            self._large_refund,
            lambda: self._on_order("track_parcel", order),
            self._mishap,
        ]
        self._on_order("get_order", order)
        scenes[self._scenes % len(scenes)]()

    def _mishap(self) -> None:
        """Each way in which a call can go wrong, in turn."""
        mishaps: list[Callable[[], object]] = [
            # The first leaves a write for a person to settle, and one of those is enough.
            lambda: self._on_order("resend_receipt", 10003 if self._scenes < 6 else 10004),
            lambda: self._on_order("track_parcel", 10010),
            lambda: self._call(REPORTING, "orders", "refund", {"order_id": "10030", "amount": 5}),
            lambda: self._on_order("get_order", 99999),
            lambda: self._on_order("refund", 10040, amount="all of it"),
            lambda: self._on_order("delete_order", 10050, "The customer asked to be forgotten."),
        ]
        mishaps[self._scenes // 6 % len(mishaps)]()

    def _report(self) -> None:
        self._session = "daily-report"
        if self._has_database:
            self._call(REPORTING, "order-db", "sql.query", {"sql": _REPORT})
        else:
            self._call(REPORTING, "orders", "get_order", {"order_id": str(ORDERS.start)})

    def _large_refund(self) -> Envelope | None:
        if len(self._held) >= MOST_HELD or (number := next(self._large_refunds, None)) is None:
            return None
        order = self._on_order("get_order", number)
        if order["status"] != "succeeded":
            return None
        reason = _REASONS[(number - FEATURED_ORDER) // 2 % len(_REASONS)]
        envelope = self._on_order("refund", number, reason, amount=order["data"]["total"])
        if envelope["status"] == "pending_approval":
            self._held[envelope["meta"]["call_id"]] = str(number)
        return envelope

    def _on_order(self, operation: str, order: int, reason: str | None = None, **arguments: Any) -> Envelope:
        return self._call(SUPPORT, "orders", operation, {"order_id": str(order), **arguments}, reason)

    def _call(
        self, agent: str, connection: str, operation: str, payload: Envelope, reason: str | None = None
    ) -> Envelope:
        body = {
            "connection": connection,
            "operation": operation,
            "payload": payload,
            "session_id": self._session,
        }
        body |= {"reason": reason} if reason else {}
        envelope: Envelope = self._http.post("/api/call", json=body, headers=self._as(agent)).json()
        return envelope

    def _as(self, agent: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._keys[agent]}"}
