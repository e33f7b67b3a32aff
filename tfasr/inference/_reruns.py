"""Runs a transducer's encoder again where it passed over speech, or may have invented words.

Parakeet now and then ignores a sentence, or all of its input. The fault lies in the encoder's
frames, so no search can mend it. The same speech is usually heard when it is run by itself, between
short silences. Such silences also make it drop the unsure words that it sometimes hears in noise,
while it still writes something for speech that is merely unclear.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tfasr.decoding.hypothesis import Hypothesis
from tfasr.decoding.level_changes import VOWEL_TIMES_PER_SECOND, vowel_times
from tfasr.decoding.transducer import Transducer
from tfasr.decoding.transducer_greedy import TransducerGreedySearch

_SHORTEST_GAP_SECONDS = 1.2
_LEAST_VOWEL_SECONDS = 0.4
_TOKEN_LEAD_SECONDS = 0.25  # A token may come so long before its word is over.
_CONTEXT_SECONDS = 0.4
_SILENCE_SECONDS = 0.25
_SHORTEST_TO_HALVE_SECONDS = 3.0
_MOST_ROUNDS = 3
_MOST_REPEATS_OF_THE_INPUT = 2  # This bounds the cost of music and other voiced sound.
# What the second run finds is kept only if it is too much, and too certain, to be invented.
_LEAST_TOKENS = 4
_LEAST_MEAN_LOG_PROB = -0.25
_MOST_INVENTED_TOKENS = 30
_UNSURE_MEAN_LOG_PROB = -0.4


@dataclass
class Reruns:
    """For one run of the encoder. `encode` maps samples to frames, `hop` samples apart."""

    encode: Callable[[np.ndarray], np.ndarray]
    transducer: Transducer
    samples: np.ndarray
    rate: int
    hop: int

    def __post_init__(self) -> None:
        self._samples_left = _MOST_REPEATS_OF_THE_INPUT * len(self.samples)
        self._vowels: np.ndarray | None = None

    def corrected(self, frames: np.ndarray) -> list[np.ndarray]:
        """The first run's frames in pieces, of which those that were at fault are replaced."""
        found = self._greedy(frames)
        is_short = 0 < len(found.tokens) <= _MOST_INVENTED_TOKENS
        if is_short and np.mean(found.scores) < _UNSURE_MEAN_LOG_PROB:
            again = self._between_silences(self.samples)
            if not self._greedy(again).tokens:
                silence = self._frames(_SILENCE_SECONDS)
                return [again[silence : silence + len(frames)]]
        return self._pieces(frames, 0, found, _MOST_ROUNDS)

    def _pieces(
        self, frames: np.ndarray, offset: int, found: Hypothesis, rounds: int
    ) -> list[np.ndarray]:
        """`frames` begin at frame `offset` of the input, and `found` is their greedy result."""
        edges = [0, *itertools.chain.from_iterable(found.frames), len(frames)]
        pieces, done = [], 0
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            speech = self._speech_between(offset + start, offset + end) if rounds else None
            if speech and (again := self._run_again(frames, offset, speech, rounds)):
                pieces += [frames[done : speech.start - offset], *again]
                done = speech.stop - offset
        return [*pieces, frames[done:]]

    def _speech_between(self, start: int, end: int) -> range | None:
        """The frames around the vowels in a gap between tokens, if there are enough of them."""
        if end - start < self._frames(_SHORTEST_GAP_SECONDS):
            return None
        vowels = self._vowels_in(start + self._frames(_TOKEN_LEAD_SECONDS), end)
        if len(vowels) < _LEAST_VOWEL_SECONDS * VOWEL_TIMES_PER_SECOND:
            return None
        context = self._frames(_CONTEXT_SECONDS)
        return range(max(int(vowels[0]) - context, start), min(int(vowels[-1]) + context, end))

    def _run_again(
        self, old: np.ndarray, offset: int, span: range, rounds: int
    ) -> list[np.ndarray] | None:
        """New pieces for the frames of `span`, or nothing if no run hears words in them."""
        samples = self.samples[span.start * self.hop : span.stop * self.hop]
        self._samples_left -= len(samples)
        if self._samples_left < 0:
            return None
        silence = self._frames(_SILENCE_SECONDS)
        frames = self._between_silences(samples)[silence : silence + len(span)]
        found = self._greedy(frames)
        if len(found.tokens) >= _LEAST_TOKENS and np.mean(found.scores) >= _LEAST_MEAN_LOG_PROB:
            return self._pieces(frames, span.start, found, rounds - 1)
        if rounds == 1 or len(span) < self._frames(_SHORTEST_TO_HALVE_SECONDS):
            return None
        cut = self._quietest_frame(span)
        halves = range(span.start, cut), range(cut, span.stop)
        results = [self._run_again(old, offset, half, rounds - 1) for half in halves]
        if not any(results):
            return None
        kept = [[old[half.start - offset : half.stop - offset]] for half in halves]
        return [*(results[0] or kept[0]), *(results[1] or kept[1])]

    def _between_silences(self, samples: np.ndarray) -> np.ndarray:
        return self.encode(np.pad(samples, self._frames(_SILENCE_SECONDS) * self.hop))

    def _quietest_frame(self, span: range) -> int:
        """In the middle half of the span."""
        first, end = span.start + len(span) // 4, span.stop - len(span) // 4
        frames = self.samples[first * self.hop : end * self.hop].reshape(-1, self.hop)
        energies = np.convolve(np.square(frames).sum(axis=1), np.ones(2), "valid")
        return first + 1 + int(energies.argmin())

    def _vowels_in(self, start: int, end: int) -> np.ndarray:
        if self._vowels is None:  # Most inputs have no long gap, and never need them.
            self._vowels = vowel_times(self.samples, self.rate) * self.rate / self.hop
        return self._vowels[(start <= self._vowels) & (self._vowels < end)]

    def _greedy(self, frames: np.ndarray) -> Hypothesis:
        search = TransducerGreedySearch(self.transducer)
        search.advance(frames)
        return search.best()

    def _frames(self, seconds: float) -> int:
        return round(seconds * self.rate / self.hop)
