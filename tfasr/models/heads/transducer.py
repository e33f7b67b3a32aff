"""The head of an RNN-T or a TDT. `litert/heads.py` has the same as LiteRT graphs."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfasr.data.targets import TargetSource
from tfasr.decoding.transducer import Transducer
from tfasr.model_store.info import HeadInfo, TransducerInfo
from tfasr.models.heads.base import BaseHead
from tfasr.models.heads.lstm import lstm_outputs, lstm_step
from tfasr.models.heads.targets import BandedLabels, Labels, LabelSource
from tfasr.models.layers import Dropout, Projection, as_rows, shaped_like
from tfasr.ops import cells_near_frames, ctc_label_frames, joiner_loss
from tfasr.ops.layers import patches
from tfasr.units import Units

_MARGIN_FRAMES = 6  # How much earlier or later than its guide a transducer may emit a label.


class TransducerHead(BaseHead):
    """A prediction network and a joiner. `call` gives the frames that the joiner takes.

    Args:
        units: What the classes stand for. Class 0 is the blank.
        width: The width of the prediction network and of the joiner.
        num_layers: The LSTMs in the prediction network.
        durations: The numbers of frames that a step may advance by; none for a plain RNN-T.
        max_symbols_per_frame: After so many tokens in one frame, a search moves on.
        context: In place of LSTMs: a dense layer that sees only so many of the last tokens
            (Ghodsi et al., 2020), and so cannot learn a small corpus's transcripts by heart.
        dropout: The rate in the prediction network.
        guide: The name of a CTC head with the same units. Training then keeps to a band of the
            lattice around that head's alignment. Without one, it computes the whole lattice.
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
        context: int = 0,
        dropout: float = 0.0,
        guide: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(units, **options)
        if (num_layers > 0) == (context > 0):
            raise ValueError(
                f"One of num_layers and context must be positive, and the other 0; got "
                f"num_layers={num_layers}, context={context}."
            )
        self.settings = TransducerInfo(
            width, num_layers, tuple(durations), max_symbols_per_frame, context
        )
        self.dropout = Dropout(dropout, dtype="float32")
        self.guide = guide
        self._target_source: TargetSource = LabelSource(units)

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        settings, width = self.settings, self.settings.width
        dense = functools.partial(Projection, dtype="float32")
        self.projection = dense(input_shape[-1] or 0, width)
        self.embedding = self.add_weight(
            shape=(self.num_classes, width),
            initializer=keras.initializers.RandomNormal(stddev=1.0),
            name="embedding",
        )
        if settings.context:
            self.mixer = dense(settings.context * width, width, "relu")
        # Each takes its input and its own last output, and gives the sums of the four gates.
        self.lstms = [dense(2 * width, 4 * width) for _ in range(settings.num_layers)]
        self.prediction = dense(width, width)
        self.joiner = dense(width, self.num_classes + len(settings.durations))

    def call(self, frames: tf.Tensor) -> tf.Tensor:
        return shaped_like(frames, self.projection(as_rows(frames)))

    def predict(self, tokens: tf.Tensor, states: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """One step for `[batch]` tokens and their `[batch, settings.state_width]` states."""
        rows = tf.gather(self.embedding.value, tokens)
        if self.settings.context:
            window = tf.concat([states[:, self.settings.width :], rows], axis=1)
            return self.prediction(self.mixer(window)), window
        old = tf.split(states, 2 * len(self.lstms), axis=1)
        new = []
        for lstm, output, cell in zip(self.lstms, old[::2], old[1::2], strict=True):
            rows, next_cell = lstm_step(lstm(tf.concat([rows, output], axis=1)), cell)
            new += [rows, next_cell]
        return self.prediction(rows), tf.concat(new, axis=1)

    def predict_all(self, labels: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Maps `[batch, labels]` classes to the `[batch, labels + 1, width]` predictions.

        The first prediction is that before any label.
        """
        tokens = tf.pad(labels, [[0, 0], [1, 0]])
        steps = self.dropout(tf.gather(self.embedding.value, tokens), training=training)
        if context := self.settings.context:
            windows = patches(tf.pad(steps, [[0, 0], [context - 1, 0], [0, 0]]), context, 1)
            steps = shaped_like(windows, self.mixer(as_rows(windows)))
        for lstm in self.lstms:
            steps = lstm_outputs(lstm, steps)
        steps = self.dropout(steps, training=training)
        return shaped_like(steps, self.prediction(as_rows(steps)))

    def join(self, sums: tf.Tensor) -> tf.Tensor:
        """Maps `[batch, width]` sums of a frame and a prediction to logits."""
        return self.joiner(tf.nn.relu(sums))

    def loss(
        self,
        frames: tf.Tensor,
        lengths: tf.Tensor,
        targets: Labels | BandedLabels,
        *,
        training: bool,
    ) -> tf.Tensor:
        """`[batch]` losses, which are `inf` where the labels do not fit the frames."""
        return joiner_loss(
            frames,
            self.predict_all(targets.classes, training),
            self.joiner.kernel.value,
            self.joiner.bias.value,
            lengths,
            targets.classes,
            targets.lengths,
            durations=self.settings.durations,
            cells=targets.cells if isinstance(targets, BandedLabels) else None,
        )

    def guided_targets(
        self, targets: Labels | BandedLabels, outputs: Mapping[str, tf.Tensor], lengths: tf.Tensor
    ) -> Labels | BandedLabels:
        if not self.guide or isinstance(targets, BandedLabels):
            return targets
        logits, durations = outputs[self.guide], self.settings.durations
        label_frames = ctc_label_frames(logits, lengths, targets.classes, targets.lengths)
        if durations and 0 not in durations:
            label_frames = _in_separate_frames(label_frames, lengths, targets.lengths)
        cells = cells_near_frames(
            label_frames, lengths, targets.lengths, time=tf.shape(logits)[1], margin=_MARGIN_FRAMES
        )
        return BandedLabels(targets.classes, targets.lengths, cells)

    @property
    def target_source(self) -> TargetSource:
        """By default it gives `Labels`. Set one that gives `BandedLabels` to choose the cells."""
        return self._target_source

    @target_source.setter
    def target_source(self, source: TargetSource) -> None:
        self._target_source = source

    def why_no_training(self) -> str:
        return ""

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
            "context": self.settings.context,
            "dropout": self.dropout.rate,
            "guide": self.guide,
        }

    @functools.cached_property
    def _traced(self) -> "_TracedTransducer":
        return _TracedTransducer(self)


def _in_separate_frames(
    label_frames: tf.Tensor, lengths: tf.Tensor, label_lengths: tf.Tensor
) -> tf.Tensor:
    """Moves `[batch, labels]` frames apart, and leaves the last frame to the closing blank."""
    positions = tf.range(tf.shape(label_frames)[1])
    blanks_before = label_frames - positions
    is_earlier = positions[None, :] <= positions[:, None]
    never_falling = tf.reduce_max(tf.where(is_earlier, blanks_before[:, None], 0), axis=2)
    most_blanks = lengths - label_lengths - 1
    return positions + tf.minimum(never_falling, most_blanks[:, None])


class _TracedTransducer:
    """A head's `predict` and `join` as graphs that take and return NumPy arrays."""

    def __init__(self, head: TransducerHead) -> None:
        settings = head.settings
        self.durations = settings.durations
        self.max_symbols_per_frame = settings.max_symbols_per_frame
        self.state_width = settings.state_width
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
