"""Tags and filters for every area: `{% load console %}`."""

from datetime import UTC, datetime, timedelta
from typing import Any

from django import forms, template
from django.template.context import Context
from django.templatetags.static import static
from django.utils.html import format_html
from django.utils.safestring import SafeString

from reach_admin.access.actions.credentials import owes_second_factor
from reach_admin.audit.proof.rollups import FAILED, REFUSED
from reach_admin.console import values
from reach_admin.console.frame import Frame
from reach_admin.people.actor import Actor, RoleName
from reach_admin.people.models import User

register = template.Library()
register.filter(values.visible)
register.filter(values.pretty)
register.filter(values.laid_out)

NOTHING = "—"
_TONES = {
    "good": "succeeded live up healthy closed allow allowed active approved accepted verified ok",
    "warn": "pending_approval hold held paused degraded half_open high unknown partial fallback",
    "bad": "failed dead denied deny invalid rejected down open revoked refused error",
    "info": "queued running simulated dry_run shadow write",
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words.split()}
_WORDS = {
    "pending_approval": "Awaiting approval",
    "dead": "Dead letter",
    "high": "High risk",
    "low": "Low risk",
}


@register.simple_tag(takes_context=True)
def page_frame(context: Context) -> Frame | None:
    request = context.get("request")
    if request is None or not isinstance(getattr(request, "user", None), User):
        return None
    if hasattr(request, "actor"):
        return Frame(request.actor, request.path)
    # An error page, which no view has admitted anyone to.
    return None if owes_second_factor(request.user) else Frame(Actor.of(request.user), request.path)


@register.simple_tag
def badge(state: str, words: str = "", tone: str = "") -> SafeString:
    words = words or _WORDS.get(state) or str(state).replace("_", " ").capitalize()
    return format_html('<span class="badge {}">{}</span>', tone or _TONE_OF.get(state, "plain"), words)


@register.simple_tag
def icon(name: str) -> SafeString:
    sheet = static("console/icons.svg")
    return format_html('<svg class="icon" aria-hidden="true"><use href="{}#{}"></use></svg>', sheet, name)


@register.simple_tag
def when(moment: datetime | str | None, style: str = "local") -> str:
    """The script turns it into local time. Hovering shows UTC."""
    if not moment:
        return NOTHING
    utc = (datetime.fromisoformat(moment) if isinstance(moment, str) else moment).astimezone(UTC)
    return format_html(
        '<time datetime="{0}" title="{1}" data-time="{2}">{1}</time>',
        utc.isoformat(timespec="milliseconds"),
        f"{utc:%Y-%m-%d %H:%M:%S} UTC",
        style,
    )


@register.simple_tag
def ago(moment: datetime | str | None) -> str:
    return when(moment, "relative")


@register.simple_tag
def copy(text: object, label: str = "Copy") -> SafeString:
    return format_html(
        '<button type="button" class="button small quiet" data-copy="{}">{}<span>{}</span></button>',
        text,
        icon("copy"),
        label,
    )


@register.simple_tag(takes_context=True)
def live(context: Context, seconds: int = 5) -> SafeString:
    """Attributes for an element whose id names a partial of the page."""
    return format_html(
        'hx-get="{}" hx-trigger="every {}s" hx-swap="outerMorph" data-live',
        context["request"].get_full_path(),
        seconds,
    )


@register.simple_tag
def statuses(group: str) -> str:
    """For the link from a figure to the calls that it counts."""
    return ",".join({"failed": FAILED, "refused": REFUSED}[group])


@register.inclusion_tag("partials/field.html")
def field(bound: forms.BoundField) -> dict[str, Any]:
    return {"field": bound, "checkbox": isinstance(bound.field.widget, forms.CheckboxInput)}


@register.filter
def number(value: float | str | None) -> str:
    return f"{value:,.0f}" if isinstance(value, int | float) else value or NOTHING


@register.filter
def percent(share: float | None) -> str:
    if not isinstance(share, int | float):
        return NOTHING
    return "<0.1%" if 0 < share < 0.001 else f"{share * 100:.1f}".removesuffix(".0") + "%"


@register.filter
def ms(value: float | None) -> str:
    if not isinstance(value, int | float):
        return NOTHING
    for size, unit in ((86_400_000, "d"), (3_600_000, "h"), (60_000, "min"), (1000, "s"), (0, "ms")):
        if abs(value) >= size:
            amount = value / (size or 1)
            return f"{amount:.{1 if amount < 10 else 0}f}".removesuffix(".0") + f"\u00a0{unit}"
    return NOTHING


@register.filter
def duration(value: float | timedelta | None) -> str:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    return ms(seconds * 1000) if isinstance(seconds, int | float) else NOTHING


@register.filter
def short_id(value: object) -> str:
    """The end, because ids that are close in time begin alike."""
    return str(value)[-8:]


@register.filter
def spaced(name: str) -> str:
    return name.replace("_", " ")


@register.filter
def holds(actor: Actor, role: RoleName) -> bool:
    return actor.has_anywhere(role)
