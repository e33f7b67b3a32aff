"""Forced alignment: the best path of known words through a head's scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfasr.automata.topology import expand, graph_for
from tfasr.decoding._viterbi import best_path
from tfasr.units import Units
from tfasr.units.units import Variants

_MAX_ACTIVE_STATES = 2000  # About a minute of speech. Shorter transcripts are searched exactly.


class Path(NamedTuple):
    """A forced alignment, as `[time]` arrays.

    Attributes:
        classes: The class of the frame.
        words: The position of the frame's word; -1 for a blank, silence or a separator.
        symbols: A number that changes where a new symbol begins.
    """

    classes: np.ndarray
    words: np.ndarray
    symbols: np.ndarray

    def frames_of_words(self, count: int) -> list[np.ndarray]:
        """Returns the frames of each of the transcript's `count` words."""
        frames = np.flatnonzero(self.words >= 0)
        return np.split(frames, np.searchsorted(self.words[frames], np.arange(1, count)))[:count]


def force(scores: np.ndarray, words: Sequence[Variants], units: Units) -> Path | None:
    """Aligns `[time, classes]` scores with words, each in the variant that fits best.

    Returns None if the words do not fit into the frames.
    """
    assert units.topology
    parts, separator = list(words), units.separator
    if separator:
        parts = [part for variants in parts for part in (((separator,),), variants)][1:]
    graph = graph_for(parts, units.topology)
    automaton, nodes = expand(graph, units.topology)
    edges = best_path(scores, automaton, max_active=_MAX_ACTIVE_STATES)
    if edges is None:
        return None
    positions = np.array([*graph.words, -1])[nodes[edges]]
    if separator:  # Every other part is a word.
        positions = np.where(positions % 2, -1, positions // 2)
    return Path(automaton.edges[2, edges], positions, nodes[edges])
