"""What a trainer gives to the loop."""

import abc
from typing import Any, NamedTuple

import tensorflow as tf

from tfasr.data._batches import Batch, Batches
from tfasr.models._directory import Model


class Measures(NamedTuple):
    """What one replica found on its part of a batch.

    Attributes:
        sums: Each metric's total and count. `cost` is the one that is minimised.
        left_out: The rows of the utterances that had no path.
    """

    sums: dict[str, tuple[tf.Tensor, tf.Tensor]]
    left_out: tf.Tensor


class Task(abc.ABC):
    """A model, its data and an objective.

    Attributes:
        settings: Whatever else must not change when a run resumes.
        schedule: The settings that may change while steps are left to take.
    """

    model: Model
    train: Batches
    dev: Batches | None
    settings: dict[str, Any]
    schedule: dict[str, Any]

    @abc.abstractmethod
    def measure(self, batch: Batch, *, training: bool) -> Measures:
        """Runs the model and the objective, inside `tf.function`."""

    def check(self) -> None:  # noqa: B027
        """Raises what went wrong in Python code that the last step called."""
