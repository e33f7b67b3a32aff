"""Takes a checkpoint's weights one by one, and gives them tfasr's names and layouts."""

import re
from collections.abc import Sequence

import numpy as np

from tfasr._errors import InputError, some_of

BATCH_NORM_FLOOR = 1e-5


class Renaming:
    """Each weight is checked against the shape that the config calls for, and may be taken once.

    A family may itself only transpose, reshape, reorder and join what it takes. Arithmetic is left
    to the methods here, so that `Restoring` can run the same renaming backwards.

    Attributes:
        weights: The weights that have been added, by tfasr's names.
    """

    def __init__(self, stored: dict[str, np.ndarray], source_name: str) -> None:
        self._left = stored
        self._source_name = source_name
        self.weights: dict[str, np.ndarray] = {}

    def has(self, key: str) -> bool:
        """Whether this weight is there to be taken."""
        return key in self._left

    def length(self, key: str) -> int:
        """The length of a weight's first axis; 0 if there is no such weight."""
        return len(np.atleast_1d(self._left.get(key, ())))

    def take(self, key: str, *shape: int) -> np.ndarray:
        """Removes a weight from the checkpoint, and returns it."""
        if key not in self._left:
            raise InputError(
                f"{self._source_name} lacks the weight {key}, which its config calls for."
            )
        if self._left[key].shape != shape:
            raise InputError(
                f"{self._source_name} has other sizes for {key} than its config calls for: "
                f"{self._left[key].shape} in place of {shape}."
            )
        return self._left.pop(key)

    def take_bias(self, layer: str, size: int, is_present: bool = True) -> np.ndarray:
        """A layer's bias, or zeros if the config says that it has none."""
        return self.take(f"{layer}.bias", size) if is_present else np.zeros(size, np.float32)

    def take_sum(self, keys: Sequence[str], size: int) -> np.ndarray:
        """Returns the sum of several biases of one layer."""
        return np.asarray(np.sum([self.take(key, size) for key in keys], axis=0))

    def add(self, ours: str, **arrays: np.ndarray) -> None:
        """Adds the weights of one layer."""
        for name, array in arrays.items():
            self.weights[f"{ours}/{name}"] = array

    def dense(self, ours: str, *theirs: str, shape: tuple[int, int], has_bias: bool = True) -> None:
        """Adds layers of `(inputs, outputs)` that share their input, as one layer."""
        inputs, outputs = shape
        kernels = [self.take(f"{layer}.weight", outputs, inputs) for layer in theirs]
        biases = [self.take_bias(layer, outputs, has_bias) for layer in theirs]
        self.add(ours, kernel=np.concatenate(kernels).T, bias=np.concatenate(biases))

    def norm(self, ours: str, theirs: str, width: int) -> None:
        """Adds a layer norm."""
        scale, shift = self.take(f"{theirs}.weight", width), self.take(f"{theirs}.bias", width)
        self.add(ours, scale=scale, shift=shift)

    def add_uniform_prior(self, ours: str, num_classes: int) -> None:
        """Adds the prior of a CTC head, which a checkpoint lacks."""
        self.add(ours, prior=np.full(num_classes, 1 / num_classes, np.float32))

    def fold_scale(self, ours: str, scale: float) -> None:
        """Multiplies the output of a dense layer that has been added."""
        kernel, bias = self.weights[f"{ours}/kernel"], self.weights[f"{ours}/bias"]
        self.add(ours, kernel=scale * kernel, bias=scale * bias)

    def fold_batch_norm(self, ours: str, theirs: str, width: int) -> None:
        """Folds a batch norm into the depthwise convolution before it, which has been added."""
        scale, shift, mean, variance = (
            self.take(f"{theirs}.{part}", width)
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = scale / np.sqrt(variance + BATCH_NORM_FLOOR)
        taps, bias = self.weights[f"{ours}/taps"], self.weights[f"{ours}/bias"]
        self.add(ours, taps=taps * gain, bias=(bias - mean) * gain + shift)

    def fold_weight_norm(self, ours: str, lengths: str) -> None:
        """Gives each tap of an added `[size, inputs, outputs]` kernel its stored length."""
        direction = self.weights[f"{ours}/kernel"]
        norms = np.sqrt(np.square(direction).sum(axis=(1, 2), keepdims=True, dtype=np.float64))
        scales = self.take(lengths, 1, 1, len(direction)).T / norms
        self.add(ours, kernel=(direction * scales).astype(np.float32))

    def check_all_used(self, ignored: re.Pattern[str]) -> None:
        """What is left would change the model's outputs, unless its name is `ignored`."""
        if unused := [key for key in self._left if not ignored.fullmatch(key)]:
            raise InputError(
                f"{self._source_name} has weights that tfasr would not use: {some_of(unused)}."
            )
