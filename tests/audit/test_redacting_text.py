"""Most MCP servers, and Redis, carry JSON as text."""

import json

from reach_admin.audit.redaction import compile_paths, redact
from tests.support.mcp_wire import mcp_connector


def test_sensitive_fields_are_redacted_in_json_that_is_carried_as_text(gateway, upstream):
    text = json.dumps({"name": "the buyer", "password": "hunter2-hunter2"})
    name = mcp_connector(gateway, upstream, {"account": {"content": [{"type": "text", "text": text}]}})
    reply = gateway.agent({"allow": f"{name}.*"}).call(f"{name}.account")
    assert reply["data"]["content"][0]["text"] == text
    recorded = json.dumps(gateway.ledger(reply))
    assert ("the buyer" in recorded, "hunter2" in recorded) == (True, False)


def test_a_path_leads_into_text_and_other_text_is_left_as_it_is():
    value, removed = {"row": ' [{"phone": "PRIVATE"}]', "note": '{ "phone" : 1 }', "odd": "{not json"}, []
    assert redact(value, compile_paths(["row.phone"]), removed) == {
        **value,
        "row": '[{"phone":"[redacted]"}]',
    }
    assert removed == ["PRIVATE"]


def test_text_that_is_nested_too_deeply_to_open_fails_no_call():
    text = "1"
    for _ in range(5):
        text = "[" * 190 + json.dumps(text) + "]" * 190
    assert redact({"text": text, "password": "x"}, {}, []) == {"text": text, "password": "[redacted]"}
