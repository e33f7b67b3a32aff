"""One greedy search for a whole recording, for an RNN-T that was trained to stream.

Such a model needs no fresh start after a pause, and writes best with all its history. So the search
is never reset. Its result is only divided into utterances, to bound the memory and to give results
early. The same steps tell the pauses and the greedy text.
"""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np

from tfasr.decoding.endpoints import Endpointer, at_each_pause
from tfasr.decoding.hypothesis import Hypothesis
from tfasr.decoding.pieces import Piece, TransducerPiece
from tfasr.decoding.transducer import Transducer
from tfasr.decoding.transducer.greedy import GreedyPath

_PAUSE_SECONDS = 0.8
_LONGEST_UTTERANCE_SECONDS = 180
_HISTORY_TOKENS = 16  # Any other search of an utterance first reads so many of the earlier tokens.


class UnbrokenSearch:
    """Gives transformers' tokens, whatever the pieces in which the frames come.

    Args:
        head: The name of the transducer's frames among a piece's outputs.
        spellings: What each class adds to the text.
        end_silence: For live audio, the seconds without a word that end an utterance at once.
            Without it, an utterance ends just before the first word after a pause, so that a late
            token stays with its word.

    Attributes:
        newest_text: What the last piece has added to the text.
    """

    def __init__(
        self,
        transducer: Transducer,
        head: str,
        spellings: Sequence[str],
        frame_seconds: float,
        end_silence: float | None = None,
    ) -> None:
        self.newest_text = ""
        self._head = head
        self._spellings = spellings
        self._path = GreedyPath(transducer)
        self._endpointer = Endpointer(at_each_pause(end_silence or _PAUSE_SECONDS), frame_seconds)
        self._is_live = end_silence is not None
        self._most_frames = round(_LONGEST_UTTERANCE_SECONDS / frame_seconds)
        self._begin_utterance(0, ())

    def utterances(self, pieces: Iterable[Piece]) -> Iterator[TransducerPiece]:
        """Yields the utterances of all the remaining pieces of a recording."""
        for piece in pieces:
            yield from self.advance(piece)
        if utterance := self.open_utterance():
            yield utterance

    def advance(self, piece: Piece) -> list[TransducerPiece]:
        """Takes the next frames, and returns the utterances that end in them."""
        ended, self.newest_text = [], ""
        for frame in piece.outputs[self._head]:
            steps = [step for step in self._path.steps(frame[None]) if step.token]
            text = "".join(self._spellings[step.token] for step in steps)
            self.newest_text += text
            if self._has_paused and text.startswith(" "):
                ended.append(self._end_utterance())

            number = len(self._frames)
            self._frames.append(frame)
            for step in steps:
                self._found.tokens.append(step.token)
                self._found.frames.append((number, number + 1))
                self._found.scores.append(step.score)

            is_pause = not any(map(str.isalnum, text))
            self._has_paused |= bool(self._endpointer.cuts(np.array([is_pause])))
            if (self._has_paused and self._is_live) or len(self._frames) == self._most_frames:
                ended.append(self._end_utterance())
        return ended

    def open_utterance(self) -> TransducerPiece | None:
        """Returns the frames since the last end, if any. Their greedy result goes on growing."""
        return self._utterance() if self._frames else None

    def branch(self) -> Self:
        """Returns a search that goes on from this point by itself."""
        other = copy.copy(self)
        other._path, other._endpointer = copy.copy(self._path), copy.copy(self._endpointer)
        other._frames, other._found = list(self._frames), copy.deepcopy(self._found)
        return other

    def _begin_utterance(self, start: int, history: tuple[int, ...]) -> None:
        self._start = start
        self._history = history[-_HISTORY_TOKENS:]
        self._frames: list[np.ndarray] = []
        self._found = Hypothesis([], [], [])
        self._has_paused = False

    def _end_utterance(self) -> TransducerPiece:
        utterance = self._utterance()
        self._begin_utterance(self._start + len(utterance), (*self._history, *self._found.tokens))
        return utterance

    def _utterance(self) -> TransducerPiece:
        return TransducerPiece(
            {self._head: np.array(self._frames)},
            self._start + np.arange(len(self._frames)),
            self._history,
            found=self._found,
            spellings=self._spellings,
        )
