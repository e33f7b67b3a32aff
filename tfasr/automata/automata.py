"""A batch of weighted automata in RASR's layout."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Automata(NamedTuple):
    """Epsilon-free automata, in which each edge consumes one frame. Arrays or tensors.

    An automaton's states are numbered consecutively, from its start state to its only final state,
    and no two automata share a state. A batch of one automaton serves any number of sequences.

    Attributes:
        edges: `[4, num_edges]` integers: source, target, class, and position in the batch.
        weights: `[num_edges]` costs, as -log. An edge that costs `inf` is never taken.
        start_end_states: `[2, batch]` integers: each automaton's first and last state.
    """

    edges: Any
    weights: Any
    start_end_states: Any


def single(num_states: int, edges: Any, weights: Any) -> Automata:
    """A batch of one, from `[3, num_edges]` sources, targets and classes."""
    edges = np.asarray(edges, np.int32).reshape(3, -1)
    return Automata(
        np.vstack([edges, np.zeros_like(edges[:1])]),
        np.asarray(weights, np.float32),
        np.array([[0], [num_states - 1]], np.int32),
    )


def concatenate(batches: Sequence[Automata]) -> Automata:
    """Joins batches of NumPy arrays in order, renumbering their states and sequences."""
    edges, bounds = [np.zeros((4, 0), np.int32)], [np.zeros((2, 0), np.int32)]
    states = sequences = 0
    for batch in batches:
        own_bounds = np.asarray(batch.start_end_states, np.int32)
        shift = np.array([[states], [states], [0], [sequences]], np.int32)
        edges.append(np.asarray(batch.edges, np.int32) + shift)
        bounds.append(own_bounds + states)
        states += int(own_bounds.max(initial=-1)) + 1
        sequences += own_bounds.shape[1]
    weights = np.concatenate([[], *(batch.weights for batch in batches)]).astype(np.float32)
    return Automata(np.hstack(edges), weights, np.hstack(bounds))


def separate(batch: Automata) -> list[Automata]:
    """Undoes `concatenate`: batches of one, each of which starts at state 0."""
    singles = []
    for b, (start, end) in enumerate(batch.start_end_states.T.tolist()):
        chosen = batch.edges[3] == b
        edges = batch.edges[:3, chosen] - [[start], [start], [0]]
        singles.append(single(end - start + 1, edges, batch.weights[chosen]))
    return singles
