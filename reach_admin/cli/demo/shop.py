"""The sample shop: an orders API over a SQLite database. It knows nothing of the gateway."""

import hmac
import json
import random
import re
import secrets
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

ORDERS = range(10001, 10201)
FEATURED_ORDER = 10086
Reply = tuple[int, dict[str, Any]]

_SCHEMA = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE orders (
        id INTEGER PRIMARY KEY, item TEXT NOT NULL, city TEXT NOT NULL, phone TEXT NOT NULL,
        status TEXT NOT NULL, total REAL NOT NULL, refunded REAL NOT NULL DEFAULT 0);
    CREATE TABLE refunds (
        id INTEGER PRIMARY KEY, order_id INTEGER NOT NULL REFERENCES orders, amount REAL NOT NULL,
        request_key TEXT UNIQUE);"""
_ITEMS = {
    "Espresso machine": 149.5,
    "Desk lamp": 39.0,
    "紫砂茶壶": 128.0,
    "Wool blanket": 84.0,
    "Mechanical keyboard": 119.0,
    "Cast-iron pan": 45.5,
}
_CITIES = ("Shanghai", "Lisbon", "Nairobi", "Toronto", "深圳", "Melbourne")


def stock(path: Path) -> None:
    chance, items = random.Random(0), list(_ITEMS.items())
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(_SCHEMA)
        for number in ORDERS:
            item, total = items[(number - FEATURED_ORDER) % len(items)]
            status = "delivered" if total > 100 else chance.choice(("paid", "shipped", "delivered"))
            row = (number, item, chance.choice(_CITIES), f"+1-202-555-01{number % 100:02}", status, total)
            database.execute("INSERT INTO orders VALUES (?, ?, ?, ?, ?, ?, 0)", row)


class Shop(ThreadingHTTPServer):
    def __init__(self, database: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.database = database
        self.token = secrets.token_urlsafe(24)
        self.url = f"http://127.0.0.1:{self.server_port}"


@contextmanager
def open_shop(database: Path) -> Iterator[Shop]:
    stock(database)
    with Shop(database) as shop:
        threading.Thread(target=shop.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield shop
        finally:
            shop.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: Shop
    timeout = 10

    def answer(self) -> None:
        status, document = self._route()
        body = json.dumps(document, ensure_ascii=False).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, format: str, *args: Any) -> None:
        """The gateway's ledger is the log."""

    def _route(self) -> Reply:
        if not hmac.compare_digest(
            self.headers.get("Authorization", "").encode(), f"Bearer {self.server.token}".encode()
        ):
            return 401, {"error": "The shop needs its token."}
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/health":
            return 200, {"open": True}
        routes: dict[tuple[str, str], Callable[[sqlite3.Connection, sqlite3.Row], Reply]] = {
            ("GET", ""): self._order,
            ("DELETE", ""): self._delete,
            ("GET", "/tracking"): self._tracking,
            ("POST", "/refunds"): self._refund,
            ("POST", "/receipts"): self._receipt,
        }
        found = re.fullmatch(r"/orders/([^/]+)(.*)", self.path)
        if not found or (self.command, found[2]) not in routes:
            return 404, {"error": "The shop has no such address."}
        with closing(sqlite3.connect(self.server.database)) as database, database:
            database.row_factory = sqlite3.Row
            database.execute("BEGIN" if self.command == "GET" else "BEGIN IMMEDIATE")
            order = database.execute("SELECT * FROM orders WHERE id = ?", [found[1]]).fetchone()
            if order is None:
                return 404, {"error": f"There is no order {found[1]}."}
            return routes[self.command, found[2]](database, order)

    def _order(self, _: sqlite3.Connection, order: sqlite3.Row) -> Reply:
        fields = dict(order)
        customer = {name: fields.pop(name) for name in ("city", "phone")}
        return 200, {**fields, "customer": customer}

    def _delete(self, database: sqlite3.Connection, order: sqlite3.Row) -> Reply:
        database.execute("DELETE FROM orders WHERE id = ?", [order["id"]])
        return 200, {"deleted": order["id"]}

    def _tracking(self, _: sqlite3.Connection, order: sqlite3.Row) -> Reply:
        """The carrier is slow, and down for every seventh parcel."""
        time.sleep(0.02 + order["id"] % 5 * 0.03)
        if order["id"] % 7 == 0:
            return 503, {"error": "The carrier is not answering."}
        return 200, {"tracking_no": f"PKG{order['id'] * 7919}", "status": order["status"]}

    def _refund(self, database: sqlite3.Connection, order: sqlite3.Row) -> Reply:
        amount, key = json.loads(self.body)["amount"], self.headers.get("Idempotency-Key")
        made = database.execute("SELECT id FROM refunds WHERE request_key = ?", [key]).fetchone()
        if made is None:
            left = round(order["total"] - order["refunded"], 2)
            if not 0 < amount <= left:
                return 422, {"error": f"Only {left:.2f} is left to refund on this order."}
            database.execute(
                "UPDATE orders SET refunded = round(refunded + ?, 2) WHERE id = ?", [amount, order["id"]]
            )
            database.execute("INSERT INTO refunds VALUES (NULL, ?, ?, ?)", [order["id"], amount, key])
            made = database.execute("SELECT last_insert_rowid()").fetchone()
        return 201, {"refund_id": made[0], "order_id": order["id"], "amount": amount}

    def _receipt(self, _: sqlite3.Connection, order: sqlite3.Row) -> Reply:
        """The mailer fails for every seventh order, in a way that does not say whether it sent anything."""
        if order["id"] % 7 == 0:
            return 502, {"error": "The mailer timed out."}
        return 202, {"receipt_for": order["id"]}
