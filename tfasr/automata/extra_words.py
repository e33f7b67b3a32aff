"""Adds hotwords to a finished search graph, and a way to spell the words that it lacks.

Their entries go after the graph's own, in subtrees of their own, and are reached by backing off to
the unigrams. So this costs one copy of the arrays, and nothing is built again.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfasr.automata.search_graph import ARC, NODE, STATE, SearchGraph, prefix_tree

_FORBIDDEN = 1e4


class Entry(NamedTuple):
    """One way to say a word or a phrase, with the separator that ends it."""

    classes: tuple[int, ...]
    text: str
    cost: float


class Spelling(NamedTuple):
    """What each class adds to the text, and the costs of a spelled word and of each letter."""

    spellings: Sequence[str]
    spaced: bool
    word_cost: float
    letter_cost: float


def empty_graph(num_classes: int, separator: int) -> SearchGraph:
    """A CTC graph without words, for `with_extra_words`."""
    nodes, states = np.array([(0, 1, 0), (0, 0, 0)], NODE), np.array([(0, 0, 0), (1, 0, 0)], STATE)
    return SearchGraph(nodes, states, np.zeros(1, ARC), [], 0, num_classes, separator, True)


def with_extra_words(
    graph: SearchGraph, hotwords: Sequence[Entry], spelling: Spelling | None
) -> SearchGraph:
    """After a hotword, the language model goes on as after its last word alone."""
    inside = len(graph.states) - 1  # A new state: within a spelled word.
    lasts = {entry.text.rpartition(" ")[2] for entry in hotwords}
    after = {word: graph.arcs["target"][k] for k, word in enumerate(graph.words) if word in lasts}
    words = [(entry, after.get(entry.text.rpartition(" ")[2], 0)) for entry in hotwords]
    fragments = []
    if spelling:
        for k, text in enumerate(spelling.spellings):
            letters, cost = text.strip(), spelling.letter_cost * len(text.strip())
            if k == graph.separator and k:
                fragments.append((Entry((k,), "", 0), 0))
            elif text:
                if graph.separator or text[0] == " " or not spelling.spaced:
                    first = Entry((k,), letters, spelling.word_cost + cost)
                    words.append((first, inside * spelling.spaced))
                if spelling.spaced and text[0] != " ":
                    fragments.append((Entry((k,), letters, cost), inside))
    words.sort()

    nodes = _with_subtree(graph.nodes, [entry.classes for entry, _ in words])
    known, added = len(graph.words), words + fragments
    arcs = np.array([(known + n, to, entry.cost) for n, (entry, to) in enumerate(added)], ARC)
    own = graph.arcs.copy()
    own["entry"][own["entry"] == known] += len(added)  # The end of the sentence stays last.
    from_inside = np.concatenate([arcs[len(words) :], own[known : known + 1]])
    arcs["cost"][len(words) :] = _FORBIDDEN
    arcs = np.concatenate([own[:known], arcs, own[known:], from_inside])

    states = np.append(graph.states, np.array((len(arcs), 0, 0), STATE))
    states["first_arc"][1:-1] += len(added)
    states["backoff"][inside] = 0
    states["backoff_cost"][inside] = _FORBIDDEN if graph.separator else 0
    return dataclasses.replace(
        graph,
        nodes=_with_subtree(nodes, [entry.classes for entry, _ in fragments]),
        states=states,
        arcs=arcs,
        words=graph.words + [entry.text for entry, _ in added],
        first_fragment_node=len(nodes) - 1,
    )


def _with_subtree(nodes: np.ndarray, pronunciations: list[tuple[int, ...]]) -> np.ndarray:
    added = prefix_tree(pronunciations)[1:]
    added["end"] += len(nodes) - 2
    added["first_entry"] += nodes["first_entry"][-1]
    joined = np.concatenate([nodes[:-1], added])
    joined["end"][0] = len(joined) - 1
    return joined
