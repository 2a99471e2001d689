"""The calendar's operations, as a model reads them."""

from connectors import Builtin, JsonObject

DEFAULT_LIMIT = 100


def _time(description: str) -> JsonObject:
    forms = "ISO 8601, such as 2030-01-31T09:00+08:00. Without an offset it is in the calendar's time zone."
    return {"type": "string", "maxLength": 40, "description": f"{description} {forms}"}


BUILTINS = {
    "calendar.list_events": Builtin(
        description=(
            "List the events that overlap a period, earliest first, with each occurrence of a repeating "
            "event. Use it to see what is planned, or to find a free time before creating an event."
        ),
        effect="read",
        input={
            "type": "object",
            "properties": {
                "start": _time("When the period starts: a time, or a date for its midnight."),
                "end": _time("When it ends, not included, at most 366 days on. By default one day on."),
                "limit": {
                    "type": "integer",
                    "minimum": 1,
                    "maximum": 1000,
                    "default": DEFAULT_LIMIT,
                    "description": "The most events to return.",
                },
            },
            "required": ["start"],
            "additionalProperties": False,
        },
    ),
    "calendar.create_event": Builtin(
        description="Add one event to the calendar. Nobody is invited. Returns the event's id.",
        effect="write",
        summary="Add {summary} to the calendar, from {start} to {end}",
        input={
            "type": "object",
            "properties": {
                "summary": {"type": "string", "minLength": 1, "maxLength": 1000, "description": "The title."},
                "start": _time("When it starts: a time, or a date alone for an all-day event."),
                "end": _time(
                    "When it ends. For an all-day event, the date after its last day; one day if left out."
                ),
                "description": {
                    "type": "string",
                    "maxLength": 100_000,
                    "description": "Notes, as plain text.",
                },
                "location": {
                    "type": "string",
                    "maxLength": 1000,
                    "description": "A place or a meeting link.",
                },
            },
            "required": ["summary", "start"],
            "additionalProperties": False,
        },
    ),
}
