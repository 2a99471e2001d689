"""Redis holds bytes, and agents read JSON."""

from base64 import b64encode

from connectors import Json, JsonObject


def as_value(stored: bytes | None) -> Json:
    if stored is None:
        return None
    try:
        return stored.decode()
    except UnicodeDecodeError:
        return {"base64": b64encode(stored).decode()}


def as_name(stored: bytes) -> str:
    return stored.decode(errors="backslashreplace")


def as_fields(flat: list[bytes]) -> JsonObject:
    return {as_name(name): as_value(value) for name, value in zip(flat[::2], flat[1::2], strict=True)}
