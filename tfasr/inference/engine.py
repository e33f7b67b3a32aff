"""The contract of whatever runs a model's network: LiteRT, or Keras."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from tfasr.decoding.pieces import Outputs
from tfasr.decoding.transducer import Transducer

# What a causal network remembers of one recording, by name. It is empty at the start.
State = dict[str, Any]
# An enhancer maps samples to as many cleaned ones.
Cleaning = Callable[[np.ndarray], np.ndarray]


class Feed(NamedTuple):
    """The next samples of one recording, for a causal network.

    Attributes:
        is_last: Whether the recording ends here. A network that looks ahead then gives the frames
            that it has held back.
        language: The language that the user has named, for a network that can be told it.
    """

    samples: np.ndarray
    state: State
    is_last: bool = False
    language: str | None = None


class Engine(Protocol):
    """Any number of threads may call one engine. A signal is samples, or Kaldi's features.

    The signals of a batch may differ in length, and no result depends on the others.
    """

    def encode(self, signals: Sequence[np.ndarray], mean: np.ndarray) -> list[Outputs]:
        """Runs the network on a batch. `mean` is the speaker's mean frame, or is empty."""

    def features(self, signal: np.ndarray) -> np.ndarray:
        """Returns the `[time, dim]` features before normalisation, from which a `mean` is made."""

    def advance(self, feeds: Sequence[Feed]) -> list[tuple[Outputs, State]]:
        """Runs a causal network on the next samples of several recordings.

        Returns:
            For each recording, its new frames and its next state. The old state stays as it was.
        """

    def transducer(self, head: str) -> Transducer:
        """Returns the prediction network and the joiner of a transducer head."""


class WrappedEngine:
    """An `Engine` that passes each call on to another. A subclass changes some of the calls."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def encode(self, signals: Sequence[np.ndarray], mean: np.ndarray) -> list[Outputs]:
        return self._engine.encode(signals, mean)

    def features(self, signal: np.ndarray) -> np.ndarray:
        return self._engine.features(signal)

    def advance(self, feeds: Sequence[Feed]) -> list[tuple[Outputs, State]]:
        return self._engine.advance(feeds)

    def transducer(self, head: str) -> Transducer:
        return self._engine.transducer(head)


def concatenated(parts: Sequence[Outputs]) -> Outputs:
    """Joins consecutive outputs, head by head."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
