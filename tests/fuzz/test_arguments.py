"""Checking arguments costs no more than their size, whatever the schema's shape."""

import jsonschema_rs
import pytest
from hypothesis import strategies as st

from reach_admin.registry.arguments import ArgumentSchema
from tests.fuzz.inputs import fuzzed, values

pytestmark = pytest.mark.timeout(60, method="thread")


def filters(**more):
    """Alternatives that share the recursive field, as query languages and rich text have."""
    terms = {"type": "array", "items": {"$ref": "#/$defs/Term"}}
    joined = [{"type": "object", "properties": {"args": terms, "op": {"const": op}}} for op in ("and", "or")]
    definitions = {"Term": {"anyOf": [*joined, {"type": "string"}]}}
    return ArgumentSchema({"properties": {"where": {"$ref": "#/$defs/Term"}}, "$defs": definitions, **more})


def nested(leaf, depth):
    for _ in range(depth):
        leaf = {"args": [leaf], "op": "or"}
    return {"where": leaf}


FILTERS = filters()


@pytest.mark.parametrize(
    "draft", [{}, *({"$schema": f"http://json-schema.org/draft-0{n}/schema#"} for n in (6, 7))]
)
def test_a_deep_value_is_refused_without_trying_every_way_through_it(draft):
    [problem] = filters(**draft).problems(nested(1, 30))
    assert "nested" in problem["problem"]


def test_a_usual_value_is_accepted_or_has_its_place_named():
    assert FILTERS.problems(nested("a", 6)) == []
    assert FILTERS.problems({"where": {"args": [nested("a", 1)["where"]] * 5000}}) == []
    assert [one["argument"] for one in FILTERS.problems(nested(1, 2))][:1] == ["where"]


@fuzzed(values(["args", "op", "other"], st.sampled_from(["and", "or", 1])))
def test_the_bound_changes_no_verdict(value):
    expected = jsonschema_rs.is_valid(FILTERS.schema, {"where": value})
    assert (FILTERS.problems({"where": value}) == []) == expected


def test_an_old_draft_keeps_its_references():
    assert filters(**{"$schema": "http://json-schema.org/draft-06/schema#"}).problems(nested(1, 2))


def test_of_a_long_list_of_wrong_items_the_first_is_named():
    schema = ArgumentSchema({"properties": {"ids": {"items": {"type": "string"}}}})
    assert [one["argument"] for one in schema.problems({"ids": [1] * 100_000})] == ["ids.0"]


def test_a_definition_may_be_a_boolean():
    schema = ArgumentSchema({"properties": {"a": {"$ref": "#/$defs/any"}}, "$defs": {"any": True}})
    assert schema.canonical({"a": 1}) == {"a": 1}


@pytest.mark.parametrize(("name", "spelt"), [("客户", "%E5%AE%A2%E6%88%B7"), ("a b/c~", "a%20b~1c~0")])
def test_a_definition_with_an_escaped_name_is_closed_and_has_its_defaults(name, spelt):
    definitions = {name: {"properties": {"id": {"default": 1}}}}
    schema = ArgumentSchema({"properties": {"a": {"$ref": f"#/$defs/{spelt}"}}, "$defs": definitions})
    assert schema.problems({"a": {"undeclared": 1}})
    assert schema.canonical({"a": {}}) == {"a": {"id": 1}}
