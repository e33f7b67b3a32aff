"""Takes a checkpoint's weights one by one, and gives them tfasr's names and layouts."""

import re

import numpy as np

from tfasr._errors import InputError, some_of


class Renaming:
    """Each weight is checked against the shape that the config calls for, and may be taken once.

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

    def check_all_used(self, ignored: re.Pattern[str]) -> None:
        """What is left would change the model's outputs, unless its name is `ignored`."""
        if unused := [key for key in self._left if not ignored.fullmatch(key)]:
            raise InputError(
                f"{self._source_name} has weights that tfasr would not use: {some_of(unused)}."
            )
