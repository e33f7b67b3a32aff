"""Settings for the server."""

import re
from dataclasses import dataclass

from tfasr._errors import InputError
from tfasr.config.base import Config, option

LEAST_RATE_HZ = 1000
MOST_RATE_HZ = 384_000

_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://[^/*\sA-Z]+|null")


@dataclass(frozen=True, kw_only=True)
class ServeConfig(Config):
    """The server and its limits."""

    host: str = option("127.0.0.1", "The address to listen on. Any but loopback needs an API key.")
    port: int = option(8000, "The port to listen on; 0 takes a free one.", least=0, most=65535)
    model_name: str = option("tfasr", "What /v1/models lists. A request may give any name.")
    allowed_origins: tuple[str, ...] = option(
        (),
        "The web pages that may call the server, such as https://example.com. null is any "
        "page that is opened as a file or runs in a sandbox.",
    )
    live_rate: int = option(
        8000,
        "The sample rate of a live stream that states none, as in Vosk's server.",
        least=LEAST_RATE_HZ,
        most=MOST_RATE_HZ,
    )
    max_upload_mb: float = option(200.0, "The largest request, in megabytes.", least=0.001)
    max_queue_mb: float = option(1000.0, "The memory for all uploads together.", least=0.001)
    max_seconds: float = option(14400.0, "The longest recording in an upload.", least=0.1)
    max_hotwords: int = option(1000, "The most phrases that a client may give.", least=0)
    max_requests: int = option(64, "The most uploads that arrive, wait or run at once.", least=1)
    max_streams: int | None = option(
        None,
        "The most live streams; auto is as many as this machine follows in real time.",
        least=0,
    )
    max_connections: int = option(512, "The most open connections of any kind.", least=1)
    idle_seconds: float = option(
        30.0, "How long a client may stall in sending a request or in reading a reply.", least=0.1
    )
    live_idle_seconds: float = option(
        14400.0, "How long a live stream may send nothing, as when its speaker is muted.", least=0.1
    )
    live_grace_seconds: float = option(20.0, "How long live streams go on after SIGTERM.", least=0)

    def _check_together(self) -> None:
        if self.max_upload_mb > self.max_queue_mb:
            raise InputError(
                f"max_queue_mb must be at least max_upload_mb, which is {self.max_upload_mb:g}; "
                f"got {self.max_queue_mb:g}."
            )
        for origin in self.allowed_origins:
            if not _ORIGIN.fullmatch(origin):
                raise InputError(
                    "An allowed origin is a scheme and a host in lower case, with no path or "
                    f"wildcard, such as http://localhost:3000, or else null; got {origin!r}."
                )
