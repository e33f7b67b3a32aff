"""The best path through a transcript whose words may be skipped, misread or added to.

Beside the words there is a filler, which stands for any speech: at each frame it takes the best
score of any class, less a penalty. The path leaves the transcript only where that gains more than
the cost of the mismatch. The penalty and the costs grow with the entropy of the scores, because a
model that is unsure often gives its best score to a wrong class. So one set of costs serves strong
and weak models.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfasr.automata.phone_graph import SILENCE, START, PhoneGraph
from tfasr.automata.topology import expand
from tfasr.decoding._viterbi import best_path
from tfasr.decoding.alignment._written_words import WrittenWord
from tfasr.units import Units

_FILLER = "<any speech>"
_WILDCARD_COST = 1.0  # So that a word that is said as it is spelled keeps its letters.
_EXPLAINED_LOSS_PER_NAT = 0.45  # Right words seldom lose more for a nat of entropy.


class Costs(NamedTuple):
    """The costs of leaving the transcript, in natural logs.

    Attributes:
        missing_word: For each word that is skipped or misread.
        added_speech: For other speech between two consecutive words.
        misreading: For other speech in the place of missing words.
        filler_frame: For each frame of other speech.
        filler_entropy: For each nat of entropy in a frame of other speech.
        growth: The first two costs grow by this share for each nat of the speech's mean entropy.
    """

    missing_word: float = 5.0
    added_speech: float = 4.0
    misreading: float = 1.0
    filler_frame: float = 0.1
    filler_entropy: float = 1.2
    growth: float = 1.5


class Match(NamedTuple):
    """A path through the frames. Each array has one entry for each frame.

    Attributes:
        classes: The class on the path; 0 outside the transcript's words and their separators.
        words: The position of the frame's word; -1 for a blank, silence, separator or filler.
        symbols: A number that changes where a new symbol begins.
        is_other_speech: Whether the frame has speech that belongs to no word.
        losses: How far the path's score lies below the best, less what the entropy explains.
    """

    classes: np.ndarray
    words: np.ndarray
    symbols: np.ndarray
    is_other_speech: np.ndarray
    losses: np.ndarray


def match(scores: np.ndarray, words: Sequence[WrittenWord], units: Units, costs: Costs) -> Match:
    """Aligns `[time, classes]` finite scores, of at least one frame, with a few words."""
    assert units.topology
    pauses = pause_classes(units)
    speech_scores = np.delete(scores, pauses, axis=1).max(axis=1)
    pause_scores = scores[:, pauses].max(axis=1)
    posteriors = softmax(scores)
    is_speech = speech_scores > pause_scores
    entropy = np.where(is_speech, -(posteriors * np.log(posteriors + 1e-30)).sum(axis=1), 0)
    scale = 1 + costs.growth * float(entropy.sum()) / max(int(is_speech.sum()), 1)
    costs = costs._replace(
        missing_word=scale * costs.missing_word, added_speech=scale * costs.added_speech
    )
    penalty = costs.filler_frame + costs.filler_entropy * entropy
    filler_scores = np.maximum(pause_scores, speech_scores - penalty)

    topology = dataclasses.replace(units.topology, symbols=(*units.topology.symbols, _FILLER))
    # A separator may pass for a blank, so "today" fits where the model writes "to day".
    filler_columns = np.tile(filler_scores[:, None], topology.num_states)
    extended = np.column_stack([pause_scores, scores[:, 1:], filler_columns])
    graph = _graph(words, units, costs)
    automaton, edge_nodes = expand(graph, topology)
    edges = best_path(extended, automaton)
    assert edges is not None, "A path of pauses alone fits any frames."

    classes, nodes = automaton.edges[2, edges], edge_nodes[edges]
    is_filler = classes >= units.num_classes
    losses = scores.max(axis=1) - extended[np.arange(len(scores)), classes]
    return Match(
        np.where(is_filler, 0, classes),
        np.array([*graph.words, -1])[nodes],
        nodes,
        is_filler & is_speech,
        losses - _EXPLAINED_LOSS_PER_NAT * entropy,
    )


def pause_classes(units: Units) -> list[int]:
    """Returns the classes without speech: the blank or silence, and any word separator."""
    assert units.topology
    return [0, *units.topology.classes(units.separator)] if units.separator else [0]


def softmax(scores: np.ndarray) -> np.ndarray:
    """`[time, classes]` probabilities."""
    factors = np.exp(scores - scores.max(axis=1, keepdims=True))
    return factors / factors.sum(axis=1, keepdims=True)


def _graph(words: Sequence[WrittenWord], units: Units, costs: Costs) -> PhoneGraph:
    """Builds a graph that reaches each word, and the end, from any earlier word or a filler."""
    assert units.topology
    graph, has_silence = PhoneGraph(), units.topology.kind == "hmm"

    def after_pause(ends: dict[int, float]) -> dict[int, float]:
        if units.separator:
            ends = {graph.add_node(units.separator, ends): 0.0}
        if has_silence:
            ends = {**ends, graph.add_node(SILENCE, ends): 0.0}
        return ends

    # Where the path may stand once the words so far are dealt with, and the cost of those that it
    # has left out. `latest` has left out none, and `earlier` some.
    latest = {START: 0.0}
    if has_silence:
        latest[graph.add_node(SILENCE, latest)] = 0.0
    earlier: dict[int, float] = {}
    earlier_by_filler: dict[int, float] = {}  # The same, if a filler stands for those words.
    word_ends: dict[int, float] = {}
    for position in range(len(words) + 1):
        filler = graph.add_node(_FILLER, _plus(latest, costs.added_speech) | earlier_by_filler)
        if position == len(words):
            graph.finals = latest | earlier | word_ends | {filler: 0.0}
            break
        word = words[position]
        entries = latest | earlier | after_pause({filler: 0.0})
        earlier = _plus(latest | earlier, costs.missing_word)
        if word.is_wildcard:
            earlier_by_filler |= _plus(latest, _WILDCARD_COST)
        else:
            earlier_by_filler |= _plus(latest, costs.misreading)
            earlier_by_filler = _plus(earlier_by_filler, costs.missing_word)

        word_ends = {}
        for variant in word.variants:
            sources = entries
            for symbol in variant:
                sources = {graph.add_node(symbol, sources, position): 0.0}
            word_ends |= sources
        latest = after_pause(word_ends) if word_ends else {}
    return graph


def _plus(costs: dict[int, float], extra: float) -> dict[int, float]:
    return {node: cost + extra for node, cost in costs.items()}
