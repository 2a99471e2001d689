"""The configuration as text."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

import yaml
from yaml.representer import SafeRepresenter
from yaml.resolver import Resolver

from connectors import Json, JsonObject, jsontext
from reach_admin.errors import Invalid
from reach_admin.registry import documents

LARGEST = 50 * 2**20


def read(data: bytes) -> JsonObject:
    try:
        document = documents.parse(data, limit=LARGEST, unique_keys=True)
    except ValueError as error:
        raise Invalid(str(error)) from None
    if document is None:
        raise Invalid("the configuration is empty")
    if b"\\u0000" in jsontext.dumps(document).replace(b"\\\\", b""):
        raise Invalid("a name or a value holds a NUL character, which cannot be stored")
    if not isinstance(document, dict):
        raise Invalid("the configuration must be a mapping, with sections such as `connectors` and `agents`")
    return document


def write(document: Json) -> str:
    """As a stream of events: `yaml.dump` first builds an object for every value, at four times the cost."""
    start = (yaml.StreamStartEvent(), yaml.DocumentStartEvent())
    events = chain(start, _events(document), (yaml.DocumentEndEvent(), yaml.StreamEndEvent()))
    return str(yaml.emit(events, Dumper=yaml.CSafeDumper, allow_unicode=True, width=110))


def _events(value: Json) -> Iterator[yaml.Event]:
    if isinstance(value, dict):
        yield yaml.MappingStartEvent(None, None, True)
        for name, item in value.items():
            yield _scalar(name)
            yield from _events(item)
        yield yaml.MappingEndEvent()
    elif isinstance(value, list | tuple):
        yield yaml.SequenceStartEvent(None, None, True)
        for item in value:
            yield from _events(item)
        yield yaml.SequenceEndEvent()
    else:
        yield _scalar(value)


def _has_odd_space(text: str) -> bool:
    """Unquoted, it may be refused as a slip of the keyboard."""
    return "\xa0" in text or "\u3000" in text


@lru_cache(maxsize=1024, typed=True)
def _scalar(value: Json) -> yaml.Event:
    node, is_text = SafeRepresenter().represent_data(value), isinstance(value, str)
    may_be_bare = node.tag == Resolver().resolve(yaml.ScalarNode, node.value, (True, False))
    # PyYAML quotes by YAML 1.1, which would leave bare some texts that 1.2 reads as numbers, such as 1e3.
    quoted = is_text and (value[:1].isdigit() or value[:1] in ("+", "-", ".") or _has_odd_space(value))
    return yaml.ScalarEvent(None, node.tag, (may_be_bare, is_text), node.value, style="'" if quoted else None)
