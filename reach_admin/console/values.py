"""JSON from agents and upstreams, laid out for reading. All of it is escaped, and none of it is left out."""

import re
from collections.abc import Iterable

from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from connectors import Json, JsonObject, jsontext
from reach_admin.jobs.review import made_visible

# Past these, lists and tables are harder to read than JSON, and much slower to draw.
LARGEST_LAID_OUT = 20_000
DEEPEST_LAID_OUT = 3
_SPELT_OUT = re.compile(r"(?:⟦U\+[0-9A-F]{4,6}⟧)+")


def visible(text: object) -> SafeString:
    """With invisible and direction-changing characters spelt out and marked."""
    escaped = escape(made_visible(str(text)))
    return mark_safe(_SPELT_OUT.sub(r'<mark class="invisible">\g<0></mark>', escaped))


def pretty(value: Json) -> SafeString:
    return visible(jsontext.dumps(value, indent=True).decode())


def laid_out(value: Json, room: int = DEEPEST_LAID_OUT) -> SafeString:
    if not (value and isinstance(value, dict | list)):
        if value and isinstance(value, str):
            return format_html('<span class="lines">{}</span>', visible(value))
        return format_html('<code class="literal">{}</code>', pretty(value))
    if not room or len(jsontext.dumps(value)) > LARGEST_LAID_OUT:
        return format_html('<pre class="scroll tall">{}</pre>', pretty(value))
    if isinstance(value, dict):
        pairs = ((visible(name), laid_out(item, room - 1)) for name, item in value.items())
        return format_html(
            '<dl class="facts data">{}</dl>', format_html_join("", "<dt>{}</dt><dd>{}</dd>", pairs)
        )
    if all(item and isinstance(item, dict) and item.keys() == value[0].keys() for item in value):
        return _table(value, room - 1)
    return format_html('<ol class="data">{}</ol>', _each("li", (laid_out(item, room - 1) for item in value)))


def _table(rows: list[JsonObject], room: int) -> SafeString:
    return format_html(
        '<div class="scroll"><table class="data"><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>',
        _each("th", map(visible, rows[0])),
        _each("tr", (_each("td", (laid_out(row[name], room) for name in rows[0])) for row in rows)),
    )


def _each(tag: str, contents: Iterable[SafeString]) -> SafeString:
    return format_html_join("", f"<{tag}>{{}}</{tag}>", zip(contents))
