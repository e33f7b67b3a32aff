"""Searches over CTC outputs that need no lexicon."""

import math
from collections import defaultdict

import numpy as np

_BEAM = 16.0  # Classes that score this far below a frame's best are not tried.


def greedy_search(log_probs: np.ndarray, *, blank: int = 0) -> list[int]:
    """Takes the best class of each frame of `[time, classes]`; merges repeats; drops blanks."""
    return collapse(np.argmax(_checked(log_probs, blank), axis=1), blank)


def collapse(path: np.ndarray, blank: int = 0) -> list[int]:
    """The labels that a path of one class a frame spells."""
    return path[(path != blank) & (np.diff(path, prepend=blank) != 0)].tolist()


def prefix_beam_search(log_probs: np.ndarray, *, beam_size: int, blank: int = 0) -> list[int]:
    """Finds the likeliest labels, summing over their alignments (Hannun et al., 2014).

    Args:
        log_probs: `[time, classes]` log probabilities.
        beam_size: The number of prefixes kept after each frame.
        blank: The class of the blank.
    """
    if beam_size < 1:
        raise ValueError(f"beam_size must be at least 1; got {beam_size}.")
    # A prefix is a node of a tree, so that extending one takes the same time at any length.
    nodes: list[tuple[int, int]] = [(0, blank)]  # The parent, and the last label.
    children: dict[tuple[int, int], int] = {}
    beam = {0: (1.0, 0.0)}  # The relative probabilities of ending in a blank, and in the label.
    for frame in _checked(log_probs, blank):
        factors = np.exp(frame.astype(np.float64) - frame.max()).tolist()
        best = np.argsort(-frame, kind="stable")[: beam_size + 1].tolist()
        labels = [k for k in best if k != blank and factors[k] > math.exp(-_BEAM)]
        grown: dict[tuple[int, int], list[float]] = defaultdict(lambda: [0.0, 0.0])
        for node, (in_blank, in_label) in beam.items():
            last = nodes[node][1]
            grown[nodes[node]][0] += (in_blank + in_label) * factors[blank]
            grown[nodes[node]][1] += in_label * factors[last]
            for label in labels:
                grown[node, label][1] += (in_blank + in_label * (label != last)) * factors[label]
        kept = sorted(grown.items(), key=lambda item: -sum(item[1]))[:beam_size]
        scale, beam = sum(kept[0][1]), {}
        for key, (in_blank, in_label) in kept:
            if key != nodes[0] and key not in children:
                children[key] = len(nodes)
                nodes.append(key)
            beam[children.get(key, 0)] = (in_blank / scale, in_label / scale)
    node, result = next(iter(beam)), []
    while node:
        node, label = nodes[node]
        result.append(label)
    return result[::-1]


def _checked(log_probs: np.ndarray, blank: int) -> np.ndarray:
    log_probs = np.asarray(log_probs)
    if log_probs.ndim != 2 or not 0 <= blank < log_probs.shape[1]:
        raise ValueError(
            f"log_probs must be [time, classes] and include the blank, {blank}; "
            f"got shape {log_probs.shape}."
        )
    return log_probs
