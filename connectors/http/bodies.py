"""Request bodies. Whatever the encoding, an argument stays a value and never becomes markup."""

import base64
import hashlib
import re
from xml.sax.saxutils import escape

from connectors import placeholders
from connectors.errors import InvalidArguments
from connectors.http import styles
from connectors.jsontext import Json, JsonObject, dumps

CONTENT_TYPES = {
    "json": "application/json",
    "graphql": "application/json",
    "form": "application/x-www-form-urlencoded",
    "multipart": "multipart/form-data",
    "text": "text/plain; charset=utf-8",
    "binary": "application/octet-stream",
    "xml": "application/xml; charset=utf-8",
}

FILE_SCHEMA: JsonObject = {
    "type": "object",
    "properties": {
        "filename": {"type": "string"},
        "content_type": {"type": "string"},
        "text": {"type": "string", "description": "The content, if it is text."},
        "base64": {"type": "string", "description": "The content, if it is not text."},
    },
    "additionalProperties": False,
}
"""The argument that stands for a file."""

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# Parsers turn bare tabs and line breaks into spaces inside an attribute.
_XML_ENTITIES = {'"': "&quot;", "'": "&apos;", "\t": "&#9;", "\n": "&#10;", "\r": "&#13;"}
_IN_QUOTES = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A", "\\": "%5C"})
_MEDIA_TYPE = re.compile(r"[ -~]+")


def xml(template: str, values: JsonObject) -> str:
    return placeholders.fill(template, values, _xml_text)


def _xml_text(value: Json) -> str:
    text = styles.scalar(value)
    if _NOT_IN_XML.search(text):
        raise InvalidArguments("An argument holds a control character, which XML cannot carry.")
    return escape(text, _XML_ENTITIES)


def file_content(name: str, file: Json) -> bytes:
    if isinstance(file, str):
        return file.encode()
    if isinstance(file, dict) and ("text" in file) != ("base64" in file):
        if isinstance(text := file.get("text"), str):
            return text.encode()
        try:
            return base64.b64decode("".join(str(file.get("base64")).split()), validate=True)
        except ValueError:
            raise InvalidArguments(f"The content of '{name}' is not valid base64.", argument=name) from None
    raise InvalidArguments(
        f"The file '{name}' needs its content in either 'text' or 'base64'.", argument=name
    )


def file_part(name: str, file: Json, content_type: str | None) -> bytes:
    about = file if isinstance(file, dict) else {}
    content_type = str(about.get("content_type") or content_type or CONTENT_TYPES["binary"])
    if not _MEDIA_TYPE.fullmatch(content_type):
        raise InvalidArguments(f"The content_type of '{name}' is not a media type.", argument=name)
    return part(name, file_content(name, file), content_type, str(about.get("filename") or name))


def value_part(name: str, value: Json, content_type: str | None) -> bytes:
    if isinstance(value, dict | list):
        return part(name, dumps(value), content_type or CONTENT_TYPES["json"])
    return part(name, styles.scalar(value).encode(), content_type)


def part(name: str, content: bytes, content_type: str | None = None, filename: str | None = None) -> bytes:
    head = f'Content-Disposition: form-data; name="{name.translate(_IN_QUOTES)}"'
    if filename:
        head += f'; filename="{filename.translate(_IN_QUOTES)}"'
    if content_type:
        head += f"\r\nContent-Type: {content_type}"
    return f"{head}\r\n\r\n".encode() + content


def multipart(parts: list[bytes]) -> tuple[bytes, str]:
    """The body and its boundary: a hash of the parts, which they cannot contain and which is repeatable."""
    boundary = hashlib.sha256(b"".join(parts)).hexdigest()[:40]
    line = f"--{boundary}".encode()
    return b"".join(b"%s\r\n%s\r\n" % (line, part) for part in parts) + line + b"--\r\n", boundary
