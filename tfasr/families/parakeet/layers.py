"""Parakeet's front end and encoder in Keras. `graph.py` is the same for LiteRT."""

import dataclasses
from typing import Any, Protocol, Self

import keras
import numpy as np
import tensorflow as tf

from tfasr._errors import InputError
from tfasr.families.parakeet import FAMILY
from tfasr.families.parakeet.architecture import NORM_FLOOR, Architecture
from tfasr.families.parakeet.convolutions import LogMelFeatures, Subsampling
from tfasr.families.parakeet.new_layers import NewLayers
from tfasr.models.encoder import Encoded, PretrainedEncoder
from tfasr.models.layers import Layer, Projection, as_rows, is_fused, random_spans, shaped_like
from tfasr.models.transformer import LayerNorm, mix_values
from tfasr.ops.layers import depthwise_conv, without_padding

_DROPOUT = 0.1
_MASK_FRAMES = 10
_MASK_BANDS = 10
_BLOCKS_TO_TRAIN_ON_A_CPU = 2
_NUM_SUBWORDS = 256


class Parakeet(PretrainedEncoder):
    """Log mel features, convolutions that subsample them, and then Conformer blocks.

    In training, about `mask_share` of the features' frames are masked, and half that of the bands.
    """

    family = FAMILY

    def __init__(self, architecture: Architecture, mask_share: float = 0.0) -> None:
        super().__init__(architecture)
        self.features = LogMelFeatures(architecture)
        self.masking = _Masking(mask_share)
        self.subsampling = Subsampling(architecture)
        self.blocks = [Block(architecture) for _ in range(architecture.num_layers)]
        self.new_layers = NewLayers(architecture) if architecture.new_layers else None

    def entry_layers(self) -> list[Layer]:
        return [self.features, self.masking, self.subsampling]

    def enter(self, inputs: tf.Tensor, lengths: tf.Tensor, training: bool) -> tuple[Any, Any]:
        features, lengths = self.features(inputs, lengths)
        return self.subsampling(self.masking(features, training=training), lengths)

    def above(
        self, first: int, frames: tf.Tensor, lengths: tf.Tensor, training: bool, stop_at: tuple
    ) -> Encoded:
        for block in self.blocks[first:]:
            frames = block(frames, lengths, training=training)
        if self.new_layers:
            return Encoded(*self.new_layers(frames, lengths, training=training))
        return Encoded(frames, lengths)

    @classmethod
    def fine_tuning_defaults(cls, architecture: Architecture, *, has_gpu: bool) -> dict[str, Any]:
        # Speech has about as many letters or phones as this encoder has frames, which is too many
        # for CTC. Subwords are fewer.
        shared = {
            "heads": ("text",),
            "units": "subwords",
            "num_subwords": _NUM_SUBWORDS,
            "optimizer": "adamw",
            "learning_rate": 0.002,
            "weight_decay": 0.01,
        }
        if has_gpu:
            return {**shared, "batch_seconds": 60.0, "accumulate": 3}
        frozen = max(architecture.num_layers - _BLOCKS_TO_TRAIN_ON_A_CPU, 1)
        return {**shared, "batch_seconds": 36.0, "frozen_layers": frozen}

    def for_fine_tuning(self, *, num_layers: int, new_layers: int, mask_share: float) -> Self:
        if new_layers:
            raise InputError(
                "Only tfasr_recipe adds --new_layers to a Parakeet encoder. Lower --frozen_layers "
                "to train more of its own."
            )
        return type(self)(dataclasses.replace(self.architecture, num_layers=num_layers), mask_share)


ENCODER = Parakeet


class _Masking(Layer):
    """SpecAugment: in training, spans of frames and spans of bands become 0, their mean."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share
        self.seeds = keras.random.SeedGenerator() if share else None

    def call(self, features: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not (training and self.share):
            return features
        batch, time, bands = tf.unstack(tf.shape(features), 3)
        in_time = random_spans(self.seeds, batch, time, _MASK_FRAMES, self.share)
        in_bands = random_spans(self.seeds, batch, bands, _MASK_BANDS, self.share / 2)
        is_masked = in_time[:, :, None] | in_bands[:, None]
        return tf.where(is_masked, tf.zeros([], features.dtype), features)


class Context(Protocol):
    """What a block may see, where that is not simply its whole input.

    Attributes:
        key_costs: These are added to the `[batch, heads, time, keys]` scores of attention.
    """

    key_costs: tf.Tensor

    def with_past(self, frames: tf.Tensor, name: str) -> tf.Tensor:
        """Puts the earlier frames of a layer in front of its `[batch, time, width]` new ones."""


class Block(Layer):
    """A Conformer block."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width = architecture.width
        self.first_half = _FeedForward(width, architecture.inner_width)
        self.attention = _RelativeAttention(architecture)
        self.convolution = _Convolution(architecture)
        self.second_half = _FeedForward(width, architecture.inner_width)
        self.norm = LayerNorm(width, NORM_FLOOR)

    def call(
        self,
        frames: tf.Tensor,
        lengths: tf.Tensor,
        training: bool = False,
        context: Context | None = None,
    ) -> tf.Tensor:
        frames = without_padding(frames, lengths)
        frames += 0.5 * self.first_half(frames, training=training)
        frames += self.attention(frames, lengths, training=training, context=context)
        frames += self.convolution(frames, lengths, training=training, context=context)
        frames += 0.5 * self.second_half(frames, training=training)
        return shaped_like(frames, self.norm(as_rows(frames), training=training))


class _FeedForward(Layer):
    def __init__(self, width: int, inner_width: int) -> None:
        super().__init__()
        self.norm = LayerNorm(width, NORM_FLOOR)
        self.expand = Projection(width, inner_width, "swish", _DROPOUT, "zeros")
        self.contract = Projection(inner_width, width, "linear", _DROPOUT, "zeros")

    def call(self, frames: tf.Tensor, training: bool = False) -> tf.Tensor:
        rows = self.expand(self.norm(as_rows(frames), training=training), training=training)
        return shaped_like(frames, self.contract(rows, training=training))


class _RelativeAttention(Layer):
    """Self-attention with Transformer-XL's relative positions."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width = architecture.width
        self.num_heads = architecture.num_heads
        self.head_size = width // self.num_heads
        self.frequencies = architecture.position_frequencies().astype(np.float32)
        self.norm = LayerNorm(width, NORM_FLOOR)
        self.inputs = Projection(width, 3 * width, initializer="zeros")
        self.output_projection = Projection(width, width, "linear", _DROPOUT, "zeros")
        self.position_kernel = self.add_weight(
            shape=(width, width), initializer="zeros", name="position_kernel"
        )
        self.content_bias, self.position_bias = (
            self.add_weight(shape=(self.num_heads, self.head_size), initializer="zeros", name=name)
            for name in ("content_bias", "position_bias")
        )

    def call(
        self,
        frames: tf.Tensor,
        lengths: tf.Tensor,
        training: bool = False,
        context: Context | None = None,
    ) -> tf.Tensor:
        projected = self.inputs(self.norm(as_rows(frames), training=training))
        queries, keys, values = tf.split(shaped_like(frames, projected), 3, axis=2)
        if context:
            keys = context.with_past(keys, "attention/keys")
            values = context.with_past(values, "attention/values")
            lengths += tf.shape(keys)[1] - tf.shape(frames)[1]
        queries, keys, values = map(self._by_head, (queries, keys, values))
        scale = self.head_size**-0.5
        content_queries = (queries + self.content_bias[:, None]) * scale
        position_queries = (queries + self.position_bias[:, None]) * scale
        by_content = tf.matmul(content_queries, keys, transpose_b=True)
        positions = self._positions(tf.shape(keys)[2])
        by_position = _by_key(tf.matmul(position_queries, positions, transpose_b=True))
        if context:
            by_position += tf.cast(context.key_costs, by_position.dtype)
        mixed = mix_values(by_content + by_position, values, lengths)
        return shaped_like(frames, self.output_projection(mixed, training=training))

    def _by_head(self, frames: tf.Tensor) -> tf.Tensor:
        """Maps `[batch, time, heads * size]` to `[batch, heads, time, size]`."""
        shape = tf.shape(frames)[0], tf.shape(frames)[1], self.num_heads, self.head_size
        return tf.transpose(tf.reshape(frames, shape), [0, 2, 1, 3])

    def _positions(self, time: tf.Tensor) -> tf.Tensor:
        """`[1, heads, 2 * time - 1, size]`, for the distances from `time - 1` downwards."""
        angles = tf.cast(tf.range(time - 1, -time, -1), tf.float32)[:, None] * self.frequencies
        pairs = tf.stack([tf.sin(angles), tf.cos(angles)], axis=2)
        encodings = tf.cast(tf.reshape(pairs, [-1, 2 * len(self.frequencies)]), self.compute_dtype)
        table = tf.matmul(encodings, self.position_kernel)
        table = tf.reshape(table, [1, -1, self.num_heads, self.head_size])
        return tf.transpose(table, [0, 2, 1, 3])


def _by_key(by_distance: tf.Tensor) -> tf.Tensor:
    """Turns `[batch, heads, time, 2 * keys - 1]` scores into `[batch, heads, time, keys]`.

    The queries are of the last frames among the keys. A query's scores for the keys begin one
    column further left than those of the query before it. Lengthening each row by one cell, and
    cutting the rows anew, lines them up.
    """
    batch, heads, time, distances = tf.unstack(tf.shape(by_distance), 4)
    padded = tf.pad(by_distance, [[0, 0], [0, 0], [0, 0], [1, 0]])
    flat = tf.reshape(padded, [batch, heads, time * (distances + 1)])[:, :, time:]
    return tf.reshape(flat, [batch, heads, time, distances])[:, :, :, : (distances + 1) // 2]


class _Convolution(Layer):
    """A batch norm of the original is folded into `taps` and `bias`."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width, size = architecture.width, architecture.kernel_size
        self.left = size - 1 if architecture.is_causal else size // 2
        self.inner_norm = LayerNorm(width, NORM_FLOOR) if architecture.is_causal else None
        self.norm = LayerNorm(width, NORM_FLOOR)
        self.gated = Projection(width, 2 * width, initializer="zeros")
        self.taps = self.add_weight(shape=(size, width), initializer="zeros", name="taps")
        self.bias = self.add_weight(shape=(width,), initializer="zeros", name="bias")
        self.projection = Projection(width, width, "linear", _DROPOUT, "zeros")

    def call(
        self,
        frames: tf.Tensor,
        lengths: tf.Tensor,
        training: bool = False,
        context: Context | None = None,
    ) -> tf.Tensor:
        projected = self.gated(self.norm(as_rows(frames), training=training))
        values, gates = tf.split(projected, 2, axis=1)
        inputs = shaped_like(frames, values * tf.sigmoid(gates))
        if context:
            inputs = context.with_past(inputs, "convolution/frames")
        past = tf.shape(inputs)[1] - tf.shape(frames)[1]
        fused = is_fused(frames, training)
        mixed = depthwise_conv(inputs, lengths + past, self.taps.value, left=self.left, fused=fused)
        rows = tf.reshape(mixed[:, past:] if context else mixed, [-1, frames.shape[2]]) + self.bias
        if self.inner_norm:
            rows = self.inner_norm(rows, training=training)
        return shaped_like(frames, self.projection(rows * tf.sigmoid(rows), training=training))
