"""The schemas of the forms for a connector and for an operation."""

from typing import Any

from connectors import Driver, JsonObject
from connectors.flow import SELECT
from reach_admin.console.connectors import shapes
from reach_admin.console.connectors.common import current_snapshot, tools_of
from reach_admin.console.schemaforms import schema_of, tuned, without
from reach_admin.console.schemaforms.alternatives import any_value
from reach_admin.registry.catalog import Listing, Tool
from reach_admin.registry.specs import ConnectorSpec, OperationSpec, Resilience

MODES = {"live": "Live", "dry_run": "Dry run"}
# Beside the required ones. A driver that is not named here gets the general rule.
_SETTINGS_IN_VIEW = {
    "http": ["auth"],
    "mcp": ["url", "auth"],
    "sql": ["tables", "hidden_columns"],
    "grpc": ["port", "security", "token"],
    "mail": ["port", "security", "sender"],
    "queue": ["queues", "exchanges"],
    "redis": ["prefix"],
    "events": ["hmac", "deliver_to"],
    "file": ["forbidden_paths"],
    "vector": ["embeddings_url", "embeddings_model", "embeddings_key"],
}
# A one-line box would drop the line breaks of a pasted certificate.
_PEM = {"ca_certificate": {"x-multiline": "code"}}
_SETTINGS_LAYOUT: dict[str, dict[str, JsonObject]] = {
    "queue": _PEM,
    "redis": _PEM,
    "events": {
        "deliver_to": {
            "description": "Agents whose callbacks are sent events.",
            "x-add": "Add an agent",
            "x-key": {"x-placeholder": "Agent"},
        },
        "deliver_to.*": {"title": "Types", "x-placeholder": "All types, or one to a line"},
    },
}
_OPERATION_IN_VIEW = ["name", "description", "effect", "risk", "binding", "input", "resource", "summary"]
_OPERATION_NAME = {
    "type": "string",
    "x-focus": True,
    "description": "A verb and a noun, such as `get_order`. It cannot be changed.",
}
WITHOUT_UPSTREAM = ("flow", "events")
_FOR_UPSTREAMS = (
    *("fallback", "probe", "rate_limit"),
    *("preview", "prechecks", "choices", "reconcile", "idempotency_header"),
)
_PAYLOAD = {"title": "Arguments", "x-add": "Add an argument"}
_PLACEHOLDERS = (
    "In a text, `{name}` is an argument of the flow and `{steps.NAME.field}` is from a step's result."
)
_FLOW_VALUE = any_value(
    {
        "title": "Computed",
        "properties": {
            SELECT: {"type": "string", "title": "JMESPath", "x-placeholder": "steps.order.items[0].sku"}
        },
        "required": [SELECT],
        "x-sentence": f"{{{SELECT}}}",
    }
)


def connector_schema(kind: str, driver: type[Driver[Any]], named: JsonObject, *, is_new: bool) -> JsonObject:
    spec = without(schema_of(ConnectorSpec), "kind", "operations", "mode", "shadow")
    settings = tuned(schema_of(driver.settings_model), _SETTINGS_LAYOUT.get(kind, {}))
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
    schema = inheriting(schema, current_snapshot().settings.defaults.resilience)
    return without(schema, *unused, *(_FOR_UPSTREAMS if kind in WITHOUT_UPSTREAM else ()))


def operation_schema(
    listing: Listing, neighbours: list[Listing], *, is_new: bool, is_builtin: bool
) -> JsonObject:
    spec, model = schema_of(OperationSpec), listing.driver_class.binding_model
    kind, others = listing.row.kind, [tool for one in neighbours for tool in tools_of(one).values()]
    properties = {
        **({"name": _OPERATION_NAME} if is_new else {}),
        **spec["properties"],
        "binding": _binding_schema(kind, schema_of(model), others) if model else {},
        "input": shapes.ARGUMENTS,
        "output": shapes.RESULT,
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
            "choices": {
                "title": "Lists of valid values",
                "x-add": "Add a list",
                "x-key": {"x-placeholder": "Argument"},
            },
            "fallback": {
                "x-suggestions": [
                    tool.full_name
                    for tool in others
                    if tool.effect == "read" and tool.name in listing.defined
                ]
            },
            "result": {"title": "Trimming the result"},
        },
    )
    for place in ("preview", "reconcile", "prechecks.*", "choices.*"):
        schema = tuned(schema, _read_layout(listing, place))
    if not is_builtin:
        effects = {"reconcile": "write", "idempotency_header": "write", "fallback": "read"}
        schema = tuned(schema, {name: {"x-when": {"effect": [effect]}} for name, effect in effects.items()})
    schema = without(schema, *_FOR_UPSTREAMS) if kind in WITHOUT_UPSTREAM else schema
    return without(schema, "effect", "input", "binding") if is_builtin else schema


def _read_layout(listing: Listing, place: str) -> dict[str, JsonObject]:
    reads = [name for name, tool in tools_of(listing).items() if tool.effect == "read"]
    return {f"{place}.operation": {"x-suggestions": reads}, f"{place}.payload": _PAYLOAD}


def with_suggestions(schema: JsonObject, listing: Listing, neighbours: list[Listing]) -> JsonObject:
    """For the settings of a connector that exists."""
    if listing.row.kind in WITHOUT_UPSTREAM:
        return schema
    fallback = {"x-suggestions": [one.name for one in neighbours]}
    return tuned(schema, {"fallback": fallback, **_read_layout(listing, "probe")})


def inheriting(schema: JsonObject, resilience: Resilience) -> JsonObject:
    """Blank boxes show what they stand for here, which need not be the built-in values."""
    return tuned(schema, {f"resilience.{name}": {"default": value} for name, value in resilience})


def _counted(entries: JsonObject) -> str:
    return str(len(entries))


def _binding_schema(kind: str, binding: JsonObject, others: list[Tool]) -> JsonObject:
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
                "arguments": {
                    "title": "Where arguments go",
                    "x-part": "fold",
                    "x-gist": _counted,
                    "x-add": "Place an argument",
                },
                "arguments.*": {"x-sentence": "to {to} as {name}", "x-basic": [], "x-more": "Style"},
            },
        )
    if kind == "flow":
        step = {"x-sentence": "calls {call} when {when}", "x-basic": ["payload"], "x-more": "Order"}
        return tuned(
            binding,
            {
                "": {"title": ""},
                "steps": {"x-add": "Add a step", "x-key": {"x-placeholder": "Step name"}},
                "steps.*": step,
                "steps.*.call": {
                    "x-placeholder": "connector.operation",
                    "x-suggestions": [tool.full_name for tool in others if tool.listing.row.kind != "flow"],
                },
                "steps.*.when": {"x-placeholder": "always"},
                "steps.*.payload": {
                    "title": "Arguments",
                    "description": _PLACEHOLDERS,
                    "x-add": "Add a value",
                    "additionalProperties": _FLOW_VALUE,
                },
                "returns": {
                    **_FLOW_VALUE,
                    "title": "Result",
                    "description": "Unless set, every step's result by its name.",
                },
            },
        )
    if kind == "queue":
        said = "Texts may hold placeholders, such as `{order_id}`. Unless set, all the arguments."
        return tuned(binding, {"message": {"description": said}})
    return tuned(binding, {"sql": {"x-multiline": "code"}}) if kind == "sql" else binding
