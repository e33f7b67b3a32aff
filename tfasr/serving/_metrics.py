"""What /metrics shows to Prometheus. No label holds anything that a client has chosen."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_DELAY_BUCKETS_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)


class Metrics:
    """The label `protocol` is `file` or `live`."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "tfasr_requests",
            "Requests and live streams that have ended.",
            ["protocol", "status"],
            registry=registry,
        )
        self.delay = Histogram(
            "tfasr_delay_seconds",
            "The time from a whole upload, or from a message of live audio, to its result.",
            ["protocol"],
            buckets=_DELAY_BUCKETS_SECONDS,
            registry=registry,
        )
        self.audio_seconds = Counter(
            "tfasr_audio_seconds", "Audio that was recognised.", ["protocol"], registry=registry
        )
        self.clients = Gauge(
            "tfasr_clients", "Requests and live streams under way.", ["protocol"], registry=registry
        )
        self.waiting_pieces = Gauge(
            "tfasr_waiting_pieces", "Pieces of audio that wait for the network.", registry=registry
        )
        self.upload_bytes = Gauge(
            "tfasr_upload_bytes", "The memory that uploads take.", registry=registry
        )
