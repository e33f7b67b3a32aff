"""The result of aligning a transcript with a recording."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from tfasr.formats.transcripts._times import Interval


class Aligned(Interval):
    """A word or phone. It unpacks as `(label, start, end)`, in seconds.

    Attributes:
        confidence: From 0 to 1. For a phone it is the model's mean posterior, and for a word the
            geometric mean over its phones. A word that has no phones, such as "$60", has 0.5.
        position: That of the word in the transcript, from 0. Markers such as `[noise]` and lone
            punctuation do not count.
    """

    confidence: float
    position: int

    def __new__(
        cls, label: str, start: float, end: float, confidence: float = 0.0, position: int = 0
    ) -> Self:
        self = super().__new__(cls, label, start, end)
        self.confidence, self.position = confidence, position
        return self

    def __repr__(self) -> str:
        return _described(self)


class Mismatch(Interval):
    """Where speech and transcript differ. It unpacks as `(label, start, end)`, in seconds.

    The label holds the transcript's words, or is `<untranscribed>` if there are none.

    Attributes:
        kind: `skipped` for words without speech, `added` for speech without words, and `misread`
            for words with other speech in their place.
        positions: Those of its words in the transcript. For added speech the range is empty, and
            starts at the word that follows.
        heard: The model's best letters or phones there; empty if the speech lasts over 30 s.
        words: For a misreading of up to 30 s, its words forced onto the speech, if they fit there.
        phones: The phones of `words`. Those with a low confidence were not said.
    """

    kind: str
    positions: range
    heard: str
    words: Sequence[Aligned]
    phones: Sequence[Aligned]

    def __new__(
        cls,
        label: str,
        start: float,
        end: float,
        *,
        kind: str = "misread",
        positions: range = range(0),
        heard: str = "",
        words: Sequence[Aligned] = (),
        phones: Sequence[Aligned] = (),
    ) -> Self:
        self = super().__new__(cls, label, start, end)
        self.kind, self.positions, self.heard = kind, positions, heard
        self.words, self.phones = words, phones
        return self

    @property
    def confidence(self) -> float:
        """The least confidence of `words`; 0 if there are none."""
        return min((word.confidence for word in self.words), default=0.0)

    def __repr__(self) -> str:
        return _described(self)


@dataclass(frozen=True)
class Alignment:
    """Each word of the transcript is either in `words` or in one entry of `unmatched`.

    Attributes:
        words: The words that were found in the speech, in order and as they were written.
        phones: Their phones, letters or subwords.
        labels: The model's class every 10 ms; -1 for speech that is not known to match.
        seconds: The length of the recording.
        unmatched: Where the speech and the transcript differ, in order.
    """

    words: list[Aligned]
    phones: list[Aligned]
    labels: np.ndarray
    seconds: float
    unmatched: list[Mismatch] = field(default_factory=list)

    @property
    def is_whole(self) -> bool:
        """Whether nothing differs and every word has phones, so that `labels` can be trained on."""
        return not self.unmatched and bool((self.labels >= 0).all())


def _described(interval: Interval) -> str:
    values = interval._asdict() | vars(interval)
    arguments = ", ".join(f"{name}={value!r}" for name, value in values.items())
    return f"{type(interval).__name__}({arguments})"
