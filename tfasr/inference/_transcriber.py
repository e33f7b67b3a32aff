"""Turns the network's outputs for one recording into results, as they come."""

import numpy as np

from tfasr.decoding._endpoints import AT_EACH_PAUSE, ONLY_WHEN_LONG, Endpointer
from tfasr.formats._results import Transcript, joined
from tfasr.inference._network import LogProbs
from tfasr.inference._searcher import Searcher, Stretch
from tfasr.models._streaming import why_no_streaming


class Transcriber:
    """Starts a new search at each endpoint. For a model that can stream, each pause is one.

    `nbest` is as for `Stretch`, and `start` is the time of the first frame.
    """

    def __init__(self, searcher: Searcher, nbest: int = 0, start: float = 0.0) -> None:
        self._searcher, self._nbest = searcher, nbest
        rule = ONLY_WHEN_LONG if why_no_streaming(searcher.model) else AT_EACH_PAUSE
        self._endpointer = Endpointer(rule, searcher.model.frame_seconds)
        self._stretch, self._start, self._frames = Stretch(searcher, nbest), start, 0

    def advance(self, log_probs: LogProbs) -> list[Transcript]:
        """Takes the next frames, and returns the results that they make final."""
        scores, finals = log_probs[self._searcher.head], []
        cuts = self._endpointer.cuts(is_pause(self._searcher, scores))
        for number, part in enumerate(np.split(scores, cuts)):
            if number:
                finals += self.finish()
            self._stretch.advance(part)
            self._frames += len(part)
        return finals

    def partial(self) -> str:
        """The text since the last endpoint, which may still change."""
        return self._searcher.space.join(self._stretch.words())

    def finish(self) -> list[Transcript]:
        """Makes this an endpoint, and returns the result before it, unless that is empty."""
        result = self._stretch.transcript(self._start)
        self._start += self._frames * self._searcher.model.frame_seconds
        self._stretch, self._frames = Stretch(self._searcher, self._nbest), 0
        return [result] if result.text else []


def is_pause(searcher: Searcher, log_probs: np.ndarray) -> np.ndarray:
    """`[time]`: whether the best class is the blank, silence, or the space between words."""
    best, spellings = log_probs.argmax(axis=1), searcher.units.spellings
    return (best == 0) | (best == (spellings.index(" ") if " " in spellings else 0))


def results_of(
    searcher: Searcher, log_probs: LogProbs, nbest: int = 0, start: float = 0.0
) -> list[Transcript]:
    """The results for all frames of a recording, or of a segment of speech in one."""
    transcriber = Transcriber(searcher, nbest, start)
    return transcriber.advance(log_probs) + transcriber.finish()


def text_of(searcher: Searcher, log_probs: LogProbs) -> str:
    """The text of a whole recording."""
    return joined(results_of(searcher, log_probs), searcher.space, 0).text
