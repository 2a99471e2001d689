"""Declared arguments whose header or parameter the connector fills itself, as imported ones often are."""

from connectors.errors import InvalidArguments
from connectors.http import styles
from connectors.http.plan import FixedNames, folded
from connectors.http.route import Route
from connectors.http.settings import HttpSettings
from connectors.jsontext import Json, JsonObject


class Overruled:
    def __init__(self, route: Route, settings: HttpSettings, fixed: FixedNames) -> None:
        self._schema = route.operation.input
        self._values: dict[str, str | None] = {}
        """The connector's value for each such argument, unless that is a secret."""
        of_auth = settings.auth.header_names() if settings.auth else []
        headers = set(map(folded, (*settings.headers, *route.binding.headers, *of_auth)))
        for argument, slot in route.slots.items():
            in_form = slot.to == "body" and route.binding.encoding in ("form", "multipart")
            if slot.to == "header" and folded(slot.name) in headers:
                configured = settings.headers
            elif (slot.to in ("query", "cookie") or in_form) and slot.name in fixed:
                configured = settings.params
            else:
                continue
            shown = {
                folded(name): item.reference for name, item in configured.items() if item.source == "plain"
            }
            self._values[argument] = shown.get(folded(slot.name))

    def split(self, payload: JsonObject) -> tuple[JsonObject, JsonObject]:
        """The canonical payload, which must still fit the schema, and the arguments that are sent."""
        if not self._values:
            return payload, payload
        required = self._schema.get("required", ())
        for name, value in self._values.items():
            if (
                name not in payload
                or styles.scalar(payload[name]) == value
                or self._is_default(name, payload[name])
            ):
                continue
            # A required credential cannot be left out, nor matched, so whatever stands for it is ignored.
            if value is not None or name not in required:
                advice = "Leave it out." if value is None else f"It is always '{value}'."
                raise InvalidArguments(f"The connector sets '{name}' itself. {advice}", argument=name)
        sent = {name: value for name, value in payload.items() if name not in self._values}
        return {name: value for name, value in payload.items() if name in sent or name in required}, sent

    def _is_default(self, name: str, value: Json) -> bool:
        """The gateway fills defaults in, so one is not the agent's own request for another value."""
        field = self._schema.get("properties", {}).get(name)
        return isinstance(field, dict) and bool(value == field.get("default"))
