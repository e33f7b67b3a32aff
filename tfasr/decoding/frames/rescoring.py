"""Searches a lattice again, with a neural language model beside the graph's n-grams.

Such a model sees all earlier words, so a hypothesis is a string of words with the nodes where it
may end. All hypotheses grow by one word at a time, and so end at different frames. To compare them,
each is completed by the first pass's best path to the end of the lattice.
"""

import math
from collections import defaultdict
from typing import NamedTuple, Protocol

import numpy as np

from tfasr.automata.extra_words import ExtendedGraph
from tfasr.automata.search_graph import SearchGraph
from tfasr.config import DecodeConfig
from tfasr.formats.arpa import END

_SENTENCE_END = -1
_MOST_HYPOTHESES = 24
_BEAM = 10.0
# Hypotheses that end at one node with this many equal words are merged, keeping the best.
_WORDS_TO_RECOMBINE = 4


class WordPredictor(Protocol):
    """A recurrent language model. A sentence begins with `END`, from a state of zeros."""

    state_width: int

    def knows(self, word: str) -> bool:
        """Whether the word has a cost of its own."""

    def step(
        self, last_words: list[str], states: np.ndarray, candidates: list[tuple[int, str]]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Reads one word into each of the `[histories, state_width]` states.

        Returns:
            The cost of each candidate, which is a history's row and a next word; the new states.
        """


class _Arc(NamedTuple):
    target: int
    entry: int
    cost: float
    lm: float


class _Hypothesis(NamedTuple):
    """A string of words through the lattice.

    Attributes:
        ends: The least cost with which it reaches each node.
        state: The neural model's state before it reads `last_word`.
    """

    labels: tuple[int, ...]
    ends: dict[int, float]
    last_word: str
    state: np.ndarray


class LatticeRescoring:
    """The second pass over one lattice.

    For each word that `predictor` knows, its cost replaces the share `neural_lm_share` of the
    n-gram's. Hotwords and spelled words keep their costs.

    Args:
        arcs: From `WordSearch.word_arcs`, for a search of `graph` under `config`.
    """

    def __init__(
        self, arcs: np.ndarray, graph: SearchGraph, predictor: WordPredictor, config: DecodeConfig
    ) -> None:
        self._graph, self._predictor = graph, predictor
        self._weight = config.lm_weight * config.neural_lm_share
        last_node = int(arcs["target"][-1])
        self._costs_to_end = [math.inf] * last_node + [0.0]
        self._arcs_from: list[list[_Arc]] = [[] for _ in self._costs_to_end]
        for source, target, entry, cost, lm in reversed(arcs.tolist()):
            cost_to_end = cost + self._costs_to_end[target]
            if math.isfinite(cost_to_end):
                self._arcs_from[source].append(_Arc(target, entry, cost, lm))
                self._costs_to_end[source] = min(self._costs_to_end[source], cost_to_end)

    def best_labels(self) -> list[int]:
        """Returns the graph's entries on the best path."""
        state = np.zeros(self._predictor.state_width, np.float32)
        hypotheses, finished = [_Hypothesis((), {0: 0.0}, END, state)], []
        while hypotheses:
            longer = self._pruned(self._extended(hypotheses))
            finished += [one for one in longer if one.labels[-1] == _SENTENCE_END]
            hypotheses = [one for one in longer if one.labels[-1] != _SENTENCE_END]
        return list(min(finished, key=self._best_end).labels[:-1])

    def _extended(self, hypotheses: list[_Hypothesis]) -> list[_Hypothesis]:
        """Returns each hypothesis extended by each word that may follow it."""
        continuations: dict[tuple[int, int], list[tuple[float, _Arc]]] = defaultdict(list)
        for row, hypothesis in enumerate(hypotheses):
            for node, cost in hypothesis.ends.items():
                for arc in self._arcs_from[node]:
                    continuations[row, self._label(arc.entry)].append((cost, arc))
        candidates = [(row, self._word(label)) for row, label in continuations]
        neural_costs, states = self._predictor.step(
            [hypothesis.last_word for hypothesis in hypotheses],
            np.stack([hypothesis.state for hypothesis in hypotheses]),
            candidates,
        )
        longer = []
        for (row, label), neural_cost in zip(continuations, neural_costs.tolist(), strict=True):
            parent, word = hypotheses[row], self._word(label)
            is_known = self._predictor.knows(word)
            ends: dict[int, float] = {}
            for cost_before, arc in continuations[row, label]:
                cost = cost_before + arc.cost
                if is_known and arc.entry < len(self._graph.words):
                    cost += self._weight * (neural_cost - arc.lm)
                ends[arc.target] = min(cost, ends.get(arc.target, math.inf))
            labels = (*parent.labels, label)
            if self._continues_a_word(label):
                longer.append(parent._replace(labels=labels, ends=ends))
            else:
                longer.append(_Hypothesis(labels, ends, word, states[row]))
        return longer

    def _pruned(self, hypotheses: list[_Hypothesis]) -> list[_Hypothesis]:
        hypotheses.sort(key=self._best_end)
        cutoff = self._best_end(hypotheses[0])[0] + _BEAM
        kept: dict[tuple[int, ...], _Hypothesis] = {}
        for hypothesis in hypotheses:
            whole_cost, best_node = self._best_end(hypothesis)
            if whole_cost > cutoff or len(kept) == _MOST_HYPOTHESES:
                break
            ends = {
                node: cost
                for node, cost in hypothesis.ends.items()
                if cost + self._costs_to_end[node] <= cutoff
            }
            merge_key = (best_node, *hypothesis.labels[-_WORDS_TO_RECOMBINE:])
            kept.setdefault(merge_key, hypothesis._replace(ends=ends))
        return list(kept.values())

    def _best_end(self, hypothesis: _Hypothesis) -> tuple[float, int]:
        """The cost of the hypothesis's best completion, and the node from which that goes on."""
        ends = hypothesis.ends.items()
        return min((cost + self._costs_to_end[node], node) for node, cost in ends)

    def _label(self, entry: int) -> int:
        """Returns the label of an entry's word, which all its pronunciations share."""
        return entry if entry == _SENTENCE_END else int(self._graph.first_entries[entry])

    def _word(self, label: int) -> str:
        """The last word of a label, or nothing for a space."""
        if label == _SENTENCE_END:
            return END
        words = self._graph.spell([label])
        return words[-1] if words else ""

    def _continues_a_word(self, label: int) -> bool:
        graph = self._graph
        return isinstance(graph, ExtendedGraph) and label >= len(graph.words) + graph.first_fragment
