from typing import Any

from django.db import models

from connectors import Json, jsontext


class DocumentField(models.Field):
    """JSON kept as text. Unlike jsonb, it keeps the order of keys, which a schema's author chose."""

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: Any) -> Json:
        return None if value is None else jsontext.loads(value.encode())

    def get_prep_value(self, value: Json) -> str | None:
        return None if value is None else jsontext.dumps(value).decode()
