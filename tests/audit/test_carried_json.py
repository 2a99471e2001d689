"""Most MCP servers, and Redis, carry JSON as text."""

import json

from tests.support.mcp_wire import mcp_connector


def test_sensitive_fields_are_redacted_in_json_that_is_carried_as_text(gateway, upstream):
    text = json.dumps({"name": "the buyer", "password": "hunter2-hunter2"})
    name = mcp_connector(gateway, upstream, {"account": {"content": [{"type": "text", "text": text}]}})
    reply = gateway.agent({"allow": f"{name}.*"}).call(f"{name}.account")
    assert reply["data"]["content"][0]["text"] == text
    recorded = json.dumps(gateway.ledger(reply))
    assert ("the buyer" in recorded, "hunter2" in recorded) == (True, False)
