"""The gateways that we are measured beside, each installed from PyPI into a virtualenv of its own."""

import json
import os
import secrets
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import certifi
import httpx
import psycopg
from psycopg.conninfo import conninfo_to_dict

from tests.benchmarks.load import MARK, Target
from tests.support.servers import eventually, free_port, program, serving

ENVIRONMENTS = Path(__file__).parents[2] / ".tools" / "peers"
MCP_HEADERS = {"Accept": "application/json, text/event-stream"}
_SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}


def tool_call(name):
    params = {"name": name, "arguments": {"order_id": "42"}}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


def _installed(name, *packages, python=sys.executable):
    folder = ENVIRONMENTS / name
    subprocess.run([program("uv"), "venv", "-q", "--allow-existing", "-p", python, folder], check=True)
    subprocess.run(
        [program("uv"), "pip", "install", "-q", "--compile-bytecode", "-p", folder, *packages], check=True
    )
    return folder / "bin"


def _answering(target):
    def answers():
        with suppress(httpx.TransportError):
            return MARK in httpx.post(target.url, headers=target.headers, json=target.body, timeout=60).text

    eventually(answers, seconds=180)
    return target


@contextmanager
def fastmcp(folder, upstream, workers):
    """Its OpenAPI server with one tool, stateless, replying in JSON: no authentication, rules or audit."""
    programs, port = _installed("fastmcp", "fastmcp==4.2.13", "uvloop", "httptools"), free_port()
    parameter = {"name": "order_id", "in": "path", "required": True, "schema": {"type": "string"}}
    operation = {
        "operationId": "get_order",
        "parameters": [parameter],
        "responses": {"200": {"description": "It"}},
    }
    document = {
        "openapi": "3.0.3",
        "info": {"title": "Shop", "version": "1"},
        "servers": [{"url": upstream}],
        "paths": {"/orders/{order_id}": {"get": operation}},
    }
    Path(folder, "peer.py").write_text(
        "import json, fastmcp\n"
        f"server = fastmcp.FastMCP.from_openapi(json.loads({json.dumps(document)!r}))\n"
        "app = server.http_app(stateless_http=True, json_response=True)\n"
    )
    quiet = {
        "FASTMCP_CHECK_FOR_UPDATES": "off",
        "FASTMCP_TELEMETRY_MODE": "off",
        "FASTMCP_LOG_LEVEL": "ERROR",
    }
    command = [
        programs / "uvicorn",
        "peer:app",
        f"--port={port}",
        f"--workers={workers}",
        "--log-level=error",
    ]
    with serving(
        [*command, "--no-access-log"], port, Path(folder, "fastmcp.log"), cwd=folder, env=os.environ | quiet
    ):
        yield _answering(
            Target("FastMCP", f"http://127.0.0.1:{port}/mcp", MCP_HEADERS, tool_call("get_order"))
        )


@contextmanager
def contextforge(folder, upstream, workers, database_url, python):
    """At its best: no audit or rate limit, and one trusted certificate, since each call reloads them."""
    programs = _installed("contextforge", "mcp-contextforge-gateway==1.1.0", "psycopg[binary]", python=python)
    with psycopg.connect(database_url, autocommit=True) as connection:
        connection.execute("CREATE DATABASE contextforge")
    database, port, certificate = conninfo_to_dict(database_url), free_port(), Path(folder, "one.pem")
    certificate.write_text(
        "".join(Path(certifi.where()).read_text().partition("-----END CERTIFICATE-----\n")[:2])
    )
    secret_names = (
        "JWT_SECRET_KEY",
        "AUTH_ENCRYPTION_SECRET",
        "BASIC_AUTH_PASSWORD",
        "PLATFORM_ADMIN_PASSWORD",
    )
    switched_off = ("RATE_LIMITING_ENABLED", "RATE_LIMITING_REDIS_ENABLED", "OTEL_ENABLE_OBSERVABILITY")
    switched_off += ("LLMCHAT_ENABLED", "MCPGATEWAY_CATALOG_ENABLED", "MCPGATEWAY_CATALOG_AUTO_HEALTH_CHECK")
    environment = {
        "PATH": os.environ["PATH"],
        **{name: f"Aa1-{secrets.token_urlsafe(36)}" for name in (*secret_names, "DEFAULT_USER_PASSWORD")},
        **dict.fromkeys(switched_off, "false"),
        **dict.fromkeys(("SSRF_ALLOW_LOCALHOST", "DISABLE_ACCESS_LOG"), "true"),
        "DATABASE_URL": f"postgresql+psycopg://{database['user']}@/contextforge",
        "PGHOST": database["host"],
        "HOST": "127.0.0.1",
        "PORT": str(port),
        "LOG_LEVEL": "ERROR",
        "CACHE_TYPE": "memory",
        "SSL_CERT_FILE": str(certificate),
        "TMPDIR": str(folder),
    }
    minting = [
        "-m",
        "mcpgateway.utils.create_jwt_token",
        "--username=admin@example.com",
        "--admin",
        "--exp=600",
    ]
    minting.append(f"--secret={environment['JWT_SECRET_KEY']}")
    minted = subprocess.run([programs / "python", *minting], env=environment, cwd=folder, capture_output=True)
    headers = {"Authorization": f"Bearer {minted.stdout.split()[-1].decode()}"}
    command = [programs / "uvicorn", "mcpgateway.main:app", f"--port={port}", f"--workers={workers}"]
    command += ["--log-level=error", "--timeout-worker-healthcheck=300"]
    with serving(command, port, Path(folder, "contextforge.log"), cwd=folder, env=environment):
        tool = {"name": "get_order", "description": "An order", "url": f"{upstream}/orders/{{order_id}}"}
        tool |= {
            "integration_type": "REST",
            "request_type": "GET",
            "visibility": "public",
            "input_schema": _SCHEMA,
        }
        url = f"http://127.0.0.1:{port}"
        httpx.post(f"{url}/tools", headers=headers, json={"tool": tool}, timeout=300).raise_for_status()
        yield _answering(Target("ContextForge", f"{url}/mcp", MCP_HEADERS | headers, tool_call("get-order")))
