"""The events of one calendar, over CalDAV."""

from connectors.calendar.driver import CalendarDriver

__all__ = ["CalendarDriver"]
