"""Turns documents into specs and back, with errors that name the place and never quote a secret."""

from collections.abc import Iterator

from pydantic import BaseModel, ValidationError

from connectors import Json, JsonObject
from connectors.secrets import REVEAL, STORED
from reach_admin.errors import Invalid, Problem

_CAUSES = {
    "extra_forbidden": "there is no such setting",
    "missing": "this is required",
    "model_type": "this should be a mapping of names to values",
    "dict_type": "this should be a mapping of names to values",
}


def validate[Spec: BaseModel](model: type[Spec], document: Json, *place: str | int) -> Spec:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        problems = [
            Problem(
                (*place, *_as_written(one["loc"], document)),
                _CAUSES.get(one["type"]) or _reworded(one["msg"]),
            )
            for one in error.errors(include_input=False)
        ]
        raise Invalid(*problems) from None


def _as_written(location: tuple[str | int, ...], document: Json) -> Iterator[str | int]:
    """Without the steps that pydantic adds for a union's member and for a mapping's key."""
    for part in location:
        is_mapping = isinstance(document, dict)
        if part == "[key]" or (is_mapping and part not in document and part == document.get("type")):
            continue
        yield part
        document = document.get(part) if is_mapping else None


def _reworded(message: str) -> str:
    if message.startswith(r"String should match pattern '^\w[\w-]"):
        return "a name is up to 64 letters, digits, hyphens and underscores, without dots"
    return message.removeprefix("Value error, ")


def public(spec: BaseModel) -> JsonObject:
    """What the admin wrote, with `{stored: true}` for each literal secret."""
    return spec.model_dump(mode="json", exclude_unset=True, by_alias=True)


def revealed(spec: BaseModel) -> JsonObject:
    """The same with the secrets in it. It goes nowhere but into encryption."""
    return spec.model_dump(mode="json", exclude_unset=True, by_alias=True, context=REVEAL)


def with_stored_secrets(document: Json, stored: Json) -> Json:
    """Fill each `{stored: true}` from the same place in the stored document, if it has one."""
    if _is_marker(document):
        return stored if isinstance(stored, dict) and "secret" in stored else document
    if isinstance(document, dict) and isinstance(stored, dict):
        return {name: with_stored_secrets(item, stored.get(name)) for name, item in document.items()}
    return document


def _is_marker(value: Json) -> bool:
    return bool(value == STORED)
