"""Lets a caller decide when each piece of its recordings goes through the network."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import numpy as np

from tfasr.decoding.pieces import Outputs
from tfasr.inference.engine import Engine, Feed, State, WrappedEngine

# Takes the seconds of audio in a piece. The network runs on that piece inside the context.
Turn = Callable[[float], AbstractContextManager[object]]


class TurnTakingEngine(WrappedEngine):
    """An `Engine` that runs another one only in its caller's turn."""

    def __init__(self, engine: Engine, rate: int, turn: Turn) -> None:
        super().__init__(engine)
        self._rate = rate
        self._turn = turn

    def encode(self, signals: Sequence[np.ndarray], mean: np.ndarray) -> list[Outputs]:
        with self._turn(sum(map(len, signals)) / self._rate):
            return super().encode(signals, mean)

    def features(self, signal: np.ndarray) -> np.ndarray:
        with self._turn(len(signal) / self._rate):
            return super().features(signal)

    def advance(self, feeds: Sequence[Feed]) -> list[tuple[Outputs, State]]:
        with self._turn(sum(len(feed.samples) for feed in feeds) / self._rate):
            return super().advance(feeds)
