"""Opens the socket, runs uvicorn on it, and stops without losing what was accepted."""

import asyncio
import logging
import re
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from tfasr._errors import InputError
from tfasr.config import ServeConfig
from tfasr.inference import Recognizer
from tfasr.serving._access import Access, is_loopback
from tfasr.serving._app import create_app
from tfasr.serving._capacity import streams_in_real_time
from tfasr.serving._connections import KEEP_ALIVE_SECONDS, Connections
from tfasr.serving._memory import use_one_heap
from tfasr.serving._service import Service
from tfasr.serving._session import MOST_MESSAGE_BYTES

_LOG = logging.getLogger(__name__)

_API_KEY = re.compile("[!-~]+")
_BACKLOG_CONNECTIONS = 2048
_PING_SECONDS = 20.0  # As in Vosk's server. Jigasi hangs up after 30 s without any traffic.
_CHECK_SECONDS = 0.1
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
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
        self._is_stopped = False

    def run(self, recognizer: Recognizer) -> None:
        """Serves until `stop` is called or, in the main thread, until SIGTERM or SIGINT comes."""
        use_one_heap()
        with self._socket, _silenced_loggers():
            recognizer.listen()  # This refuses a model that takes no audio.
            max_streams = self._config.max_streams
            if max_streams is None:
                max_streams = streams_in_real_time(recognizer)
                _LOG.info("Taking up to %d live streams; --max_streams changes that.", max_streams)
            with closing(Service(recognizer, self._config, max_streams)) as service:
                asyncio.run(self._serve(service))

    def stop(self) -> None:
        """Has `run` finish what was accepted, and return. Any thread may call this."""
        self._is_stopped = True

    async def _serve(self, service: Service) -> None:
        connections = Connections(self._config)
        server = _uvicorn_server(create_app(service, self._access), connections)
        serving = asyncio.create_task(server.serve([self._socket]))

        async def serve_until(is_done: Callable[[], bool]) -> None:
            while not (is_done() or serving.done()):
                await asyncio.wait([serving], timeout=_CHECK_SECONDS)
                connections.close_stalled()

        await serve_until(lambda: server.started)
        # These replace uvicorn's handlers, which would close live streams without their results.
        _handle_stop_signals(self._on_stop_signal)
        _LOG.info("Listening on %s", self.url)
        await serve_until(lambda: self._is_stopped)

        for port in server.servers:
            port.close()
        service.streams_end_at = asyncio.get_running_loop().time() + self._config.live_grace_seconds
        with suppress(BrokenPipeError):  # The signal may have ended the log's reader too.
            _LOG.info("Finishing what was accepted. Another signal stops at once.")
        await serve_until(lambda: not connections.has_websockets())
        server.should_exit = True
        await serve_until(serving.done)
        serving.result()

    def _on_stop_signal(self, *_: object) -> None:
        self.stop()
        _handle_stop_signals(signal.SIG_DFL)


def _uvicorn_server(app: ASGIApp, connections: Connections) -> uvicorn.Server:
    plain = uvicorn.Config(app, http="h11", log_config=None)
    plain.load()
    http: Any = connections.protocol_factory(plain.http_protocol_class)
    config = uvicorn.Config(
        connections.tracking(app),
        http=http,
        ws="websockets-sansio",
        ws_max_size=MOST_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        ws_ping_interval=_PING_SECONDS,
        ws_ping_timeout=None,  # A pong waits behind all the audio that was sent before it.
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        backlog=_BACKLOG_CONNECTIONS,
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
    )
    return uvicorn.Server(config)


def _handle_stop_signals(handler: Callable[..., None] | signal.Handlers) -> None:
    if threading.current_thread() is threading.main_thread():
        for number in _STOP_SIGNALS:
            signal.signal(number, handler)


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
