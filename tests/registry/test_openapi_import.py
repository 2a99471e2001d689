import copy
import json
import re

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from connectors import jsontext
from reach_admin.registry.openapi import MAX_DOCUMENT_BYTES, read_document

STRING = {"type": "string"}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def body(schema, media_type="application/json"):
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


def query(name, schema=STRING, **more):
    return {"name": name, "in": "query", "schema": schema, **more}


def read(paths, schemas=None, **more):
    document = {"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas or {}}} | more
    return read_document(json.dumps(document).encode())


def only(operation, schemas=None, path="/things", method="post", **more):
    imported = read({path: {method: operation}}, schemas, **more)
    assert imported.skipped == []
    [found] = imported.operations.values()
    return found


def fits(operation, payload):
    return jsonschema_rs.validator_for(operation["input"], offline=True).is_valid(payload)


def test_an_operation_is_written_as_in_the_configuration_file():
    order = {
        "type": "object",
        "required": ["id", "sku"],
        "properties": {"id": {"readOnly": True}, "sku": ref("Sku")},
    }
    schemas = {"Order": {"allOf": [order, {"properties": {"note": STRING}}]}, "Sku": STRING}
    operation = {
        "summary": "Order <b>now</b>",
        "description": "a | b; `c`",
        "tags": ["shop"],
        **body(ref("Order")),
    }
    assert only(operation, schemas) == {
        "description": "Order <b>now</b>\n\na | b; `c`",
        "effect": "write",
        "risk": "high",
        "tags": ["shop"],
        "binding": {"method": "POST", "path": "/things"},
        "input": {
            "type": "object",
            "properties": {"sku": STRING, "note": STRING},
            "required": ["sku"],
            "additionalProperties": False,
        },
    }


def test_only_get_and_head_are_reads():
    imported = read({"/a": {method: {} for method in ("get", "head", "options", "query", "delete")}})
    assert [(each["effect"], each["tags"]) for each in imported.operations.values()] == [
        ("read", []), ("read", []), ("write", []), ("write", []), ("write", ["delete"]),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("written", "converted"),
    [
        ({"type": "array", "items": {"enum": ["a"]}, "default": ["a"]}, None),
        (
            {"type": "string", "enum": ["a"], "nullable": True},
            {"type": ["string", "null"], "enum": ["a", None]},
        ),
        ({"nullable": True, "allOf": [ref("Text")]}, {"anyOf": [STRING, {"type": "null"}]}),
        ({"minimum": 0, "exclusiveMinimum": True, "exclusiveMaximum": False}, {"exclusiveMinimum": 0}),
        ({"type": "boolean", "default": "false"}, {"type": "boolean", "default": False}),
        (
            {"type": "string", "enum": [1, True], "default": 1},
            {"type": "string", "enum": ["1", "true"], "default": "1"},
        ),
        ({"type": "integer", "minimum": 1, "default": 0}, {"type": "integer", "minimum": 1}),
        ({**ref("Text"), "type": "object", "description": "Kept."}, {**STRING, "description": "Kept."}),
        ({"format": "duration", "example": "30s"}, {}),
        ({"format": "date", "default": "today"}, {"format": "date"}),
        ({"properties": {"a": {}}, "required": ["b"]}, {"properties": {"a": {}, "b": {}}, "required": ["b"]}),
        ({"type": "array", "enum": ["a"]}, {"type": "array", "items": {"enum": ["a"]}}),
        ({"type": "Long", "x-go-name": "N", "xml": {}}, {"type": "integer"}),
        ({"type": "any", "pattern": "(?<", "maxLength": "many", "$id": "http://other.test/"}, {}),
        ({"properties": {"$ref": STRING, "default": STRING}}, None),
    ],
)
def test_schemas_keep_their_meaning_and_lose_their_mistakes(written, converted):
    operation = only(body({"properties": {"v": written}}), {"Text": STRING})
    assert operation["input"]["properties"]["v"] == (written if converted is None else converted)


@pytest.mark.parametrize(
    ("method", "path"), [("patch", "/a"), ("put", "/a"), ("post", "/a/{id}"), ("post", "/a.update")]
)
def test_an_update_never_resets_a_field_to_its_default(method, path):
    operation = only(body({"properties": {"public": {"default": True}}}), method=method, path=path)
    assert operation["input"]["properties"]["public"] == {"description": "Default: true"}


def test_shared_parameters_are_merged_and_the_operations_own_win():
    item = {
        "parameters": [query("a"), {"$ref": "#/x-shared/0"}],
        "get": {"parameters": [query("a", {"type": "integer"})]},
    }
    [operation] = read({"/p": item}, **{"x-shared": [query("b", required=True)]}).operations.values()
    assert operation["input"]["properties"] == {"a": {"type": "integer"}, "b": STRING}
    assert operation["input"]["required"] == ["b"]


def test_a_schema_that_refers_to_itself():
    node = {
        "type": "object",
        "properties": {"name": STRING, "children": {"type": "array", "items": ref("Node")}},
    }
    operation = only(body(ref("Node")), {"Node": node})
    assert fits(jsontext.loads(jsontext.dumps(operation)), {"children": [{"children": [{"name": "leaf"}]}]})
    assert not fits(operation, {"children": [{"children": [{"name": 1}]}]})


def test_a_parent_that_lists_its_children():
    schemas = {
        "Pet": {"required": ["kind"], "oneOf": [ref("Cat"), ref("Dog")]},
        "Cat": {"allOf": [ref("Pet"), {"required": ["lives"]}]},
        "Dog": {"allOf": [ref("Pet"), {"required": ["tricks"]}]},
    }
    operation = only(body(ref("Pet")), schemas)
    assert fits(operation, {"body": {"kind": "cat", "lives": 9}})
    assert not fits(operation, {"body": {"kind": "cat"}})


def test_schemas_that_go_round_without_reaching_a_value():
    schemas = {
        "A": {"anyOf": [ref("B"), STRING]},
        "B": {"allOf": [ref("C")], "minLength": 1},
        "C": {"anyOf": [ref("A")]},
    }
    assert fits(only(body({"properties": {"v": ref("A")}}), schemas), {"v": "text"})


def test_references_that_multiply_stay_small():
    schemas = {f"T{n}": {"properties": {key: ref(f"T{n + 1}") for key in "abcd"}} for n in range(3000)}
    operation = only(body(ref("T0")), schemas | {"T3000": STRING})
    assert len(jsontext.dumps(operation)) < 300_000
    assert fits(operation, {"a": {"b": {"c": {}}}})


def test_a_small_document_cannot_demand_endless_work():
    paths = {f"/p{n}": {"post": body(ref("Wide"))} for n in range(2000)}
    with pytest.raises(ValueError, match="expand to far more"):
        read(paths, {"Wide": {"enum": ["x" * 1_000_000]}})


def test_names_are_safe_unique_and_repeatable():
    ids = ["list", "list", None, "a.b/c", "x" * 80, "x" * 81, "订单", "get_p2"]
    paths = {f"/p{n}": {"get": {"operationId": each}} for n, each in enumerate(ids)}
    names = list(read(paths).operations)
    assert names[:4] + names[6:] == ["list", "list_get_p1", "get_p2_2", "a_b_c", "get_p6", "get_p2"]
    assert len(names) == 8
    assert all(re.fullmatch("[A-Za-z0-9_-]{1,64}", name) for name in names)
    assert list(read({"/new": {"get": {}}} | paths).operations)[1:] == names


def test_a_bad_reference_costs_one_operation(tmp_path):
    (tmp_path / "other.json").write_text('{"type": "string"}')
    paths = {
        "/broken": {"post": body(ref("Missing"))},
        "/external": {"post": body({"$ref": (tmp_path / "other.json").as_uri()})},
        "/loop": {"post": body(ref("Loop"))},
        "/elsewhere": {"$ref": "paths.yaml#/a"},
        "/trace": {"trace": {}},
        "/fine": {"get": {"responses": {"200": {"$ref": "#/missing"}}}},
    }
    imported = read(paths, {"Loop": {"properties": {"a": ref("Self")}}, "Self": ref("Self")})
    assert list(imported.operations) == ["get_fine"]
    reasons = dict(imported.skipped)
    assert reasons["POST /broken"] == "the reference #/components/schemas/Missing leads nowhere"
    assert "never fetched" in reasons["POST /external"]
    assert "never fetched" in reasons["/elsewhere"]
    assert "back to itself" in reasons["POST /loop"]
    assert "method" in reasons["TRACE /trace"]


@pytest.mark.parametrize(
    ("written", "path", "arguments"),
    [
        ("/a#second", "/a", ["action"]),
        ("/a{?action}", "/a", ["action"]),
        ("/a?action=start", "/a?action=start", []),
        ("/a?action={action}", "/a", ["action"]),
        ("a/:id", "/a/{id}", ["id", "action"]),
        ("/a/{id:[0-9]{2}}:cancel", "/a/{id}:cancel", ["id", "action"]),
        ("/a/{+user.name}", "/a/{user_name}", ["user_name", "action"]),
    ],
)
def test_paths_as_vendors_write_them(written, path, arguments):
    parameters = [{"name": "id", "in": "path"}, query("action", {"enum": ["start", "stop"]})]
    operation = only({"parameters": parameters}, path=written, method="get")
    assert (operation["binding"]["path"], list(operation["input"]["properties"])) == (path, arguments)


def test_agents_are_not_asked_for_credentials_or_the_gateways_headers():
    headers = [
        {"name": name, "in": "header"} for name in ("Authorization", "Content-Length", "X-Key", "X-Tenant")
    ]
    components = {"securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "x-key"}}}
    imported = read({"/a": {"get": {"parameters": headers}}}, components=components)
    assert list(imported.operations["get_a"]["input"]["properties"]) == ["X-Tenant"]
    assert imported.auth == {"type": "api_key", "name": "x-key", "location": "header"}


def test_servers():
    servers = [{"url": "https://{region}.shop.test/v1/", "variables": {"region": {"default": "eu"}}}]
    paths = {
        "/a": {"servers": [{"url": "https://eu.shop.test/v1/beta"}], "get": {}},
        "/b": {"post": {"servers": [{"url": "https://upload.shop.test"}]}},
    }
    imported = read(paths, servers=servers)
    assert (imported.url, imported.servers) == (
        "https://eu.shop.test/v1",
        {"upload.shop.test": "https://upload.shop.test"},
    )
    assert imported.operations["get_a"]["binding"] == {"method": "GET", "path": "/beta/a"}
    assert imported.operations["post_b"]["binding"]["server"] == "upload.shop.test"
    relative = read({"/a": {"get": {}}}, servers=[{"url": "/api"}])
    assert (relative.url, relative.base_path) == (None, "/api")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not an OpenAPI document"),
        (b"<html>Sign in</html>", "not an OpenAPI document"),
        (b"swagger: 1.2", "version 1.2"),
        (b"openapi: 3.1.0\npaths: {}", "no operations"),
        (b'{"openapi": "3.1.0",', "line 1"),
    ],
)
def test_what_is_no_document_is_refused(data, cause):
    with pytest.raises(ValueError, match=cause):
        read_document(data)


def test_an_oversize_document_is_refused():
    with pytest.raises(ValueError, match="larger than"):
        read_document(bytes(MAX_DOCUMENT_BYTES + 1))


FORM = {
    "properties": {
        "file": {"type": "string", "format": "binary"},
        "tags": {"type": "array", "items": ref("Node")},
    }
}
SOUND = {
    "openapi": "3.1.0",
    "info": {"title": "Shop"},
    "servers": [{"url": "https://{host}/v1", "variables": {"host": {"default": "shop.test"}}}],
    "security": [{"login": []}],
    "paths": {
        "/a/{id}": {
            "servers": [{"url": "/v1/beta"}],
            "parameters": [
                {"name": "id", "in": "path", "style": "label", "schema": {"enum": [1], "default": 1}}
            ],
            "post": {"operationId": "a", "tags": ["t"], **body(FORM, "multipart/form-data")},
            "put": {"parameters": [{"name": "f", "in": "formData", "type": "array", "items": STRING}]},
            "patch": {"responses": {"200": {"content": {}}}, **body({"allOf": [ref("Node")]})},
        }
    },
    "components": {
        "securitySchemes": {
            "login": {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "/token"}}}
        },
        "schemas": {
            "Node": {"required": ["n"], "properties": {"n": {"oneOf": [ref("Node"), {"pattern": "a"}]}}}
        },
    },
}
JUNK = [
    None,
    True,
    0,
    -1.5,
    10**30,
    "",
    "\0",
    "{",
    "//[",
    "http://[",
    [],
    [[]],
    [None],
    {},
    {"$ref": 1},
    {"$ref": "#"},
    {"type": {}},
]


def places(node, path=()):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield (*path, key)
        if isinstance(value, dict | list):
            yield from places(value, (*path, key))


def damaged(place, junk):
    node = document = copy.deepcopy(SOUND)
    for key in place[:-1]:
        node = node[key]
    node[place[-1]] = junk
    return json.dumps(document).encode()


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.sampled_from([place for place in places(SOUND) if place[-1] not in ("openapi", "paths", "/a/{id}")]),
    st.sampled_from(JUNK),
)
def test_damage_anywhere_costs_at_most_the_operations_that_it_touches(place, junk):
    imported = read_document(damaged(place, junk))
    assert len(imported.operations) + len(imported.skipped) == 3
    for operation in imported.operations.values():
        jsonschema_rs.meta.validate(operation["input"])
