"""Recall and speed of tool search, through a real gateway.

    python -m tests.benchmarks.tool_search FOLDER

FOLDER holds tools.jsonl (name, description, input_schema) and queries.jsonl (query, relevant: [name]).
"""

import json
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import httpx

from tests.support.gateway import Gateway

CATALOGUE = 5000
TIMED = 300


def lines(path):
    return [json.loads(line) for line in path.read_text("utf-8-sig").splitlines() if line.strip()]


def operation_name(name):
    return re.sub(r"[^\w.-]", "_", name)


def connector(tools):
    operations = {
        operation_name(tool["name"]): {
            "description": tool["description"],
            "effect": "read",
            "binding": {"method": "POST", "path": "/"},
            "input": tool["input_schema"],
        }
        for tool in tools
    }
    return {"kind": "http", "settings": {"url": "http://127.0.0.1:1"}, "operations": operations}


def searches(gateway, agent, queries):
    """The operations found for each query, and the milliseconds that it took."""
    with httpx.Client(
        headers={"Authorization": f"Bearer {agent.token}"}, timeout=60, trust_env=False
    ) as http:
        for one in queries:
            began = time.perf_counter()
            response = http.get(f"{gateway.url}/api/tools", params={"q": one["query"], "limit": 10})
            took = (time.perf_counter() - began) * 1000
            yield [tool["operation"] for tool in response.raise_for_status().json()["tools"]], took


def main(folder):
    tools, queries = lines(folder / "tools.jsonl"), lines(folder / "queries.jsonl")
    with (
        tempfile.TemporaryDirectory() as scratch,
        Gateway(Path(scratch, "home")).running(workers=1) as gateway,
    ):
        gateway.connector(connector(tools), "c0")
        agent = gateway.agent({"allow": "*.*"})
        found = [names for names, _ in searches(gateway, agent, queries)]
        for depth in (1, 5, 10):
            recall = statistics.mean(
                statistics.mean(operation_name(name) in names[:depth] for name in one["relevant"])
                for one, names in zip(queries, found, strict=True)
            )
            print(f"recall@{depth}: {recall:.3f} ({len(queries)} queries, {len(tools)} tools)")

        starts = range(len(tools), CATALOGUE, len(tools))
        gateway.apply(connectors={f"c{start}": connector(tools[: CATALOGUE - start]) for start in starts})
        first, *times = (took for _, took in searches(gateway, agent, queries[:TIMED]))
        p50, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        print(f"{CATALOGUE} tools: first search {first:.0f} ms, p50 {p50:.1f} ms, p95 {p95:.1f} ms")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
