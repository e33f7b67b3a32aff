"""The live results of a transducer whose greedy search runs on through every pause."""

from collections.abc import Sequence
from dataclasses import replace

from tfasr.decoding.pieces import Piece
from tfasr.decoding.transducer.unbroken import UnbrokenSearch
from tfasr.formats.transcripts.results import Transcript
from tfasr.inference.running_search import RunningSearch
from tfasr.inference.searcher import Detail, Searcher

# The model may write the mark that ends a sentence only when the next one begins.
_LATE_MARKS = " .,:;?!\u3002\u3001\uff0c\uff1f\uff01"


class UtteranceSearch(RunningSearch):
    """Takes its endpoints from the greedy search, which a greedy searcher then need not repeat.

    A closing mark that comes after its utterance's result is left out.
    """

    def __init__(self, searcher: Searcher, detail: Detail, greedy: UnbrokenSearch) -> None:
        super().__init__(searcher, detail)
        self._greedy = greedy
        self._next_position = 0

    def advance(self, piece: Piece) -> list[Transcript]:
        finals = []
        for utterance in self._greedy.advance(piece):
            self._take_new_frames(utterance)
            finals += self.finish()
        if len(piece) and (unfinished := self._greedy.open_utterance()):
            self._take_new_frames(unfinished)
        return finals

    def partial(self, tentative: Sequence[Piece] = ()) -> str:
        return super().partial(tentative).lstrip(_LATE_MARKS)

    def settled(self) -> str:
        return super().settled().lstrip(_LATE_MARKS)

    def finish(self) -> list[Transcript]:
        return [result for result in map(_without_late_marks, super().finish()) if result.text]

    def _take_new_frames(self, utterance: Piece) -> None:
        new = slice(self._next_position - utterance.positions[0], None)
        self._extend(
            utterance.outputs[self._searcher.head][new], utterance.positions[new], utterance
        )
        self._next_position = utterance.positions[-1] + 1


def _without_late_marks(result: Transcript) -> Transcript:
    words = list(result.words)
    while words and not words[0].word.lstrip(_LATE_MARKS):
        words.pop(0)
    words[:1] = [word._replace(word=word.word.lstrip(_LATE_MARKS)) for word in words[:1]]
    others = [other._replace(text=other.text.lstrip(_LATE_MARKS)) for other in result.alternatives]
    return replace(result, text=result.text.lstrip(_LATE_MARKS), words=words, alternatives=others)
