import json
import re

import jsonschema_rs
import pytest

from tests.support.gateway import unique
from tests.support.orders import orders

NOT_AT_THE_TOP = {"allOf", "anyOf", "oneOf", "not", "enum", "$ref"}


def read(description, **fields):
    return {
        "description": description,
        "effect": "read",
        "binding": {"method": "GET", "path": "/x"},
        **fields,
    }


ODD = {
    "type": "object",
    "properties": {"订单号": {"type": "string"}, "ids": {"type": "array"}, "anything": True},
    "allOf": [{"$ref": "#/$defs/base"}],
    "oneOf": [
        {"properties": {"email": {"type": "string"}}, "required": ["email"]},
        {"properties": {"phone": {"type": "string"}}, "required": ["phone"]},
    ],
    "$defs": {"base": {"properties": {"shop": {"type": "string"}}, "required": ["shop"]}},
}
OPERATIONS = {
    "track_parcel": read("Where a shipment is now.", tags=["shipping"]),
    "stock": read("查询商品的库存数量", tags=["shipping", "goods"]),
    "secret_salaries": read("List the salaries of all employees.", tags=["payroll"]),
    "odd.one": read("A | b; `c` <script>" + " long" * 400, input=ODD),
    "x" * 100: read(""),
}


@pytest.fixture(scope="module")
def catalogue(gateway):
    name = gateway.connector(orders(gateway.url, operations=OPERATIONS))
    rules = [{"allow": f"{name}.*"}, {"deny": f"{name}.secret_salaries"}]
    return name, gateway.agent(*rules, {"hold": f"{name}.refund", "when": "payload.amount > 100"})


def operations(agent, **asked):
    return [tool["operation"] for tool in agent.get("/api/tools", **asked).json()["tools"]]


def test_lists_only_what_the_key_may_call(gateway, catalogue):
    name, agent = catalogue
    listed = agent.get("/api/tools").json()
    tools = {tool["operation"]: tool for tool in listed["tools"]}
    assert listed["next"] is None
    assert set(tools) == {"get_order", "refund", *OPERATIONS} - {"secret_salaries"}
    refund = tools["refund"]
    assert (refund["name"], refund["connection"]) == (f"{name}__refund", name)
    assert (refund["effect"], refund["approval"]) == ("write", "sometimes")
    assert refund["input_schema"]["required"] == ["order_id", "amount"]
    assert tools["odd.one"]["description"] == OPERATIONS["odd.one"]["description"]
    assert operations(gateway.key(agent.name, scope=[f"{name}.stock"])) == ["stock"]


@pytest.mark.parametrize("asked", [{}, {"q": "order shipment 库存"}])
def test_pages_cover_the_list_once(gateway, catalogue, asked):
    _, agent = catalogue
    page = agent.get("/api/tools", limit=2, **asked).json()
    seen = page["tools"]
    while page["next"]:
        page = agent.get(page["next"].removeprefix(gateway.url)).json()
        seen += page["tools"]
    assert len(seen) > 2
    assert [tool["operation"] for tool in seen] == operations(agent, **asked)


def test_search_and_groups_keep_to_the_key(catalogue):
    name, agent = catalogue
    assert operations(agent, q="where is my package?")[0] == "track_parcel"
    assert operations(agent, q="这个商品还有多少库存")[0] == "stock"
    assert operations(agent, q="我要退款")[0] == "refund"
    assert operations(agent, q=f"{name}__get_order")[0] == "get_order"
    assert operations(agent, q="salaries") == []
    assert operations(agent, tag="shipping") == ["stock", "track_parcel"]
    assert operations(agent, tag="goods", q="refund") == []
    groups = agent.get("/api/tool-groups").json()["groups"]
    assert groups == [{"tag": "goods", "tools": 1}, {"tag": "shipping", "tools": 2}]
    assert agent.get(f"/api/tools/{name}__secret_salaries").status_code == 404


def test_search_follows_a_change(shop):
    made = shop()
    assert operations(made.agent, q="zeppelin") == []
    made.redefine(read={"description": "Find a zeppelin."})
    assert [operations(made.agent, q="zeppelin") for _ in range(4)] == [["get_order"]] * 4


@pytest.mark.parametrize("form", ["openai", "anthropic"])
def test_formats_keep_to_the_model_apis_rules(catalogue, form):
    tools = catalogue[1].get("/api/tools", format=form).json()["tools"]
    for tool in (one.get("function", one) for one in tools):
        schema = tool.get("parameters") or tool["input_schema"]
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool["name"])
        assert tool["description"]
        assert schema["type"] == "object" and not NOT_AT_THE_TOP & set(schema)
        assert jsonschema_rs.meta.is_valid(schema)
        if form == "openai":
            assert len(tool["description"]) <= 1024
        else:
            assert all(name.isascii() for name in schema["properties"])
        if "odd" in tool["name"]:
            validator = jsonschema_rs.validator_for(schema)
            assert validator.is_valid({"shop": "a", "phone": "1", "订单号": "7", "ids": [1]})
            assert not validator.is_valid({"shop": "a", "订单号": 7})
            assert schema["required"] == ["shop"] and "email; or phone" in schema["description"]
            assert schema["properties"]["ids"]["items"] == {}


@pytest.mark.parametrize(
    ("asked", "status"),
    [({"limit": "0"}, 400), ({"format": "x"}, 400), ({"cursor": "x"}, 400), ({"q": "a" * 10_001}, 413)],
)
def test_bad_parameters_are_named(catalogue, asked, status):
    response = catalogue[1].get("/api/tools", **asked)
    assert (response.status_code, response.json()["status"]) == (status, "invalid")


def test_examples_are_the_agents_own_successes_redacted(gateway, shop, upstream):
    made = shop(write={"sensitive": ["note"]})
    upstream.on("POST /orders/bad/refunds", 400)
    other = gateway.agent({"allow": f"{made.name}.*"}, name=unique("other"))
    other.call(made.write, {"order_id": "theirs", "amount": 1})
    for order_id in ("1", "bad", "2", "2"):
        made.agent.call(made.write, {"order_id": order_id, "amount": 5, "note": "card 4111"})
    path = f"/api/tools/{made.name}__refund"
    examples = made.agent.get(path, examples="true").json()["examples"]
    assert [one["order_id"] for one in examples] == ["2", "1"]
    assert "4111" not in json.dumps(examples)
    assert "examples" not in made.agent.get(path).json()
