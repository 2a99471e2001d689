import pytest

from reach_admin.registry.arguments import ArgumentSchema

PERSON = {"type": "object", "properties": {"name": {"type": "string"}}}
REFERENCE = {"$ref": "#/$defs/Person"}
DEFINITIONS = {
    "Person": PERSON,
    "Team": {"properties": {"lead": REFERENCE}},
    "Loop": {"$ref": "#/$defs/Loop"},
}


def accepts(schema, value):
    return not ArgumentSchema({"properties": {"to": schema}, "$defs": DEFINITIONS}).problems({"to": value})


@pytest.mark.parametrize(
    ("schema", "wrap"),
    [
        (PERSON, lambda one: one),
        (REFERENCE, lambda one: one),
        ({"anyOf": [REFERENCE, {"type": "null"}]}, lambda one: one),
        ({"allOf": [REFERENCE, {"required": ["name"]}]}, lambda one: one),
        ({"items": REFERENCE}, lambda one: [one]),
        ({"prefixItems": [PERSON]}, lambda one: [one]),
        ({"$ref": "#/$defs/Team"}, lambda one: {"lead": one}),
    ],
)
def test_an_undeclared_field_is_refused_however_the_schema_is_composed(schema, wrap):
    assert accepts(schema, wrap({"name": "x"}))
    assert not accepts(schema, wrap({"name": "x", "is_admin": True}))


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object"},
        {**PERSON, "additionalProperties": True},
        {"anyOf": [PERSON, {"type": "object"}]},
        {"allOf": [REFERENCE, {"properties": {"extra": {}}}]},
    ],
)
def test_a_schema_that_says_otherwise_stays_open(schema):
    assert accepts(schema, {"name": "x", "extra": 1})


@pytest.mark.parametrize(
    "draft", [{}, *({"$schema": f"http://json-schema.org/draft-0{n}/schema#"} for n in (4, 6, 7))]
)
@pytest.mark.parametrize(
    ("schema", "wrap"),
    [
        ({**PERSON, "anyOf": [{"required": ["name"]}]}, lambda one: one),
        ({"$ref": "#/definitions/Person"}, lambda one: one),
        ({"properties": {"to": {"anyOf": [PERSON, {"type": "null"}]}}}, lambda one: {"to": one}),
        ({"properties": {"to": {"$ref": "#/definitions/Person"}}}, lambda one: {"to": one}),
        ({"additionalProperties": PERSON}, lambda one: {"any": one}),
    ],
)
def test_an_undeclared_field_is_refused_in_every_draft(draft, schema, wrap):
    arguments = ArgumentSchema({**draft, **schema, "definitions": {"Person": PERSON}})
    assert not arguments.problems(wrap({"name": "x"}))
    assert arguments.problems(wrap({"name": "x", "is_admin": True}))


def test_an_old_drafts_own_keywords_keep_their_meaning():
    properties = {
        "id": {
            "id": "#/properties/id",
            "minimum": 0,
            "exclusiveMinimum": True,
            "maximum": 5,
            "exclusiveMaximum": False,
        },
        "pair": {"items": [{"type": "string"}], "additionalItems": False},
        "note": {"$ref": "#text"},
    }
    schema = {"$schema": "http://json-schema.org/draft-04/schema#", "properties": properties}
    schema |= {"dependencies": {"note": ["id"]}, "definitions": {"Text": {"id": "#text", "type": "string"}}}
    arguments = ArgumentSchema(schema)
    assert not arguments.problems({"id": 5, "pair": ["a"], "note": "b"})
    wrong = ({"id": 0}, {"pair": ["a", "b"]}, {"pair": [1]}, {"note": "b"}, {"id": 1, "note": 2})
    assert [one for one in wrong if not arguments.problems(one)] == []
