"""Turns the network's outputs for one recording into results, as they come."""

from collections.abc import Iterable, Iterator

import numpy as np

from tfasr.decoding.endpoints import AT_EACH_PAUSE, ONLY_WHEN_LONG, Endpointer
from tfasr.formats.transcripts.results import Transcript, joined
from tfasr.inference.engine import Outputs
from tfasr.inference.searcher import TEXT_ONLY, Detail, Searcher, SegmentSearch


class EndpointedSearch:
    """Starts a new search at each endpoint. For a model that can stream, each pause is one.

    `start_seconds` is the time of the first frame.
    """

    def __init__(self, searcher: Searcher, detail: Detail, start_seconds: float = 0.0) -> None:
        self._searcher = searcher
        self._detail = detail
        rule = AT_EACH_PAUSE if searcher.model.can_stream else ONLY_WHEN_LONG
        self._endpointer = Endpointer(rule, searcher.model.frame_seconds)
        self._is_pause = searcher.pause_finder()
        self._start_seconds = start_seconds
        self._search = self._new_search()
        self._frames = 0

    def advance(self, outputs: Outputs) -> list[Transcript]:
        """Takes the next piece from `Network`, and returns the results that they make final."""
        frames, finals = outputs[self._searcher.head], []
        cuts = self._endpointer.cuts(self._is_pause(frames))
        for number, part in enumerate(np.split(frames, cuts)):
            if number:
                finals += self.finish()
            self._search.advance(part)
            self._frames += len(part)
        # A transducer that has ended the last sentence of one run of the encoder would hear nothing
        # in the next. The pieces of a model that streams are all of one run.
        model = self._searcher.model
        if model.heads[self._searcher.head].transducer and not model.can_stream:
            finals += self.finish()
        return finals

    def partial(self) -> str:
        """The text since the last endpoint, which may still change."""
        return self._searcher.space.join(self._search.words())

    def finish(self) -> list[Transcript]:
        """Makes this an endpoint, and returns the result before it, unless that is empty."""
        result = self._search.transcript(self._start_seconds)
        self._start_seconds += self._frames * self._searcher.model.frame_seconds
        self._search = self._new_search()
        self._frames = 0
        return [result] if result.text else []

    def _new_search(self) -> SegmentSearch:
        return self._searcher.begin(with_words=self._detail.with_words, nbest=self._detail.nbest)


def results_of(
    searcher: Searcher, pieces: Iterable[Outputs], detail: Detail, start_seconds: float = 0.0
) -> Iterator[Transcript]:
    """The results for all frames of a recording, or of a segment of speech in one."""
    search = EndpointedSearch(searcher, detail, start_seconds)
    for outputs in pieces:
        yield from search.advance(outputs)
    yield from search.finish()


def text_of(searcher: Searcher, outputs: Outputs) -> str:
    """The text of a recording whose outputs are in one piece."""
    return joined(results_of(searcher, [outputs], TEXT_ONLY), searcher.space, 1).text
