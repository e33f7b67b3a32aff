"""Scores the text of a beam search with the n-gram model in a `SearchGraph`.

Words are looked up by their folded letters, so the graph's own tokenisation plays no part. An
unfinished word is charged the least unigram cost of the words that it could become, and the
difference to its n-gram cost is settled at its end. Any word may be spelled, at a cost.
"""

import bisect
import functools
import math
import weakref
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tfasr.automata.search_graph import SearchGraph
from tfasr.config import DecodeConfig
from tfasr.decoding.transducer.text_scorer import CACHED_STEPS, starting_with
from tfasr.formats.words import fold, is_punctuation

# These are costs in the language model, in natural logs.
_UNKNOWN_WORD_COST = 10.0
_HOTWORD_COST = 12.0
_USUAL_REFUND = 6.0  # By how much an n-gram may cost less than the unigram that was charged.

_EMPTY_HISTORY = 0


class _State(NamedTuple):
    """`history` is a state of the graph, and `letters` are those of the unfinished word."""

    history: int
    letters: str


class _Vocabulary(NamedTuple):
    """The sorted words, with an entry of the graph and the unigram cost for each."""

    words: list[str]
    entries: np.ndarray
    costs: np.ndarray


_VOCABULARIES: "weakref.WeakKeyDictionary[SearchGraph, _Vocabulary]" = weakref.WeakKeyDictionary()


class NgramScorer:
    """The `TextScorer` of an n-gram model.

    Punctuation other than the apostrophe ends a word, and costs nothing.

    Args:
        graph: The graph of the n-gram model alone, without hotwords or spelled words.
        spellings: What each class adds to the text.
        config: Gives `lm_weight`, `word_penalty` and `spelling_cost`.
        hotwords: Their words cost no more than a rare word, even if the model lacks them.
    """

    def __init__(
        self,
        graph: SearchGraph,
        spellings: Sequence[str],
        config: DecodeConfig,
        hotwords: Iterable[str] = (),
    ) -> None:
        self._graph = graph
        self._spellings = spellings
        self._config = config
        self._vocabulary = _vocabulary_of(graph)
        self._hotwords = sorted(set(_comparable(" ".join(hotwords)).split()))
        self._cached_step = functools.lru_cache(CACHED_STEPS)(self._step)
        self._cached_look_ahead = functools.lru_cache(CACHED_STEPS)(self._look_ahead)
        self._cached_word = functools.lru_cache(CACHED_STEPS)(self._word)
        self.start = _State(graph.start_state, "")
        self.reach = config.lm_weight * _USUAL_REFUND

    def step(self, state: _State, token: int) -> tuple[_State, float]:
        return self._cached_step(state, token)

    def finish(self, state: _State) -> float:
        state, gain = self._read(state, " ")
        sentence_end = len(self._graph.words)
        return gain - self._config.lm_weight * self._follow(state.history, sentence_end)[1]

    def provisional(self, state: _State) -> float:
        return 0.0

    def _step(self, state: _State, token: int) -> tuple[_State, float]:
        return self._read(state, _comparable(self._spellings[token]))

    def _read(self, state: _State, text: str) -> tuple[_State, float]:
        history = state.history
        *words, letters = (state.letters + text).split(" ")
        cost = self._cached_look_ahead(letters) - self._cached_look_ahead(state.letters)
        for word in words:
            if word.strip("'"):
                history, word_cost = self._cached_word(history, word)
                cost += word_cost
        return _State(history, letters), -cost

    def _look_ahead(self, letters: str) -> float:
        """Returns the least weighted cost of any word that begins with these letters."""
        if not letters.strip("'"):
            return 0.0
        cost = math.inf
        for prefix in {letters, letters.strip("'")}:
            if found := starting_with(prefix, self._vocabulary.words):
                cost = min(cost, float(self._vocabulary.costs[found.start : found.stop].min()))
            if starting_with(prefix, self._hotwords):
                cost = min(cost, _HOTWORD_COST)
        return self._weighted(self._spelling_cost(letters) if cost == math.inf else cost)

    def _word(self, history: int, word: str) -> tuple[int, float]:
        """The next history, and the weighted cost. An apostrophe at an edge may be a quote."""
        core = word.strip("'")
        target, cost = _EMPTY_HISTORY, self._spelling_cost(core)
        for spelling in (word, core):
            if (position := _position(spelling, self._vocabulary.words)) is not None:
                target, cost = self._follow(history, int(self._vocabulary.entries[position]))
                break
        if _position(core, self._hotwords) is not None:
            cost = min(cost, _HOTWORD_COST)
        return target, self._weighted(cost)

    def _follow(self, history: int, entry: int) -> tuple[int, float]:
        """The state after an entry, and its cost with that of backing off."""
        states, arcs = self._graph.states, self._graph.arcs
        entries = arcs["entry"]
        cost = 0.0
        while history != _EMPTY_HISTORY:
            first, backoff, backoff_cost = states[history].item()
            end = int(states["first_arc"][history + 1])
            arc = bisect.bisect_left(entries, entry, first, end)
            if arc < end and entries[arc] == entry:
                break
            history = backoff
            cost += backoff_cost
        else:
            arc = entry  # The empty history has an arc for each entry.
        _, target, arc_cost = arcs[arc].item()
        return target, cost + arc_cost

    def _spelling_cost(self, letters: str) -> float:
        return _UNKNOWN_WORD_COST + self._config.spelling_cost * len(letters)

    def _weighted(self, cost: float) -> float:
        return self._config.lm_weight * cost + self._config.word_penalty


def _vocabulary_of(graph: SearchGraph) -> _Vocabulary:
    """Returns a graph's vocabulary. It is cached, since each call's hotwords need a new scorer."""
    if graph not in _VOCABULARIES:
        entry_of = {word.replace("\u2019", "'"): entry for entry, word in enumerate(graph.words)}
        words = sorted(entry_of)
        entries = np.array([entry_of[word] for word in words])
        _VOCABULARIES[graph] = _Vocabulary(words, entries, graph.arcs["cost"][entries])
    return _VOCABULARIES[graph]


def _position(word: str, words: Sequence[str]) -> int | None:
    position = bisect.bisect_left(words, word)
    return position if position < len(words) and words[position] == word else None


def _comparable(text: str) -> str:
    return "".join(map(_comparable_character, text))


@functools.cache
def _comparable_character(character: str) -> str:
    if character in "'\u2019":
        return "'"
    return " " if character.isspace() or is_punctuation(character) else fold(character)
