"""The editor of an operation's arguments and result."""

from urllib.parse import quote

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from connectors import jsontext
from reach_admin.console.connectors import shapes
from reach_admin.console.schemaforms import SchemaForm
from reach_admin.errors import Invalid
from tests.support.forms import closed_parts, fields, posted
from tests.support.orders import orders

FORM = {"properties": {"input": shapes.ARGUMENTS, "output": shapes.RESULT}}
FIELDS = "f.input.more.fields"

texts = st.sampled_from(["", "a", " b ", "1", "true", "金额", "x\r\ny", "a.b", "$ref", "type"])
data = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | st.just(0.5) | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=3,
)
types = st.sampled_from(["string", "integer", "number", "boolean", "array", "object", "null"])
plain_keywords = {
    "type": types | st.lists(types, min_size=1, max_size=3, unique=True),
    "$ref": st.sampled_from(["#/$defs/a", "#/definitions/金额", "#", "#/$defs/a/items"]),
    "description": texts,
    "required": st.lists(texts, unique=True, max_size=2),
    "enum": st.lists(data, max_size=2),
    **dict.fromkeys(["default", "const", "minimum", "pattern", "uniqueItems", "examples", "x-own"], data),
}


def some_of(keywords):
    chosen = st.lists(st.sampled_from(list(keywords)), unique=True, max_size=5)
    return chosen.flatmap(lambda names: st.fixed_dictionaries({name: keywords[name] for name in names}))


def holding(inner):
    return some_of(
        plain_keywords
        | dict.fromkeys(["properties", "$defs", "definitions"], st.dictionaries(texts, inner, max_size=2))
        | dict.fromkeys(["anyOf", "oneOf", "allOf", "prefixItems"], st.lists(inner, min_size=1, max_size=2))
        | dict.fromkeys(["items", "additionalProperties", "not"], inner)
    )


schemas = holding(st.recursive(st.booleans() | some_of(plain_keywords), holding, max_leaves=4))


def opened(operation, wanted=lambda name: False):
    """The page, and each wanted part of it as the script would fetch it."""
    pieces = [str(SchemaForm(FORM, operation))]
    for piece in pieces:
        pieces += [
            str(SchemaForm(FORM, operation, part=name)) for name in closed_parts(piece) if wanted(name)
        ]
    return "".join(pieces)


def saved(operation, changes, *parts):
    page = opened(operation) + "".join(str(SchemaForm(FORM, operation, part=name)) for name in parts)
    return SchemaForm(FORM, operation, posted(page, changes)).document()


def without_descriptions(value):
    if isinstance(value, dict):
        return {key: without_descriptions(one) for key, one in value.items() if key != "description"}
    return list(map(without_descriptions, value)) if isinstance(value, list) else value


@settings(derandomize=True, max_examples=40, deadline=None, phases=[Phase.generate])
@given(schemas, st.sampled_from(["input", "output"]))
def test_saving_changes_only_what_was_typed(schema, side):
    operation = {side: schema}
    page = opened(
        operation, lambda name: name.count(".more") < 4 and not name.endswith(("shape.more", "items.more"))
    )
    assert jsontext.dumps(SchemaForm(FORM, operation, posted(page)).document()) == jsontext.dumps(operation)

    described = [name for name in fields(page) if name.endswith(".description") and f"f.{side}" in name]
    # Each item and the shape of unlisted fields have a box even where the schema has neither.
    typed = {name: "New" for name in described if not {"items", "extra_shape"} & set(name.split("."))}
    edited = SchemaForm(FORM, operation, posted(page, typed)).document()
    expected = jsontext.dumps(without_descriptions(operation)).replace(b"true", b"{}")
    assert jsontext.dumps(without_descriptions(edited)).replace(b"true", b"{}") == expected


def test_another_type_drops_the_limits_of_the_old_one_and_nothing_else():
    field = {"type": "string", "maxLength": 5, "enum": ["a"], "examples": ["a"], "description": "Size"}
    operation = {"input": {"properties": {"size": field}}}
    edited = saved(operation, {f"{FIELDS}.0.type": "integer"})["input"]["properties"]["size"]
    assert edited == {"type": "integer", "examples": ["a"], "description": "Size"}
    typed = {f"{FIELDS}.0.more.enum_string": "1\r\ntrue", f"{FIELDS}.0.more.also": "null"}
    edited = saved(operation, typed, f"{FIELDS}.0.more")["input"]["properties"]["size"]
    assert edited == {**field, "type": ["string", "null"], "enum": ["1", "true"]}


def test_a_named_shape_takes_its_references_along_and_cannot_go_while_it_is_used():
    money = {"$ref": "#/$defs/Money"}
    schema = {
        "properties": {"sums": {"items": money, "default": money}},
        "$defs": {"Money": {"type": "number"}},
    }
    assert saved({"input": schema}, {"f.input.more.%24defs.0.name": "Sum"})["input"] == {
        "properties": {"sums": {"items": {"$ref": "#/$defs/Sum"}, "default": money}},
        "$defs": {"Sum": {"type": "number"}},
    }
    assert money == {"$ref": "#/$defs/Money"}
    with pytest.raises(Invalid, match="no named shape 'Money'"):
        saved({"input": schema}, {"f.input.more.%24defs": []})


def test_a_deep_argument_is_built_and_then_tried_in_a_browser(gateway, upstream, admin_page):
    page, name = admin_page, gateway.connector(orders(upstream.url))

    def last(role, label):
        return page.get_by_role(role, name=label, exact=True).last

    def add(button, field, kind):
        last("button", button).click()
        if field:
            page.keyboard.type(field)
        last("combobox", "Type").select_option(kind)

    def details():
        page.locator(".drill > summary:visible").last.click()

    page.goto(f"/connectors/{name}/operations/refund")
    add("Add an argument", "payee", "oneOf")
    details()
    page.evaluate("htmx.ajax('GET', '/status', {source: '#banners'})")  # A poll must not disturb Back.
    add("Add a shape", "", "string")
    add("Add a shape", "", "named")
    last("textbox", "Named shape").fill("客户")
    last("button", "Open").click()
    expect(page.locator(".trail")).to_contain_text("refund客户")
    add("Add a field", "", "integer")
    add("Add a field", "referrer", "named")
    last("textbox", "Named shape").fill("客户")
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.type), dialog.dismiss()))
    last("link", "Cancel").click()
    page.go_back()
    assert asked == ["beforeunload"]
    expect(page.locator(".trail")).to_contain_text("refundpayee")
    last("button", "Save").click()
    expect(page.locator(".trail")).to_contain_text("refund客户")
    expect(page.locator("[aria-invalid=true]")).to_be_focused()
    page.keyboard.type("id")
    last("button", "Save").click()
    expect(page.locator("#toasts")).to_contain_text("Saved")

    schema = gateway.admin.get(f"connectors/{name}").json()["definition"]["operations"]["refund"]["input"]
    customer = {"$ref": "#/$defs/" + quote("客户")}
    assert schema["properties"]["payee"] == {"oneOf": [{"type": "string"}, customer]}
    assert schema["$defs"] == {
        "客户": {"type": "object", "properties": {"id": {"type": "integer"}, "referrer": customer}}
    }

    page.goto(f"/connectors/{name}/operations/refund/try")
    page.get_by_label("order_id").fill("1")
    page.get_by_label("amount").fill("2")
    page.get_by_label("payee").select_option(label="客户")
    for depth in (1, 2):
        page.locator("summary", has_text="referrer").nth(depth - 1).click()
    page.locator("[name='f.payee.1.referrer.referrer.id']").fill("7")
    last("button", "Send").click()
    expect(page.locator("#outcome")).to_contain_text('"referrer": { "referrer": { "id": 7')


def test_two_admins_edit_two_operations_but_not_one(gateway, upstream, web):
    name, client = gateway.connector(orders(upstream.url)), web(gateway.admin)
    pages = {one: client.get(f"/connectors/{name}/operations/{one}").text for one in ("get_order", "refund")}
    statuses = [
        client.post(
            f"/connectors/{name}/operations/{one}", data=fields(pages[one], {"f.description": text})
        ).status_code
        for one, text in (("get_order", "First"), ("refund", "Second"), ("refund", "Third"))
    ]
    stored = gateway.admin.get(f"connectors/{name}").json()["definition"]["operations"]
    assert statuses == [302, 302, 409]
    assert [stored[one]["description"] for one in pages] == ["First", "Second"]
