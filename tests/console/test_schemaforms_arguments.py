"""The form for a call's arguments, which admins try calls in and approvers edit them in."""

from decimal import Decimal

import pytest
from django.test import RequestFactory
from hypothesis import given, settings
from hypothesis import strategies as st

from connectors import jsontext
from reach_admin.console.schemaforms.arguments import ArgumentsForm
from reach_admin.errors import ActionError, Invalid
from tests.support.forms import closed_parts, fields

texts = st.text('a. *<&"\r\n\t\u202e\u200b\u00a0上', max_size=5)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
keys = st.sampled_from(["id", "next", "pay", "tags", "type", "number"]) | texts
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=8)

TEXT = {"type": "string"}
CARD = {"properties": {"type": {"const": "card"}, "number": TEXT}, "required": ["type", "number"]}
BANK = {"properties": {"type": {"const": "bank"}, "iban": TEXT}, "required": ["type"]}
NODE = {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}, "n": {"type": "integer"}}}
ORDER = {
    "properties": {
        "id": {"type": ["integer", "string"], "description": "<script>alert(1)</script>", "x-when": 7},
        "a.b": {"type": "boolean", "default": False},
        "next": {"$ref": "#/$defs/Node"},
        "pay": {"oneOf": [{**CARD, "x-sentence": "{nothing}"}, BANK]},
        "both": {"allOf": [{"$ref": "#/$defs/Node"}, {"properties": {"note": TEXT}}]},
        "tags": {"type": "array", "items": TEXT},
        "free": {},
    },
    "required": ["tags"],
    "$defs": {"Node": NODE},
}


def submitted(schema, payload=None, typed=None, *, opening=(), path="/"):
    """As a browser posts the form, with some parts opened and some fields typed over."""
    browser = RequestFactory()
    requests = [browser.get(path), *(browser.get(path, headers={"X-Form-Part": name}) for name in opening)]
    page = "".join(str(ArgumentsForm(request, schema, payload)) for request in requests)
    return ArgumentsForm(browser.post(path, fields(page, typed)), schema, payload)


@settings(derandomize=True, deadline=None, max_examples=80)
@given(st.dictionaries(keys, values), st.sampled_from([{}, {**ORDER, "required": []}]), st.booleans())
def test_an_untouched_form_gives_the_same_arguments(payload, schema, as_json):
    form = submitted(schema, payload, path="/?json" if as_json else "/")
    assert jsontext.dumps(form.document()) == jsontext.dumps(payload)
    assert not set(str(form)) & set("\u202e\u200b\u00a0")


def test_edits_keep_types_digits_spaces_and_line_endings():
    payload = {
        "id": "7",
        "sum": 1,
        "gift": True,
        "note": "x",
        "text": "a\r\nb",
        "items": [{"n": 1}, {"n": 5}],
    }
    kinds = {"id": "string", "sum": "number", "gift": "boolean", "note": "string", "text": "string"}
    properties = {name: {"type": kind} for name, kind in (kinds | {"limit": "integer"}).items()}
    schema = {"properties": {**properties, "items": {"type": "array", "items": NODE}}}
    typed = {"f.id": " 8", "f.sum": "0.12345678901234567890", "f.gift": "false", "f.note": "", "f.limit": "3"}
    typed |= {"f.text": "a⟦U+000D⟧\r\nc", "f.items": ["1"], "f.items.1.n": "2"}
    assert submitted(schema, payload, typed).document() == {
        "id": " 8",
        "sum": Decimal("0.12345678901234567890"),
        "gift": False,
        "text": "a\r\nc",
        "items": [{"n": 2}],
        "limit": 3,
    }


def test_references_alternatives_and_combinations_have_controls_at_any_depth():
    chain = ["f" + ".next" * depth for depth in range(1, 31)]
    typed = {"f.id": "0", "f.id.0": "1234567890123456789012345", "f.a%2Eb": "false", f"{chain[-1]}.n": "2"}
    typed |= {"f.pay": "card", "f.pay.card.number": "4111", "f.both.n": "1", "f.both.note": "x"}
    typed |= {
        "f.free": "3",
        "f.free.3": ["a", "b"],
        "f.free.3.a": "1",
        "f.free.3.a.1": "5",
        "f.free.3.b": "5",
    }
    form = submitted(ORDER, None, typed, opening=[*chain, "f.pay.card", "f.both"])
    deepest = {"n": 2}
    for _ in chain[1:]:
        deepest = {"next": deepest}
    assert form.document() == {
        "id": 1234567890123456789012345,
        "a.b": False,
        "next": deepest,
        "pay": {"type": "card", "number": "4111"},
        "both": {"n": 1, "note": "x"},
        "free": [5, None],
        "tags": [],
    }
    assert "<script>" not in str(form)
    assert submitted(ORDER, None, fields(form)).document().keys() >= {"next", "pay", "both"}


def test_a_given_value_opens_on_the_shape_that_it_has():
    shapes = [TEXT, {"properties": {"to": TEXT}}, {"properties": {"to": TEXT, "cc": TEXT}}]
    schema = {"properties": {"mail": {"anyOf": shapes}}}
    form = submitted(schema, {"mail": {"to": "a", "cc": "b"}}, {"f.mail.2.cc": "c"})
    assert form.document() == {"mail": {"to": "a", "cc": "c"}}


def test_an_endless_schema_makes_a_small_page():
    again = {"$ref": "#"}
    members = {f"f{n}": again for n in range(30)} | {
        "loop": {"anyOf": [{"$ref": "#/properties/loop"}, again]}
    }
    page = str(submitted({"type": "object", "properties": members, "required": list(members)}))
    assert len(page) < 3_000_000 and closed_parts(page)
    with pytest.raises(ActionError, match="nested too deeply"):
        submitted(ORDER, opening=["f" + ".next" * 500])


def test_mistakes_are_named():
    with pytest.raises(Invalid, match=r"next\.n: this should be a number"):
        submitted(ORDER, None, {"f.next.n": "many"}, opening=["f.next"]).document()
    for text, cause in (("[]", "should be a JSON object"), ("{", "is not JSON"), ("", "is not JSON")):
        with pytest.raises(Invalid, match=cause):
            submitted({}, {"a": 1}, {"f": text}, path="/?json").document()


def test_what_is_ticked_or_emptied_is_sent_as_it_is_shown():
    channels = {"type": "array", "items": {"enum": ["email", "sms"]}, "default": ["email"]}
    notify = {"type": "array", "items": TEXT, "default": ["everyone"]}
    schema = {"properties": {"channels": channels, "notify": notify, "parent": {"type": "null"}}}
    schema["required"] = ["channels"]
    payload = {"channels": ["email", "sms"], "notify": ["sales"]}
    form = ArgumentsForm(RequestFactory().get("/"), schema, payload)
    posted = fields(str(form), None)
    [ticks], [rows] = ([name for name in posted if name.endswith(end)] for end in ("channels", "notify"))
    edited = {name: value for name, value in posted.items() if name != rows} | {ticks: ["email"]}
    sent = ArgumentsForm(RequestFactory().post("/", edited), schema, payload).document()
    assert sent == {"channels": ["email"], "notify": []}


def test_json_keeps_an_invisible_character_apart_from_its_spelling():
    payload = {"real": "\u202e", "spelt": "⟦U+202E⟧"}
    assert submitted({}, payload, path="/?json").document() == payload


def test_an_emptied_object_does_not_run_as_its_default():
    notify = {"type": "object", "properties": {"to": TEXT}, "default": {"to": "everyone"}}
    form = submitted({"properties": {"notify": notify}}, {"notify": {"to": "sales"}}, {"f.notify.to": ""})
    assert form.document() == {"notify": {}}


@pytest.mark.parametrize("items", [TEXT, {"enum": ["a", "b"]}])
def test_an_optional_list_that_cannot_be_empty_is_left_out_once_emptied(items):
    schema, payload = {"properties": {"cc": {"type": "array", "items": items, "minItems": 1}}}, {"cc": ["a"]}
    posted = fields(str(ArgumentsForm(RequestFactory().get("/"), schema, payload)))
    del posted["f.cc"]
    assert ArgumentsForm(RequestFactory().post("/", posted), schema, payload).document() == {}
