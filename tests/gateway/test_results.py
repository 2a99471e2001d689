import json

import pytest
from aiohttp import web
from hypothesis import example, given, settings
from hypothesis import strategies as st

from reach_admin.gateway.masking import Mask
from reach_admin.gateway.trimming import estimated_tokens, split
from reach_admin.registry.models import Operation
from tests.support.gateway import call_id
from tests.support.orders import orders

DEEP = " | ".join("@" * 110)
PHONE = "13800138000"
ORDER = {"id": 42, "customer": {"name": "买家", "phone": PHONE}}
ROWS = {"count": 300, "rows": [{"id": 10**24 + n, "name": f"订单 {n}"} for n in range(300)]}
VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=5) | st.text('ab\n"中', min_size=100, max_size=500),
    lambda inner: st.lists(inner, max_size=12) | st.dictionaries(st.text(max_size=8), inner, max_size=12),
    max_leaves=40,
)


def joined(first, pages):
    """What a client does to put a trimmed result together again."""
    root, pages = json.loads(json.dumps([[first], pages]))
    for page in pages:
        holder, (*parents, last) = root, [0, *page["path"]]
        for step in parents:
            holder = holder[step]
        if isinstance(page["data"], dict):
            holder[last] |= page["data"]
        else:
            holder[last] = holder[last][: page["offset"]] + page["data"]
    return root[0]


@settings(derandomize=True, max_examples=80, deadline=None)
@given(VALUES, st.integers(50, 200))
@example(["é"] * 200, 50)
def test_pages_fit_and_lose_nothing(value, budget):
    first, cuts, pages = split(value, budget)
    assert joined(first, pages) == value
    assert bool(cuts) == (estimated_tokens(value) > budget)
    assert all(estimated_tokens(part) <= budget for part in [first, *(page["data"] for page in pages)])


def test_a_long_text_is_left_out_whole_and_paged_by_lines():
    text = "".join(f"line {n}\n" for n in range(100))
    first, _, pages = split({"name": "log", "text": text}, 50)
    assert first == {"name": "log", "text": f"[{len(text)} characters, on a later page]"}
    assert all(page["data"].endswith("\n") for page in pages)


def test_masks_reach_into_lists_and_json_carried_as_text():
    masked = Mask(["customer.phone"]).over({"a": [[ORDER]], "text": json.dumps(ORDER), "phone": "kept"})
    assert PHONE not in json.dumps(masked)
    assert masked["phone"] == "kept"
    assert json.loads(masked["text"])["customer"] == {"name": "买家", "phone": "[masked]"}


def test_a_trimmed_result_is_paged_privately_without_another_upstream_call(gateway, shop, upstream):
    upstream.on("GET", ROWS)
    made = shop(read={"result": {"max_tokens": 500}})
    reply = made.get()
    shown = len(reply["data"]["rows"])
    assert reply["data"] == {"count": 300, "rows": ROWS["rows"][:shown]}
    assert reply["meta"]["confidence"] == "partial"
    assert reply["meta"]["trimmed"] == [{"path": ["rows"], "shown": shown, "total": 300}]
    assert made.agent.state(reply)["meta"]["next_page"] == 2

    pages, meta, url = [], reply["meta"], f"/api/calls/{call_id(reply)}/pages/"
    while meta["next_page"]:
        page = made.agent.get(f"{url}{meta['next_page']}").json()
        pages.append({**(meta := page["meta"]), "data": page["data"]})
    assert joined(reply["data"], pages) == ROWS
    assert upstream.count() == 1
    [facts] = gateway.ledger(reply)
    assert facts["tokens_after"] <= 500 < facts["tokens_before"]

    assert gateway.agent({"allow": made.read}).get(f"{url}2").status_code == 404
    for wrong in (f"{url}0", f"{url}{10**30}", "/api/calls/nonsense/pages/2"):
        assert made.agent.get(wrong).status_code == 404
    stored = gateway.sql("SELECT sealed FROM reach_result_page WHERE call_id = %s", call_id(reply))
    assert not any("订单".encode() in sealed for (sealed,) in stored)
    gateway.sql("UPDATE reach_result_page SET expires_at = now() WHERE call_id = %s", call_id(reply))
    assert made.agent.get(f"{url}2").status_code == 404


def test_nothing_is_trimmed_for_rest_unless_configured(gateway, shop, upstream):
    upstream.on("GET", ROWS["rows"] * 10)
    reply = shop().get()
    assert (len(reply["data"]), reply["meta"]["confidence"]) == (3000, "full")
    [facts] = gateway.ledger(reply)
    assert facts["tokens_before"] == facts["tokens_after"] > 10_000


def test_a_masked_field_has_no_other_way_to_the_agent(gateway, shop, upstream):
    upstream.on("GET", ORDER)
    upstream.on("GET /orders/json", lambda _: web.json_response({"at": ORDER, "m": f"{PHONE}!"}, status=409))
    upstream.on("GET /orders/text", lambda _: web.Response(text=f"phone {PHONE}", status=409))
    upstream.on("GET /orders/xml", lambda _: web.Response(text=f"<phone>{PHONE}</phone>"))
    result = {
        "select": "{id: id, tel: customer.phone, who: customer.name}",
        "mask": ["customer.phone", "who"],
    }
    made = shop(read={"result": result, "save_as": "order"})

    reply = made.get(session_id="s")
    assert (
        reply["data"] == made.agent.state(reply)["data"] == {"id": 42, "tel": "[masked]", "who": "[masked]"}
    )
    assert made.agent.get("/api/sessions/s").json()["values"] == {"order": reply["data"]}
    for kind in ("json", "text", "xml"):
        failed = made.get(kind)
        assert failed["status"] == "failed"
        assert PHONE not in json.dumps([failed, made.agent.state(failed)])
    assert made.get("json")["error"]["details"]["upstream_body"]["at"]["id"] == 42


def test_a_fallback_meets_the_masks_of_both_operations(gateway, shop, upstream):
    upstream.on("GET /orders/42", 500)
    upstream.on("GET /spare/orders/42", ORDER)
    result = {"select": "{id: id, tel: customer.phone, who: customer.name}", "mask": ["name"]}
    spare = gateway.connector(orders(f"{upstream.url}/spare", read={"result": result}))
    rules = [{"allow": "@.*"}, {"allow": f"{spare}.*"}]
    made = shop(fallback=spare, read={"result": {"mask": ["phone"]}}, rules=rules)
    reply = made.get()
    assert reply["meta"]["confidence"] == "fallback"
    assert (
        reply["data"] == made.agent.state(reply)["data"] == {"id": 42, "tel": "[masked]", "who": "[masked]"}
    )


def test_approvers_and_prechecks_see_what_the_agent_does_not(gateway, shop, upstream):
    upstream.on("GET", ORDER)
    read = {"operation": "get_order", "payload": {"order_id": "{order_id}"}}
    check = {**read, "when": f"result.customer.phone == '{PHONE}'"}
    made = shop(
        read={"result": {"mask": ["phone"]}}, write={"risk": "high", "preview": read, "prechecks": [check]}
    )
    assert gateway.approver.review(made.refund())["preview"] == ORDER


@pytest.mark.parametrize("path", ["rows.phone", "rows.*.phone", "rows.0.phone", "*.phone", "phone"])
def test_a_mask_may_name_a_lists_index_or_leave_it_out(path):
    assert Mask([path]).over({"rows": [{"id": 1, "phone": PHONE}]}) == {
        "rows": [{"id": 1, "phone": "[masked]"}]
    }


@pytest.mark.parametrize(
    "result",
    [
        {"mask": ["rows[].phone"]},
        {"mask": ["$.phone"]},
        *({"select": one} for one in ("", "a[1:].size(@)", DEEP)),
    ],
)
def test_shaping_that_could_never_work_is_refused_when_saved(gateway, upstream, result):
    refused = gateway.admin.post(
        "config", config={"connectors": {"x": orders(upstream.url, read={"result": result})}}
    )
    assert (refused.status_code, "get_order.result" in refused.text) == (422, True)


def test_a_stored_selector_runs_though_it_is_too_deep_to_be_saved(gateway, shop, upstream):
    made = shop(read={"result": {"select": "placeholder"}})
    upstream.on("GET", ORDER)
    stored = Operation.objects.get(connector__name=made.name, name="get_order")
    stored.definition["result"]["select"] = DEEP
    stored.save()
    gateway.switch(f"connectors/{made.name}/breaker", open=False)
    assert made.get()["data"] == ORDER


def test_a_write_succeeds_though_its_result_cannot_be_shaped(shop, upstream):
    select = "abs(customer.phone)"
    upstream.on("GET", ORDER)
    upstream.on("POST", ORDER)
    made = shop(read={"result": {"select": select}}, write={"result": {"select": select}})
    read, write = made.get(), made.refund()
    assert (read["status"], read["error"]["type"]) == ("failed", "connector_misconfigured")
    assert (write["status"], write["data"], write["meta"]["confidence"]) == ("succeeded", None, "partial")
    assert PHONE not in json.dumps([read, write, made.agent.state(write)])


def test_listed_choices_mark_the_agent_and_keep_their_sensitive_values(gateway, shop, upstream):
    upstream.on("GET", [{"phone": PHONE}])
    choices = {"note": {"operation": "get_order", "payload": {"order_id": "1"}, "select": "[].phone"}}
    rules = [{"allow": "@.*"}, {"hold": "@.refund", "when": "read_untrusted"}]
    made = shop(read={"sensitive": ["phone"]}, write={"choices": choices}, rules=rules, untrusted=True)
    refused = made.agent.call(made.write, {"order_id": "42", "amount": 1, "note": "other"})
    assert refused["error"]["details"]["choices"] == [PHONE]
    assert (PHONE in json.dumps(gateway.ledger(refused)), made.refund()["status"]) == (
        False,
        "pending_approval",
    )
