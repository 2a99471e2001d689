"""What agents do. In the console, a call is an admin's "Try"."""

from uuid import uuid4

from connectors import jsontext
from tests.benchmarks.suite.interfaces import CONSOLE, Rest, as_agent
from tests.benchmarks.suite.samples import ROWS, rows, serve_rows
from tests.support import sql_servers
from tests.support.events import Source
from tests.support.orders import ORDER

WHOLE = {"max_tokens": 10**8}
"""Or MCP would trim a large result, and do less than the others."""
WITH_ROWS = {"properties": {"order_id": {"type": "string"}, "rows": ROWS}, "required": ["order_id"]}
WRITE = {"input": WITH_ROWS, "summary": "Refund order {order_id}"}
FOUND = 8


def _data(reply, status="succeeded"):
    assert reply.status == status, reply
    return reply.data


def _tried(site, target, payload, expected):
    path = "/connectors/{}/operations/{}/try".format(*target.split(".", 1))
    form = site.console.form(path, {f"f.{name}": value for name, value in payload.items()})

    def run():
        assert expected in site.console.post(path, form)

    return CONSOLE, run


def read(site, size):
    serve_rows(site.upstream, size)
    shop = site.shop(read={"result": WHOLE})

    def run(caller):
        assert len(_data(caller.call(shop.read, ORDER))["rows"]) == size

    yield from as_agent(shop.agent, run)
    yield _tried(site, shop.read, ORDER, "shipped")


def payload(site, size):
    site.upstream.on("POST", lambda seen: {"rows": seen.body.count(b'"sku"')})
    shop = site.shop(read={"binding": {"method": "POST", "path": "/quotes/{order_id}"}, "input": WITH_ROWS})
    arguments = {**ORDER, "rows": rows(size)}

    def run(caller):
        assert _data(caller.call(shop.read, arguments)) == {"rows": size}

    return as_agent(shop.agent, run)


def shape(site, size):
    serve_rows(site.upstream, size)
    select = "{rows: rows[].{id: id, state: state, phone: customer.phone}}"
    shop = site.shop(read={"result": {"mask": ["customer.phone"], "select": select, **WHOLE}})

    def run(caller):
        given = _data(caller.call(shop.read, ORDER))["rows"]
        assert (len(given), given[-1]["phone"]) == (size, "[masked]")

    yield from as_agent(shop.agent, run)
    yield _tried(site, shop.read, ORDER, "[masked]")


def sensitive(site, size):
    serve_rows(site.upstream, size)
    shop = site.shop(read={"sensitive": ["customer.phone"], "result": WHOLE})

    def run(caller):
        reply = caller.call(shop.read, ORDER)
        assert len(_data(reply)["rows"]) == size
        return reply

    assert "+44" not in str(site.gateway.ledger(run(Rest(shop.agent)).meta["call_id"]))
    return as_agent(shop.agent, run)


def pages(site, size):
    serve_rows(site.upstream, size)
    shop = site.shop(read={"result": {"max_tokens": 2000}})

    def run(caller):
        reply = caller.call(shop.read, ORDER)
        given = _data(reply)["rows"]
        while number := reply.meta["next_page"]:
            reply = caller.page(reply, number)
            given += _data(reply)
        assert len(given) == size

    return as_agent(shop.agent, run)


def sql(site, size):
    with sql_servers.postgres() as server:
        server.run(
            "CREATE TABLE orders AS SELECT n AS id, 'A-' || n AS sku, 'shipped' AS state, now() AS placed_at,"
            f" (n * 1.37)::numeric(10, 2) AS total, md5(n::text) AS note FROM generate_series(1, {size}) n"
        )
        name = site.gateway.connector(
            {
                "kind": "sql",
                "settings": {"url": server.url(), "max_rows": size},
                "builtins": ["sql.query"],
                "operations": {"sql.query": {"result": WHOLE}},
            }
        )
        query = {"sql": "SELECT * FROM orders"}

        def run(caller):
            assert len(_data(caller.call(f"{name}.sql.query", query))["rows"]) == size

        yield from as_agent(site.gateway.agent({"allow": f"{name}.*"}), run)
        yield _tried(site, f"{name}.sql.query", query, "shipped")


def _writing(site, size, status="succeeded", *, route="direct", **options):
    site.upstream.on("POST", {"refunded": True})
    shop, arguments = site.shop(write=WRITE, route=route), {**ORDER, "rows": rows(size)}

    def run(caller):
        sent = site.upstream.count("POST")
        _data(caller.call(shop.write, arguments, idempotency_key=uuid4().hex, **options), status)
        assert site.upstream.count("POST") - sent == (status == "succeeded")

    return as_agent(shop.agent, run)


def write(site, size):
    return _writing(site, size)


def dry_run(site, size):
    return _writing(site, size, "simulated", dry_run=True)


def queued(site, size):
    return _writing(site, size, route="queue", wait=40)


def approve(site, size):
    """The approver uses the admin API, except in the console's column, where the agent uses REST."""
    serve_rows(site.upstream, size)
    site.upstream.on("POST", {"refunded": True})
    preview = {"operation": "get_order", "payload": {"order_id": "{order_id}"}}
    shop = site.shop(write={**WRITE, "risk": "high", "preview": preview})
    arguments = {**ORDER, "rows": rows(size)}

    def by_api(call_id):
        site.person.approve(call_id).raise_for_status()

    def by_console(call_id):
        path = f"/approvals/{call_id}"
        site.console.post(path, site.console.form(path, {"decision": "approve"}))

    def run(caller, decide=by_api):
        held = caller.call(shop.write, arguments, wait=0)
        _data(held, "pending_approval")
        decide(held.meta["call_id"])
        assert _data(caller.wait(held)) == {"refunded": True}

    yield from as_agent(shop.agent, run)
    yield CONSOLE, lambda: run(Rest(shop.agent), by_console)


def session(site, size):
    serve_rows(site.upstream, size)
    site.upstream.on(f"GET /orders/A-{(size - 1) % 500}", {"found": True})
    shop = site.shop(read={"save_as": "order", "result": WHOLE})
    reference = {"order_id": {"$session": f"order.rows.{size - 1}.sku"}}

    def run(caller):
        session_id = uuid4().hex
        _data(caller.call(shop.read, ORDER, session_id=session_id))
        assert _data(caller.call(shop.read, reference, session_id=session_id)) == {"found": True}
        caller.release(session_id)

    return as_agent(shop.agent, run)


def flow(site, size):
    serve_rows(site.upstream, 5)
    shop = site.shop()
    steps = {
        f"s{n}": {"call": shop.read, "payload": {"order_id": f"{{steps.s{n - 1}.id}}"} if n else ORDER}
        for n in range(size)
    }
    chain = {"effect": "read", "binding": {"steps": steps, "returns": {"id": f"{{steps.s{size - 1}.id}}"}}}
    name = site.gateway.connector({"kind": "flow", "operations": {"chain": chain}})

    def run(caller):
        assert _data(caller.call(f"{name}.chain", {}, wait=40)) == {"id": "42"}

    return as_agent(site.gateway.agent({"allow": f"{name}.*"}, {"allow": shop.read}), run)


def events(site, size):
    source = Source(site.gateway)
    bodies, position = [jsontext.as_text({"type": "order.paid", **row}) for row in rows(size)], {}

    def run(caller):
        for body in bodies:
            source.send(uuid4().hex, body=body).raise_for_status()
        polled = _data(caller.call(f"{source.name}.events.poll", {"limit": size, **position}))
        assert len(polled["events"]) == size
        position["cursor"] = polled["cursor"]

    return as_agent(site.gateway.agent(source.rule), run)


def tools(site, size):
    def run(caller):
        assert len(caller.tools()) == size

    return as_agent(site.gateway.agent({"allow": "shop-*.*"}), run)


def find(site, size):
    def run(caller):
        found = caller.find("refund an invoice", FOUND)
        assert [tool["name"].partition("__")[2] for tool in found] == ["refund_invoice"] * FOUND

    def in_console():
        assert "operations/refund_invoice" in site.console.get("/find", q="refund_invoice")

    yield from as_agent(site.gateway.agent({"allow": "shop-*.*"}), run)
    yield CONSOLE, in_console
