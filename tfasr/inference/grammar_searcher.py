"""Searches a recording under a grammar, for any kind of head."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tfasr.config import DecodeConfig
from tfasr.decoding.endpoints import Rule, at_each_pause, shortest_pause
from tfasr.decoding.grammars.search import Ending, GrammarSearch
from tfasr.decoding.pieces import Piece
from tfasr.formats.transcripts.results import Alternative, Transcript, Word
from tfasr.inference.searcher import Detail
from tfasr.model_store.info import ModelInfo

# The pause that ends an utterance is so many times as long inside a phrase.
OPEN_PHRASE_FACTOR = 2.5

_IN_A_FILE = Rule((0.0,), (2.0,))
_STEP_SECONDS = 0.08  # How often an ending is looked for.
# A word's confidence is one half at this loss, in natural logs, and falls over this range.
_DOUBTFUL_LOSS = 8.0
_LOSS_SCALE = 2.0


@dataclass(frozen=True)
class GrammarSearcher:
    """All that the searches of one head under one grammar share. Threads may share it too.

    Attributes:
        begin: Starts the search of an utterance, for an n-best list of some length.
        scores: Maps the head's outputs to what the search takes.
    """

    model: ModelInfo
    config: DecodeConfig
    head: str
    begin: Callable[[int], GrammarSearch]
    scores: Callable[[np.ndarray], np.ndarray] = np.asarray

    @property
    def space(self) -> str:
        """What stands between two words."""
        return " " if self.model.heads[self.model.main_head].units.spaced else ""


class RunningGrammarSearch:
    """A `RecordingSearch` whose place in the grammar carries over from piece to piece.

    Args:
        end_silence: The pause that ends a live utterance. None is for a file, in which a phrase
            may go on after a longer one.
    """

    def __init__(
        self, searcher: GrammarSearcher, detail: Detail, end_silence: float | None
    ) -> None:
        self._searcher = searcher
        self._nbest = detail.nbest
        self._rule = at_each_pause(end_silence) if end_silence else _IN_A_FILE
        self._step = max(round(_STEP_SECONDS / searcher.model.frame_seconds), 1)
        self._search = searcher.begin(detail.nbest)
        self._frames = 0
        self._last_end_seconds = 0.0

    def advance(self, piece: Piece) -> list[Transcript]:
        """Takes the next piece, and returns the results that it makes final."""
        frames, finals = self._searcher.scores(piece.outputs[self._searcher.head]), []
        for frame, position in enumerate(piece.positions.tolist()):
            own = slice(frame, frame + 1)
            history = None if frame else piece.history
            self._search.advance(frames[own], piece.positions[own], history)
            self._frames += 1
            if self._frames % self._step == 0 and self._has_ended(position + 1):
                finals += self.finish()
        return finals

    def partial(self, tentative: Sequence[Piece] = ()) -> str:
        """Returns the text since the last final result, with that of pieces that may change."""
        return self._text(self._search_with(tentative).so_far())

    def settled(self) -> str:
        """Returns nothing, since later speech may still reject the whole phrase."""
        return ""

    def is_inside_phrase(self, tentative: Sequence[Piece] = ()) -> bool:
        """Whether the speech so far is only the start of a phrase."""
        return self._search_with(tentative).is_inside_phrase()

    def finish(self) -> list[Transcript]:
        """Ends the utterance, and returns its result, unless that is empty."""
        endings = self._search.end_utterance()
        if not endings[0].last:
            return []
        result = Transcript(self._text(endings[0]), self._timed_words(endings[0]))
        if self._nbest > 1:
            result = replace(result, alternatives=self._alternatives(endings))
        return [result]

    def _has_ended(self, position: int) -> bool:
        if not self._search.speech:
            return False
        start, end = self._search.speech
        step = self._searcher.model.frame_seconds
        pause, needed = step * (position - end), shortest_pause(self._rule, step * (end - start))
        if pause >= OPEN_PHRASE_FACTOR * needed:
            return True
        return pause >= needed and not self._search.is_inside_phrase()

    def _search_with(self, pieces: Sequence[Piece]) -> GrammarSearch:
        search = self._search.fork()
        for piece in pieces:
            frames = self._searcher.scores(piece.outputs[self._searcher.head])
            search.advance(frames, piece.positions, piece.history)
        return search

    def _text(self, ending: Ending) -> str:
        return self._searcher.space.join(found.word for found in ending.words())

    def _timed_words(self, ending: Ending) -> list[Word]:
        """Words that one token says, as `21` does, share its time."""
        step, found = self._searcher.model.frame_seconds, ending.words()
        words = []
        for own, following in zip(found, [*found[1:], None], strict=True):
            start, end = max(step * own.start, self._last_end_seconds), step * own.end
            if following and following.start < own.end:
                is_later = step * following.start > start
                end = step * following.start if is_later else (start + end) / 2
            self._last_end_seconds = end = max(end, start + step / 4)
            confidence = 0.5 + 0.5 * math.tanh((_DOUBTFUL_LOSS - own.loss) / _LOSS_SCALE / 2)
            words.append(Word(own.word, round(start, 3), round(end, 3), round(confidence, 3)))
        return words

    def _alternatives(self, endings: Sequence[Ending]) -> list[Alternative]:
        scores: dict[str, float] = {}
        for ending in endings:
            scores.setdefault(self._text(ending), round(ending.score - endings[0].score, 3))
        return [Alternative(*pair) for pair in scores.items()][: self._nbest]
