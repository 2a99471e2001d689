"""What a notification says, to a person and to a program."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from django.conf import settings

from connectors import JsonObject
from reach_admin.jobs import summaries
from reach_admin.jobs.models import Job
from reach_admin.jobs.review import made_visible

LONGEST_QUOTE = 400
LINES_IN_A_DIGEST = 10

# Each service has a markup of its own and some cannot escape it, so these become their full-width twins.
_MARKUP = re.compile(r"[<>@*~`\[\]|&#\\$]|(?<![^\W_])_|_(?![^\W_])")
# What mail and chat programs turn into a link unasked: a scheme, a domain, or an IP address.
_LINKS = re.compile(r":(?=/)|(?<=\S)\.(?=[^\W\d])|(?<=\d)\.(?=\d+\.\d)|(?<=[a-zA-Z0-9])[。．｡](?=[a-zA-Z])")
_PLURALS = {
    "call.held": "held",
    "call.reminder": "still waiting",
    "call.unknown": "with an unknown outcome",
    "call.dead": "out of attempts",
}


@dataclass(frozen=True)
class Message:
    title: str
    text: str = ""
    quote: str = ""
    """Words that an agent or an upstream had a hand in."""
    path: str = "/"
    data: JsonObject = field(default_factory=dict)

    @property
    def url(self) -> str:
        return f"{settings.LINK_URL}{self.path}"

    def for_people(self) -> tuple[str, str]:
        """A title and a body, in which the only link is ours."""
        lines = [_quoted(self.quote), plain(self.text), self.url]
        return plain(self.title), "\n".join(filter(None, lines))

    def for_programs(self) -> JsonObject:
        words = {"title": self.title, "text": self.text, "summary": self.quote, "url": self.url}
        return {**self.data, **{name: value for name, value in words.items() if value}}


def plain(text: str) -> str:
    """On one line, with nothing that a service could read as markup or a mention."""
    line = made_visible(" ".join(text.split()))
    return _MARKUP.sub(lambda found: chr(ord(found[0]) + 0xFEE0), line)


def inert(text: str) -> str:
    """Plain, short, and with no link in it."""
    line = plain(text)
    line = line if len(line) <= LONGEST_QUOTE else f"{line[:LONGEST_QUOTE]}…"
    return _LINKS.sub(r"[\g<0>]", line)


def _quoted(text: str) -> str:
    return f"“{inert(text)}”" if text.strip() else ""


def digest(types: Sequence[str], first: Sequence[Message]) -> tuple[str, str]:
    """One message in place of many. `types` has an item for each of them."""
    counts = Counter(_PLURALS.get(one, "alerts") for one in types)
    tally = ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
    lines = [f"{plain(one.title)} {_quoted(one.quote[:100])}".rstrip() for one in first[:LINES_IN_A_DIGEST]]
    if more := len(types) - len(lines):
        lines.append(f"And {more} more.")
    path = "/" if set(counts) == {"alerts"} else "/approvals"
    return f"{len(types)} notifications: {tally}", "\n".join([*lines, f"{settings.LINK_URL}{path}"])


def about_job(type: str, job: Job) -> Message:
    call = f"{job.operation} on {job.connector}"
    waits = f"It waits for {job.waiting_for} until {job.expires_at:%Y-%m-%d %H:%M} UTC."
    title, text = {
        "call.held": (f"Approval needed: {call}", waits),
        "call.reminder": (f"Still waiting for approval: {call}", waits),
        "call.unknown": (f"Outcome unknown: {call}", "It may have been applied. Check, and then settle it."),
        "call.dead": (f"Out of attempts: {call}", "It was not applied. Retry or discard it."),
    }[type]
    summary = summaries.reviews([job])[job.id]["redacted"]["summary"] or ""
    if summary == f"Run {job.connector}.{job.operation}":
        summary = ""
    data = {**_naming(job), "expires_at": job.expires_at.isoformat(timespec="seconds")}
    return Message(
        title, f"The agent {job.agent} made this call. {text}", summary, f"/approvals/{job.id}", data
    )


def outcome_for_agent(job: Job) -> JsonObject:
    """Without the result or the error's words, which only the holder of a live key may read."""
    outcome = job.outcome()
    return {
        **_naming(job),
        "session_id": job.session_id,
        "code": outcome.envelope()["code"],
        "error": outcome.error and {name: outcome.error[name] for name in ("type", "retryable")},
        "url": f"{settings.LINK_URL}/api/calls/{job.id}",
    }


def _naming(job: Job) -> JsonObject:
    return {
        "call_id": str(job.id),
        "trace_id": job.trace_id.hex,
        "status": job.state,
        "agent": job.agent,
        "connection": job.connector,
        "operation": job.operation,
    }
