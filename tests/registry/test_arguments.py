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
