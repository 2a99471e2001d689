"""Schemathesis over the whole API: no 500, and no reply outside the schema. Long runs add boundary values."""

import json
import subprocess
from collections import Counter, defaultdict
from dataclasses import asdict
from pathlib import Path

import pytest

from tests.fuzz.inputs import EXAMPLES, SEED
from tests.fuzz.pinning import pinned
from tests.fuzz.world import World, document
from tests.support.mcp_on_upstream import serve_tools
from tests.support.servers import program
from tests.support.upstream import Upstream

ROOT = Path(__file__).parents[2]

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# These may pass on an upstream's failure, or report a pause, in the documented form.
CONFIG = """
[checks.not_a_server_error]
expected-statuses = ["2xx", "4xx", "502", "503"]
"""
FAILED_VERIFICATIONS = """
INSERT INTO reach_verification (finished_at, seconds, entries, erased, archived, problem)
SELECT now(), 1, 1, 0, 0, 'An entry was changed.' FROM generate_series(1, 2)"""


def closed(schema):
    """The published schema leaves room for new fields. Here, one that it lacks is a fault."""
    for model in schema["components"]["schemas"].values():
        if "properties" in model:
            model.setdefault("additionalProperties", False)
    return schema


def script(mock):
    mock.on("GET /", document("fetched"))
    mock.on("GET /all", [{"name": f"item {number}"} for number in range(100)])
    mock.on("POST /throttled", 429)
    mock.on("POST", lambda seen: 502 if "broken" in seen.path else {})


def fuzz(gateway, world, folder, *options):
    """Schemathesis's report, and how often each operation gave each status."""
    schema = closed(gateway.http.get(f"{gateway.url}/api/schema").json())
    (folder / "schema.json").write_text(json.dumps(schema))
    (folder / "world.json").write_text(json.dumps(asdict(world)))
    (folder / "schemathesis.toml").write_text(CONFIG)
    command = [
        *(program("schemathesis"), "run", "schema.json", f"--url={gateway.url}", f"--checks={CHECKS}"),
        *(f"--seed={world.seed}", "--generation-database=none", "--no-shrink", "--continue-on-failure"),
        *("--max-redirects=0", "--request-timeout=90", "--suppress-health-check=all", "--warnings=off"),
        *options,
    ]
    environment = {
        "FUZZ_FOLDER": str(folder),
        "PYTHONPATH": str(ROOT),
        "PYTHONDONTWRITEBYTECODE": "1",
        "SCHEMATHESIS_HOOKS": "tests.fuzz.hooks",
    }
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    answers = defaultdict(Counter)
    for line in (folder / "answers").read_text().splitlines():
        name, status = line.split()
        answers[name][int(status)] += 1
    names = [one["operationId"] for methods in schema["paths"].values() for one in methods.values()]
    return done, {name: answers[name] for name in names}


@pytest.mark.timeout(600 + 120 * EXAMPLES)
def test_no_request_gets_a_500_or_a_reply_outside_the_schema(own_gateway, upstream, tmp_path):
    program("schemathesis")
    with Upstream() as tools, own_gateway.running(workers=1) as gateway:
        script(upstream)
        serve_tools(tools, "lookup")
        admin = gateway.person("admin", "approver", "auditor", name="admin")
        gateway.run("user", "create", "colleague", "--role=auditor")
        world = World(gateway.url, upstream.url, tools.url, admin.token, SEED)
        world.furnish()
        gateway.sql(FAILED_VERIFICATIONS)
        phases = "coverage,fuzzing" if EXAMPLES else "fuzzing"
        done, answers = fuzz(
            gateway, world, tmp_path, f"--phases={phases}", f"--max-examples={EXAMPLES or 3}"
        )
        log = gateway.log.read_text()
    print(done.stdout, sum(answers.values(), Counter()))
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in log, log[log.index("Traceback") :][:5000]
    # A cancellation that works answers 410.
    unreached = [name for name, got in answers.items() if not any(one < 300 or one == 410 for one in got)]
    assert len(unreached) <= (0 if EXAMPLES else len(answers) // 4), unreached


def test_generated_requests_can_name_only_the_mock():
    connector = {"kind": "mcp", "settings": {"command": ["a"], "proxy": "http://b"}}
    channel = {"url": {"env": "C"}, "webhook": "http://d", "secret": {"file": "/e"}}
    audit = {"checkpoints": {"file": "/f", "webhook": None}}
    config = {"connectors": {"a": connector}, "notifications": {"b": channel}, "audit": audit}
    assert pinned({"config": config, "document": "host: g", "document_url": "http://h"}, "MOCK") == {
        "config": {
            "connectors": {"a": {"kind": "http", "settings": {"url": "MOCK"}}},
            "notifications": {"b": {"url": "MOCK", "webhook": "MOCK", "secret": {}}},
            "audit": {"checkpoints": {"webhook": None}},
        },
        "document": "host g",
        "document_url": "MOCK",
    }
