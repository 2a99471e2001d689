"""Imports every OpenAPI document in a folder, then checks requests against the originals with openapi-core.

python -m tests.benchmarks.openapi_import FOLDER [--sample N]
"""

import argparse
import asyncio
import random
import sys
import time
from collections import Counter
from pathlib import Path
from typing import get_args

import jsonschema_rs

from connectors import DriverError, jsontext
from connectors.http.binding import Method
from reach_admin.registry import documents
from reach_admin.registry.openapi import MAX_DOCUMENT_BYTES, read_document
from tests.support.contract import call, connected
from tests.support.http_upstream import configured, upstream_server
from tests.support.http_validation import unmarshal, validators

FORMATS = {
    "date": "2027-01-02",
    "date-time": "2027-01-02T03:04:05Z",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "uri": "https://example.com/a",
    "email": "buyer@example.com",
    "byte": "YQ==",
}


def example(schema, root, depth=0):
    """A value that probably fits: every argument, and below that what is required."""
    if "$ref" in schema:
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]] | {
            k: v for k, v in schema.items() if k != "$ref"
        }
        return example(schema, root, depth + 1) if depth < 20 else None
    if "const" in schema or "enum" in schema:
        return schema.get("const", schema.get("enum", [None])[0])
    if parts := [
        *schema.get("allOf", ()),
        *[part for part in schema.get("anyOf", ()) if part != {"type": "null"}][:1],
    ]:
        values = [example(part, root, depth + 1) for part in parts]
        if "properties" in schema:
            values.append(_object(schema, root, depth))
        is_object = all(isinstance(value, dict) for value in values)
        return {name: item for value in values for name, item in value.items()} if is_object else values[0]
    kind = schema.get("type", "object" if "properties" in schema else "string")
    kind = next((name for name in kind if name != "null"), "null") if isinstance(kind, list) else kind
    if kind == "object":
        return _object(schema, root, depth)
    if kind == "array":
        return [example(schema.get("items", {}), root, depth + 1)] * max(schema.get("minItems", 0), depth < 6)
    if kind == "string":
        return _string(schema)
    return {"boolean": True, "null": None}.get(
        kind, min(max(schema.get("minimum", 1), 1), schema.get("maximum", 10**9))
    )


def _object(schema, root, depth):
    fields = schema.get("properties", {})
    if "base64" in fields and "text" in fields:
        return {"filename": "a.txt", "text": "content"}
    names = schema.get("required") or list(fields)[: 2 * (depth < 3)]
    return {name: example(fields.get(name, {}), root, depth + 1) for name in names}


def _string(schema):
    if schema.get("format") in FORMATS:
        return FORMATS[schema["format"]]
    pattern = schema.get("pattern", "")
    guesses = ["a b&c=é", "a", "1", pattern.lstrip("^(")[:2] + "0" * 32]
    guesses = [guess.ljust(schema.get("minLength", 0), "1") for guess in guesses]
    return next((guess for guess in guesses if jsonschema_rs.is_valid(schema, guess)), "a")


def arguments(schema):
    """Each argument for which a fitting value was found, or None if a required one has none."""
    checker = jsonschema_rs.validator_for(schema, offline=True)
    payload = {name: example(part, schema, 1) for name, part in schema["properties"].items()}
    wrong = {error.instance_path[0] for error in checker.iter_errors(payload) if error.instance_path}
    payload = {name: value for name, value in payload.items() if name not in wrong}
    return payload if checker.is_valid(payload) else None


async def check_requests(document, imported, size):
    """Counts of what became of a seeded sample of operations."""
    outcomes, apis = Counter(), validators(document)
    paths = [
        path for path, item in document["paths"].items() for key in item if key.upper() in get_args(Method)
    ]
    if len(paths) != len(imported.operations):
        return Counter({"not matched to a path": size})
    path_of = dict(zip(imported.operations, paths, strict=True))
    operations = configured(imported.operations)
    async with upstream_server() as upstream:
        settings = {"url": upstream.url, "servers": dict.fromkeys(imported.servers, upstream.url)}
        async with connected("http", settings, operations) as driver:
            for operation in random.Random(0).sample(operations, min(size, len(operations))):
                if (payload := arguments(operation.input)) is None:
                    outcomes["no example found"] += 1
                    continue
                try:
                    await call(driver, operation.name, payload)
                    errors = list(unmarshal(apis[path_of[operation.name]], upstream.last).errors)
                except DriverError as error:
                    errors = [error]
                except Exception as error:
                    print(f"    {operation.name}: the validator failed: {error!r:.150}")
                    outcomes["validator failed"] += 1
                    continue
                outcomes["invalid" if errors else "valid"] += 1
                for error in errors[:1]:
                    print(f"    {operation.name}: {str(error.__cause__ or error)[-160:]}")
    return outcomes


def timed(data):
    started = time.process_time()
    try:
        outcome = read_document(data)
    except ValueError as error:
        outcome = error
    return outcome, time.process_time() - started


def limits():
    """A generated 4 MB document in which every type leads to others, and two that must be refused."""
    fields = {
        f"field_{n}": {"type": "string", "description": "A field of the record. " * 3} for n in range(12)
    }
    schemas, paths, count = {}, {}, 2600
    for n in range(count):
        links = {f"link_{k}": {"$ref": f"#/components/schemas/T{(n * 7 + k) % count}"} for k in range(2)}
        schemas[f"T{n}"] = {"type": "object", "properties": fields | links}
        content = {"application/json": {"schema": {"$ref": f"#/components/schemas/T{n}"}}}
        paths[f"/things{n}"] = {"post": {"operationId": f"make{n}", "requestBody": {"content": content}}}
    large = jsontext.dumps({"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas}})
    bomb = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
    for label, data in [
        ("interlinked JSON", large),
        ("interlinked YAML", b"---\n" + large.replace(b'"},"', b'"},\n "')),
        ("alias bomb", bomb.encode()),
        ("oversize", b" " * (MAX_DOCUMENT_BYTES + 1)),
    ]:
        outcome, seconds = timed(data)
        said = (
            f"refused: {outcome}"
            if isinstance(outcome, ValueError)
            else f"{len(outcome.operations)} operations"
        )
        print(f"{label} ({len(data) / 1e6:.1f} MB): {seconds:.2f} s of CPU, {said}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--sample", type=int, default=25, help="operations to call in each OpenAPI 3 document"
    )
    options = parser.parse_args()
    totals, requests = Counter(), Counter()
    for file in sorted(
        path for path in options.folder.iterdir() if path.suffix in (".json", ".yaml", ".yml")
    ):
        data = file.read_bytes()
        imported, seconds = timed(data)
        if isinstance(imported, ValueError):
            print(f"{file.name}: refused: {imported}")
            totals["refused"] += 1
            continue
        elsewhere = sum("server" in each["binding"] for each in imported.operations.values())
        totals.update(imported=len(imported.operations), skipped=len(imported.skipped), elsewhere=elsewhere)
        print(f"{file.name}: {len(imported.operations)} operations, {seconds:.2f} s of CPU")
        for label, reason in imported.skipped:
            print(f"    left out {label}: {reason}")
        document = documents.parse(data, limit=MAX_DOCUMENT_BYTES)
        if "openapi" in document and options.sample:
            requests += asyncio.run(check_requests(document, imported, options.sample))
    limits()
    print(
        f"{totals['imported']} operations imported ({totals['elsewhere']} on another server), "
        f"{totals['skipped']} left out"
    )
    print("Requests:", ", ".join(f"{count} {outcome}" for outcome, count in requests.most_common()))
    return int(bool(totals["refused"]) or totals["imported"] < 99 * totals["skipped"])


if __name__ == "__main__":
    sys.exit(main())
