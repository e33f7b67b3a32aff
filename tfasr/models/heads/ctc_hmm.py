"""The head of a CTC model or an HMM, which scores each class in each frame."""

from typing import Any

import keras
import tensorflow as tf

from tfasr.model_store.info import HeadInfo
from tfasr.models.heads.base import BaseHead
from tfasr.models.heads.criteria import default_criterion, floored_log
from tfasr.models.layers import Projection, as_rows, shaped_like
from tfasr.units import Units


class Head(BaseHead):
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
        super().__init__(units, tap=tap, isolate=isolate, weight=weight)
        self.criterion = default_criterion(units)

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

    def why_no_training(self) -> str:
        return "" if self.criterion else "needs external automata or losses. Use train_sequence"

    def log_prior(self) -> tf.Tensor:
        """`[classes]`: the log of the average posterior in training."""
        return floored_log(self.prior.value)

    def for_search(self, outputs: tf.Tensor) -> tf.Tensor:
        """The greedy, beam and graph searches take log probabilities."""
        return tf.nn.log_softmax(outputs)

    def info(self) -> HeadInfo:
        return HeadInfo(self.units, self.log_prior().numpy())
