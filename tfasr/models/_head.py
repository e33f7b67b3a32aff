"""An output layer, with its units and its loss."""

from typing import Any

import keras
import tensorflow as tf

from tfasr.automata import Topology
from tfasr.model_store.info import HeadInfo
from tfasr.models.criteria import Criterion, default_criterion, floored_log
from tfasr.models.layers import Projection, as_rows, shaped_like
from tfasr.units import Units


class Head(keras.layers.Layer):
    """Maps `[batch, time, width]` frames to float32 `[batch, time, classes]` logits.

    Args:
        units: What the classes stand for.
        tap: The encoder's inner layer to sit on; by default its top.
        isolate: Keep the losses of higher heads from training the layers under the tap.
        weight: Multiplies the loss.
    """

    def __init__(
        self, units: Units, *, tap: str | None = None, isolate: bool = False, weight: float = 1.0
    ) -> None:
        super().__init__(dtype="float32")
        self.units, self.tap, self.isolate, self.weight = units, tap, isolate, weight
        self.criterion: Criterion | None = default_criterion(units)

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        uniform = keras.initializers.Constant(1 / self.num_classes)
        self.prior = self.add_weight(
            shape=(self.num_classes,), initializer=uniform, trainable=False, name="prior"
        )
        self.projection = Projection(input_shape[-1] or 0, self.num_classes, dtype="float32")

    def call(self, frames: tf.Tensor) -> tf.Tensor:
        return shaped_like(frames, self.projection(as_rows(frames)))

    def loss(
        self, logits: tf.Tensor, lengths: tf.Tensor, targets: Any, *, training: bool
    ) -> tf.Tensor:
        """`[batch]` losses: CTC or, for an HMM, full-sum. An `inf` leaves its utterance out.

        For units that spell a transcript in one way, `targets` has `classes` and `lengths`.
        """
        assert self.criterion
        return self.criterion.loss(self.prior.value, logits, lengths, targets, training)

    @property
    def topology(self) -> Topology | None:
        """The CTC or HMM topology of this head's units."""
        return self.units.topology

    @property
    def num_classes(self) -> int:
        """The width of the logits."""
        return self.units.num_classes

    def log_prior(self) -> tf.Tensor:
        """`[classes]`: the log of the average posterior in training."""
        return floored_log(self.prior.value)

    def for_search(self, outputs: tf.Tensor) -> tf.Tensor:
        """Turns what `call` returns into what the head's search takes: log probabilities."""
        return tf.nn.log_softmax(outputs)

    def info(self) -> HeadInfo:
        """What recognition needs to know about this head, and so which search it gets."""
        return HeadInfo(self.units, self.log_prior().numpy())

    def get_config(self) -> dict[str, Any]:
        """The arguments after `units`."""
        return {"tap": self.tap, "isolate": self.isolate, "weight": self.weight}
