"""Searches over CTC outputs that need no lexicon."""

import math
from collections import defaultdict
from typing import Protocol

import numpy as np

_BEAM = 16.0  # Classes that score this far below a frame's best are not tried.
_SAMPLED_CLASSES = 4


def greedy_search(log_probs: np.ndarray, *, blank: int = 0) -> list[int]:
    """Takes the best class of each frame of `[time, classes]`; merges repeats; drops blanks."""
    return collapse(np.argmax(_checked(log_probs, blank), axis=1), blank)


def collapse(path: np.ndarray, blank: int = 0) -> list[int]:
    """Returns the labels of a `[time]` path of classes, by merging repeats and dropping blanks."""
    starts, _ = token_spans(path, blank)
    return path[starts].tolist()


def token_spans(
    path: np.ndarray, blank: int = 0, *, symbols: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """For each run of one class other than the blank, its first frame and the one after its last.

    A run also ends where `symbols`, which has a number for each frame, changes.
    """
    is_border = np.ones(len(path) + 1, bool)
    is_border[1:-1] = path[1:] != path[:-1]
    if symbols is not None:
        is_border[1:-1] |= symbols[1:] != symbols[:-1]
    borders = np.flatnonzero(is_border)
    is_token = path[borders[:-1]] != blank
    return borders[:-1][is_token], borders[1:][is_token]


def sample_labels(log_probs: np.ndarray, count: int, scale: float) -> list[list[int]]:
    """Returns the labels of `count` paths, sampled by their scores times `scale`.

    The seed is fixed, so equal scores give equal samples.
    """
    classes = np.argpartition(-log_probs, min(_SAMPLED_CLASSES, log_probs.shape[1]) - 1, axis=1)
    classes = classes[:, :_SAMPLED_CLASSES]
    noise = np.random.default_rng(0).gumbel(size=(count, *classes.shape))
    choices = (scale * np.take_along_axis(log_probs, classes, axis=1) + noise).argmax(axis=2)
    return list(map(collapse, classes[np.arange(len(classes)), choices]))


def prefix_beam_search(log_probs: np.ndarray, *, beam_size: int, blank: int = 0) -> list[int]:
    """Finds the likeliest labels, summing over their alignments (Hannun et al., 2014).

    Args:
        log_probs: `[time, classes]` log probabilities.
        beam_size: The number of prefixes kept after each frame.
        blank: The class of the blank.
    """
    search = PrefixSearch(beam_size, blank)
    search.advance(_checked(log_probs, blank))
    return search.labels()


class Search(Protocol):
    """A search that takes a recording's frames in any number of pieces."""

    def advance(self, log_probs: np.ndarray) -> None:
        """Takes the next `[time, classes]` log probabilities."""

    def labels(self) -> list[int]:
        """The best result for the frames so far."""


class GreedySearch:
    """A `Search` that takes the best class of each frame, merges repeats and drops blanks."""

    def __init__(self) -> None:
        self._labels: list[int] = []
        self._last_class = 0

    def advance(self, log_probs: np.ndarray) -> None:
        path = np.append(self._last_class, log_probs.argmax(axis=1))
        starts, _ = token_spans(path)
        self._labels += path[starts[starts > 0]].tolist()  # Frame 0 belongs to the previous piece.
        self._last_class = path[-1]

    def labels(self) -> list[int]:
        return self._labels


class PrefixSearch:
    """A `Search` that keeps the `beam_size` likeliest prefixes, each summed over its alignments."""

    def __init__(self, beam_size: int, blank: int = 0) -> None:
        if beam_size < 1:
            raise ValueError(f"beam_size must be at least 1; got {beam_size}.")
        self._beam_size = beam_size
        self._blank = blank
        # A prefix is a node of a tree, so that extending one takes the same time at any length.
        self._nodes = [(0, blank)]  # The parent, and the last label.
        self._children: dict[tuple[int, int], int] = {}
        # For each kept node, the relative probabilities of ending in a blank and in its label.
        self._beam = {0: (1.0, 0.0)}

    def advance(self, log_probs: np.ndarray) -> None:
        for frame in log_probs:
            kept = sorted(self._extended(frame).items(), key=lambda item: -sum(item[1]))
            scale, self._beam = sum(kept[0][1]), {}
            for key, (in_blank, in_label) in kept[: self._beam_size]:
                if key != self._nodes[0] and key not in self._children:
                    self._children[key] = len(self._nodes)
                    self._nodes.append(key)
                self._beam[self._children.get(key, 0)] = (in_blank / scale, in_label / scale)

    def labels(self) -> list[int]:
        return self._labels_of(next(iter(self._beam)))

    def best(self, count: int) -> list[tuple[list[int], float]]:
        """At most `count` results, each with its log probability relative to the best one's."""
        kept = [(node, sum(parts)) for node, parts in self._beam.items() if sum(parts)]
        return [(self._labels_of(node), math.log(share)) for node, share in kept[:count]]

    def _labels_of(self, node: int) -> list[int]:
        labels = []
        while node:
            node, label = self._nodes[node]
            labels.append(label)
        return labels[::-1]

    def _extended(self, frame: np.ndarray) -> dict[tuple[int, int], list[float]]:
        """Returns the beam after one more frame, unpruned, by each prefix's parent and label."""
        nodes, blank = self._nodes, self._blank
        factors = np.exp(frame.astype(np.float64) - frame.max()).tolist()
        best = np.argsort(-frame, kind="stable")[: self._beam_size + 1].tolist()
        labels = [k for k in best if k != blank and factors[k] > math.exp(-_BEAM)]
        extended: dict[tuple[int, int], list[float]] = defaultdict(lambda: [0.0, 0.0])
        for node, (in_blank, in_label) in self._beam.items():
            last = nodes[node][1]
            extended[nodes[node]][0] += (in_blank + in_label) * factors[blank]
            extended[nodes[node]][1] += in_label * factors[last]
            for label in labels:
                # A repeated label needs a blank before it.
                before = in_blank if label == last else in_blank + in_label
                extended[node, label][1] += before * factors[label]
        return extended


def _checked(log_probs: np.ndarray, blank: int) -> np.ndarray:
    log_probs = np.asarray(log_probs)
    if log_probs.ndim != 2 or not 0 <= blank < log_probs.shape[1]:
        raise ValueError(
            f"log_probs must be [time, classes] and include the blank, {blank}; "
            f"got shape {log_probs.shape}."
        )
    return log_probs
