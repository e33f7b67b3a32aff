"""Lets hotwords replace words, and never add them.

A hotword's gain is the same over silence as over a word that sounds like it, so a search may fill a
pause with hotwords. A second search, without them, shows where words were spoken.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tfasr.decoding.pieces import Piece
from tfasr.formats.transcripts.results import Alternative, Transcript, Word
from tfasr.formats.words import caseless, without_punctuation
from tfasr.inference.searcher import PauseFinder, Searcher, SegmentSearch

_FURTHEST_SECONDS = 0.35  # Two searches may place one word so far apart.


class HotwordGuard:
    """A `Searcher` whose results have no more words than those of the search without hotwords.

    A hotword of several words counts as one, so that a name may replace what it was taken for.
    """

    def __init__(self, favouring: Searcher, plain: Searcher, hotwords: Sequence[str]) -> None:
        self.model = favouring.model
        self.config = favouring.config
        self.head = favouring.head
        self.space = favouring.space
        self.weights = favouring.weights
        self._favouring = favouring
        self._plain = plain
        self._hotwords = hotwords

    def begin(self, *, with_words: bool, nbest: int, first: Piece | None = None) -> SegmentSearch:
        favouring = self._favouring.begin(with_words=True, nbest=nbest, first=first)
        plain = self._plain.begin(with_words=True, nbest=1, first=first)
        return _GuardedSearch(self, favouring, plain)

    def pause_finder(self) -> PauseFinder:
        return self._plain.pause_finder()

    def guarded(self, favoured: Sequence[Word], plain: Sequence[Word]) -> list[Word]:
        """Returns the favoured words, less those that replace none of the plain ones."""
        phrases = self._phrases_in(favoured)
        replaced = _matching(phrases, plain)
        if len(replaced) == len(phrases):
            return list(favoured)
        kept = []
        for number, original in sorted(replaced.items()):
            first, *others = phrases[number]
            # The punctuation of the plain result suits the words that stay.
            if _letters_of(phrases[number]) == _comparable(original.word) and not others:
                first = first._replace(word=original.word)
            kept += [first, *others]
        return kept

    def _phrases_in(self, words: Sequence[Word]) -> list[Sequence[Word]]:
        """Divides the words into hotwords of several words, and single words."""
        letters = [_comparable(word.word) for word in words]
        phrases, start = [], 0
        while start < len(words):
            ends = range(min(start + self._most_words, len(words)), start + 1, -1)
            end = next((n for n in ends if "".join(letters[start:n]) in self._letters), start + 1)
            phrases.append(words[start:end])
            start = end
        return phrases

    @functools.cached_property
    def _letters(self) -> frozenset[str]:
        """Those of each hotword that has several words."""
        return frozenset(
            _comparable(phrase) for phrase in self._hotwords if self._length(phrase) > 1
        )

    @functools.cached_property
    def _most_words(self) -> int:
        return max(map(self._length, self._hotwords))

    def _length(self, phrase: str) -> int:
        """In a language without spaces, each character is a word."""
        return len(phrase.replace("-", " ").split() if self.space else phrase)


class _GuardedSearch:
    """The two searches of one segment."""

    def __init__(self, guard: HotwordGuard, favouring: SegmentSearch, plain: SegmentSearch) -> None:
        self._guard = guard
        self._favouring = favouring
        self._plain = plain

    def advance(self, outputs: np.ndarray) -> None:
        self._favouring.advance(outputs)
        self._plain.advance(outputs)

    def words(self) -> list[str]:
        """A partial result has no times to compare, so it may yet lose a word."""
        return self._favouring.words()

    def settled_words(self) -> list[str]:
        return []

    def transcript(self) -> Transcript:
        result = self._favouring.transcript()
        words = self._guard.guarded(result.words, self._plain.transcript().words)
        text = self._guard.space.join(word.word for word in words)
        others = [other for other in result.alternatives[1:] if other.text != text]
        alternatives = [Alternative(text, 0.0), *others] if result.alternatives else []
        return replace(result, text=text, words=words, alternatives=alternatives)

    def evidence(self) -> tuple[list[str], np.ndarray]:
        return self._favouring.evidence()


def _comparable(text: str) -> str:
    return "".join(caseless(without_punctuation(text.replace("-", " "))).split())


def _letters_of(words: Sequence[Word]) -> str:
    return _comparable(" ".join(word.word for word in words))


def _matching(phrases: Sequence[Sequence[Word]], plain: Sequence[Word]) -> dict[int, Word]:
    """Returns, by the number of a phrase, the plain word at its time. No word serves two phrases.

    Equal words are matched first, and then those that overlap most.
    """
    starts, ends = (np.array([word[column] for word in plain]) for column in (1, 2))
    pairs = []
    for number, phrase in enumerate(phrases):
        overlaps = np.minimum(ends, phrase[-1].end) - np.maximum(starts, phrase[0].start)
        for other in np.flatnonzero(overlaps > -_FURTHEST_SECONDS).tolist():
            is_equal = _letters_of(phrase) == _comparable(plain[other].word)
            pairs.append((is_equal and overlaps[other] >= 0, overlaps[other], number, other))
    matched: dict[int, Word] = {}
    taken = set()
    for _, _, number, other in sorted(pairs, reverse=True):
        if number not in matched and other not in taken:
            matched[number] = plain[other]
            taken.add(other)
    return matched
