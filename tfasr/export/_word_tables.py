"""A search graph as flat arrays, in which TensorFlow can look up thousands of tokens at once.

`custom_ops/search/search_graph.h` explains nodes, entries, states and arcs.
"""

from typing import Any, NamedTuple

import numpy as np

from tfasr.automata.extra_words import ExtendedGraph
from tfasr.automata.search_graph import ARC, SearchGraph

_INSIDE_WORD = 1  # Among the states of an extended graph's extra entries.


class WordTables(NamedTuple):
    """The arrays of the search, in NumPy or as tensors. A list of firsts has a closing value.

    Attributes:
        labels: For each node, the class that it emits.
        ends: For each node, one past its last descendant.
        first_entries: For each node, the first of the entries that end at it.
        first_children: For each node, where its children begin in `children`.
        children: All nodes but the root, grouped by their parent.
        child_labels: The label of each of `children`.
        begins_word: For each of the root's children, whether entering it costs the word penalty.
        unigram_ahead: For each node, the least unigram cost of an entry below it.
        backoffs: For each state, the one of the next shorter history. State 0 has itself.
        backoff_costs: For each state, the cost of going there.
        arc_keys: For each arc, `state * (entries + 1) + entry`, in rising order.
        arc_targets: For each arc, the next state.
        arc_costs: For each arc, its cost.
        ahead_keys: `state * nodes + node`, in rising order, for each state but 0 and each node at
            which the entries of the state's arcs end or part ways. The first key in a node's
            subtree therefore has all of the state's arcs below that node under it.
        ahead_costs: For each of those keys, the least cost of the arcs under it.
    """

    labels: Any
    ends: Any
    first_entries: Any
    first_children: Any
    children: Any
    child_labels: Any
    begins_word: Any
    unigram_ahead: Any
    backoffs: Any
    backoff_costs: Any
    arc_keys: Any
    arc_targets: Any
    arc_costs: Any
    ahead_keys: Any
    ahead_costs: Any


def word_tables(graph: SearchGraph) -> WordTables:
    """The extra entries of an extended graph become ordinary ones, and keep their numbers."""
    nodes, states, arcs = graph.nodes, graph.states, graph.arcs
    if isinstance(graph, ExtendedGraph):
        nodes = _joined_nodes(graph)
        states, arcs = _joined_model(graph)
    labels, ends, first_entries = nodes["label"][:-1], nodes["end"][:-1], nodes["first_entry"]
    parents = _parents(ends)
    children = 1 + np.argsort(parents[1:], kind="stable")
    first_children = np.searchsorted(parents[children], np.arange(len(nodes)))

    sources = np.repeat(np.arange(len(states) - 1), np.diff(states["first_arc"]))
    keys_per_state = np.int64(first_entries[-1]) + 1
    arc_keys = sources * keys_per_state + arcs["entry"]

    def least_costs(of_states: np.ndarray, below: np.ndarray) -> np.ndarray:
        entries = np.stack([first_entries[below], first_entries[ends[below]]], axis=1)
        bounds = np.searchsorted(arc_keys, of_states[:, None] * keys_per_state + entries)
        return _range_minima(arcs["cost"], bounds)

    is_word = (sources > 0) & (arcs["entry"] < first_entries[-1])
    last_nodes = np.searchsorted(first_entries, arcs["entry"][is_word], side="right") - 1
    ahead_keys = _ahead_keys(sources[is_word], last_nodes, parents, ends)
    backoffs, backoff_costs = states["backoff"][:-1].copy(), states["backoff_cost"][:-1].copy()
    backoffs[0], backoff_costs[0] = 0, 0
    # A last key above all others spares the search a check of where each lookup ended.
    last_key = np.iinfo(np.int64).max
    return WordTables(
        labels=labels,
        ends=ends,
        first_entries=first_entries,
        first_children=first_children.astype(np.int32),
        children=children.astype(np.int32),
        child_labels=labels[children],
        begins_word=first_entries[children[: first_children[1]]] < first_fragment(graph),
        unigram_ahead=least_costs(np.zeros(len(ends), np.int64), np.arange(len(ends))),
        backoffs=backoffs,
        backoff_costs=backoff_costs,
        arc_keys=np.append(arc_keys, last_key),
        arc_targets=np.append(arcs["target"], np.int32(0)),
        arc_costs=np.append(arcs["cost"], np.float32(0)),
        ahead_keys=np.append(ahead_keys, last_key),
        ahead_costs=np.append(least_costs(*np.divmod(ahead_keys, len(ends))), np.float32(0)),
    )


def first_fragment(graph: SearchGraph) -> int:
    """The entries from this one on are no words, but continue the word before them."""
    return len(graph.words) + (graph.first_fragment if isinstance(graph, ExtendedGraph) else 0)


def most_backoffs(tables: WordTables) -> int:
    """The most times that a history backs off before it is empty."""
    states, count = np.arange(len(tables.backoffs)), 0
    while states.any():
        states, count = tables.backoffs[states], count + 1
    return count


def _joined_nodes(graph: ExtendedGraph) -> np.ndarray:
    """The extra entries' tree goes under the same root, after the other nodes."""
    extra = graph.extra.nodes[1:].copy()
    extra["end"] += len(graph.nodes) - 2
    extra["first_entry"] += len(graph.words)
    nodes = np.concatenate([graph.nodes[:-1], extra])
    nodes["end"][0] = len(nodes) - 1
    return nodes


def _joined_model(graph: ExtendedGraph) -> tuple[np.ndarray, np.ndarray]:
    """The states and arcs, with the extra unigrams, and a last state for the inside of a word."""
    num_words, num_extra = len(graph.words), len(graph.extra.words)
    arcs = graph.arcs.copy()
    arcs["entry"][arcs["entry"] == num_words] += num_extra  # The sentence end stays last.
    sentence_end = arcs[num_words : num_words + 1]

    extra = np.delete(graph.extra.arcs, num_extra)  # Its own sentence end is not used.
    extra["target"] = graph.targets[extra["entry"]]
    extra["entry"] += num_words
    # The last word needs no separator, so a sentence may end inside a word without backing off.
    parts = arcs[:num_words], extra[:num_extra], arcs[num_words:], extra[num_extra:], sentence_end
    arcs = np.concatenate(parts, dtype=ARC)

    states = np.append(graph.states, graph.states[-1:])
    states["first_arc"][1:] += num_extra
    states["first_arc"][-1] = len(arcs)
    states["backoff"][-2] = 0
    states["backoff_cost"][-2] = graph.extra.states["backoff_cost"][_INSIDE_WORD]
    return states, arcs


def _parents(ends: np.ndarray) -> np.ndarray:
    """Each node's parent. The root has itself."""
    parents, path, end_of = [0], [0], ends.tolist()
    for node in range(1, len(end_of)):
        while end_of[path[-1]] <= node:
            path.pop()
        parents.append(path[-1])
        path.append(node)
    return np.array(parents)


def _ahead_keys(
    states: np.ndarray, nodes: np.ndarray, parents: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """The keys of these sorted pairs, and of the lowest common ancestors of each state's nodes.

    In depth-first order, every such ancestor is that of two neighbours.
    """
    pairs = np.flatnonzero(states[1:] == states[:-1])
    ancestors, later = nodes[pairs], nodes[pairs + 1]
    climbing = np.arange(len(pairs))
    while len(climbing):
        climbing = climbing[ends[ancestors[climbing]] <= later[climbing]]
        ancestors[climbing] = parents[ancestors[climbing]]
    return np.union1d(states * len(ends) + nodes, states[pairs] * len(ends) + ancestors)


def _range_minima(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The least value in each of `[count, 2]` ranges, which are not empty and begin in order."""
    closed = np.append(values, np.float32(np.inf))  # A range may end where the values do.
    return np.minimum.reduceat(closed, bounds.ravel())[::2]
