"""Imported operations, called through the driver. openapi-core reads back what reached the server."""

import pytest
import yaml

from reach_admin.registry.openapi import read_document
from tests.support.contract import call, connected
from tests.support.http_upstream import configured, upstream_server
from tests.support.http_validation import unmarshal, validators

LONG = "n" * 80
SHOP = f"""
openapi: 3.0.3
info: {{title: Shop, version: "1"}}
paths:
  /orders:
    get:
      operationId: find
      parameters:
        - {{name: ids, in: query, explode: false, schema: &list {{type: array, items: {{type: string}}}}}}
        - {{name: pipes, in: query, style: pipeDelimited, schema: *list}}
        - {{name: tags, in: query, schema: *list}}
        - name: total
          in: query
          style: deepObject
          explode: true
          schema: {{type: object, properties: {{gt: {{type: integer}}}}}}
        - {{name: "filter[eq]", in: query, schema: &text {{type: string}}}}
        - {{name: $top, in: query, schema: {{type: integer}}}}
        - {{name: {LONG}, in: query, schema: {{type: boolean}}}}
        - {{name: 城市, in: query, schema: *text}}
        - {{name: X-Tenant, in: header, required: true, schema: *text}}
        - {{name: theme, in: cookie, schema: *text}}
    put:
      operationId: replace_all
      requestBody: {{required: true, content: {{application/json: {{schema: *list}}}}}}
  /orders/{{id}}:
    parameters:
      - {{name: id, in: path, required: true, schema: *text}}
    put:
      operationId: renumber
      requestBody:
        content: {{application/json: {{schema: {{type: object, properties: {{id: {{type: integer}}}}}}}}}}
    post:
      operationId: annotate
      parameters:
        - {{name: notify, in: query, schema: {{type: boolean}}}}
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: {{type: object, properties: {{note: *text, tags: *list}}}}
    patch:
      operationId: attach
      requestBody:
        content:
          multipart/form-data:
            schema: {{type: object, properties: {{note: *text, file: {{type: string, format: binary}}}}}}
"""

LEGACY = """
swagger: "2.0"
host: shop.test
basePath: /v1
securityDefinitions: {login: {type: basic}}
paths:
  /orders:
    get:
      operationId: find
      parameters:
        - {name: a, in: query, type: array, items: {type: integer}}
        - {name: b, in: query, type: array, items: {type: integer}, collectionFormat: multi}
    post:
      operationId: create
      parameters: [{name: order, in: body, schema: {$ref: "#/definitions/Page«Order/Line»"}}]
    put:
      operationId: note
      parameters: [{name: text, in: formData, type: string, required: true}]
    patch:
      operationId: upload
      consumes: [application/x-tar]
      parameters: [{name: archive, in: body, schema: {type: string, format: binary}}]
definitions:
  Page«Order/Line»: {properties: {sku: {type: string, x-nullable: true}}}
"""


async def sent(document, name, payload):
    operations = configured(read_document(document.encode()).operations)
    async with upstream_server() as upstream, connected("http", {"url": upstream.url}, operations) as driver:
        await call(driver, name, payload)
    return upstream.last


async def understood(path, name, payload):
    result = unmarshal(validators(yaml.safe_load(SHOP))[path], await sent(SHOP, name, payload))
    assert list(result.errors) == []
    return result


async def test_every_parameter_arrives_under_its_own_name():
    values = {
        "ids": ["a", "b"], "pipes": ["c", "d"], "tags": ["e", "f&g"], "total": {"gt": 5},
        "filter[eq]": "x y", "$top": 3, LONG: True, "城市": "上海",
    }  # fmt: skip
    aliases = list(read_document(SHOP.encode()).operations["find"]["input"]["properties"])
    assert aliases[4:6] == ["filter_eq", "top"]
    assert all(alias.isascii() and len(alias) <= 64 for alias in aliases)
    result = await understood(
        "/orders", "find", dict(zip(aliases, [*values.values(), "eu", "dark"], strict=True))
    )
    assert result.parameters.query == values
    assert (result.parameters.header["X-Tenant"], result.parameters.cookie) == ("eu", {"theme": "dark"})


@pytest.mark.parametrize(
    ("name", "payload", "query", "body"),
    [
        ("renumber", {"body_id": 7}, {}, {"id": 7}),
        (
            "annotate",
            {"notify": True, "note": "a=b&订", "tags": ["x", "y"]},
            {"notify": True},
            {"note": "a=b&订", "tags": ["x", "y"]},
        ),
        ("attach", {"note": "hi", "file": {"text": "content"}}, {}, {"note": "hi", "file": b"content"}),
    ],
)
async def test_each_value_reaches_its_own_place(name, payload, query, body):
    result = await understood("/orders/{id}", name, {"id": "A 1", **payload})
    assert (result.parameters.path, result.parameters.query, result.body) == ({"id": "A 1"}, query, body)


async def test_a_body_that_is_a_bare_list():
    assert (await understood("/orders", "replace_all", {"body": ["a", "b"]})).body == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "payload", "query", "content_type", "body"),
    [
        ("find", {"a": [1, 2], "b": [3, 4]}, "a=1,2&b=3&b=4", None, b""),
        ("create", {"sku": None}, "", "application/json", b'{"sku":null}'),
        ("note", {"text": "a b"}, "", "application/x-www-form-urlencoded", b"text=a%20b"),
        ("upload", {"body": {"base64": "AP8="}}, "", "application/x-tar", b"\0\xff"),
    ],
)
async def test_swagger_2(name, payload, query, content_type, body):
    seen = await sent(LEGACY, name, payload)
    assert (seen.query, seen.headers.get("Content-Type"), seen.body) == (query, content_type, body)


def test_swagger_2_names_its_server_and_authentication():
    imported = read_document(LEGACY.encode())
    assert (imported.url, imported.auth) == ("https://shop.test/v1", {"type": "basic"})
