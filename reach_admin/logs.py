"""Log lines as JSON, so that no text can forge a line, and without what a failure might quote."""

import json
import logging
import re
import traceback
from collections import Counter
from contextvars import ContextVar
from datetime import UTC, datetime
from time import monotonic

trace_id: ContextVar[str | None] = ContextVar("trace_id", default=None)
# Django logs the path of a request that fails, and these paths are credentials.
_LINK = re.compile(r"/(join|reset)/\S+")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "at": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _LINK.sub(r"/\1/...", record.getMessage()),
        }
        if trace := trace_id.get():
            line["trace_id"] = trace
        if left_out := getattr(record, "left_out", 0):
            line["left_out"] = left_out
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's text can quote a credential or an argument, so only its class and path appear.
            line["exception"] = f"{type(error).__module__}.{type(error).__name__}"
            frames = traceback.extract_tb(error.__traceback__)
            line["stack"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
        return json.dumps(line)


class Repeats(logging.Filter):
    """Passes a few lines of one kind a minute, so that an outage cannot flood the log.

    The next one to pass says how many were left out. A call's own lines all pass: its reply points to them.
    """

    A_MINUTE = 3

    def __init__(self) -> None:
        super().__init__()
        self._began_at = monotonic()
        self._passed: Counter[object] = Counter()
        self._left_out: Counter[object] = Counter()

    def filter(self, record: logging.LogRecord) -> bool:
        if trace_id.get():
            return True
        if monotonic() - self._began_at > 60:
            self._began_at, self._passed = monotonic(), Counter()
        error = record.exc_info and record.exc_info[1]
        raised_at = [line for _, line in traceback.walk_tb(error.__traceback__)][-1:] if error else []
        kind = (record.pathname, record.lineno, type(error), *raised_at)
        if self._passed[kind] >= self.A_MINUTE:
            self._left_out[kind] += 1
            return False
        self._passed[kind] += 1
        record.left_out = self._left_out.pop(kind, 0)
        return True
