"""Divides a recording and its transcript into pieces that are small enough to search exactly.

The recording is recognised under a language model of the transcript. Runs of words on which both
agree are anchors, and the cuts are made inside the longest of them. Anchors decide only where to
cut: every word is then checked by the search of its piece.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfasr.automata.extra_words import Spelling, with_extra_words
from tfasr.automata.search_graph import SearchGraph, search_graph
from tfasr.config import DecodeConfig, LmConfig
from tfasr.decoding.alignment._common_runs import common_runs
from tfasr.decoding.alignment._score_file import ScoreFile
from tfasr.decoding.frames.forcing import force
from tfasr.decoding.frames.word_search import WordSearch
from tfasr.formats.arpa import ArpaFile, read_arpa
from tfasr.lm.estimation import estimate_ngrams
from tfasr.units import Units
from tfasr.units.units import Variants

# A larger piece is cut, if it has an anchor.
_USUAL_WORDS = 60
_USUAL_FRAMES = 3000
# In a larger piece without an anchor, the words are not searched for.
_MOST_WORDS = 150
_MOST_FRAMES = 15_000

_SURE_WORDS = 4  # With so many agreeing words on each side, one cut is as safe as another.
_MARGIN_FRAMES = 15
_RECOGNIZED_FRAMES = 1500
_UNKNOWN_WORD_COST = 4.0


class Piece(NamedTuple):
    """Positions in the transcript, and the frames in which those words can lie."""

    words: range
    frames: range


class _Heard(NamedTuple):
    variants: Variants
    start: int
    end: int


class _Cut(NamedTuple):
    word: int
    frame: int
    safety: int  # The agreeing words on the side that has fewer.


def pieces(scores: ScoreFile, words: Sequence[Variants], units: Units) -> Iterator[Piece]:
    """Covers all frames, in order. Words that lie in no piece were not found."""
    whole = Piece(range(len(words)), range(scores.num_frames))
    cuts: list[_Cut] = []
    if any(words) and not _is_usual(whole):
        cuts = _cuts(words, list(_recognized(scores, words, units)), scores.num_frames)
    waiting = [(whole, cuts)]
    while waiting:
        piece, cuts = waiting.pop()
        if cuts and not _is_usual(piece):
            waiting += reversed(_halves(piece, cuts))
        elif piece.words and len(piece.words) <= _MOST_WORDS and len(piece.frames) <= _MOST_FRAMES:
            yield piece
        else:
            for start in range(0, len(piece.frames), _USUAL_FRAMES):
                yield Piece(range(0), piece.frames[start : start + _USUAL_FRAMES])


def _is_usual(piece: Piece) -> bool:
    return len(piece.words) <= _USUAL_WORDS and len(piece.frames) <= _USUAL_FRAMES


def _halves(piece: Piece, cuts: list[_Cut]) -> list[tuple[Piece, list[_Cut]]]:
    """Makes the safest cut, and of those the one nearest the middle."""
    best = max(range(len(cuts)), key=lambda n: (cuts[n].safety, -abs(2 * n - len(cuts))))
    word, frame, _ = cuts[best]
    before = Piece(range(piece.words.start, word), range(piece.frames.start, frame))
    after = Piece(range(word, piece.words.stop), range(frame, piece.frames.stop))
    return [(before, cuts[:best]), (after, cuts[best + 1 :])]


def _cuts(words: Sequence[Variants], heard: list[_Heard], num_frames: int) -> list[_Cut]:
    """The places just before and just after each word of an anchor, in order."""
    positions = [position for position, variants in enumerate(words) if variants]
    written = [words[position] for position in positions]
    cuts = []
    for run in common_runs(written, [word.variants for word in heard]):
        for count in range(run.length):
            i, j = run.first + count, run.second + count
            previous_end = heard[j - 1].end if j else 0
            next_start = heard[j + 1].start if j + 1 < len(heard) else num_frames
            start = max(heard[j].start - _MARGIN_FRAMES, (previous_end + heard[j].start) // 2)
            end = min(heard[j].end + _MARGIN_FRAMES, (heard[j].end + next_start) // 2)
            rest = run.length - count
            cuts.append(_Cut(positions[i], start, min(count, rest, _SURE_WORDS)))
            cuts.append(_Cut(positions[i] + 1, end, min(count + 1, rest - 1, _SURE_WORDS)))
    return cuts


def _recognized(scores: ScoreFile, words: Sequence[Variants], units: Units) -> Iterator[_Heard]:
    names = {variants: f"#{n}" for n, variants in enumerate(dict.fromkeys(filter(None, words)))}
    by_name = {name: variants for variants, name in names.items()}
    graph = _graph(" ".join(names[word] for word in words if word), by_name, units)
    for first, block in _blocks(scores):
        search = WordSearch(graph, DecodeConfig())
        search.advance(block)
        found = (by_name.get(w) or units.pronunciations(w) for w in graph.spell(search.labels()))
        said = list(filter(None, found))
        path = force(block, said, units) if said else None
        if path:
            for variants, frames in zip(said, path.frames_of_words(len(said)), strict=True):
                yield _Heard(variants, first + int(frames[0]), first + int(frames[-1]) + 1)


def _graph(text: str, by_name: dict[str, Variants], units: Units) -> SearchGraph:
    """The words of `text` are numbers, so that the language model changes no spelling."""
    assert units.topology
    model = estimate_ngrams([text], LmConfig())
    ngrams = read_arpa(ArpaFile("the transcript's model", b"".join(model.arpa_text())))
    graph = search_graph(units.topology, ngrams, by_name.__getitem__, units.separator)
    if not units.writes_words:
        return graph
    costs = _UNKNOWN_WORD_COST, DecodeConfig().spelling_cost
    return with_extra_words(graph, [], Spelling(units.spellings, units.spaced, *costs))


def _blocks(scores: ScoreFile) -> Iterator[tuple[int, np.ndarray]]:
    """Each block's first frame and scores. It ends in the longest pause of its second half."""
    first = 0
    while first < scores.num_frames:
        block = scores.read(range(first, first + _RECOGNIZED_FRAMES))
        if first + len(block) < scores.num_frames:
            half = len(block) // 2
            speech = half + np.flatnonzero(block[half:].argmax(axis=1))
            pauses = itertools.pairwise([half, *speech.tolist(), len(block)])
            start, end = max(pauses, key=lambda pause: pause[1] - pause[0])
            block = block[: (start + end + 1) // 2]
        yield first, block
        first += len(block)
