"""The contract of an encoder that takes recordings chunk by chunk, several in one run."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

Arrays = dict[str, np.ndarray]

# A run reads all weights once. That cost is small beside the products of so many chunks.
MOST_CHUNKS_IN_A_RUN = 16


class Example(NamedTuple):
    """One input of a network.

    Attributes:
        shape: It has -1 for each length that differs between runs, or with the look-ahead.
    """

    shape: tuple[int, ...]
    values: np.ndarray


class Chunks(NamedTuple):
    """The next chunks of one recording.

    Attributes:
        state: What the chunker keeps of the recording. It is never changed in place.
        num_chunks: How many are to run.
        language: The language that the user has named, if any.
    """

    state: dict[str, Any]
    num_chunks: int
    language: str | None


class Ran(NamedTuple):
    """What a run has made of one recording's chunks.

    Attributes:
        rows: Where the recording's new frames lie among the rows of the outputs.
        state: The state for its next chunks.
    """

    rows: slice
    state: dict[str, Any]


class Chunker(Protocol):
    """Turns samples into the inputs of a network. Any number of threads may use one.

    Attributes:
        languages: Those that the network can be told to expect.
    """

    languages: tuple[str, ...]

    def add(self, state: dict[str, Any], samples: np.ndarray, *, is_last: bool) -> dict[str, Any]:
        """Returns a state with the next samples in it. The first state is empty."""

    def ready(self, state: dict[str, Any]) -> int:
        """Counts the chunks that can run. After the last samples, that is all that are left."""

    def example(self) -> dict[str, Example]:
        """Returns the network's inputs for one chunk of silence."""

    def run(
        self, batch: Sequence[Chunks], network: Callable[[Arrays], Arrays]
    ) -> tuple[Arrays, list[Ran]]:
        """Calls the network once, and returns its `[rows, ...]` outputs.

        No frame depends on the other recordings, or on how many chunks run together.
        """
