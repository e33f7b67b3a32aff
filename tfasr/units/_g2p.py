"""Grapheme-to-phoneme conversion (G2P), learnt from the lexicon itself.

Each letter of the known words is aligned with its phones. A letter of a new word then takes the
phones that it most often has in the widest surroundings that any known word shares.
"""

import functools
import math
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

Pronunciation = tuple[str, ...]

_MOST_WORDS_TO_FIT = 4000  # The letters' probabilities are fitted on so many words.
_PASSES = 4
_LONGEST_WORD = 40
_NEIGHBOURS = (1, -1, 2, -2, 3, -3, 4, -4)  # In the order in which they must match.
_CACHED_NEIGHBOURS = 3
_EDGE = "\0" * 4


class G2p:
    """Guesses pronunciations. Making one takes a few seconds for a large lexicon."""

    def __init__(self, lexicon: Mapping[str, Sequence[Pronunciation]]) -> None:
        entries = [(_letters(word), variants[0]) for word, variants in sorted(lexicon.items())]
        entries = [entry for entry in entries if 0 < len(entry[0]) <= _LONGEST_WORD]
        ratios = [len(phones) / len(word) for word, phones in entries] or [1]
        self._reach = max(math.ceil(np.percentile(ratios, 95)), 2)  # The most phones of a letter.
        self._chunks: dict[Pronunciation, int] = defaultdict(lambda: len(self._chunks))
        self._letters: dict[str, int] = defaultdict(lambda: len(self._letters))
        groups = self._encoded([(w, p) for w, p in entries if len(p) <= self._reach * len(w)])
        self._spellings = list(self._chunks)
        self._text, self._sounds = self._aligned(groups)
        self._places = functools.lru_cache(1 << 15)(self._places_of)

    def __call__(self, word: str) -> Pronunciation:
        """The phones of a folded word; none if the lexicon lacks one of its letters."""
        letters = _letters(word)
        if not self._letters.keys() >= set(letters) or len(letters) > 5 * _LONGEST_WORD:
            return ()
        edge = (-1,) * len(_EDGE)
        codes = (*edge, *map(self._letters.__getitem__, letters), *edge)
        return sum((self._sound(codes, i + len(edge)) for i in range(len(letters))), ())

    def _sound(self, codes: tuple[int, ...], position: int) -> Pronunciation:
        context = tuple(codes[position + offset] for offset in _NEIGHBOURS)
        places = self._places(codes[position], context[:_CACHED_NEIGHBOURS])
        for number in range(_CACHED_NEIGHBOURS, len(context)):
            places = self._narrowed(places, number, context[number])
        return self._spellings[np.bincount(self._sounds[places]).argmax()]

    def _places_of(self, letter: int, context: tuple[int, ...]) -> np.ndarray:
        if not context:
            return np.flatnonzero(self._text == letter)
        return self._narrowed(self._places(letter, context[:-1]), len(context) - 1, context[-1])

    def _narrowed(self, places: np.ndarray, number: int, neighbour: int) -> np.ndarray:
        """The places that also have this neighbour or, if none does, all of them."""
        narrower = places[self._text[places + _NEIGHBOURS[number]] == neighbour]
        return narrower if len(narrower) else places

    def _encoded(
        self, entries: list[tuple[str, Pronunciation]]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each size of entry, `[words, letters]` and `[words, phones + 1, reach + 1]`.

        The second has the number of each chunk of phones, by where it ends and by its length.
        """
        by_size = defaultdict(list)
        for word, phones in entries:
            letters = [self._letters[letter] for letter in word]
            chunks = [
                self._chunks[phones[max(end - size, 0) : end]]
                for end in range(len(phones) + 1)
                for size in range(self._reach + 1)
            ]
            by_size[len(word), len(phones)].append(letters + chunks)
        tables = {size: np.array(rows, np.int32) for size, rows in by_size.items()}
        return [
            (table[:, :length], table[:, length:].reshape(len(table), -1, self._reach + 1))
            for (length, _), table in tables.items()
        ]

    def _aligned(
        self, groups: list[tuple[np.ndarray, np.ndarray]]
    ) -> tuple[np.ndarray, np.ndarray]:
        """All words in a row with -1 between them, and the chunk that each letter stands for."""
        priors = np.array([1.0 if len(chunk) == 1 else 0.05 for chunk in self._spellings], "f")
        counts = np.zeros((len(self._letters), len(priors)), np.float32)
        every = sum(len(letters) for letters, _ in groups) // _MOST_WORDS_TO_FIT + 1
        for last in (*[False] * _PASSES, True):
            smoothed = counts + 0.1 * priors
            scores = np.log(smoothed / (counts.sum(axis=1, keepdims=True) + 1))
            sample = [(a[:: 1 if last else every], b[:: 1 if last else every]) for a, b in groups]
            sounds = [_best_chunks(letters, chunks, scores) for letters, chunks in sample]
            counts = np.zeros_like(counts)
            for (letters, _), chosen in zip(sample, sounds, strict=True):
                np.add.at(counts, (letters, chosen), 1)
        return _in_a_row([letters for letters, _ in groups]), _in_a_row(sounds)


def _letters(word: str) -> str:
    """Accents and the parts of Hangul syllables count as letters of their own."""
    return unicodedata.normalize("NFD", word)


def _best_chunks(letters: np.ndarray, chunks: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """`[words, letters]`: the Viterbi alignment of words of one size."""
    words, ends, sizes = chunks.shape
    starts = np.arange(ends)[:, None] - np.arange(sizes)
    best = np.full((words, ends + 1), -np.inf, np.float32)  # Column -1 stays impossible.
    best[:, 0], choices = 0, []
    for column in letters.T:
        totals = best[:, np.maximum(starts, -1)] + scores[column[:, None, None], chunks]
        choices.append(totals.argmax(axis=2))
        best[:, :-1] = totals.max(axis=2)
    rows, end, chosen = np.arange(words), np.full(words, ends - 1), []
    for choice in reversed(choices):
        chosen.append(chunks[rows, end, size := choice[rows, end]])
        end = end - size
    return np.stack(chosen[::-1], axis=1)


def _in_a_row(tables: list[np.ndarray]) -> np.ndarray:
    rows = [np.pad(t, [(0, 0), (0, len(_EDGE))], constant_values=-1).ravel() for t in tables]
    return np.concatenate([np.full(len(_EDGE), -1), *rows])
