"""Stateless streamable HTTP for both eras of the protocol, around the SDK's checks and server.

The SDK's own transport rounds long numbers, refuses requests without a record, and starts a
session with several tasks for each request of the handshake era.
"""

import asyncio
import time

from django.http import HttpResponse
from mcp.server.connection import Connection
from mcp.server.runner import modern_error_data, serve_one
from mcp.shared import inbound
from mcp.shared.inbound import InboundLadderRejection as Rejection
from mcp.shared.jsonrpc_dispatcher import progress_token_from_params
from mcp_types import (
    DEFAULT_NEGOTIATED_VERSION,
    HEADER_MISMATCH,
    INVALID_PARAMS,
    INVALID_REQUEST,
    PARSE_ERROR,
    PROTOCOL_VERSION_META_KEY,
)
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from connectors import Json, JsonObject, jsontext
from reach_admin.api.agent.base import json_response
from reach_admin.api.mcp.door import Emit, Visit
from reach_admin.api.mcp.exchange import Exchange
from reach_admin.api.mcp.server import server
from reach_admin.gateway.ask import LARGEST_BODY
from reach_admin.jobs.outcomes import Failure

Reply = tuple[JsonObject, int]
"""A JSON-RPC message and its HTTP status."""

FIRST_PROGRESS, SLOWEST_PROGRESS = 0.02, 5


async def answer(visit: Visit, body: bytes, emit: Emit) -> HttpResponse | None:
    message = _read(body)
    if isinstance(message, Rejection):
        too_large = len(body) > LARGEST_BODY
        await visit.refuse(Failure("too_large" if too_large else "malformed", message.message))
        return json_response(_error(None, message), 413 if too_large else 400)
    if "id" not in message:
        # No notification needs acting on: a call that was accepted runs to its end and is recorded.
        return HttpResponse(status=202)
    token = progress_token_from_params(message.get("params"))
    if token is None or "text/event-stream" not in visit.headers.get("accept", ""):
        return json_response(*await _reply(visit, message))
    return await _with_progress(visit.runtime.spawn(_reply(visit, message)), token, emit)


def _read(body: bytes) -> JsonObject | Rejection:
    if len(body) > LARGEST_BODY:
        return Rejection(INVALID_REQUEST, "The body is past the limit of 1 MiB.")
    try:
        message = jsontext.loads(body)
    except ValueError as error:
        return Rejection(PARSE_ERROR, f"The body is not valid JSON: {error}.")
    match message:
        case list():
            return Rejection(INVALID_REQUEST, "Batches are not accepted. Send each request by itself.")
        case {"jsonrpc": "2.0", "method": str()} if type(message.get("id", 0)) in (str, int):
            if isinstance(message.get("params"), dict | None):
                return dict(message)
    return Rejection(INVALID_REQUEST, "The body must be one JSON-RPC 2.0 request or notification.")


async def _reply(visit: Visit, request: JsonObject) -> Reply:
    connection = _connection(visit, request)
    if isinstance(connection, Rejection):
        rejection, status = connection, inbound.ERROR_CODE_HTTP_STATUS[connection.code]
    else:
        exchange, method, params = Exchange(visit, request["id"]), request["method"], request.get("params")
        try:
            result = await serve_one(
                server, exchange, method, params, connection=connection, lifespan_state=None
            )
            return {"jsonrpc": "2.0", "id": request["id"], "result": result | exchange.verbatim}, 200
        except Exception as error:
            found = modern_error_data(error)
        rejection = Rejection(found.code, found.message, found.data)
        plain = connection.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS or found.code == INVALID_PARAMS
        status = 200 if plain else inbound.ERROR_CODE_HTTP_STATUS.get(found.code, 200)
    if request["method"] == "tools/call":
        await visit.refuse(Failure("malformed", rejection.message))
    return _error(request["id"], rejection), status


def _connection(visit: Visit, request: JsonObject) -> Connection | Rejection:
    version = visit.headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER)
    meta = (request.get("params") or {}).get("_meta")
    claims_modern = isinstance(meta, dict) and PROTOCOL_VERSION_META_KEY in meta
    if version in HANDSHAKE_PROTOCOL_VERSIONS or (version is None and not claims_modern):
        return Connection.from_envelope(version or DEFAULT_NEGOTIATED_VERSION, None, None)
    if repeated := inbound.find_duplicated_routing_header(visit.header_lines):
        return Rejection(HEADER_MISMATCH, f"The {repeated} header appears more than once.")
    route = inbound.classify_inbound_request(request, headers=visit.headers)
    if isinstance(route, Rejection):
        return route
    return _mirrored_arguments_differ(visit, request) or Connection.from_envelope(
        route.protocol_version, route.client_info, route.client_capabilities
    )


def _mirrored_arguments_differ(visit: Visit, request: JsonObject) -> Rejection | None:
    """A schema may ask for arguments to be repeated in headers, on which a proxy may have routed."""
    name, arguments = request["params"].get("name"), request["params"].get("arguments") or {}
    if request["method"] != "tools/call" or not isinstance(name, str) or not isinstance(arguments, dict):
        return None
    schema = visit.toolbox.schema_if_offered(name)
    if schema is None or inbound.X_MCP_HEADER_KEY.encode() not in jsontext.dumps(schema):
        return None
    return inbound.validate_mcp_param_headers(schema, arguments, visit.headers)


async def _with_progress(replying: asyncio.Task[Reply], token: str | int, emit: Emit) -> HttpResponse | None:
    """Report the seconds that have passed, ever less often, which keeps a client from giving up."""
    began, due, streaming = time.monotonic(), FIRST_PROGRESS, False
    while not (await asyncio.wait([replying], timeout=began + due - time.monotonic()))[0]:
        params = {"progressToken": token, "progress": round(due, 2)}
        await emit(_event({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}))
        due, streaming = due + min(due, SLOWEST_PROGRESS), True
    if not streaming:
        return json_response(*replying.result())
    await emit(_event(replying.result()[0]))
    return None


def _event(message: JsonObject) -> bytes:
    return b"event: message\ndata: " + jsontext.dumps(message) + b"\n\n"


def _error(request_id: Json, rejection: Rejection) -> JsonObject:
    data = {} if rejection.data is None else {"data": rejection.data}
    error = {"code": rejection.code, "message": rejection.message, **data}
    return {"jsonrpc": "2.0", "id": request_id, "error": error}
