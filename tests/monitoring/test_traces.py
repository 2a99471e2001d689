import os
import secrets

import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from reach_admin.audit.proof import feed
from reach_admin.audit.proof.sealing import seal
from reach_admin.gateway.monitoring import traces
from reach_admin.gateway.monitoring.models import TraceExport
from tests.support.upstream import Upstream

CALLER = "00f067aa0ba902b7"


class Collector(Upstream):
    def exported(self, trace):
        """Runs the task, and returns this trace's spans out of all that has been received."""
        seal()
        traces.export()
        requests = [ExportTraceServiceRequest.FromString(seen.body) for seen in self.seen]
        scopes = [
            scope for one in requests for resource in one.resource_spans for scope in resource.scope_spans
        ]
        return [span for scope in scopes for span in scope.spans if span.trace_id.hex() == trace]


@pytest.fixture
def collector(gateway, monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with Collector() as running:
        running.on("POST", lambda _: web.Response())
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", running.url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=ops")
        traces._collector.cache_clear()
        seal()
        TraceExport.objects.update_or_create(id=1, defaults={"cursor": feed.end()})
        yield running


@pytest.fixture
def trace():
    return secrets.token_hex(16)


def within(trace):
    return {"traceparent": f"00-{trace}-{CALLER}-01"}


def attributes(span):
    return {one.key: one.value.string_value for one in span.attributes}


def test_a_call_stands_between_the_callers_span_and_the_upstreams(shop, upstream, collector, trace):
    made = shop(resilience={"retries": 0})
    upstream.on("GET", 500)
    failed = made.get("private-order", headers=within(trace))

    spans = {span.name: span for span in collector.exported(trace)}
    call, execute = spans[made.read], spans["execute"]
    assert call.parent_span_id.hex() == CALLER
    assert upstream.seen[0].headers["traceparent"] == f"00-{trace}-{call.span_id.hex()}-01"
    assert attributes(call)["reach.call_id"] == failed["meta"]["call_id"]
    assert (call.status.code, call.status.message) == (call.status.STATUS_CODE_ERROR, "upstream_error")
    assert execute.parent_span_id == call.span_id
    assert call.start_time_unix_nano <= execute.start_time_unix_nano < execute.end_time_unix_nano
    [request] = collector.seen
    assert (request.path, request.headers["x-team"]) == ("/v1/traces", "ops")
    assert b"agent-reach" in request.body and b"private-order" not in request.body


def test_a_held_call_is_one_span_with_its_preview_and_its_wait(gateway, shop, collector, trace):
    made = shop(write={"risk": "high", "preview": {"operation": "get_order", "payload": {"order_id": "1"}}})
    held = made.refund(headers=within(trace))
    assert made.write not in [span.name for span in collector.exported(trace)]
    gateway.approver.approve(held)
    made.agent.outcome(held)

    spans = collector.exported(trace)
    [call] = [span for span in spans if span.name == made.write]
    children = {span.name: span for span in spans if span.parent_span_id == call.span_id}
    assert (call.parent_span_id.hex(), attributes(call)["reach.status"]) == (CALLER, "succeeded")
    assert attributes(children[made.read])["reach.purpose"] == "preview"
    waited = children["waiting for approval"]
    assert call.start_time_unix_nano < waited.start_time_unix_nano < waited.end_time_unix_nano
    assert waited.end_time_unix_nano <= children["execute"].start_time_unix_nano < call.end_time_unix_nano
    assert len({span.span_id for span in spans}) == len(spans)


def test_a_write_is_sent_after_its_checks(shop, upstream, collector, trace):
    made = shop(write={"prechecks": [{"operation": "get_order", "payload": {"order_id": "1"}}]})
    made.refund(headers=within(trace))

    spans = collector.exported(trace)
    [call] = [span for span in spans if span.name == made.write]
    children = {span.name: span for span in spans if span.parent_span_id == call.span_id}
    assert children["precheck"].end_time_unix_nano <= children["execute"].start_time_unix_nano


def test_what_a_collector_refused_is_sent_again_and_then_no_more(shop, collector, trace, monkeypatch):
    made = shop()
    made.get(headers=within(trace))
    collector.on("POST", 401)
    assert collector.exported(trace)
    collector.seen.clear()
    collector.on("POST", lambda _: web.Response())

    with monkeypatch.context() as changed:
        changed.setenv("OTEL_SDK_DISABLED", "true")
        assert collector.exported(trace) == []
    collector.exported(trace)
    assert [span.name for span in collector.exported(trace)].count(made.read) == 1
