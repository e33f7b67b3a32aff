"""The search through graphs of format version 1 in plain TensorFlow.

It is the twin of `decoding/frames/fst_search.py`, which explains their labels.
"""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfasr.config import DecodeConfig
from tfasr.decoding.frames.fst_search import FIRST_WORD, MIN_ACTIVE, FstGraph
from tfasr.export._tokens import (
    NO_WORD,
    History,
    any_number_of,
    as_tensors,
    best_rows,
    finite,
    joined,
    nth_least,
    ranges,
    rows_where,
    taken,
)

_ARC = np.dtype([("source", "i4"), ("input", "i4"), ("output", "i4"), ("to", "i4"), ("cost", "f4")])


class _Tables(NamedTuple):
    """A transducer's arcs, by state. Those that read no frame come first in each state.

    Attributes:
        first_arcs: For each state, its first arc. One more value closes the last state.
        first_reading_arcs: For each state, its first arc that reads a frame.
        final_costs: For each state, the cost of ending there; infinite where a path may not.
    """

    first_arcs: Any
    first_reading_arcs: Any
    final_costs: Any
    inputs: Any
    outputs: Any
    targets: Any
    costs: Any


class _Tokens(NamedTuple):
    state: tf.Tensor
    cost: tf.Tensor
    word: tf.Tensor


class PlainFstSearch:
    """Maps `[time, classes]` scores to the best path's positions in the graph's words.

    Attributes:
        tables: The graph, as tensors.
    """

    def __init__(self, graph: FstGraph, config: DecodeConfig) -> None:
        self.tables = as_tensors(_tables(graph.fst))
        self._start_state = graph.fst.start
        self._config = config
        self._beam = config.graph_beam / min(config.lm_weight, 1.0)

    def __call__(self, scores: tf.Tensor) -> tf.Tensor:
        scores = finite(scores)
        by_input = [tf.zeros_like(scores[:, :1]), -scores, self._config.word_penalty - scores]
        costs = tf.concat(by_input, axis=1) / self._config.lm_weight
        start = _Tokens(*map(tf.constant, ([self._start_state], [0.0], [NO_WORD])))

        def step(frame: tf.Tensor, tokens: _Tokens, history: History) -> Any:
            return frame + 1, *self._advance(tokens, history, tf.gather(costs, frame))

        _, tokens, history = tf.while_loop(
            lambda frame, *_: frame < tf.shape(costs)[0],
            step,
            (0, *self._follow_epsilons(start, History.empty(), tf.constant(np.inf))),
            shape_invariants=(tf.TensorShape([]), any_number_of(start), History.shapes()),
            parallel_iterations=1,
        )
        ending = tokens.cost + tf.gather(self.tables.final_costs, tokens.state)
        ending = tf.where(tf.reduce_any(ending < np.inf), ending, tokens.cost)
        # A graph may have a dead end, and so no path at all through these frames.
        best = tf.argmin(tf.concat([ending, [np.inf]], axis=0))
        return history.labels(tf.concat([tokens.word, [NO_WORD]], axis=0)[best]) - FIRST_WORD

    def _advance(
        self, tokens: _Tokens, history: History, frame: tf.Tensor
    ) -> tuple[_Tokens, History]:
        """Takes one frame's cost for each input label."""
        tables = self.tables
        tokens = tokens._replace(cost=tokens.cost - tf.reduce_min(tokens.cost))
        cutoff = tf.minimum(
            self._cutoff(tokens.cost), nth_least(tokens.cost, self._config.max_active)
        )
        tokens = taken(tokens, rows_where(tokens.cost <= cutoff))
        arcs, rows = ranges(
            tf.gather(tables.first_reading_arcs, tokens.state),
            tf.gather(tables.first_arcs, tokens.state + 1),
        )
        costs = tf.gather(tokens.cost, rows) + tf.gather(frame, tf.gather(tables.inputs, arcs))
        costs += tf.gather(tables.costs, arcs)
        moved = _Tokens(tf.gather(tables.targets, arcs), costs, tf.gather(tokens.word, rows))
        cutoff = self._cutoff(costs)
        moved, history = self._along(moved, arcs, rows_where(costs <= cutoff), history)
        merged = taken(moved, best_rows(moved.state, moved.cost, cutoff))
        return self._follow_epsilons(merged, history, cutoff)

    def _cutoff(self, costs: tf.Tensor) -> tf.Tensor:
        return tf.maximum(tf.reduce_min(costs) + self._beam, nth_least(costs, MIN_ACTIVE))

    def _follow_epsilons(
        self, tokens: _Tokens, history: History, cutoff: tf.Tensor
    ) -> tuple[_Tokens, History]:
        """Takes the arcs that read no frame, until they improve no token."""
        tables = self.tables

        def step(improved: _Tokens, tokens: _Tokens, history: History) -> Any:
            arcs, rows = ranges(
                tf.gather(tables.first_arcs, improved.state),
                tf.gather(tables.first_reading_arcs, improved.state),
            )
            costs = tf.gather(improved.cost, rows) + tf.gather(tables.costs, arcs)
            moved = _Tokens(tf.gather(tables.targets, arcs), costs, tf.gather(improved.word, rows))
            moved, history = self._along(moved, arcs, rows_where(costs <= cutoff), history)
            both = joined(tokens, moved)
            best = best_rows(both.state, both.cost, cutoff)
            new_rows = tf.gather(best, rows_where(best >= tf.size(tokens.state, tf.int64)))
            return taken(both, new_rows), taken(both, best), history

        _, tokens, history = tf.while_loop(
            lambda improved, *_: tf.size(improved.state) > 0,
            step,
            (tokens, tokens, history),
            shape_invariants=(any_number_of(tokens), any_number_of(tokens), History.shapes()),
        )
        return tokens, history

    def _along(
        self, moved: _Tokens, arcs: tf.Tensor, kept: tf.Tensor, history: History
    ) -> tuple[_Tokens, History]:
        """The kept rows of tokens that took these arcs, with the arcs' words."""
        moved, outputs = taken(moved, kept), tf.gather(self.tables.outputs, tf.gather(arcs, kept))
        history, words = history.extended_where(outputs > 0, outputs, moved.word)
        return moved._replace(word=words), history


def _tables(fst: Any) -> _Tables:
    import kaldifst  # Only these graphs need it, and reading one has checked that it is there.

    states = range(fst.num_states)
    arcs = np.fromiter(
        (
            (state, arc.ilabel, arc.olabel, arc.nextstate, arc.weight.value)
            for state in states
            for arc in kaldifst.ArcIterator(fst, state)
        ),
        _ARC,
    )
    groups = 2 * arcs["source"].astype(np.int64) + (arcs["input"] > 0)
    in_order = np.argsort(groups, kind="stable")
    firsts = np.searchsorted(groups[in_order], np.arange(2 * len(states) + 1)).astype(np.int32)
    final_costs = np.array([fst.final(state).value for state in states], np.float32)
    columns = (arcs[name][in_order] for name in ("input", "output", "to", "cost"))
    return _Tables(firsts[::2], firsts[1::2], final_costs, *columns)
