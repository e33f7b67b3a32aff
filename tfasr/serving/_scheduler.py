"""Shares the network fairly among clients, piece by piece.

This is self-clocked fair queueing. Time is counted in seconds of audio. A piece is due when its
client would have finished it, had that client had a network to itself, and the piece that is due
first runs next. So short pieces pass long ones, every client gets the same share however much
audio it has brought, and none starves.
"""

import heapq
import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tfasr.serving._errors import ClientGone


class Client:
    """One request or live stream. Only `FairScheduler` changes it."""

    def __init__(self) -> None:
        self.is_gone = False
        self.last_due = 0.0


class _Piece(NamedTuple):
    due: float
    number: int
    client: Client
    may_start: threading.Event


class FairScheduler:
    """Lets `slots` pieces run at the same time. Any thread may call it."""

    def __init__(self, slots: int) -> None:
        self._lock = threading.Lock()
        self._free_slots = slots
        self._now = 0.0
        self._numbers = itertools.count()
        self._waiting: list[_Piece] = []
        self._running: set[int] = set()

    def waiting(self) -> int:
        """The number of pieces that wait for their turn."""
        return len(self._waiting)

    @contextmanager
    def slot(self, client: Client, seconds: float) -> Iterator[None]:
        """Waits for the turn of a piece of so many seconds. Raises `ClientGone` after `drop`."""
        with self._lock:
            if client.is_gone:
                raise ClientGone
            client.last_due = max(client.last_due, self._now) + seconds
            piece = _Piece(client.last_due, next(self._numbers), client, threading.Event())
            heapq.heappush(self._waiting, piece)
            self._start_next()
        try:
            piece.may_start.wait()
            if client.is_gone:
                raise ClientGone
            yield
        finally:
            with self._lock:
                if piece.number in self._running:
                    self._running.remove(piece.number)
                    self._free_slots += 1
                    self._start_next()

    def drop(self, client: Client) -> None:
        """Ends the wait of the client's pieces, and lets it run no others."""
        with self._lock:
            client.is_gone = True
            for piece in self._waiting:
                if piece.client is client:
                    piece.may_start.set()
            self._waiting = [piece for piece in self._waiting if piece.client is not client]
            heapq.heapify(self._waiting)

    def _start_next(self) -> None:
        if self._free_slots and self._waiting:
            piece = heapq.heappop(self._waiting)
            self._free_slots -= 1
            self._running.add(piece.number)
            self._now = max(self._now, piece.due)
            piece.may_start.set()
