"""The OTLP collector, as the standard OTEL_* variables describe it. Imported only when there is one."""

from collections.abc import Sequence

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult

from connectors import JsonObject
from reach_admin.gateway.monitoring.spans import spans_of


class Collector:
    def __init__(self) -> None:
        self._exporter = OTLPSpanExporter()
        self._sampler = TracerProvider(shutdown_on_exit=False).sampler
        self._resource = Resource.create()
        if str(self._resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
            self._resource = self._resource.merge(Resource({SERVICE_NAME: "agent-reach"}))

    def send(self, calls: Sequence[Sequence[JsonObject]]) -> bool:
        spans = [span for call in calls if self._is_sampled(call) for span in spans_of(call, self._resource)]
        return not spans or self._exporter.export(spans) == SpanExportResult.SUCCESS

    def _is_sampled(self, call: Sequence[JsonObject]) -> bool:
        result = self._sampler.should_sample(None, int(call[0]["trace"], 16), "call")
        return bool(result.decision.is_sampled())  # type: ignore[no-untyped-call]
