"""How many utterances each batch takes, and the few shapes that batches are padded to for XLA."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

_BUCKETS_IN_AN_OCTAVE = 3
_HEADROOM = 1.25


def batch_sizes(lengths: np.ndarray, max_rows: float, max_samples: float) -> np.ndarray:
    """The sizes of the batches that utterances make in order of length.

    A batch has at least one utterance, and at most `max_rows` and, once padded, `max_samples`.
    """
    sizes = [0]
    for length in np.sort(lengths).tolist():
        if sizes[-1] and (sizes[-1] >= max_rows or (sizes[-1] + 1) * length > max_samples):
            sizes.append(0)
        sizes[-1] += 1
    return np.array(sizes)


class Buckets:
    """Each bucket of lengths has one shape for each array, which grows when a batch needs more."""

    def __init__(self, shortest: int) -> None:
        self._shortest = shortest
        self._shapes: dict[int, list[np.ndarray]] = {}

    def pad(self, length: int, arrays: Any) -> tuple[int, Any]:
        """The bucket's length, and a structure of batch-major arrays padded with zeros for it."""
        octaves = math.log2(max(length / self._shortest, 1))
        rounded = math.ceil(octaves * _BUCKETS_IN_AN_OCTAVE) / _BUCKETS_IN_AN_OCTAVE
        bucket, flat = math.ceil(self._shortest * 2**rounded), tf.nest.flatten(arrays)
        shapes = self._shapes.get(bucket) or [np.zeros(array.ndim, int) for array in flat]
        if any((array.shape > shape).any() for array, shape in zip(flat, shapes, strict=True)):
            shapes = self._shapes[bucket] = list(map(_grown, flat, shapes))
        return bucket, tf.nest.pack_sequence_as(arrays, list(map(_padded, flat, shapes)))


def _grown(array: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """The second axis counts labels or edges, which vary freely, and so gets room to spare."""
    needed = np.array(array.shape)
    needed[1:2] = np.ceil(needed[1:2] * _HEADROOM)
    return np.maximum(needed, shape)


def _padded(array: np.ndarray, shape: np.ndarray) -> np.ndarray:
    padded = np.zeros(shape, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded
