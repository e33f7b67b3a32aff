"""Opens the socket, runs uvicorn on it, and stops without losing what was accepted."""

import asyncio
import functools
import logging
import re
import signal
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from types import FrameType
from typing import Any

import uvicorn

from tfasr._errors import InputError
from tfasr.config import ServeConfig
from tfasr.inference import Recognizer
from tfasr.serving._access import Access, is_loopback
from tfasr.serving._app import create_app
from tfasr.serving._connections import HttpConnection, LiveConnection
from tfasr.serving._service import Service
from tfasr.serving._vosk import MOST_MESSAGE_BYTES

_LOG = logging.getLogger(__name__)

_API_KEY = re.compile("[!-~]+")
_BACKLOG_CONNECTIONS = 2048
# Their messages quote hotwords, URLs with keys in them, and bytes of uploads.
_LOGGERS_THAT_QUOTE_CLIENTS = ("tfasr.inference", "uvicorn.error", "python_multipart")


class Server:
    """Takes its address at once, so that a wrong one shows before a model is loaded.

    Args:
        api_key: What every client must send. Only a loopback address can do without one.

    Attributes:
        url: Where it listens, such as `http://127.0.0.1:8000`.
    """

    def __init__(self, config: ServeConfig | None = None, *, api_key: str | None = None) -> None:
        self._config = config or ServeConfig()
        if api_key is not None and not _API_KEY.fullmatch(api_key):
            raise InputError("An API key must be printable ASCII without spaces.")
        self._access = Access(api_key, self._config.allowed_origins)
        self._socket = _listening_socket(self._config, has_key=api_key is not None)
        host, port = self._socket.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        self._uvicorn: _Uvicorn | None = None
        self._is_stopped = False

    def run(self, recognizer: Recognizer) -> None:
        """Serves until `stop` is called or, in the main thread, until SIGTERM or SIGINT comes."""
        with self._socket, closing(Service(recognizer, self._config)) as service:
            recognizer.listen()  # This refuses a model that takes no audio.
            self._uvicorn = _Uvicorn(service, self._access)
            self._uvicorn.should_exit = self._is_stopped
            with _silenced_loggers():
                self._uvicorn.run_at(self._socket, self.url)

    def stop(self) -> None:
        """Has `run` finish what was accepted, and return. Any thread may call this."""
        self._is_stopped = True
        if self._uvicorn:
            self._uvicorn.should_exit = True


class _Uvicorn(uvicorn.Server):
    def __init__(self, service: Service, access: Access) -> None:
        self._service = service
        self._url = ""
        http: Any = functools.partial(HttpConnection, service.config)
        live: Any = functools.partial(LiveConnection, service.config)
        config = uvicorn.Config(
            create_app(service, access),
            loop="asyncio",
            http=http,
            ws=live,
            ws_max_size=MOST_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            ws_ping_interval=None,  # A pong would wait behind all the audio that was sent.
            backlog=_BACKLOG_CONNECTIONS,
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
        )
        super().__init__(config)

    def run_at(self, listening: socket.socket, url: str) -> None:
        self._url = url
        self.run([listening])

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        _LOG.info("Listening on %s", self._url)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        with suppress(BrokenPipeError):  # The signal may have ended the log's reader too.
            _LOG.info("Finishing what was accepted. Another signal stops at once.")
        grace_seconds = self._service.config.live_grace_seconds
        self._service.streams_end_at = asyncio.get_running_loop().time() + grace_seconds
        await super().shutdown(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """uvicorn would raise the signal again at the end, and so never exit with status 0."""
        self.should_exit = True
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)


def _listening_socket(config: ServeConfig, *, has_key: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(config.host, config.port, type=socket.SOCK_STREAM)
        family, _, _, _, address = found[0]
        if not (has_key or is_loopback(str(address[0]))):
            raise InputError(
                f"Other machines could reach {config.host}, so it needs an API key. Set "
                "TFASR_API_KEY, or give --api_key_file."
            )
        return socket.create_server(address, family=family, backlog=_BACKLOG_CONNECTIONS)
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot listen on {config.host!r}, port {config.port}: {error}. "
            "Change --host or --port."
        ) from None


@contextmanager
def _silenced_loggers() -> Iterator[None]:
    levels = {name: logging.getLogger(name).level for name in _LOGGERS_THAT_QUOTE_CLIENTS}
    for name in levels:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for name, level in levels.items():
            logging.getLogger(name).setLevel(level)
