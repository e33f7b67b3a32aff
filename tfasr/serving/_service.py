"""What all protocols share: the recogniser, its threads, and the limits on the load."""

import asyncio
import functools
import math
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from tfasr.config import ServeConfig
from tfasr.inference import Recognizer
from tfasr.serving._errors import Refusal
from tfasr.serving._metrics import Metrics
from tfasr.serving._scheduler import Client, FairScheduler

FILE = "file"
LIVE = "live"
BYTES_PER_MB = 1_000_000

Result = TypeVar("Result")


class Service:
    """Only the event loop's thread calls its methods.

    Args:
        max_streams: The most live streams at once.

    Attributes:
        streams_end_at: The loop's time at which live streams must end, once the server stops.
    """

    def __init__(self, recognizer: Recognizer, config: ServeConfig, max_streams: int) -> None:
        self.config = config
        self.metrics = Metrics()
        self.scheduler = FairScheduler(recognizer.runs_at_once)
        self.streams_end_at = math.inf
        self._recognizer = recognizer
        self._most_clients = {FILE: config.max_requests, LIVE: max_streams}
        self._clients: dict[str, set[Client]] = {FILE: set(), LIVE: set()}
        self._upload_bytes: dict[Client, int] = {}
        # Each client has a thread, so that only `scheduler` decides who waits. A long request
        # has a second one, which checks its upload.
        self._threads = ThreadPoolExecutor(2 * config.max_requests + max_streams)
        for protocol, clients in self._clients.items():
            self.metrics.clients.labels(protocol).set_function(clients.__len__)
        self.metrics.waiting_pieces.set_function(self.scheduler.waiting)
        self.metrics.upload_bytes.set_function(lambda: sum(self._upload_bytes.values()))

    @property
    def is_stopping(self) -> bool:
        """Whether the server has been told to stop, and so takes no new work."""
        return self.streams_end_at < math.inf

    @contextmanager
    def admitted(self, protocol: str) -> Iterator[Client]:
        """Gives a client a place in the queue, and drops any work that it leaves behind."""
        clients = self._clients[protocol]
        if len(clients) >= self._most_clients[protocol]:
            raise _too_many_streams(len(clients)) if protocol == LIVE else _queue_full()
        client = Client()
        clients.add(client)
        try:
            yield client
        finally:
            self.scheduler.drop(client)
            clients.remove(client)
            self._upload_bytes.pop(client, None)

    def add_upload_bytes(self, client: Client, count: int) -> None:
        """Counts memory that the client holds until it leaves, or refuses it."""
        if sum(self._upload_bytes.values()) + count > self.config.max_queue_mb * BYTES_PER_MB:
            raise _queue_full()
        self._upload_bytes[client] = self._upload_bytes.get(client, 0) + count

    def recognizer_for(self, client: Client) -> Recognizer:
        """The recogniser, which runs the network only in this client's turns."""
        return self._recognizer.taking_turns(functools.partial(self.scheduler.slot, client))

    def in_thread(self, work: Callable[..., Result], *arguments: Any) -> asyncio.Future[Result]:
        """Starts work that would hold up the event loop."""
        loop = asyncio.get_running_loop()
        return loop.run_in_executor(self._threads, _run_without_leftovers, work, *arguments)

    def close(self) -> None:
        """Waits for the threads to end."""
        self._threads.shutdown()


def _run_without_leftovers(work: Callable[..., Result], *arguments: Any) -> Result:
    """An error's traceback would keep the decoded audio until the next full garbage collection."""
    try:
        return work(*arguments)
    except Exception as error:
        traceback.clear_frames(error.__traceback__)
        raise


def _too_many_streams(count: int) -> Refusal:
    message = f"The server follows {count} live streams, and cannot keep up with another one."
    return Refusal(429, "queue_full", message)


def _queue_full() -> Refusal:
    return Refusal(429, "queue_full", "The server's queue is full. Try again in a moment.")
