"""Mistaken requests that once got HTML, a 500, or did harm."""

import pytest
from openapi_spec_validator import validate

from tests.support.gateway import unique

JSON = {"Content-Type": "application/json"}


def test_the_schema_is_valid_openapi(gateway):
    validate(gateway.http.get(f"{gateway.url}/api/schema").json())


def test_an_address_that_matches_no_route_is_answered_in_its_apis_own_form(gateway):
    assert gateway.admin.get("calls/not-an-id").json()["error"]["problems"] == []
    envelope = gateway.http.get(f"{gateway.url}/api/calls/a/pages/last").json()
    assert (envelope["code"], envelope["error"]["type"]) == (404, "not_found")


@pytest.mark.parametrize("body", [b"", b"null", b"[]", b"false"])
def test_a_put_without_a_definition_does_not_empty_the_stored_one(gateway, body):
    path = f"roles/{unique('role')}"
    gateway.admin.put(path, rules=[{"deny": "*.*"}]).raise_for_status()
    assert gateway.admin.request("PUT", path, JSON, content=body).status_code == 422
    assert gateway.admin.get(path).json()["definition"]["rules"] == [{"deny": "*.*"}]


def test_an_empty_address_for_a_document_is_refused(gateway):
    refusal = gateway.admin.post(f"connectors/{unique('api')}/openapi", document_url="").json()
    assert "starts with http" in refusal["error"]["message"]
