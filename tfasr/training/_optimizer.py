"""AdamW on TensorFlow's fused Adam kernel.

Keras's optimisers take a dozen passes over each weight, and cannot skip a step inside a replica.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import tensorflow as tf

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8


class AdamW:
    """Updates `weights`, and keeps their moving average over about `average_steps` steps."""

    def __init__(
        self,
        weights: Sequence[tf.Variable],
        *,
        weight_decay: float = 0.0,
        clip_norm: float = 0.0,
        average_steps: float = 0.0,
    ) -> None:
        self.weights = list(weights)
        self._weight_decay, self._clip_norm = weight_decay, clip_norm
        self._average_steps = average_steps
        self._steps = tf.Variable(0.0, dtype=tf.float64, trainable=False)
        self._means, self._squares = (
            [tf.Variable(tf.zeros_like(w), trainable=False) for w in weights] for _ in range(2)
        )
        self._averages = [tf.Variable(tf.zeros_like(w), trainable=False) for w in weights]
        if not average_steps:
            self._averages = []

    @property
    def variables(self) -> list[tf.Variable]:
        """The state that a checkpoint needs."""
        return [self._steps, *self._means, *self._squares, *self._averages]

    def apply(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor, valid: tf.Tensor) -> tf.Tensor:
        """Takes a step on this replica's copy of the weights, and returns whether it did.

        Nothing at all changes unless `valid` holds and the gradients are finite.
        """
        norm = tf.linalg.global_norm(gradients)
        valid &= tf.math.is_finite(norm)
        scale = self._clip_norm / tf.maximum(norm, self._clip_norm) if self._clip_norm else 1.0
        scale, rate = tf.where(valid, scale, 0.0), tf.where(valid, rate, 0.0)
        steps = tf.cast(self._steps + 1, tf.float32)
        _add(self._steps, tf.cast(valid, tf.float64))
        shared = {
            "beta1_power": _BETA1**steps,
            "beta2_power": _BETA2**steps,
            "lr": rate,
            "beta1": tf.where(valid, _BETA1, 1.0),
            "beta2": tf.where(valid, _BETA2, 1.0),
            "epsilon": _EPSILON,
        }
        slots = zip(self.weights, gradients, self._means, self._squares, strict=True)
        for weight, gradient, mean, square in slots:
            if self._weight_decay and weight.shape.rank > 1:
                _add(weight, weight * (-rate * self._weight_decay))
            gradient = tf.math.multiply_no_nan(tf.convert_to_tensor(gradient), scale)
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle, m=mean.handle, v=square.handle, grad=gradient, **shared
            )
        # Early on the average is over a shorter time, so that the random start fades quickly.
        span = tf.maximum(tf.minimum(steps / 5, self._average_steps), 1.0)
        share = tf.where(valid, 1 / span, 0.0)
        for average, weight in zip(self._averages, self.weights, strict=False):
            _add(average, (weight - average) * share)
        return valid

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Puts the averages, if there are any, in place of the weights."""
        pairs = list(zip(self.weights, self._averages, strict=False)) if self._steps > 0 else []
        saved = [weight.numpy() for weight, _ in pairs]
        for weight, average in pairs:
            weight.assign(average.numpy())
        try:
            yield
        finally:
            for (weight, _), value in zip(pairs, saved, strict=True):
                weight.assign(value)


def _add(variable: tf.Variable, change: tf.Tensor) -> None:
    tf.raw_ops.AssignAddVariableOp(resource=variable.handle, value=change)
