"""Aligns a transcript with the scores of a recording of any length, and says what differs.

`_anchors` cuts both into pieces, and `_matching` finds each piece's best path. This module reads
the words, phones and mismatches off that path. All times here are in frames.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tfasr.decoding.alignment._anchors import pieces
from tfasr.decoding.alignment._chance_matches import chance_matches
from tfasr.decoding.alignment._matching import Costs, Match, match, pause_classes, softmax
from tfasr.decoding.alignment._score_file import ScoreFile, stored_scores
from tfasr.decoding.alignment._written_words import WrittenWord, without_foreign_wildcards
from tfasr.decoding.frames.forcing import force
from tfasr.decoding.frames.search import collapse
from tfasr.formats.words import bare
from tfasr.units import Units

WILDCARD_CONFIDENCE = 0.5  # The model can tell that there is speech, but not whether it is right.

_TRUSTING_COSTS = Costs(missing_word=1000.0, added_speech=1000.0)
# The longest that a wildcard can take to say.
_WILDCARD_SECONDS = 0.6
_WILDCARD_SECONDS_PER_CHARACTER = 0.6
# A longer mismatch is reported without its recognised text and its forced words.
_LONGEST_EXAMINED_SECONDS = 30.0
_MOST_WORDS_IN_A_SPLIT_GAP = 4


class FoundPhone(NamedTuple):
    """An aligned phone. Under CTC, the blanks within a word belong to the phone before them."""

    symbol: str
    frames: range
    confidence: float


class FoundWord(NamedTuple):
    """An aligned word, and its position in the transcript. A wildcard may have no phones."""

    position: int
    frames: range
    confidence: float
    phones: list[FoundPhone]


class FoundMismatch(NamedTuple):
    """Words of the transcript, perhaps none, and the frames where they were not recognised.

    Attributes:
        kind: `skipped`, `added` or `misread`.
        heard: The model's best symbols there, as text.
        forced: For a misreading, its words forced onto those frames, if they fit.
    """

    kind: str
    words: range
    frames: range
    heard: str
    forced: list[FoundWord]


@dataclass
class FrameAlignment:
    """An alignment in frames. `classes` is -1 where the speech is not known to match."""

    classes: np.ndarray
    words: list[FoundWord] = field(default_factory=list)
    mismatches: list[FoundMismatch] = field(default_factory=list)


def align_transcript(
    blocks: Iterable[np.ndarray],
    words: Sequence[WrittenWord],
    units: Units,
    frame_seconds: float,
    *,
    tolerant: bool = True,
) -> FrameAlignment:
    """Aligns a transcript. Each of its words ends up among the words found, or in one mismatch.

    Args:
        blocks: Consecutive `[time, classes]` log scores.
        words: The transcript.
        units: What the classes of the scores stand for.
        frame_seconds: The time from one frame to the next.
        tolerant: If not, words are forced into place wherever they can be.
    """
    if tolerant:
        words = without_foreign_wildcards(words)
    with stored_scores(blocks, units.num_classes) as scores:
        path = _whole_path(scores, words, units, Costs() if tolerant else _TRUSTING_COSTS)
        frames = _frames_by_word(path.words)
        if tolerant:
            for position in chance_matches(words, frames, path):
                path.is_other_speech[frames.pop(position)] = True

        reader, result = (
            _PathReader(scores, words, units, frame_seconds),
            FrameAlignment(path.classes),
        )
        next_word = next_frame = 0
        for position, own in [*frames.items(), (len(words), None)]:
            end = scores.num_frames if own is None else int(own[0])
            speech = next_frame + np.flatnonzero(path.is_other_speech[next_frame:end])
            gap = _Gap(range(next_word, position), range(next_frame, end), speech)
            for part in reader.split_gap(gap) if frames else [gap]:
                reader.add_gap(result, part)
            if own is not None:
                result.words.append(
                    reader.word(position, own, path.classes[own], path.symbols[own])
                )
                next_word, next_frame = position + 1, int(own[-1]) + 1
    return result


def _whole_path(
    scores: ScoreFile, words: Sequence[WrittenWord], units: Units, costs: Costs
) -> Match:
    classes, positions, symbols = np.zeros((3, scores.num_frames), np.int32)
    is_other_speech = np.zeros(scores.num_frames, bool)
    losses = np.zeros(scores.num_frames, np.float32)
    for piece in pieces(scores, [word.variants for word in words], units):
        if not piece.frames:
            continue
        own_words = words[piece.words.start : piece.words.stop]
        path = match(scores.read(piece.frames), own_words, units, costs)
        frames = slice(piece.frames.start, piece.frames.stop)
        classes[frames], symbols[frames] = path.classes, path.symbols
        positions[frames] = np.where(path.words < 0, -1, path.words + piece.words.start)
        is_other_speech[frames], losses[frames] = path.is_other_speech, path.losses
    return Match(classes, positions, symbols, is_other_speech, losses)


def _frames_by_word(positions: np.ndarray) -> dict[int, np.ndarray]:
    frames = np.flatnonzero(positions >= 0)
    found, firsts = np.unique(positions[frames], return_index=True)
    return dict(zip(found.tolist(), np.split(frames, firsts)[1:], strict=True))


class _Gap(NamedTuple):
    """What lies between two matched words. `speech` holds those of its frames that have speech."""

    words: range
    frames: range
    speech: np.ndarray


class _PathReader:
    """Turns the parts of a path into words and mismatches, with their confidences."""

    def __init__(
        self, scores: ScoreFile, words: Sequence[WrittenWord], units: Units, frame_seconds: float
    ) -> None:
        assert units.topology
        self._scores, self._words, self._units = scores, words, units
        self._topology, self._frame_seconds = units.topology, frame_seconds
        self._pauses = pause_classes(units)
        self._classes_of_name: dict[str, list[int]] = defaultdict(list)
        for symbol in units.symbols:
            self._classes_of_name[units.name_of(symbol)] += units.topology.classes(symbol)

    def word(
        self, position: int, frames: np.ndarray, classes: np.ndarray, symbols: np.ndarray
    ) -> FoundWord:
        """Returns a word, given its frames without blanks and the path's values at them."""
        firsts = np.flatnonzero(np.diff(symbols, prepend=-1))
        bounds = [*frames[firsts].tolist(), int(frames[-1]) + 1]
        numbers = (classes[firsts] - 1) // self._topology.num_states
        phones = []
        for number, (start, end) in zip(numbers, itertools.pairwise(bounds), strict=True):
            name = self._units.name_of(self._topology.symbols[number])
            own = frames[(start <= frames) & (frames < end)] - start
            confidence = self._confidence(name, range(start, end), own)
            phones.append(FoundPhone(name, range(start, end), confidence))
        mean_log = np.mean([math.log(max(phone.confidence, 1e-30)) for phone in phones])
        return FoundWord(position, range(bounds[0], bounds[-1]), math.exp(mean_log), phones)

    def split_gap(self, gap: _Gap) -> list[_Gap]:
        """Separates wildcards from a misreading beside them, such as a name after "Mr."."""
        words = self._words[gap.words.start : gap.words.stop]
        spelled = [n for n, word in enumerate(words) if not word.is_wildcard]
        if not 0 < len(spelled) < len(words) <= _MOST_WORDS_IN_A_SPLIT_GAP:
            return [gap]
        if not len(gap.speech) or not self._is_examined(gap.frames):
            return [gap]
        path = match(self._scores.read(gap.frames), words, self._units, _TRUSTING_COSTS)
        frames = _frames_by_word(path.words)
        if not all(n in frames for n in spelled):
            return [gap]
        borders = [(0, 0)]  # Each is a word and a frame, counted from the gap's start.
        for n in range(1, len(words)):
            if words[n - 1].is_wildcard and not words[n].is_wildcard:
                borders.append((n, int(frames[n][0])))
            elif words[n].is_wildcard and not words[n - 1].is_wildcard:
                borders.append((n, int(frames[n - 1][-1]) + 1))
        borders.append((len(words), len(gap.frames)))
        parts = []
        for (first, start), (last, end) in itertools.pairwise(borders):
            own = gap.frames[start:end]
            speech = gap.speech[(own.start <= gap.speech) & (gap.speech < own.stop)]
            parts.append(_Gap(gap.words[first:last], own, speech))
        if all(len(part.speech) for part in parts):
            return parts
        return [gap]

    def add_gap(self, result: FrameAlignment, gap: _Gap) -> None:
        """Adds a gap as words, if they are all wildcards, or else as a mismatch."""
        words, frames, speech = gap
        if not len(speech):
            if words:
                result.mismatches.append(FoundMismatch("skipped", words, frames, "", []))
            return
        span = range(int(speech[0]), int(speech[-1]) + 1)
        result.classes[span.start : span.stop] = -1
        if self._are_wildcards_for(words, speech):
            result.words += self._wildcard_words(words, speech)
            return
        heard, forced = "", []
        if self._is_examined(span):
            heard, forced = self._greedy_text(span), self._forced(words, span)
        kind = "misread" if words else "added"
        result.mismatches.append(FoundMismatch(kind, words, span, heard, forced))

    def _is_examined(self, frames: range) -> bool:
        return len(frames) * self._frame_seconds <= _LONGEST_EXAMINED_SECONDS

    def _confidence(self, name: str, frames: range, own: np.ndarray) -> float:
        """The phone's mean posterior, in its `own` frames and in any others that have speech."""
        posteriors = softmax(self._scores.read(frames))
        counts = ~np.isin(posteriors.argmax(axis=1), self._pauses)
        counts[own] = True
        mean = posteriors[counts][:, self._classes_of_name[name]].sum(axis=1).mean()
        return min(float(mean), 1.0)

    def _are_wildcards_for(self, positions: range, speech: np.ndarray) -> bool:
        words = self._words[positions.start : positions.stop]
        if not 0 < len(words) <= len(speech) or not all(word.is_wildcard for word in words):
            return False
        characters = sum(len(bare(word.text)) for word in words)
        longest = _WILDCARD_SECONDS * len(words) + _WILDCARD_SECONDS_PER_CHARACTER * characters
        return bool((speech[-1] + 1 - speech[0]) * self._frame_seconds <= longest)

    def _wildcard_words(self, positions: range, speech: np.ndarray) -> Iterator[FoundWord]:
        """Divides speech among wildcards by their lengths, with each border at a nearby pause."""
        lengths = np.array([len(bare(self._words[position].text)) for position in positions])
        share = len(speech) / len(positions)
        borders = [0]
        for count, ideal in enumerate(len(speech) * lengths.cumsum()[:-1] / lengths.sum(), 1):
            choices = np.arange(borders[-1] + 1, len(speech) - (len(positions) - count) + 1)
            pauses = speech[choices] - speech[choices - 1]
            nearness = np.exp(-np.square((choices - ideal) / share))
            borders.append(int(choices[np.argmax(pauses * nearness)]))
        for position, frames in zip(positions, np.split(speech, borders[1:]), strict=True):
            span = range(int(frames[0]), int(frames[-1]) + 1)
            yield FoundWord(position, span, WILDCARD_CONFIDENCE, [])

    def _greedy_text(self, frames: range) -> str:
        best = self._scores.read(frames).argmax(axis=1)
        text = "".join(self._units.spellings[k] for k in collapse(best))
        return " ".join(text.split())

    def _forced(self, positions: range, frames: range) -> list[FoundWord]:
        variants = [self._words[position].variants for position in positions]
        if not 0 < len(variants) <= len(frames) or not all(variants):
            return []
        path = force(self._scores.read(frames), variants, self._units)
        if path is None:
            return []
        return [
            self.word(position, frames.start + own, path.classes[own], path.symbols[own])
            for position, own in zip(positions, path.frames_of_words(len(variants)), strict=True)
        ]
