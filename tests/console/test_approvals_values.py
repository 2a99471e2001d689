"""Any JSON that an agent or an upstream sends can be shown and edited."""

from decimal import Decimal

from django.template.loader import render_to_string
from hypothesis import given, settings
from hypothesis import strategies as st

from connectors import jsontext
from reach_admin.console.approvals.editing import ArgumentsForm
from reach_admin.console.approvals.previews import drawn
from reach_admin.jobs.review import is_invisible

quick = settings(derandomize=True, deadline=None, max_examples=60)
texts = st.text("a <>&\"'\r\n\t\u202e\u200b\u00a0上", max_size=6)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8)


def submitted(payload, schema=None, *, as_json=False, **typed):
    """As a browser posts the form, with some fields typed over."""
    blank = ArgumentsForm(None, payload, schema or {}, as_json=as_json)
    data = {one.name: typed.get(one.label, one.value()).replace("\n", "\r\n") for one in blank}
    return ArgumentsForm(data, payload, schema or {}, as_json=as_json)


@quick
@given(st.dictionaries(texts, values), st.booleans())
def test_an_untouched_form_gives_the_same_arguments(payload, as_json):
    form = submitted(payload, as_json=as_json)
    assert form.is_valid()
    assert jsontext.dumps(form.payload) == jsontext.dumps(payload)


def test_edits_keep_types_digits_and_line_endings():
    payload = {"id": "7", "sum": 1, "gift": True, "note": "x", "text": "a\r\nb", "items": [{"n": 1}]}
    schema = {"properties": {"limit": {"type": "integer"}, "unset": {"type": "string"}}}
    typed = {"id": "8", "sum": "0.12345678901234567890", "gift": "false", "note": "", "limit": "3"}
    form = submitted(payload, schema, **typed, text="a⟦U+000D⟧\nc", **{"items.0.n": "2"})
    assert form.is_valid()
    assert form.payload == {
        "id": "8",
        "sum": Decimal("0.12345678901234567890"),
        "gift": False,
        "text": "a\r\nc",
        "items": [{"n": 2}],
        "limit": 3,
    }


def test_arguments_as_json_must_be_an_object():
    for text, cause in (("[]", "must be a JSON object"), ("{", "is not JSON"), ("", "is not JSON")):
        assert cause in str(submitted({"a": 1}, as_json=True, Arguments=text).errors)


@quick
@given(
    values
    | st.fixed_dictionaries({"diff": values})
    | st.fixed_dictionaries(dict.fromkeys(("columns", "before", "after", "count"), values))
)
def test_any_preview_is_drawn_as_visible_text(preview):
    html = render_to_string("approvals/preview.html", {"preview": drawn(preview)})
    assert not any(map(is_invisible, html))
    assert "<>" not in html and "<<" not in html
