"""A file as people really save it gives the same result as a clean one, or an error that says what to do."""

import json

import pytest
import yaml

from connectors import Host, Secret
from connectors.errors import Misconfigured
from reach_admin.config import files
from reach_admin.errors import Invalid
from reach_admin.gateway.importing import read_openapi
from tests.support.gateway import unique
from tests.support.orders import orders

SAVED = {
    "mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "blank lines": lambda text: f"\n{text}\n \n".encode(),
    "no last line break": lambda text: text.rstrip().encode(),
}
UTF8 = [name for name in SAVED if name != "utf-16"]
WRITTEN = {"yaml": files.write, "json": lambda value: json.dumps(value, indent=2, ensure_ascii=False)}
CONNECTOR = orders("http://127.0.0.1:9", description="订单 for the café")


def openapi(**schema):
    limit = {"name": "limit", "in": "query", "schema": {"type": "integer", **schema}}
    paths = {"/orders": {"get": {"operationId": "list", "summary": "订单", "parameters": [limit]}}}
    return {"openapi": "3.0.3", "paths": paths}


@pytest.mark.parametrize("written", WRITTEN.values(), ids=WRITTEN)
@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_configuration_and_an_openapi_document_read_the_same(saved, written):
    assert files.read(saved(written({"connectors": {"a": CONNECTOR}}))) == {"connectors": {"a": CONNECTOR}}
    clean = read_openapi(json.dumps(openapi()).encode())
    assert read_openapi(saved(written(openapi()))) == clean


def test_the_command_and_the_api_take_what_windows_saves(gateway, tmp_path):
    name = unique("orders")
    (file := tmp_path / "订单 1.YAML").write_bytes(SAVED["utf-16"](files.write({"name": name, **CONNECTOR})))
    gateway.run("register", "--connection", file)
    text = SAVED["crlf"](f"\ufeff{files.write({'connectors': {name: CONNECTOR}})}").decode()
    assert gateway.admin.post("config", config=text).json()["changes"] == []
    body, headers = SAVED["mark"](json.dumps(CONNECTOR)), {"Content-Type": "application/json"}
    assert gateway.admin.request("PUT", f"connectors/{name}", headers, content=body).json()["changes"] == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a:\n  kind:\xa0http\n  mode: live\n", "line 2, column 8: this is a no-break"),
        ("a:\n\xa0\xa0kind: http\n", "line 2, column 1: this is a no-break"),
        ("a:\n\u3000kind: http\n", "line 2, column 1: this is a no-break or full-width"),
        ('{"agents": {"a": {"owner": "b\\u0000"}}}', "NUL"),
        ("# to do\n", "empty"),
    ],
)
def test_a_file_that_cannot_be_meant_is_refused_with_its_cause(text, cause):
    with pytest.raises(Invalid, match=cause):
        files.read(text.encode())


def test_odd_spaces_within_text_are_kept():
    text = "a: 10\xa0kg\nb: |\n  \u3000\u3000订单\nc: '\\u0000'\n"
    assert files.read(text.encode()) == yaml.safe_load(text)


def test_a_bound_that_is_written_as_text_still_bounds():
    document = openapi(maximum="1000", minimum="n/a", multipleOf="1e999")
    imported = read_openapi(json.dumps(document).encode())
    assert imported.operations["list"]["input"]["properties"]["limit"] == {"type": "integer", "maximum": 1000}


def test_a_fault_in_a_schema_is_placed(gateway):
    connector = orders("http://127.0.0.1:9", read={"input": {"properties": {"n": {"maximum": "9"}}}})
    refusal = gateway.admin.put(f"connectors/{unique('orders')}", **connector).json()
    assert "at properties.n.maximum" in refusal["error"]["message"]


def revealed(path, content):
    path.write_bytes(content)
    return Secret.parse({"file": str(path)}).reveal(Host(local=True))


@pytest.mark.parametrize("form", UTF8)
def test_a_secret_file_reads_the_same(tmp_path, form):
    assert revealed(tmp_path / "token", SAVED[form]("s3cr3t\n")) == "s3cr3t"


@pytest.mark.parametrize(
    ("content", "cause"), [(b"\n", "is empty"), ("a".encode("utf-16"), "cannot be read")]
)
def test_an_unusable_secret_file_is_never_sent(tmp_path, content, cause):
    with pytest.raises(Misconfigured, match=cause):
        revealed(tmp_path / "token", content)


@pytest.mark.parametrize("form", UTF8)
def test_a_checkpoint_file_reads_the_same(gateway, tmp_path, form):
    from reach_admin.audit.proof import verification, witnessing
    from reach_admin.audit.proof.models import Log

    signed = gateway.admin.get("audit/checkpoint").json()
    (file := tmp_path / "checkpoint").write_bytes(SAVED[form](signed["checkpoint"]))
    assert verification.read_checkpoint(Log.objects.get(), witnessing.read(file)).size == signed["size"]
