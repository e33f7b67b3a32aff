"""The contract between recognition and the search of one kind of head."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from tfasr._errors import InputError
from tfasr.config import DecodeConfig
from tfasr.formats.transcripts.results import Transcript
from tfasr.model_store.info import ModelInfo

_LONGEST_NBEST = 1000


class Detail(NamedTuple):
    """What a result holds beside its text.

    Attributes:
        with_words: The times and confidences of its words.
        nbest: The length of its n-best list. There is none if this is 1.
    """

    with_words: bool = False
    nbest: int = 1

    @classmethod
    def checked(cls, *, with_words: bool, nbest: int) -> "Detail":
        """From a caller's arguments. An n-best list comes with the words."""
        if not 1 <= nbest <= _LONGEST_NBEST:
            raise InputError(f"nbest must be from 1 to {_LONGEST_NBEST}; got {nbest}.")
        return cls(with_words or nbest > 1, nbest)


TEXT_ONLY = Detail()

# Maps the next frames of a head's outputs to `[time]` booleans: those in which a search may end.
PauseFinder = Callable[[np.ndarray], np.ndarray]


class SegmentSearch(Protocol):
    """The search between two endpoints. It belongs to one thread."""

    def advance(self, outputs: np.ndarray) -> None:
        """Takes the head's next frames."""

    def words(self) -> list[str]:
        """The best words so far."""

    def transcript(self, start_seconds: float) -> Transcript:
        """The result for a segment that begins so many seconds into its recording."""


class Searcher(Protocol):
    """All that the searches of one head share. It does not change, so threads may share it too.

    Attributes:
        space: What stands between two words.
    """

    model: ModelInfo
    config: DecodeConfig
    head: str
    space: str

    def begin(self, *, with_words: bool, nbest: int) -> SegmentSearch:
        """Starts the search of one segment. The arguments are those of `Detail`."""

    def pause_finder(self) -> PauseFinder:
        """One for a new recording."""
