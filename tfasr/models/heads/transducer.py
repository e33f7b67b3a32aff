"""The head of an RNN-T or a TDT. `litert/heads.py` has the same as LiteRT graphs."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfasr._errors import InputError
from tfasr.decoding.transducer import Transducer
from tfasr.model_store.info import HeadInfo, TransducerInfo
from tfasr.models.heads.base import BaseHead
from tfasr.models.layers import Projection, as_rows, shaped_like
from tfasr.units import Units


class TransducerHead(BaseHead):
    """A prediction network of LSTMs, and a joiner. `call` gives the frames that the joiner takes.

    Args:
        units: What the classes stand for. Class 0 is the blank.
        width: The width of the prediction network and of the joiner.
        num_layers: The LSTMs in the prediction network.
        durations: The numbers of frames that a step may advance by; none for a plain RNN-T.
        max_symbols_per_frame: After so many tokens in one frame, a search moves on.
        options: As for `BaseHead`.
    """

    def __init__(
        self,
        units: Units,
        *,
        width: int,
        num_layers: int,
        durations: Sequence[int],
        max_symbols_per_frame: int,
        **options: Any,
    ) -> None:
        super().__init__(units, **options)
        self.settings = TransducerInfo(width, num_layers, tuple(durations), max_symbols_per_frame)

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        settings, width = self.settings, self.settings.width
        dense = functools.partial(Projection, dtype="float32")
        self.projection = dense(input_shape[-1] or 0, width)
        self.embedding = self.add_weight(
            shape=(self.num_classes, width), initializer="random_normal", name="embedding"
        )
        # Each takes its input and its own last output, and gives the sums of the four gates.
        self.lstms = [dense(2 * width, 4 * width) for _ in range(settings.num_layers)]
        self.prediction = dense(width, width)
        self.joiner = dense(width, self.num_classes + len(settings.durations))

    def call(self, frames: tf.Tensor) -> tf.Tensor:
        return shaped_like(frames, self.projection(as_rows(frames)))

    def predict(self, tokens: tf.Tensor, states: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """One step for `[batch]` tokens. A state holds each layer's output and then its cell."""
        old = tf.split(states, 2 * len(self.lstms), axis=1)
        rows = tf.gather(self.embedding.value, tokens)
        new = []
        for lstm, output, cell in zip(self.lstms, old[::2], old[1::2], strict=True):
            sums = lstm(tf.concat([rows, output], axis=1))
            input_gate, forget_gate, candidate, output_gate = tf.split(sums, 4, axis=1)
            next_cell = tf.sigmoid(forget_gate) * cell + tf.sigmoid(input_gate) * tf.tanh(candidate)
            rows = tf.sigmoid(output_gate) * tf.tanh(next_cell)
            new += [rows, next_cell]
        return self.prediction(rows), tf.concat(new, axis=1)

    def join(self, sums: tf.Tensor) -> tf.Tensor:
        """Maps `[batch, width]` sums of a frame and a prediction to logits."""
        return self.joiner(tf.nn.relu(sums))

    def loss(
        self, frames: tf.Tensor, lengths: tf.Tensor, targets: Any, *, training: bool
    ) -> tf.Tensor:
        raise InputError(f"This head {self.why_no_training()}.")

    def why_no_training(self) -> str:
        return (
            "is a transducer, which tfasr cannot train. Give its model as --init_model, which "
            "fine-tunes the encoder under a new CTC head"
        )

    def for_search(self, outputs: tf.Tensor) -> tf.Tensor:
        """A transducer's search takes the frames as they are, and runs the joiner itself."""
        return outputs

    def info(self) -> HeadInfo:
        return HeadInfo(self.units, log_prior=np.zeros(1, np.float32), transducer=self.settings)

    def transducer(self) -> Transducer:
        return self._traced

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "width": self.settings.width,
            "num_layers": self.settings.num_layers,
            "durations": list(self.settings.durations),
            "max_symbols_per_frame": self.settings.max_symbols_per_frame,
        }

    @functools.cached_property
    def _traced(self) -> "_TracedTransducer":
        return _TracedTransducer(self)


class _TracedTransducer:
    """A head's `predict` and `join` as graphs that take and return NumPy arrays."""

    def __init__(self, head: TransducerHead) -> None:
        settings = head.settings
        self.durations = settings.durations
        self.max_symbols_per_frame = settings.max_symbols_per_frame
        self.state_width = 2 * settings.num_layers * settings.width
        tokens = tf.TensorSpec([None], tf.int32)
        states = tf.TensorSpec([None, self.state_width])
        sums = tf.TensorSpec([None, settings.width])
        self._predict = tf.function(head.predict, input_signature=[tokens, states], autograph=False)
        self._join = tf.function(head.join, input_signature=[sums], autograph=False)

    def predict(self, tokens: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        predictions, next_states = self._predict(tokens.astype(np.int32), states)
        return predictions.numpy(), next_states.numpy()

    def join(self, sums: np.ndarray) -> np.ndarray:
        return self._join(sums).numpy()
