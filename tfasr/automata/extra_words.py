"""Adds hotwords to a finished search graph, and a way to spell the words that it lacks.

The extra entries form a small graph of their own, which the search reads beside the finished one
(see `custom_ops/search/extended_graph.h`). So adding them takes no longer for a larger graph.
"""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfasr.automata.search_graph import ARC, NODE, STATE, SearchGraph, prefix_tree
from tfasr.formats.words import bare

_FORBIDDEN_COST = 1e4
_UNIGRAM_STATE = 0


class Entry(NamedTuple):
    """One way to say a word or a phrase, with the separator that ends it."""

    classes: tuple[int, ...]
    text: str
    cost: float


class Spelling(NamedTuple):
    """How words outside the graph are spelled.

    Attributes:
        spellings: What each class adds to the text.
        spaced: Whether the language puts spaces between words.
    """

    spellings: Sequence[str]
    spaced: bool
    word_cost: float
    letter_cost: float


class _Step(NamedTuple):
    """An entry, and the language model's state after it."""

    entry: Entry
    target: int


@dataclass(frozen=True, eq=False, kw_only=True)
class ExtendedGraph(SearchGraph):
    """A graph with extra entries, whose labels follow its own. The inherited fields are `base`'s.

    Attributes:
        extra: The extra entries. Its states are the unigrams and the inside of a spelled word.
        extra_classes: The classes of each extra entry.
        targets: The state after each extra entry. The inside of a word follows `base`'s states.
        first_fragment: The extra entries from this one on continue the word before them.
    """

    base: SearchGraph
    extra: SearchGraph
    extra_classes: list[tuple[int, ...]]
    targets: np.ndarray
    first_fragment: int

    def spell(self, labels: Iterable[int]) -> list[str]:
        pieces = []
        for label in labels:
            extra_entry = label - len(self.words)
            if extra_entry < self.first_fragment:
                pieces.append(" ")
            pieces.append(self.words[label] if extra_entry < 0 else self.extra.words[extra_entry])
        return [word for word in "".join(pieces).split(" ") if word]

    @functools.cached_property
    def first_entries(self) -> np.ndarray:
        firsts: dict[tuple[str, bool], int] = {}
        extra_firsts = []
        for number, text in enumerate(self.extra.words):
            is_word = number < self.first_fragment
            if is_word and text in self.base.entry_of_word:
                extra_firsts.append(self.base.entry_of_word[text])
            else:
                extra_firsts.append(firsts.setdefault((text, is_word), len(self.words) + number))
        return np.concatenate([self.base.first_entries, np.array(extra_firsts, np.int32)])


def empty_graph(num_classes: int, separator: int) -> SearchGraph:
    """A CTC graph without words, for `with_extra_words`."""
    nodes = np.array([(0, 1, 0), (0, 0, 0)], NODE)
    states = np.array([(0, 0, 0), (1, 0, 0)], STATE)
    return SearchGraph(nodes, states, np.zeros(1, ARC), [], 0, num_classes, separator, True)


def with_extra_words(
    graph: SearchGraph, hotwords: Sequence[Entry], spelling: Spelling | None
) -> ExtendedGraph:
    """Extends a plain graph. After a hotword, the language model goes on as after its last word."""
    words = [_Step(entry, _state_after(graph, entry.text)) for entry in hotwords]
    fragments: list[_Step] = []
    if spelling:
        beginnings, fragments = _spelling_steps(graph, spelling)
        words += beginnings
    words.sort()
    steps = words + fragments
    return ExtendedGraph(
        nodes=graph.nodes,
        states=graph.states,
        arcs=graph.arcs,
        words=graph.words,
        start_state=graph.start_state,
        num_classes=graph.num_classes,
        separator=graph.separator,
        is_ctc=graph.is_ctc,
        base=graph,
        extra=_extra_graph(graph, [s.entry for s in words], [s.entry for s in fragments]),
        extra_classes=[step.entry.classes for step in steps],
        targets=np.array([step.target for step in steps], np.int32),
        first_fragment=len(words),
    )


def _state_after(graph: SearchGraph, phrase: str) -> int:
    entry = graph.entry_of_word.get(phrase.rpartition(" ")[2])
    return _UNIGRAM_STATE if entry is None else int(graph.arcs["target"][entry])


def _spelling_steps(graph: SearchGraph, spelling: Spelling) -> tuple[list[_Step], list[_Step]]:
    """The classes that may begin a spelled word, and those that may continue or end one."""
    inside_word = len(graph.states) - 1
    after_beginning = inside_word if spelling.spaced else _UNIGRAM_STATE
    beginnings, fragments = [], []
    for label, text in enumerate(spelling.spellings):
        letters = text.strip()
        cost = spelling.letter_cost * len(letters)
        if label and label == graph.separator:
            fragments.append(_Step(Entry((label,), "", 0), _UNIGRAM_STATE))
        elif text:
            if graph.separator or text[0] == " " or not spelling.spaced:
                entry = Entry((label,), letters, spelling.word_cost + cost)
                beginnings.append(_Step(entry, after_beginning))
            if spelling.spaced and text[0] != " ":
                fragments.append(_Step(Entry((label,), letters, cost), inside_word))
    return beginnings, fragments


def _extra_graph(graph: SearchGraph, words: list[Entry], fragments: list[Entry]) -> SearchGraph:
    """Words have arcs from the unigram state, and fragments from the inside of a word."""
    entries = words + fragments
    unigrams = np.zeros(len(entries) + 1, ARC)  # The last one, for the sentence end, is not used.
    unigrams["entry"] = np.arange(len(unigrams))
    unigrams["cost"][:-1] = [entry.cost for entry in entries]
    from_inside = unigrams[len(words) : -1].copy()
    unigrams["cost"][len(words) : -1] = _FORBIDDEN_COST
    if not graph.words and not graph.separator:
        # Without a language model the text keeps its punctuation, which may follow a hotword too.
        for number, fragment in enumerate(fragments, len(words)):
            if not bare(fragment.text):
                unigrams["cost"][number] = fragment.cost
    arcs = np.concatenate([unigrams, from_inside])

    # Where there is a separator, only that leads out of a spelled word.
    leaving_cost = _FORBIDDEN_COST if graph.separator else 0
    states = np.array(
        [(0, 0, 0), (len(unigrams), _UNIGRAM_STATE, leaving_cost), (len(arcs), 0, 0)], STATE
    )
    nodes = _joined_trees(
        prefix_tree([entry.classes for entry in words]),
        prefix_tree([entry.classes for entry in fragments]),
    )
    texts = [entry.text for entry in entries]
    return SearchGraph(
        nodes, states, arcs, texts, _UNIGRAM_STATE, graph.num_classes, graph.separator, graph.is_ctc
    )


def _joined_trees(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Two prefix trees under one root. The entries of the second follow those of the first."""
    added = second[1:].copy()
    added["end"] += len(first) - 2
    added["first_entry"] += first["first_entry"][-1]
    joined = np.concatenate([first[:-1], added])
    joined["end"][0] = len(joined) - 1
    return joined
