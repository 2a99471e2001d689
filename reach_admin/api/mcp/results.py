"""An outcome as the content of a tool result.

Some clients show a model only the text and others only the structured content, so each says everything.
"""

from mcp_types.methods import serialize_server_result
from pydantic import ValidationError

from connectors import Json, JsonObject, jsontext
from reach_admin.gateway.snapshot import Snapshot
from reach_admin.jobs.outcomes import Outcome

_WORTH_SAYING = (
    *("call_id", "expires_at", "payload"),
    *("trimmed", "path", "offset", "total", "page", "pages", "next_page"),
)


def of(outcome: Outcome, snapshot: Snapshot, version: str) -> JsonObject:
    """`content`, and `structuredContent` if there is any."""
    connector, _, operation = (outcome.meta.get("source") or "").partition(".")
    listing = snapshot.listings.get(connector)
    tool = listing.defined.get(operation) if listing else None
    report = _report(outcome, reads=tool is not None and tool.effect == "read")
    error = outcome.error
    upstream = error["details"].get("result") if error and outcome.status == "failed" else outcome.data
    # Any other upstream's data is only data, however much it looks like a tool result.
    if listing and listing.row.kind == "mcp" and _is_tool_result(upstream, version):
        passed = {name: upstream[name] for name in ("content", "structuredContent") if name in upstream}
        if report and not error:
            passed["content"] = [*passed["content"], _text(report)]
            if "structuredContent" in passed:
                passed["structuredContent"] = {**report, "data": passed["structuredContent"]}
        return passed
    data = outcome.data
    if report:
        data = report if data is None else {**report, "data": data}
    return {
        "content": [_text(data)],
        "structuredContent": data if isinstance(data, dict) else {"result": data},
    }


def _report(outcome: Outcome, *, reads: bool) -> JsonObject | None:
    """What a model must know beside the data, unless this is simply the whole result."""
    meta, error = outcome.meta, outcome.error
    confidence = meta.get("confidence", "full")
    if outcome.status == "succeeded" and confidence == "full" and not {"page", "edited"} & meta.keys():
        return None
    report: JsonObject = {"status": outcome.status}
    if error:
        report["error"] = error
    else:
        report["message"] = " ".join(_notes(outcome, reads=reads))
    if confidence != "full":
        report["confidence"] = confidence
    return report | {name: meta[name] for name in _WORTH_SAYING if meta.get(name) is not None}


def _notes(outcome: Outcome, *, reads: bool) -> list[str]:
    meta, notes = outcome.meta, [outcome.message] if outcome.message else []
    confidence = meta.get("confidence")
    if meta.get("edited"):
        notes.append("An approver changed the arguments to those in payload.")
    if outcome.is_open:
        notes.append("Use reach_check_call for that, or reach_cancel_call to withdraw it.")
    if outcome.status == "simulated":
        notes.append("This was a dry run: nothing was sent or changed.")
    if confidence == "fallback":
        notes.append("The usual system failed, so this comes from its stand-in.")
    if page := meta.get("next_page"):
        notes.append(
            f"This result is trimmed. For more, use reach_read_page with this call_id and page {page}."
        )
    elif "page" in meta:
        notes.append("This is the last page.")
    elif cause := meta.get("withheld"):
        notes.append(f"The write was applied, but its result is withheld. {cause}")
    elif meta.get("erased"):
        notes.append("Its result is no longer kept.")
    elif (confidence == "partial" or meta.get("partial")) and reads:
        notes.append("This is only part of the result. Ask for less at a time to see the rest.")
    elif confidence == "partial" and outcome.status == "succeeded":
        notes.append("The write was applied, so do not repeat it. Its result is not available in full.")
    return notes


def _is_tool_result(data: Json, version: str) -> bool:
    """One that this client's revision can read. Any other reaches it as JSON."""
    if not (isinstance(data, dict) and data.keys() <= {"content", "structuredContent", "isError"}):
        return False
    try:
        serialize_server_result(
            "tools/call", version, {"content": data.get("content"), "resultType": "complete"}
        )
    except ValidationError:
        return False
    return isinstance(data.get("structuredContent", {}), dict)


def _text(value: Json) -> JsonObject:
    return {"type": "text", "text": jsontext.as_text(value)}
