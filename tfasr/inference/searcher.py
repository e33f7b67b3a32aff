"""The contract between recognition and the search of one kind of head."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from tfasr._errors import InputError
from tfasr.config import DecodeConfig
from tfasr.decoding.pieces import Piece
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

    def settled_words(self) -> list[str]:
        """Returns the first of `words`, which no later frame can change."""

    def transcript(self) -> Transcript:
        """Returns the result, with times that count from the search's first frame."""

    def evidence(self) -> tuple[list[str], np.ndarray]:
        """Returns the final words, and `[words, features]` that their confidences follow from."""


class RecordingSearch(Protocol):
    """The search of one recording, from piece to piece. It belongs to one thread.

    `tentative` are pieces after those that it has taken. It looks at them, and does not keep them.
    """

    def advance(self, piece: Piece) -> list[Transcript]:
        """Takes the next piece, and returns the results that it makes final."""

    def partial(self, tentative: Sequence[Piece] = ()) -> str:
        """Returns the text since the last final result, which may still change."""

    def settled(self) -> str:
        """Returns the start of `partial` that no later piece can change."""

    def is_inside_phrase(self, tentative: Sequence[Piece] = ()) -> bool:
        """Whether the speech so far is only the start of a grammar's phrase."""

    def finish(self) -> list[Transcript]:
        """Makes this an endpoint, and returns the result before it, unless that is empty."""


class Searcher(Protocol):
    """All that the searches of one head share. It does not change, so threads may share it too.

    Attributes:
        space: What stands between two words.
        weights: Those of the confidences, one for each feature of `SegmentSearch.evidence`.
    """

    model: ModelInfo
    config: DecodeConfig
    head: str
    space: str
    weights: Sequence[float]

    def begin(self, *, with_words: bool, nbest: int, first: Piece | None = None) -> SegmentSearch:
        """Starts the search of one segment. `with_words` and `nbest` are as in `Detail`.

        `first` is the piece that the segment begins with. The search takes its history from it,
        and still gets its frames through `advance`.
        """

    def pause_finder(self) -> PauseFinder:
        """Returns a new pause detector, for one recording."""
