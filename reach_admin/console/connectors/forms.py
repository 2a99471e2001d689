"""The schemas of the forms for a connector and for an operation."""

from typing import Any

from connectors import Driver, JsonObject
from reach_admin.console.connectors import shapes
from reach_admin.console.schemaforms import schema_of, tuned, without
from reach_admin.registry.catalog import Listing
from reach_admin.registry.specs import ConnectorSpec, OperationSpec

MODES = {"live": "Live", "dry_run": "Dry run"}
# Beside the required ones. A driver that is not named here gets the general rule.
_SETTINGS_IN_VIEW = {
    "http": ["auth"],
    "mcp": ["url", "auth"],
    "sql": ["tables", "hidden_columns"],
    "grpc": ["port", "security", "token"],
    "mail": ["port", "security", "sender"],
    "file": ["forbidden_paths"],
    "vector": ["embeddings_url", "embeddings_model", "embeddings_key"],
}
_OPERATION_IN_VIEW = ["name", "description", "effect", "risk", "binding", "input", "resource", "summary"]


def connector_schema(kind: str, driver: type[Driver[Any]], named: JsonObject, *, is_new: bool) -> JsonObject:
    spec = without(schema_of(ConnectorSpec), "kind", "operations", "mode", "shadow")
    settings = schema_of(driver.settings_model)
    if kind in _SETTINGS_IN_VIEW:
        wanted = [*settings.get("required", ()), *_SETTINGS_IN_VIEW[kind]]
        settings = {**settings, "x-basic": [name for name in settings["properties"] if name in wanted]}
    effects = {name: f"{name} ({builtin.effect})" for name, builtin in driver.builtins.items()}
    properties = {
        **({"name": named["name"]} if is_new else {}),
        **spec["properties"],
        "team": named["team"],
        "settings": {
            **settings,
            "title": "",
            "description": "",
            "x-more": "More connection settings",
        },
        "builtins": {
            "title": "Generic operations",
            "description": "They let an agent compose its own requests, within the limits of the connection.",
            "type": "array",
            "items": {"enum": list(effects)},
            "x-labels": effects,
        },
    }
    if is_new:
        properties["mode"] = {
            **schema_of(ConnectorSpec)["properties"]["mode"],
            "enum": list(MODES),
            "x-labels": MODES,
        }
    schema = {
        "properties": properties,
        "required": ["name", "settings"],
        "x-basic": ["name", "description", "settings", *([] if kind == "http" else ["builtins"])],
        "x-more": "Team, limits and resilience",
    }
    if kind == "http":
        schema["x-more"] = "Team, limits, resilience and generic operations"
    unused = [
        name for name, offered in (("builtins", effects), ("settings", settings["properties"])) if not offered
    ]
    return without(schema, *unused)


def operation_schema(listing: Listing, *, is_new: bool, is_builtin: bool) -> JsonObject:
    spec, model = schema_of(OperationSpec), listing.driver_class.binding_model
    reads = {"x-suggestions": [name for name, tool in listing.defined.items() if tool.effect == "read"]}
    name = {
        "type": "string",
        "x-focus": True,
        "description": "A verb and a noun, such as `get_order`. It cannot be changed.",
    }
    others = {"title": "Accept arguments that are not listed", "enum": [True, False], "type": "boolean"}
    properties = {
        **({"name": name} if is_new else {}),
        **spec["properties"],
        "binding": _binding_schema(listing.row.kind, schema_of(model)) if model else {},
        "input": {
            "x-open": True,
            "title": "",
            "x-basic": ["_fields"],
            "x-more": "Other arguments",
            "properties": {
                "_fields": {**shapes.fields_schema(noun="an argument"), "title": "Arguments"},
                "additionalProperties": others,
            },
        },
        "output": {
            **shapes.shape_schema(),
            "title": "Shape of the result",
            "description": "Shown to agents.",
        },
    }
    schema = tuned(
        {
            "properties": properties,
            "required": ["name"],
            "x-basic": _OPERATION_IN_VIEW,
            "x-more": "Approval, checks, resilience and result",
        },
        {
            "description": {"x-multiline": True},
            "effect": {"x-labels": {"read": "Read", "write": "Write"}},
            "risk": {
                "x-labels": {
                    "": "As usual for its effect",
                    "low": "Low: runs if allowed",
                    "high": "High: always held",
                }
            },
            "prechecks": {"title": "Pre-checks", "x-add": "Add a pre-check"},
            "result": {"title": "Trimming the result"},
            **dict.fromkeys(
                ("preview.operation", "reconcile.operation", "prechecks.*.operation", "choices.*.operation"),
                reads,
            ),
        },
    )
    return without(schema, "effect", "input", "binding") if is_builtin else schema


def _binding_schema(kind: str, binding: JsonObject) -> JsonObject:
    binding = {**binding, "title": "Request", "description": "", "x-open": True}
    if kind == "http":
        return tuned(
            binding,
            {
                "": {
                    "x-sentence": "{method}{path}",
                    "x-basic": [],
                    "x-more": "Encoding, headers and renaming",
                },
                "path": {"x-placeholder": "/orders/{order_id}"},
                "template": {"x-multiline": "code"},
                "arguments": {"title": "Where arguments go"},
                "arguments.*": {"x-sentence": "to {to} as {name}", "x-basic": [], "x-more": "Style"},
            },
        )
    if kind == "flow":
        step = {"x-sentence": "calls {call} when {when}", "x-basic": ["payload"], "x-more": "Order"}
        return tuned(
            binding,
            {
                "": {"title": ""},
                "steps": {"x-add": "Add a step"},
                "steps.*": step,
                "steps.*.call": {"x-placeholder": "connector.operation"},
                "steps.*.when": {"x-placeholder": "always"},
                "steps.*.payload": {"title": "Arguments", "x-add": "Add a value"},
            },
        )
    return tuned(binding, {"sql": {"x-multiline": "code"}}) if kind == "sql" else binding
