"""Aligns a long recording with a transcript that may differ from it here and there.

The recording is recognised under a language model of the transcript. Runs of words on which both
agree are anchors. What lies between two anchors is forced into place if it fits, and is otherwise
marked. No trellis spans more than a hundred words, and the scores wait on disk.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from tfasr.automata._search_graph import SearchGraph, search_graph
from tfasr.config import DecodeConfig, LmConfig
from tfasr.decoding._word_search import WordSearch
from tfasr.formats._arpa import ArpaFile, read_arpa
from tfasr.inference._forcing import Path, force
from tfasr.inference._hotwords import extended
from tfasr.lm._estimation import estimate_ngrams
from tfasr.units import Units
from tfasr.units._units import Variants

_SEARCH = DecodeConfig(open_vocabulary=True)
_ANCHOR_WORDS, _MOST_WORDS_AT_ONCE, _MOST_FRAMES_AT_ONCE = 3, 100, 10_000
_MOST_LOSS_FOR_A_SYMBOL = 2.0  # Of the transcript's words against those heard, in natural logs.
_SKIPPED_SCORE = -30.0  # Of all but the blank or silence, where there is no speech.


class Mismatch(NamedTuple):
    """Words of the transcript, perhaps none, and the frames in which they were not heard."""

    words: range
    frames: range


class _Heard(NamedTuple):
    variants: Variants
    start: int
    end: int


def align_long(
    stretches: Iterable[tuple[int, np.ndarray]], words: Sequence[Variants], units: Units
) -> tuple[Path, list[Mismatch]]:
    """The path up to the end of the last stretch, and what is left out of it.

    Args:
        stretches: The first frame and the `[time, classes]` scores of each stretch of speech.
        words: The ways to say each word of the transcript; none for some.
        units: Those of the scores.
    """
    with tempfile.TemporaryFile() as file:
        scores = _Scores(file, units.num_classes)
        heard = list(_recognized(stretches, scores, words, units))
        path = Path(*(np.full(scores.end, value) for value in (0, -1, -1)))
        mismatches = []
        for is_anchor, written, found in _pieces(words, [word.variants for word in heard]):
            said = heard[found.start : found.stop]
            if is_anchor:
                frames = range(said[0].start, said[-1].end)
            else:
                start = heard[found.start - 1].end if found.start else 0
                frames = range(
                    start, heard[found.stop].start if found.stop < len(heard) else scores.end
                )
            variants, piece = words[written.start : written.stop], None
            if is_anchor:
                piece = force(scores.read(frames), variants, units)
            elif 0 < len(written) <= _MOST_WORDS_AT_ONCE and len(frames) <= _MOST_FRAMES_AT_ONCE:
                piece = _if_it_fits(scores.read(frames), variants, said, units)
            if piece:
                _insert(path, piece, frames.start, written.start)
            else:
                frames = range(said[0].start, said[-1].end) if said else frames
                mismatches.append(Mismatch(written, frames))
    return path, mismatches


class _Scores:
    """The scores of a whole recording, in a file. Frames that were not written are pauses."""

    def __init__(self, file: IO[bytes], classes: int) -> None:
        self._file, self._classes, self.end = file.fileno(), classes, 0

    def write(self, first: int, scores: np.ndarray) -> None:
        os.pwrite(self._file, scores.astype(np.float32).tobytes(), 4 * self._classes * first)
        self.end = first + len(scores)

    def read(self, frames: range) -> np.ndarray:
        size = 4 * self._classes
        content = os.pread(self._file, size * len(frames), size * frames.start)
        scores = np.frombuffer(content, np.float32).reshape(-1, self._classes).copy()
        scores[~scores.any(axis=1), 1:] = _SKIPPED_SCORE
        return scores


def _recognized(
    stretches: Iterable[tuple[int, np.ndarray]],
    kept: _Scores,
    words: Sequence[Variants],
    units: Units,
) -> Iterator[_Heard]:
    """In the language model, each way of saying a word goes by a number."""
    assert units.topology
    names = {variants: f"#{n}" for n, variants in enumerate(dict.fromkeys(filter(None, words)))}
    by_name = {name: variants for variants, name in names.items()}
    model = estimate_ngrams([" ".join(names[word] for word in words if word)], LmConfig())
    ngrams = read_arpa(ArpaFile("the transcript's model", b"".join(model.arpa_text())))
    closed = search_graph(units.topology, ngrams, by_name.__getitem__, units.separator)
    graph = extended(closed, units, _SEARCH)
    assert isinstance(graph, SearchGraph)

    for first, scores in stretches:
        scores = scores[max(kept.end - first, 0) :]
        kept.write(first := max(first, kept.end), scores)
        search = WordSearch(graph, _SEARCH)
        search.advance(scores)
        found = (by_name.get(w) or units.pronunciations(w) for w in graph.spell(search.labels()))
        if (said := list(filter(None, found))) and (path := force(scores, said, units)):
            for variants, frames in zip(said, path.frames_of_words(len(said)), strict=True):
                yield _Heard(variants, first + frames[0], first + frames[-1] + 1)


def _pieces(
    written: Sequence[Variants], heard: Sequence[Variants]
) -> Iterator[tuple[bool, range, range]]:
    """The anchors and the gaps between them, as positions in both lists."""
    numbers = {variants: n for n, variants in enumerate((*written, *heard))}
    edits = Levenshtein.editops(*([numbers[word] for word in words] for words in (written, heard)))
    *runs, last = (tuple(block) for block in edits.as_matching_blocks())
    i = j = 0
    for (a, b, size), after in zip(runs, [*runs[1:], last], strict=False):
        gaps = a - i, b - j, after[0] - a - size, after[1] - b - size
        if size < _ANCHOR_WORDS <= max(gaps):  # Amid a mismatch, a short run is chance.
            continue
        if (i, j) != (a, b):
            yield False, range(i, a), range(j, b)
        for n in range(0, size, _MOST_WORDS_AT_ONCE):
            end = min(n + _MOST_WORDS_AT_ONCE, size)
            yield True, range(a + n, a + end), range(b + n, b + end)
        i, j = a + size, b + size
    if (i, j) != (len(written), len(heard)):
        yield False, range(i, len(written)), range(j, len(heard))


def _if_it_fits(
    scores: np.ndarray, written: Sequence[Variants], heard: list[_Heard], units: Units
) -> Path | None:
    if not all(written) or not (path := force(scores, written, units)):
        return None
    rival = force(scores, [word.variants for word in heard], units) if heard else None
    frames = np.arange(len(scores))
    loss = (scores[frames, rival.classes if rival else 0] - scores[frames, path.classes]).sum()
    symbols = sum(len(variants[0]) for variants in written)
    return path if loss <= _MOST_LOSS_FOR_A_SYMBOL * symbols else None


def _insert(whole: Path, piece: Path, first_frame: int, first_word: int) -> None:
    frames = slice(first_frame, first_frame + len(piece.classes))
    whole.classes[frames], whole.symbols[frames] = piece.classes, piece.symbols
    whole.words[frames] = np.where(piece.words < 0, -1, piece.words + first_word)
