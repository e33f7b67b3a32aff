"""Recognition of audio that arrives in pieces, with a result at each pause."""

import abc
from collections.abc import Iterable
from typing import Any

import numpy as np

from tfasr.decoding.segmenter import Segment
from tfasr.formats.transcripts.results import Transcript
from tfasr.inference._segments import encode_segment, new_segmenter
from tfasr.inference.endpointing import EndpointedSearch, results_of
from tfasr.inference.engine import Outputs
from tfasr.inference.network import Network, checked_samples
from tfasr.inference.searcher import TEXT_ONLY, Detail, Searcher


class Listener(abc.ABC):
    """One live recording. Get one from `Recognizer.listen`.

    No call costs more time or memory for what came before the last pause. The results do not
    depend on the size of the pieces, and their times count from the first sample.
    """

    @abc.abstractmethod
    def accept(self, samples: np.ndarray) -> list[Transcript]:
        """Takes the next `[samples]` floats in -1..1, and returns any results now final."""

    @abc.abstractmethod
    def partial(self) -> str:
        """The text since the last final result. It may still change."""

    @abc.abstractmethod
    def finish(self) -> list[Transcript]:
        """Ends the recording, and returns its last results. A second call returns none."""


class CausalListener(Listener):
    """The network and the search both take each frame once, as it comes.

    Attributes:
        newest: The network's outputs for the last samples.
    """

    def __init__(self, network: Network, searcher: Searcher, detail: Detail) -> None:
        self.newest: Outputs = {}
        self._network = network
        self._search = EndpointedSearch(searcher, detail)
        self._state: Any = None

    def accept(self, samples: np.ndarray) -> list[Transcript]:
        self.newest, self._state = self._network.advance(samples, self._state)
        return self._search.advance(self.newest)

    def partial(self) -> str:
        return self._search.partial()

    def finish(self) -> list[Transcript]:
        return self._search.finish()


class SegmentingListener(Listener):
    """For a model that looks ahead: each segment of speech is recognised once it has ended."""

    def __init__(self, network: Network, searcher: Searcher, detail: Detail) -> None:
        self._network = network
        self._searcher = searcher
        self._detail = detail
        self._segmenter = new_segmenter(network)

    def accept(self, samples: np.ndarray) -> list[Transcript]:
        return self._recognized(self._segmenter.accept(checked_samples(samples)), self._detail)

    def partial(self) -> str:
        results = self._recognized(self._segmenter.pending(), TEXT_ONLY)
        return self._searcher.space.join(result.text for result in results)

    def finish(self) -> list[Transcript]:
        return self._recognized(self._segmenter.finish(), self._detail)

    def _recognized(self, segments: Iterable[Segment], detail: Detail) -> list[Transcript]:
        results: list[Transcript] = []
        for segment in segments:
            start_seconds, pieces = encode_segment(self._network, segment)
            results += results_of(self._searcher, pieces, detail, start_seconds)
        return results
