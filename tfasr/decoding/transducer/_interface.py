"""What a search needs of an RNN-T (Graves, 2012) or of a TDT (Xu et al., 2023)."""

from typing import Protocol

import numpy as np

_BARRED_COST = 1e4  # In natural logs: more than any hotword or language model can make up for.


class Transducer(Protocol):
    """A prediction network and a joiner. Class 0 is the blank, and also starts every sentence.

    Attributes:
        durations: The numbers of frames that a step may advance by; none for a plain RNN-T.
        state_width: The state before any token is so many zeros.
    """

    durations: tuple[int, ...]
    max_symbols_per_frame: int
    state_width: int

    def predict(self, tokens: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Takes `[batch]` tokens and their states. Returns `[batch, width]` and the next states."""

    def join(self, sums: np.ndarray) -> np.ndarray:
        """Maps `[batch, width]` sums of a frame and a prediction to logits.

        Returns:
            `[batch, classes + len(durations)]`. Each of the two parts has its own softmax.
        """


class RestrictedTransducer:
    """A `Transducer` that never writes the classes for which `is_allowed` is false."""

    def __init__(self, transducer: Transducer, is_allowed: np.ndarray) -> None:
        self._transducer = transducer
        costs = np.where(is_allowed, 0, _BARRED_COST).astype(np.float32)
        self._costs = np.pad(costs, (0, len(transducer.durations)))
        self.durations = transducer.durations
        self.max_symbols_per_frame = transducer.max_symbols_per_frame
        self.state_width = transducer.state_width

    def predict(self, tokens: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._transducer.predict(tokens, states)

    def join(self, sums: np.ndarray) -> np.ndarray:
        return np.asarray(self._transducer.join(sums) - self._costs)
