"""Lets a caller decide when each piece of its recordings goes through the network."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from tfasr.decoding.transducer import Transducer
from tfasr.inference.engine import Engine, Outputs

# Takes the seconds of audio in a piece. The network runs on that piece inside the context.
Turn = Callable[[float], AbstractContextManager[object]]


class TurnTakingEngine:
    """An `Engine` that runs another one only in its caller's turn."""

    def __init__(self, engine: Engine, rate: int, turn: Turn) -> None:
        self._engine = engine
        self._rate = rate
        self._turn = turn

    def encode(self, signal: np.ndarray, mean: np.ndarray) -> Outputs:
        with self._turn(len(signal) / self._rate):
            return self._engine.encode(signal, mean)

    def features(self, signal: np.ndarray) -> np.ndarray:
        with self._turn(len(signal) / self._rate):
            return self._engine.features(signal)

    def advance(self, samples: np.ndarray, state: Any) -> tuple[Outputs, Any]:
        with self._turn(len(samples) / self._rate):
            return self._engine.advance(samples, state)

    def transducer(self, head: str) -> Transducer:
        return self._engine.transducer(head)
