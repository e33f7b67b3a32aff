"""The frames that a search takes from one run of a network, and how two runs are joined."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from tfasr.decoding.hypothesis import Hypothesis
from tfasr.decoding.hypothesis_words import spelled_words, word_confidences
from tfasr.formats.words import bare, fold

# By head, `[time, classes]` log probabilities. A transducer gives its `[time, width]` frames.
Outputs = dict[str, np.ndarray]

_JITTER_FRAMES = 5  # Two runs may place one word so far apart.


@dataclass(frozen=True)
class Piece:
    """Consecutive frames from one run of a network.

    Attributes:
        positions: For each frame, its number in the recording. They jump where a pause is left out.
        history: None if the search runs on from the piece before. Otherwise a new search begins,
            as if it had written these tokens.
        begins_sentence: Whether the history is not the recording's own, and ends inside a sentence.
    """

    outputs: Outputs
    positions: np.ndarray
    history: tuple[int, ...] | None = None
    begins_sentence: bool = False

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def greedy(self) -> Hypothesis | None:
        """The greedy result, if the piece is a whole search and that result is known."""
        return None

    def before(self, position: int) -> Self:
        """Returns the part before a position in the recording."""
        return self._frames(0, self._frame_at(position))

    def after(self, position: int, previous: "Piece | None" = None) -> Self:
        """Returns the part from a position on. `previous` is the piece that ends there."""
        start = self._frame_at(position)
        return replace(self._frames(start, len(self)), history=None) if start else self

    def _frame_at(self, position: int) -> int:
        return int(np.searchsorted(self.positions, position))

    def _frames(self, start: int, end: int) -> Self:
        outputs = {name: frames[start:end] for name, frames in self.outputs.items()}
        return replace(self, outputs=outputs, positions=self.positions[start:end])


class PieceWord(NamedTuple):
    """A word of a piece's greedy result. The frames count from the start of the piece.

    Attributes:
        first_token: Its position among the result's tokens.
        end: The frame after its sound.
        last_token_frame: That of its last token, which may be a mark in the pause after it.
    """

    text: str
    first_token: int
    start: int
    end: int
    last_token_frame: int
    confidence: float


@dataclass(frozen=True)
class TransducerPiece(Piece):
    """A piece that is cut only between the words of its greedy result.

    A transducer's frames make sense only after the tokens of the same run. So each piece has a
    search of its own, whose history is what the run wrote before it.
    """

    found: Hypothesis = field(kw_only=True)
    spellings: Sequence[str] = field(kw_only=True, repr=False)

    @property
    def greedy(self) -> Hypothesis:
        return self.found

    @functools.cached_property
    def words(self) -> list[PieceWord]:
        """Those of the greedy result. A mark that stands alone is none."""
        found = self.found
        spelled = [word for word in spelled_words(found.tokens, self.spellings) if bare(word.text)]
        return [
            PieceWord(w.text, w.tokens[0], *w.frames(found), found.frames[w.tokens[-1]][0], chance)
            for w, chance in zip(spelled, word_confidences(spelled, found).tolist(), strict=True)
        ]

    def before(self, position: int) -> Self:
        """Returns the words that begin before a position."""
        end, words = self._frame_at(position), self.words
        count = sum(self._first_frame(word) < end for word in words)
        while 0 < count < len(words) and self._share_a_frame(count):
            count += 1
        reach = max(end, words[count - 1].end) if count else end
        end = max(reach, words[count - 1].last_token_frame + 1) if count else end
        if count < len(words):
            end = min(end, self._first_frame(words[count]))
        part = self._part(0, self._first_token(count), 0, end)
        # A mark may come long after its word. The frames up to it take no time from what follows.
        return replace(part, positions=part.positions[np.minimum(np.arange(end), reach - 1)])

    def after(self, position: int, previous: Piece | None = None) -> Self:
        """Returns the words after the last one of `previous`, or else those past the position."""
        start, words = self._frame_at(position), self.words
        skipped = self._words_through(previous) or sum(w.start + w.end < 2 * start for w in words)
        if not (start or skipped):
            return self
        if skipped:
            start = max(start, words[skipped - 1].last_token_frame + 1)
        if skipped < len(words):
            start = min(start, self._first_frame(words[skipped]))
        first_token = self._first_token(skipped) if skipped else 0
        return self._part(first_token, len(self.found.tokens), start, len(self))

    def sentences(self) -> list[list[PieceWord]]:
        """Returns the words, divided after each closing mark."""
        ends = [n for n, word in enumerate(self.words, 1) if word.text.endswith((".", "?", "!"))]
        bounds = sorted({0, *ends, len(self.words)})
        return [self.words[start:end] for start, end in itertools.pairwise(bounds)]

    def _words_through(self, previous: Piece | None) -> int:
        """Counts the words up to the one that `previous` ends with; 0 if this run lacks it."""
        if not (isinstance(previous, TransducerPiece) and previous.words):
            return 0
        last = previous.words[-1]
        position, text = previous.positions[last.start], fold(bare(last.text))
        if position < self.positions[0]:  # This run begins after that word.
            return 0
        frame = self._frame_at(position)
        distances = {
            count: abs(word.start - frame)
            for count, word in enumerate(self.words, 1)
            if abs(word.start - frame) <= _JITTER_FRAMES and fold(bare(word.text)) == text
        }
        return min(distances, key=distances.__getitem__, default=0)

    def _share_a_frame(self, word: int) -> bool:
        return self._first_frame(self.words[word]) <= self.words[word - 1].last_token_frame

    def _first_token(self, word: int) -> int:
        return self.words[word].first_token if word < len(self.words) else len(self.found.tokens)

    def _first_frame(self, word: PieceWord) -> int:
        return self.found.frames[word.first_token][0]

    def _part(self, first_token: int, end_token: int, start: int, end: int) -> Self:
        tokens, frames, scores = self.found
        own, last = slice(first_token, end_token), end - start
        spans = [(min(max(a - start, 0), last - 1), min(b - start, last)) for a, b in frames[own]]
        if not last:
            own, spans = slice(0), []
        return replace(
            self._frames(start, end),
            found=Hypothesis(tokens[own], [(a, max(b, a + 1)) for a, b in spans], scores[own]),
            history=(*(self.history or ()), *tokens[:first_token]),
            begins_sentence=self.begins_sentence and not first_token,
        )


def continuation(pieces: Sequence[Piece], previous: Piece | None, end: int | None) -> list[Piece]:
    """Returns what a window's pieces add after `previous`, up to a position in the recording."""
    added = []
    for piece in pieces:
        own = piece
        if previous is not None and len(own):
            own = own.after(int(previous.positions[-1]) + 1, previous)
        if end is not None:
            own = own.before(end)
        if len(own):
            added.append(previous := own)
    return added
