"""Connectors and operations compiled for use. Each part is compiled when it is first needed."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from functools import cached_property
from typing import Any

from django.conf import settings
from psycopg.conninfo import conninfo_to_dict

from connectors import Driver, Host, JsonObject, Operation, Settings
from connectors.host import LocalTokens, TokenStore
from connectors.kinds import driver_class
from reach_admin import home
from reach_admin.audit.redaction import Paths, compile_paths
from reach_admin.registry.arguments import ArgumentSchema
from reach_admin.registry.models import Connector
from reach_admin.registry.specs import ConnectorSpec, OperationSpec
from reach_admin.registry.validation import validate

_PLAIN_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def gateway_host(*, local: bool, tokens: TokenStore | None = None) -> Host:
    database = {name: str(value) for name, value in conninfo_to_dict(settings.CONNINFO).items()}
    host, port = database.get("host", "localhost"), database.get("port", "5432").partition(",")[0]
    own = None if home.is_embedded() else (host, int(port), database.get("dbname", ""))
    return Host(local, (home.folder(),), own, tokens or LocalTokens())


class Listing:
    """One connector at one revision, with its tools."""

    def __init__(self, row: Connector) -> None:
        self.row = row
        self.name = row.name
        self.team = row.team.name
        self.spec = validate(ConnectorSpec, {**row.definition, "settings": {}})
        self._teams = {self.team, *self.spec.shared_with}
        self._definitions = {
            one.name: one.definition for one in row.operations.all() if one.definition is not None
        }
        self._withheld = {one.name for one in row.operations.all() if one.proposal is not None}

    def reachable_by(self, team: str) -> bool:
        return team in self._teams

    @cached_property
    def driver_class(self) -> type[Driver[Any]]:
        return driver_class(self.row.kind)

    @cached_property
    def settings(self) -> Settings:
        return validate(self.driver_class.settings_model, self.row.unsealed()["settings"], "settings")

    @cached_property
    def defined(self) -> dict[str, Tool]:
        """Every operation, including those that wait for an admin to accept a change."""
        definitions = dict(self._definitions)
        for name in self.spec.builtins:
            generic = asdict(self.driver_class.builtins[name])
            del generic["tagged_when"]
            generic["risk"] = generic["risk"] if generic["effect"] == "write" else None
            definitions[name] = {**generic, **definitions.get(name, {})}
        return {name: Tool(self, name, definition) for name, definition in definitions.items()}

    @cached_property
    def tools(self) -> dict[str, Tool]:
        return {name: tool for name, tool in self.defined.items() if name not in self._withheld}

    def build_driver(self, tokens: TokenStore | None = None) -> Driver[Any]:
        operations = {name: tool.operation for name, tool in self.defined.items()}
        return self.driver_class(self.settings, operations, gateway_host(local=self.row.local, tokens=tokens))


class Tool:
    """One operation of one connector."""

    def __init__(self, listing: Listing, name: str, definition: JsonObject) -> None:
        self.listing = listing
        self.name = name
        self.definition = definition
        self.full_name = f"{listing.name}.{name}"
        self.is_builtin = name in listing.spec.builtins
        # Rules are matched against thousands of tools, so these do not wait for the whole spec.
        self.effect: str = definition.get("effect", "write")
        self.tags: list[str] = list(definition.get("tags", ()))
        self.tagged_when = listing.driver_class.builtins[name].tagged_when if self.is_builtin else {}
        self.high_risk = (definition.get("risk") or ("high" if self.effect == "write" else "low")) == "high"

    @cached_property
    def spec(self) -> OperationSpec:
        return validate(OperationSpec, self.definition)

    @cached_property
    def arguments(self) -> ArgumentSchema:
        return ArgumentSchema(self.spec.input)

    @cached_property
    def sensitive(self) -> Paths:
        return compile_paths(self.spec.sensitive)

    @cached_property
    def operation(self) -> Operation:
        model = None if self.is_builtin else self.listing.driver_class.binding_model
        binding = validate(model, self.spec.binding or {}, "binding") if model else None
        return Operation(self.name, self.spec.effect, self.spec.input, binding)

    @cached_property
    def tool_name(self) -> str:
        """`connector__operation`, with a hash wherever that would be invalid or could be another's name.

        It depends on no other connector, so registering one never renames or captures a tool.
        """
        connector, builtins = self.listing.name, self.listing.spec.builtins
        flat = self.name.replace(".", "_") if self.is_builtin else self.name
        plain = f"{connector}__{flat}"
        taken = not self.is_builtin and any(flat == name.replace(".", "_") for name in builtins)
        if _PLAIN_NAME.fullmatch(plain) and "__" not in f"{connector}_" and not taken:
            return plain
        suffix = hashlib.sha256(self.full_name.encode()).hexdigest()[:8]
        return f"{re.sub(r'[^A-Za-z0-9_-]', '_', plain)[:55]}_{suffix}"


def listings(names: Iterable[str] | None = None) -> dict[str, Listing]:
    rows = Connector.objects.whole()
    return {row.name: Listing(row) for row in (rows if names is None else rows.filter(name__in=names))}


class LazyListings(Mapping[str, Listing]):
    """Every connector, loaded by name as it is asked for, or all at once if they are walked."""

    def __init__(self, expected: Iterable[str] = ()) -> None:
        """Those that are expected to be asked for are loaded together."""
        self._names = set(Connector.objects.values_list("name", flat=True))
        self._loaded = listings(expected)

    def __getitem__(self, name: str) -> Listing:
        if name in self._names and name not in self._loaded:
            self._loaded |= listings([name])
        return self._loaded[name]

    def __iter__(self) -> Iterator[str]:
        if missing := self._names - self._loaded.keys():
            self._loaded |= listings(missing)
        return iter(self._loaded)

    def __len__(self) -> int:
        return len(self._names)
