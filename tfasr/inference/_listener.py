"""Recognition of audio that arrives in pieces, with a result at each pause."""

import abc
import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from tfasr.decoding._segmenter import Segment, Segmenter
from tfasr.formats._results import Transcript
from tfasr.inference._network import Network, checked_samples, peek
from tfasr.inference._searcher import Searcher
from tfasr.inference._transcriber import Transcriber, results_of, text_of
from tfasr.models import _streaming as streaming

_LONGEST_WHOLE_SECONDS = 36
_UNSURE_END_SECONDS = 1.0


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
    """The network and the search both take each frame once, as it comes."""

    def __init__(self, network: Network, searcher: Searcher, nbest: int) -> None:
        self._network, self._transcriber = network, Transcriber(searcher, nbest)
        self._state = streaming.initial_state(network.model)

    def accept(self, samples: np.ndarray) -> list[Transcript]:
        self.newest, self._state = self._network.advance(samples, self._state)
        return self._transcriber.advance(self.newest)

    def partial(self) -> str:
        return self._transcriber.partial()

    def finish(self) -> list[Transcript]:
        return self._transcriber.finish()


class SegmentingListener(Listener):
    """For a model that looks ahead: each segment of speech is recognised once it has ended."""

    def __init__(
        self, network: Network, searcher: Searcher, nbest: int, mean: Sequence[float] = ()
    ) -> None:
        self._network, self._searcher, self._nbest, self._mean = network, searcher, nbest, mean
        self._segmenter = speech_finder(network, searcher.head)

    def accept(self, samples: np.ndarray) -> list[Transcript]:
        return self._recognized(self._segmenter.accept(checked_samples(samples)))

    def partial(self) -> str:
        pending = self._segmenter.pending()
        outputs = (self._network.log_probs(segment.samples, self._mean) for segment in pending)
        return "".join(text_of(self._searcher, log_probs) for log_probs in outputs)

    def finish(self) -> list[Transcript]:
        return self._recognized(self._segmenter.finish())

    def _recognized(self, segments: list[Segment]) -> list[Transcript]:
        results, rate = [], self._network.model.frontend.rate
        for start, samples in segments:
            log_probs = self._network.log_probs(samples, self._mean)
            results += results_of(self._searcher, log_probs, self._nbest, start / rate)
        return results


def recording_results(
    network: Network,
    searcher: Searcher,
    blocks: Iterator[np.ndarray],
    nbest: int,
    mean: Sequence[float],
) -> Iterator[Transcript]:
    """The results for the consecutive parts of a whole recording."""
    frontend = network.model.frontend
    is_long, blocks = peek(blocks, _LONGEST_WHOLE_SECONDS * frontend.rate)
    if is_long and searcher.config.find_speech and frontend.takes_audio and not network.can_stream:
        listener = SegmentingListener(network, searcher, nbest, mean)
        yield from itertools.chain.from_iterable(map(listener.accept, blocks))
        yield from listener.finish()
    else:
        transcriber, outputs = Transcriber(searcher, nbest), network.outputs(blocks, mean)
        yield from itertools.chain.from_iterable(map(transcriber.advance, outputs))
        yield from transcriber.finish()


def speech_finder(network: Network, head: str) -> Segmenter:
    """Where the audio has no pause, as in noise, the network says where to cut."""
    return Segmenter(network.model.frontend.rate, functools.partial(_between_words, network, head))


def _between_words(network: Network, head: str, samples: np.ndarray) -> int:
    """The middle of the longest gap between symbols in the second half."""
    model, best = network.model, network.log_probs(samples)[head].argmax(axis=1)
    spellings = model.heads[head].units.spellings
    is_space = best == (spellings.index(" ") if " " in spellings else -1)
    first, end = len(best) // 2, len(best) - round(_UNSURE_END_SECONDS / model.frame_seconds)
    marks = np.array([first, *(first + np.flatnonzero((best * ~is_space)[first:end])), end])
    has_space = np.diff(np.cumsum(is_space)[marks]) > 0
    widest = np.argmax(np.diff(marks) * (1 + 2 * has_space))
    return int(marks[widest] + marks[widest + 1] + 1) * model.hop // 2
