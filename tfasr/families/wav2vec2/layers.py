"""The encoder of wav2vec 2.0 in Keras."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import keras
import tensorflow as tf

from tfasr.families.wav2vec2 import FAMILY
from tfasr.families.wav2vec2.architecture import WAVEFORM_VARIANCE_FLOOR, Architecture
from tfasr.families.wav2vec2.convolutions import WaveformConvolutions
from tfasr.models.encoder import Encoded, PretrainedEncoder
from tfasr.models.layers import (
    ConvBlock,
    Dropout,
    Layer,
    Projection,
    as_rows,
    is_fused,
    random_spans,
    shaped_like,
)
from tfasr.models.transformer import LayerNorm, TransformerBlock
from tfasr.ops.layers import conv2d, gelu, layer_norm, without_padding

_DROPOUT = 0.1
_MASK_FRAMES = 10
_MASK_CHANNELS = 64
_NEW_WIDTH = 256
_NEW_KERNEL_SIZE = 9
_NEW_DROPOUT = 0.2


class Wav2Vec2(PretrainedEncoder):
    """Convolutions on the waveform, and then a Transformer."""

    family = FAMILY

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        a = architecture
        self.convolutions = WaveformConvolutions(
            a.conv_channels, a.conv_sizes, a.conv_strides, a.conv_norm
        )
        channels = a.conv_channels[-1]
        self.projection_norm = LayerNorm(channels, a.norm_floor) if a.has_projection_norm else None
        self.projection = Projection(channels, a.width, initializer="zeros")
        self.masking = _Masking(a.width, a.mask_share)
        self.positions = _PositionConvolution(a.width, a.position_size, a.position_groups)
        self.norm = LayerNorm(a.width, a.norm_floor)
        options: Any = {"norm_first": a.norm_first, "floor": a.norm_floor, "dropout": _DROPOUT}
        self.blocks = [
            TransformerBlock(a.width, a.inner_width, a.num_heads, **options)
            for _ in range(a.num_layers)
        ]
        self.new_layers = _NewLayers(a.width, a.new_layers) if a.new_layers else None

    def entry_layers(self) -> list[Layer]:
        norms = [self.projection_norm, None if self.architecture.norm_first else self.norm]
        return [self.projection, self.masking, self.positions, *filter(None, norms)]

    def enter(self, inputs: tf.Tensor, lengths: tf.Tensor, training: bool) -> tuple[Any, Any]:
        valid = tf.sequence_mask(lengths, tf.shape(inputs)[1])
        waveforms = tf.where(valid, inputs, 0.0)
        if self.architecture.normalizes_waveform:
            counts = tf.cast(tf.maximum(lengths, 1), tf.float32)[:, None]
            waveforms = tf.where(valid, waveforms - _row_sums(waveforms) / counts, 0.0)
            waveforms *= tf.math.rsqrt(
                _row_sums(tf.square(waveforms)) / counts + WAVEFORM_VARIANCE_FLOOR
            )

        frames, lengths = self.convolutions(waveforms, lengths)
        rows = self.projection_norm(as_rows(frames)) if self.projection_norm else as_rows(frames)
        frames = self.masking(shaped_like(frames, self.projection(rows)), training=training)
        frames = self.positions(without_padding(frames, lengths))
        return frames if self.architecture.norm_first else self._normalized(frames), lengths

    def above(
        self, first: int, frames: tf.Tensor, lengths: tf.Tensor, training: bool, stop_at: tuple
    ) -> Encoded:
        for block in self.blocks[first:]:
            frames = block(frames, lengths, training=training)
        if self.architecture.norm_first:
            frames = self._normalized(frames)
        if self.new_layers:
            frames = self.new_layers(frames, lengths, training=training)
        return Encoded(frames, lengths)

    @classmethod
    def fine_tuning_defaults(cls, architecture: Architecture, *, has_gpu: bool) -> dict[str, Any]:
        if has_gpu:
            return {
                "units": "characters",
                "optimizer": "adamw",
                "learning_rate": 0.002,
                "weight_decay": 0.01,
                "batch_seconds": 60.0,
                "accumulate": 3,
                "precision": "mixed_float16",
            }
        return {
            "units": "characters",
            "optimizer": "muon",
            "learning_rate": 0.003,
            "weight_decay": 0.15,
            "batch_seconds": 36.0,
            "frozen_layers": -1,
            "new_layers": 4,
        }

    def for_fine_tuning(self, *, num_layers: int, new_layers: int, mask_share: float) -> Self:
        architecture = dataclasses.replace(
            self.architecture,
            num_layers=num_layers,
            new_layers=max(new_layers, self.architecture.new_layers),
            mask_share=mask_share,
        )
        return type(self)(architecture)

    def layers_to_keep(self, knows_language: Callable[[], bool] | None) -> int:
        """The upper layers specialise in the pretraining task, or in the language of the head."""
        depth = len(self.blocks)
        if self.new_layers:
            return depth
        if knows_language is None:
            return max(2 * depth // 3, 1)
        return depth if knows_language() else max(depth // 2, 1)

    def _normalized(self, frames: tf.Tensor) -> tf.Tensor:
        return shaped_like(frames, self.norm(as_rows(frames)))


ENCODER = Wav2Vec2


class _Masking(Layer):
    """In training, a learnt vector replaces spans of frames, and spans of channels become 0."""

    def __init__(self, width: int, share: float) -> None:
        super().__init__()
        self.share, self.seeds = share, keras.random.SeedGenerator() if share else None
        self.vector = self.add_weight(
            shape=(width,), initializer="zeros", trainable=bool(share), name="vector"
        )

    def call(self, frames: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not (training and self.share):
            return frames
        batch, time, width = tf.unstack(tf.shape(frames), 3)
        in_time = random_spans(self.seeds, batch, time, _MASK_FRAMES, self.share)
        in_channels = random_spans(self.seeds, batch, width, _MASK_CHANNELS, self.share / 2)
        frames = tf.where(in_time[:, :, None], self.vector, frames)
        return tf.where(in_channels[:, None], tf.zeros([], frames.dtype), frames)


class _PositionConvolution(Layer):
    """Adds a wide grouped convolution to its input, which tells the blocks the frames' order."""

    def __init__(self, width: int, size: int, groups: int) -> None:
        super().__init__()
        self.size, self.groups = size, groups
        shape = (size, width // groups, width)
        self.kernel = self.add_weight(shape=shape, initializer="zeros", name="kernel")
        self.bias = self.add_weight(shape=(width,), initializer="zeros", name="bias")

    def call(self, frames: tf.Tensor) -> tf.Tensor:
        padded = tf.pad(frames, [[0, 0], [self.size // 2, (self.size - 1) // 2], [0, 0]])
        # Group by group, since a CPU has no gradient for a grouped convolution.
        parts = (
            tf.split(v, self.groups, axis=3) for v in (padded[:, :, None], self.kernel[:, None])
        )
        sums = [conv2d(part, kernel, (1, 1)) for part, kernel in zip(*parts, strict=True)]
        return frames + gelu(tf.concat(sums, axis=3)[:, :, 0] + self.bias)


class _NewLayers(Layer):
    """Narrow blocks whose output is added to their input. At first that output is 0."""

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.dropout, self.down = Dropout(_NEW_DROPOUT), Projection(width, _NEW_WIDTH)
        self.blocks = [
            ConvBlock(_NEW_WIDTH, _NEW_KERNEL_SIZE, _NEW_DROPOUT, False) for _ in range(count)
        ]
        self.up = Projection(_NEW_WIDTH, width, initializer="zeros")

    def call(self, frames: tf.Tensor, lengths: tf.Tensor, training: bool = False) -> tf.Tensor:
        frames = self.dropout(frames, training=training)
        fused = is_fused(frames, training)
        narrow = shaped_like(frames, self.down(layer_norm(as_rows(frames), fused=fused)))
        for block in self.blocks:
            narrow = block(narrow, lengths, training=training)
        return frames + shaped_like(frames, self.up(layer_norm(as_rows(narrow), fused=fused)))


def _row_sums(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(values, axis=1, keepdims=True)
