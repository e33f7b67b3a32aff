"""What the word search runs on: a prefix tree of pronunciations, and an n-gram model as arrays.

`custom_ops/search/search_graph.h` describes the layout. Building one takes time and memory in
proportion to the n-grams and the pronunciations, whatever the number of classes.
"""

import functools
import itertools
import logging
import math
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfasr._errors import InputError, some_of
from tfasr.automata.topology import Topology
from tfasr.formats.arpa import BEGIN, END, Ngram
from tfasr.formats.lexicon import Pronunciation
from tfasr.formats.words import fold, is_marker

_LOG = logging.getLogger(__name__)
NODE = np.dtype([("label", "<i4"), ("end", "<i4"), ("first_entry", "<i4")])
STATE = np.dtype([("first_arc", "<i4"), ("backoff", "<i4"), ("backoff_cost", "<f4")])
ARC = np.dtype([("entry", "<i4"), ("target", "<i4"), ("cost", "<f4")])
_BEGIN, _END, _FIRST_WORD = range(3)


@dataclass(frozen=True, eq=False)
class SearchGraph:
    """An entry is one pronunciation of a word.

    Attributes:
        words: Each entry's word.
        separator: The class that ends every word but the last, or 0.
    """

    nodes: np.ndarray
    states: np.ndarray
    arcs: np.ndarray
    words: list[str]
    start_state: int
    num_classes: int
    separator: int
    is_ctc: bool

    def __post_init__(self) -> None:
        """The native search checks the content, but relies on these types and sizes."""
        for values, dtype in ((self.nodes, NODE), (self.states, STATE), (self.arcs, ARC)):
            if values.dtype != dtype or values.ndim != 1 or len(values) < 1 + (dtype != ARC):
                raise ValueError(f"A graph needs a closed list of {dtype}; got {values.dtype}.")
        if len(self.words) != self.nodes["first_entry"][-1]:
            raise ValueError("A graph needs one word for each entry.")

    def spell(self, labels: Iterable[int]) -> list[str]:
        """The words of a search's result."""
        return [part for label in labels for part in self.words[label].split(" ")]

    @functools.cached_property
    def entry_of_word(self) -> dict[str, int]:
        """Each word's first entry."""
        entries: dict[str, int] = {}
        for entry, word in enumerate(self.words):
            entries.setdefault(word, entry)
        return entries

    @functools.cached_property
    def first_entries(self) -> np.ndarray:
        """For each entry, the first one of the same word."""
        return np.array([self.entry_of_word[word] for word in self.words], np.int32)


class _Order(NamedTuple):
    """The n-grams of one order: `[count, n]` word numbers, and costs in natural logs."""

    words: np.ndarray
    costs: np.ndarray
    backoff_costs: np.ndarray


def search_graph(
    topology: Topology,
    ngrams: Iterable[Ngram],
    pronounce: Callable[[str], Sequence[Pronunciation]],
    separator: str | None = None,
) -> SearchGraph:
    """Builds the graph. Words that cannot be pronounced are dropped, with a warning.

    Args:
        topology: The symbols, and their classes.
        ngrams: The language model, lowest order first.
        pronounce: Gives the ways to say a folded word.
        separator: A symbol that stands between words, such as the space among characters.
    """
    known, ending = set(topology.symbols), (separator,) if separator else ()
    words, entries = [BEGIN, END], []

    def number_of(word: str) -> int | None:
        variants = [v for v in dict.fromkeys(pronounce(word)) if v and known.issuperset(v)]
        for variant in variants:
            classes = tuple(k for symbol in (*variant, *ending) for k in topology.classes(symbol))
            entries.append((classes, len(words)))
        words.extend([word] if variants else [])
        return len(words) - 1 if variants else None

    orders = _numbered(ngrams, number_of)
    entries.sort()
    entry_words = np.array([*(number for _, number in entries), _END])
    states, arcs, start = _state_machine(orders, len(words), entry_words)
    return SearchGraph(
        prefix_tree([classes for classes, _ in entries]),
        states,
        arcs,
        [words[number] for _, number in entries],
        start,
        topology.num_classes,
        topology.classes(separator)[0] if separator else 0,
        topology.kind == "ctc",
    )


def _numbered(ngrams: Iterable[Ngram], number_of: Callable[[str], int | None]) -> list[_Order]:
    numbers: dict[str, int] = {}
    orders, missing = list[_Order](), []
    for n, group in itertools.groupby(ngrams, lambda ngram: len(ngram.words)):
        if n != len(orders) + 1:
            raise InputError("The language model has n-grams whose shorter beginnings are missing.")
        words, logs = array("i"), array("f")
        for written, log_probability, backoff in group:
            if n == 1 and written[0] not in numbers:
                if (word := fold(written[0])) in (BEGIN, END):
                    numbers[written[0]] = _BEGIN if word == BEGIN else _END
                elif not is_marker(word) and (number := number_of(word)):
                    numbers[written[0]] = number
                elif not is_marker(word):
                    missing.append(written[0])
            words.extend([numbers.get(word, -1) for word in written])
            logs.extend((log_probability, backoff))
        table, costs = np.reshape(words, (-1, n)), -math.log(10) * np.reshape(logs, (-1, 2))
        kept = (table[:, 0] >= 0) & (table[:, 1:] > _BEGIN).all(axis=1)
        kept &= (table[:, :-1] != _END).all(axis=1)
        orders.append(_Order(table[kept], *costs[kept].T))
    if max(numbers.values(), default=0) < _FIRST_WORD:
        raise InputError("The language model has no word that this model can pronounce.")
    if not {_BEGIN, _END} <= set(numbers.values()):
        raise InputError(f"The language model needs the unigrams {BEGIN} and {END}.")
    if missing:
        _LOG.warning(
            "%d words of the language model have no pronunciation and cannot be recognised: %s.",
            len(missing),
            some_of(missing, 10),
        )
    return orders


def prefix_tree(pronunciations: Sequence[tuple[int, ...]]) -> np.ndarray:
    """The nodes of sorted class sequences, with one more that closes the last."""
    nodes, path, previous = [[0, 0, 0]], [0], tuple[int, ...]()
    for entry, classes in enumerate((*pronunciations, ())):
        shared = 0
        for earlier, label in zip(previous, classes, strict=False):
            if earlier != label:
                break
            shared += 1
        while len(path) > shared + 1:
            nodes[path.pop()][1] = len(nodes)
        for label in classes[shared:]:
            path.append(len(nodes))
            nodes.append([label, 0, entry])
        previous = classes
    nodes[0][1] = len(nodes)
    return np.array([*nodes, [0, 0, len(pronunciations)]], "<i4").view(NODE).ravel()


class _Trie:
    """Numbers the n-grams, lowest order first. Number 0 is the empty one."""

    def __init__(self, orders: list[_Order], vocabulary: int) -> None:
        self._vocabulary = vocabulary
        self._keys = np.array([-1], np.int64)  # Sorted, since each order's prefixes come later.
        self.costs, self.backoff_costs, self.suffixes = np.zeros(1), np.zeros(1), np.zeros(1, int)
        for order in orders:
            prefixes = np.zeros(len(order.words), int)
            for column in order.words.T[:-1]:
                prefixes = self._find(prefixes, column)
            rows = np.flatnonzero(prefixes >= 0)
            keys, firsts = np.unique(prefixes[rows] * vocabulary + order.words[rows, -1], True)
            self.suffixes = np.append(
                self.suffixes, self._longest_suffixes(*np.divmod(keys, vocabulary))
            )
            self._keys = np.append(self._keys, keys)
            self.costs = np.append(self.costs, order.costs[rows[firsts]])
            backoffs = order.backoff_costs[rows[firsts]] * (order is not orders[-1])
            self.backoff_costs = np.append(self.backoff_costs, backoffs)
        self.prefixes, self.words = np.divmod(self._keys, vocabulary)

    def _find(self, prefixes: np.ndarray, words: np.ndarray) -> np.ndarray:
        """-1 where there is no such n-gram."""
        keys = prefixes * self._vocabulary + words
        places = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        return np.where((self._keys[places] == keys) & (prefixes >= 0), places, -1)

    def _longest_suffixes(self, prefixes: np.ndarray, words: np.ndarray) -> np.ndarray:
        found = np.where(prefixes == 0, 0, -1)
        while (open_rows := found < 0).any():
            prefixes = self.suffixes[prefixes]
            found[open_rows] = self._find(prefixes[open_rows], words[open_rows])
        return found


def _state_machine(
    orders: list[_Order], vocabulary: int, entry_words: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """The states, the arcs and the start. An n-gram is a state if any word continues it."""
    trie = _Trie(orders, vocabulary)
    is_state = np.bincount(trie.prefixes[1:], minlength=len(trie.costs)) > 0
    # Each n-gram stands for its longest suffix that is a state, at the cost of backing off to it.
    settled, settling_costs = np.arange(len(is_state)), np.zeros(len(is_state))
    while (moving := ~is_state[settled]).any():
        settling_costs[moving] += trie.backoff_costs[settled[moving]]
        settled[moving] = trie.suffixes[settled[moving]]
    targets = (np.cumsum(is_state) - 1)[settled]

    # Each n-gram has an arc for each entry of its last word.
    counts = np.bincount(entry_words, minlength=vocabulary)
    copies = np.append(0, counts[trie.words[1:]])
    ngram = np.repeat(np.arange(len(copies)), copies)
    variant = np.arange(len(ngram)) - (np.cumsum(copies) - copies)[ngram]
    by_word = np.argsort(entry_words, kind="stable")
    entries = by_word[(np.cumsum(counts) - counts)[trie.words[ngram]] + variant]
    sources = targets[trie.prefixes[ngram]]
    in_order = np.argsort(sources * len(entry_words) + entries)
    arcs, ngram = np.zeros(len(ngram), ARC), ngram[in_order]
    arcs["entry"], arcs["target"] = entries[in_order], targets[ngram]
    arcs["cost"] = (trie.costs + settling_costs * (trie.words != _END))[ngram]

    states, suffixes = np.zeros(is_state.sum() + 1, STATE), trie.suffixes[is_state]
    states["first_arc"] = np.searchsorted(sources[in_order], np.arange(len(states)))
    states["backoff"][:-1] = targets[suffixes]
    states["backoff_cost"][:-1] = trie.backoff_costs[is_state] + settling_costs[suffixes]
    return states, arcs, int(targets[1 + _BEGIN])
