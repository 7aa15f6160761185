"""The Prometheus metrics of /metrics. They contain no text and nothing about any single client."""

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, generate_latest

from streaming.errors import BusyError
from streaming.runtime.engine_client import EngineClient
from streaming.runtime.messages import GetLoad, GetMetrics


class ServerMetrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._streams = Gauge("st_streams", "Open streams", registry=registry)
        self._load = Gauge("st_load", "The open streams' cost, in transcripts", registry=registry)
        self._capacity = Gauge("st_capacity", "The load past which streams are refused", registry=registry)
        self._refusals = Counter(
            "st_refusals", "Streams refused or ended by an error", ["code"], registry=registry
        )
        self._refusals.labels(BusyError.code)  # so that the series exists before the first refusal

    def record_refusal(self, error_code: str) -> None:
        self._refusals.labels(error_code).inc()

    async def render_text(self, engine: EngineClient) -> bytes:
        """Return these metrics and those of `engine` in the Prometheus text format."""
        engine_load = await engine.call(GetLoad())
        self._streams.set(engine_load.session_count)
        self._load.set(engine_load.load)
        self._capacity.set(engine_load.capacity)
        return generate_latest(self._registry) + await engine.call(GetMetrics())
