"""Rows of about 200 bytes, as a business system lists them, and their schema."""

from aiohttp import web

from connectors import jsontext
from tests.benchmarks.history import CITIES, NOTES

_TEXT, _NUMBER = {"type": "string"}, {"type": "number"}
ROWS = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {
            **dict.fromkeys(("sku", "state", "placed_at", "note"), _TEXT),
            **dict.fromkeys(("id", "total"), _NUMBER),
            "customer": {"type": "object", "properties": {"city": _TEXT, "phone": _TEXT}},
        },
    },
}


def rows(count):
    return [
        {
            "id": 100_000 + n,
            "sku": f"A-{n % 500}",
            "state": "shipped",
            "total": round(n * 1.37 % 900, 2),
            "placed_at": f"2027-01-{1 + n % 28:02}T10:{n % 60:02}:00Z",
            "note": NOTES[n % len(NOTES)],
            "customer": {"city": CITIES[n % len(CITIES)], "phone": f"+44 7700 9{n:05}"},
        }
        for n in range(count)
    ]


def serve_rows(upstream, count):
    """Every GET answers with that many, encoded once so that the upstream's own work is not timed."""
    body = jsontext.dumps({"id": "42", "rows": rows(count)})
    upstream.on("GET", lambda _: web.Response(body=body, content_type="application/json"))
