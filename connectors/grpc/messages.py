"""Arguments as protobuf bytes, and replies as JSON."""

from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError, EncodeError
from google.protobuf.message_factory import GetMessageClass

from connectors import BadReply, InvalidArguments, Json, JsonObject
from connectors.grpc.schemas import is_map, is_special, is_wrapper

_LONG = (FieldDescriptor.CPPTYPE_INT64, FieldDescriptor.CPPTYPE_UINT64)


def encode(kind: Any, payload: JsonObject) -> bytes:
    value = payload.get("value") if is_special(kind) else payload
    try:
        message = json_format.ParseDict(value, GetMessageClass(kind)(), descriptor_pool=kind.file.pool)  # type: ignore[arg-type]
        return message.SerializeToString()
    except (json_format.ParseError, EncodeError, TypeError, ValueError) as error:
        raise InvalidArguments(f"The arguments do not fit {kind.full_name}: {error}") from None


def decode(kind: Any, content: bytes) -> Json:
    try:
        value = json_format.MessageToDict(
            GetMessageClass(kind).FromString(content),
            always_print_fields_with_no_presence=True,
            preserving_proto_field_name=True,
            descriptor_pool=kind.file.pool,
        )
    except (DecodeError, json_format.Error, TypeError, ValueError) as error:
        raise BadReply(f"The reply cannot be read as {kind.full_name}: {error}") from None
    return _with_integers(kind, value)


def _with_integers(kind: Any, value: Json) -> Json:
    """The JSON mapping writes 64-bit integers as strings. As numbers, they can be passed back unchanged."""
    if is_wrapper(kind):
        return _single(kind.fields_by_name["value"], value)
    if is_special(kind):
        return value
    for field in kind.fields:
        if field.name not in value or not (field.message_type or field.cpp_type in _LONG):
            continue
        held = value[field.name]
        if is_map(field):
            entry = field.message_type.fields_by_name["value"]
            value[field.name] = {key: _single(entry, item) for key, item in held.items()}
        elif field.is_repeated:
            value[field.name] = [_single(field, item) for item in held]
        else:
            value[field.name] = _single(field, held)
    return value


def _single(field: Any, value: Json) -> Json:
    if field.message_type:
        return _with_integers(field.message_type, value)
    return int(value) if field.cpp_type in _LONG else value
