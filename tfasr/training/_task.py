"""What a trainer gives to the loop."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfasr.data.batches import Batches
from tfasr.data.dataset import Split
from tfasr.models.model import LossTerms, Model

Sums = dict[str, list[float]]  # Each metric's total and count.


@dataclass
class Task:
    """A model and its data. The loss is the model's own `compute_loss`.

    Attributes:
        settings: Whatever else must not change when a run resumes.
        schedule: The settings that may change while steps are left to take.
    """

    model: Model
    train: Batches
    dev: Batches | None
    settings: dict[str, Any]
    schedule: dict[str, Any]

    @property
    def leading_metric(self) -> str:
        """The model that is kept is the one with the least of this on dev."""
        return "cost"

    @property
    def loss_calls_python(self) -> bool:
        """If so, XLA can compile only the network."""
        return False

    def forward(self, inputs: Any, training: bool) -> Any:
        """The model's outputs for a batch."""
        return self.model(inputs, training=training)

    def observe(
        self, batch: Any, outputs: Any, terms: LossTerms, training: bool
    ) -> dict[str, tf.Tensor]:
        """The small tensors that `inspect` needs. This runs inside the step."""
        return {}

    def inspect(self, split: Split, observed: dict[str, np.ndarray]) -> Sums:
        """Further metrics of one replica's batch. This runs after the step, in Python."""
        return {}
