"""Runs a family's renaming backwards, to give tfasr's weights transformers' names and layouts."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tfasr.families.renaming import BATCH_NORM_FLOOR, Renaming


class Restoring(Renaming):
    """A `Renaming` that fills a checkpoint from tfasr's weights, so the names are written once.

    `take` reserves room for a weight, and returns the positions of its elements in place of their
    values. The family transposes and joins those as it would the values, so they reach `add` in
    tfasr's layout, where each says where one element of tfasr's weight belongs. The steps that
    compute with values each have their own inverse here.

    Attributes:
        checkpoint: The arrays by transformers' names.
    """

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        super().__init__({}, "")
        self.weights = dict(weights)
        self.checkpoint: dict[str, np.ndarray] = {}
        self._elements = np.empty(sum(array.size for array in weights.values()), np.float32)
        self._num_reserved = 0

    def has(self, key: str) -> bool:
        return True

    def take(self, key: str, *shape: int) -> np.ndarray:
        start = self._num_reserved
        self._num_reserved += math.prod(shape)
        self.checkpoint[key] = self._elements[start : self._num_reserved].reshape(shape)
        return np.arange(start, self._num_reserved).reshape(shape)

    def take_sum(self, keys: Sequence[str], size: int) -> np.ndarray:
        for key in keys[1:]:
            self.checkpoint[key] = np.zeros(size, np.float32)
        return self.take(keys[0], size)

    def add(self, ours: str, **arrays: np.ndarray) -> None:
        for name, positions in arrays.items():
            self._elements[positions] = self.weights[f"{ours}/{name}"]

    def add_uniform_prior(self, ours: str, num_classes: int) -> None:
        """Does nothing, since transformers keeps no prior."""

    def fold_batch_norm(self, ours: str, theirs: str, width: int) -> None:
        """Adds a batch norm that changes nothing, since the convolution has its effect."""
        parts = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1 - BATCH_NORM_FLOOR}
        for part, value in parts.items():
            self.checkpoint[f"{theirs}.{part}"] = np.full(width, value, np.float32)
        self.checkpoint[f"{theirs}.num_batches_tracked"] = np.zeros((), np.int64)

    def fold_weight_norm(self, ours: str, lengths: str) -> None:
        """Adds the lengths that the kernel's taps have."""
        kernel = self.weights[f"{ours}/kernel"]
        norms = np.sqrt(np.square(kernel).sum(axis=(1, 2), dtype=np.float64))
        self.checkpoint[lengths] = norms.astype(np.float32).reshape(1, 1, -1)
