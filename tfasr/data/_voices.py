"""Finds groups of utterances that sound unlike all the others, in a corpus that names no speakers.

An utterance is described by the mean spectra of its loud and of its quiet frames, which follow its
speaker, microphone and room.
"""

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial import KDTree

_QUIET_SHARE = 0.2
_NEIGHBOURS = 5
_FIRST_DIMENSIONS = 40
_DIMENSIONS = 20
_ROUNDS = 2
_COVARIANCE_FLOOR = 0.05  # As a share of the mean variance.
_SMALLEST_GROUP = 6
_MOST_GROUPS = 8
_LARGEST_DRAW_FACTOR = 2


def voice_statistics(frames: np.ndarray) -> np.ndarray:
    """`[2 * dim]`, from an utterance's `[time, dim]` features before normalisation."""
    by_level = frames[np.argsort(frames.mean(axis=1))]
    loud = by_level[len(frames) // 2 :]
    quiet = by_level[: max(int(_QUIET_SHARE * len(frames)), 1)]
    return np.concatenate([loud.mean(axis=0), quiet.mean(axis=0)])


def distinct_voices(statistics: np.ndarray, wanted: int) -> set[int]:
    """About `wanted` rows of `[utterances, dim]`, in the clusters farthest from the rest."""
    largest = _LARGEST_DRAW_FACTOR * wanted
    smallest = max(_SMALLEST_GROUP, wanted // _MOST_GROUPS)
    members = {number: [number] for number in range(len(statistics))}
    clusters = []
    merges = linkage(_directions(statistics.astype(np.float64)), "average", "sqeuclidean")
    for number, (first, second, distance, _) in enumerate(merges, len(statistics)):
        parts = members.pop(int(first)), members.pop(int(second))
        clusters += [(distance, part) for part in parts if smallest <= len(part) <= largest]
        members[number] = parts[0] + parts[1]
    chosen: set[int] = set()
    for _, cluster in sorted(clusters, key=lambda pair: -pair[0]):
        if len(chosen) < wanted and len(chosen.union(cluster)) <= largest:
            chosen.update(cluster)
    return chosen


def _directions(statistics: np.ndarray) -> np.ndarray:
    """Unit vectors that tell voices apart.

    An utterance's nearest neighbours are mostly in its own voice, so the ways in which it differs
    from them are due to its words. As in LDA, those are scaled down.
    """
    standard = (statistics - statistics.mean(axis=0)) / (statistics.std(axis=0) + 1e-6)
    left, spreads, _ = np.linalg.svd(standard, full_matrices=False)
    points = (left * spreads**0.25)[:, :_FIRST_DIMENSIONS]
    for _ in range(_ROUNDS):
        neighbours = KDTree(points).query(points, _NEIGHBOURS + 1)[1][:, 1:]
        differences = (standard[:, None] - standard[neighbours]).reshape(-1, standard.shape[1])
        within = differences.T @ differences / len(differences)
        within += (_COVARIANCE_FLOOR * within.diagonal().mean() + 1e-9) * np.eye(len(within))
        whitened = np.linalg.solve(np.linalg.cholesky(within), standard.T).T
        left, spreads, _ = np.linalg.svd(whitened, full_matrices=False)
        points = (left * spreads)[:, :_DIMENSIONS]
    return points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-9)
