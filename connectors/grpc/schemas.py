"""Methods as operations, with a JSON schema of each request message.

A value has one spelling (the field's name in the .proto, an enum's name, an integer as a number), so
that a rule on it cannot be passed by another that protobuf's JSON mapping would also accept.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from google.protobuf.descriptor import FieldDescriptor, MethodDescriptor
from google.protobuf.descriptor_pb2 import MethodOptions

from connectors import JsonObject
from connectors.grpc.catalog import Catalog


def _integer(minimum: int, maximum: int) -> JsonObject:
    return {"type": "integer", "minimum": minimum, "maximum": maximum}


_SCALARS: dict[int, JsonObject] = {
    FieldDescriptor.CPPTYPE_INT32: _integer(-(2**31), 2**31 - 1),
    FieldDescriptor.CPPTYPE_INT64: _integer(-(2**63), 2**63 - 1),
    FieldDescriptor.CPPTYPE_UINT32: _integer(0, 2**32 - 1),
    FieldDescriptor.CPPTYPE_UINT64: _integer(0, 2**64 - 1),
    FieldDescriptor.CPPTYPE_DOUBLE: {"type": "number"},
    FieldDescriptor.CPPTYPE_FLOAT: {"type": "number"},
    FieldDescriptor.CPPTYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.CPPTYPE_STRING: {"type": "string"},
}
_BYTES = {"type": "string", "contentEncoding": "base64", "pattern": "^[A-Za-z0-9+/]*={0,2}$"}
_SPECIAL: dict[str, JsonObject] = {
    "google.protobuf.Timestamp": {
        "type": "string",
        "format": "date-time",
        "examples": ["2030-01-31T09:00:00Z"],
    },
    "google.protobuf.Duration": {"type": "string", "pattern": r"^-?[0-9]+(\.[0-9]{1,9})?s$"},
    "google.protobuf.FieldMask": {"type": "string", "examples": ["status,shippingAddress.city"]},
    "google.protobuf.Struct": {"type": "object", "additionalProperties": True},
    "google.protobuf.ListValue": {"type": "array", "items": {}},
    "google.protobuf.Value": {},
    "google.protobuf.Any": {
        "type": "object",
        "properties": {"@type": {"type": "string", "examples": ["type.googleapis.com/package.Message"]}},
        "required": ["@type"],
        "additionalProperties": True,
    },
}


def operation_name(method: str) -> str:
    """No protobuf name holds a hyphen, so two methods never share a result."""
    name = method.replace(".", "-").replace("/", "-")
    return name if len(name) <= 64 else f"{name[-55:]}-{hashlib.sha256(method.encode()).hexdigest()[:8]}"


def is_unary(method: MethodDescriptor) -> bool:
    return not (method.client_streaming or method.server_streaming)


def is_wrapper(message: Any) -> bool:
    return bool(message.file.name == "google/protobuf/wrappers.proto")


def is_special(message: Any) -> bool:
    """Whether its JSON is something other than an object of its fields."""
    return message.full_name in _SPECIAL or is_wrapper(message)


def is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def as_operations(catalog: Catalog) -> dict[str, JsonObject]:
    return {
        operation_name(path): {
            "description": catalog.comments.get(method.full_name) or f"Call the gRPC method {path}.",
            "effect": "write",
            "risk": "high",
            "tags": [],
            "binding": {"method": path, "annotations": _annotations(method.GetOptions())},
            "input": _Schema(catalog.comments).of_request(method.input_type),
        }
        for path, method in catalog.methods.items()
        if is_unary(method)
    }


def _annotations(options: MethodOptions) -> JsonObject:
    hints: JsonObject = {"deprecated": True} if options.deprecated else {}
    if options.idempotency_level:
        hints["idempotency_level"] = MethodOptions.IdempotencyLevel.Name(options.idempotency_level)
    return hints


class _Schema:
    """Each nested message is written once under `$defs`, so recursion ends and size stays linear."""

    def __init__(self, comments: Mapping[str, str]) -> None:
        self._comments = comments
        self._mentioned: list[Any] = []
        self._names: set[str] = set()

    def of_request(self, message: Any) -> JsonObject:
        if is_special(message):
            schema = _closed({"value": self._reference(message)}) | {"required": ["value"]}
        else:
            schema = self._object(message)
        # The list grows while it is walked.
        definitions = {each.full_name: self._object(each) for each in self._mentioned}
        return schema | ({"$defs": definitions} if definitions else {})

    def _object(self, message: Any) -> JsonObject:
        required = [field.name for field in message.fields if field.is_required]
        schema = _closed({field.name: self._field(field) for field in message.fields})
        return schema | ({"required": required} if required else {})

    def _field(self, field: Any) -> JsonObject:
        if is_map(field):
            key, value = (field.message_type.fields_by_name[name] for name in ("key", "value"))
            schema = {"type": "object", "additionalProperties": self._single(value)}
            if key.type != FieldDescriptor.TYPE_STRING:
                pattern = "true|false" if key.type == FieldDescriptor.TYPE_BOOL else "0|-?[1-9][0-9]*"
                schema["propertyNames"] = {"pattern": f"^({pattern})$"}
        elif field.is_repeated:
            schema = {"type": "array", "items": self._single(field)}
        else:
            schema = self._single(field)
        notes = [self._comments[field.full_name]] if field.full_name in self._comments else []
        if field.containing_oneof and len(field.containing_oneof.fields) > 1:
            notes.append(f"Give at most one of {', '.join(f.name for f in field.containing_oneof.fields)}.")
        return schema | ({"description": " ".join(notes)} if notes else {})

    def _single(self, field: Any) -> JsonObject:
        if field.message_type:
            return self._reference(field.message_type)
        if field.enum_type:
            if field.enum_type.full_name == "google.protobuf.NullValue":
                return {"type": "null"}
            # Of aliases for one number, only the first.
            names: dict[int, str] = {}
            for value in field.enum_type.values:
                names.setdefault(value.number, value.name)
            return {"type": "string", "enum": list(names.values())}
        return _BYTES if field.type == FieldDescriptor.TYPE_BYTES else _SCALARS[field.cpp_type]

    def _reference(self, message: Any) -> JsonObject:
        if is_wrapper(message):
            return self._single(message.fields_by_name["value"])
        if message.full_name in _SPECIAL:
            return _SPECIAL[message.full_name]
        if message.full_name not in self._names:
            self._names.add(message.full_name)
            self._mentioned.append(message)
        return {"$ref": f"#/$defs/{message.full_name}"}


def _closed(properties: JsonObject) -> JsonObject:
    return {"type": "object", "properties": properties, "additionalProperties": False}
