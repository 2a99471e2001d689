"""Any JSON that an agent or an upstream sends can be shown."""

from django.template.loader import render_to_string
from hypothesis import given, settings
from hypothesis import strategies as st

from reach_admin.console.approvals.previews import drawn
from reach_admin.jobs.review import is_invisible

quick = settings(derandomize=True, deadline=None, max_examples=60)
texts = st.text("a <>&\"'\r\n\t\u202e\u200b\u00a0上", max_size=6)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8)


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
