"""The contract of whatever runs a model's network: LiteRT, or Keras."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from tfasr.decoding.transducer import Transducer

# By head, `[time, classes]` log probabilities. A transducer gives its `[time, width]` frames.
Outputs = dict[str, np.ndarray]
# An enhancer maps samples to as many cleaned ones.
Cleaning = Callable[[np.ndarray], np.ndarray]


class Engine(Protocol):
    """Any number of threads may call one engine. A signal is samples, or Kaldi's features."""

    def encode(self, signal: np.ndarray, mean: np.ndarray) -> Outputs:
        """Runs the network on one piece. `mean` is the speaker's mean frame, or is empty."""

    def features(self, signal: np.ndarray) -> np.ndarray:
        """The `[time, dim]` features before normalisation, for a model that uses a `mean`."""

    def advance(self, samples: np.ndarray, state: Any) -> tuple[Outputs, Any]:
        """For a causal model, the new frames and the next state. The first state is None."""

    def transducer(self, head: str) -> Transducer:
        """The prediction network and the joiner of a transducer head."""
