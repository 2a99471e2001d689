"""The configuration as text."""

import yaml

from connectors import Json, JsonObject
from reach_admin.errors import Invalid
from reach_admin.registry import documents

LARGEST = 50 * 2**20


def read(data: bytes) -> JsonObject:
    try:
        document = documents.parse(data, limit=LARGEST, unique_keys=True)
    except ValueError as error:
        raise Invalid(str(error)) from None
    if not isinstance(document, dict):
        raise Invalid("the configuration must be a mapping, with sections such as `connectors` and `agents`")
    return document


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Json) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    # PyYAML quotes by YAML 1.1, which would leave bare some texts that 1.2 reads as numbers, such as 1e3.
    quoted = text[:1].isdigit() or text[:1] in ("+", "-", ".")
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style="'" if quoted else None)


_Dumper.add_representer(str, _represent_text)


def write(document: Json) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)
