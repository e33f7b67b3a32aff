"""Parakeet's front end and encoder as a LiteRT graph. `layers.py` is the same in Keras."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from tfasr.families.parakeet.architecture import (
    DEVIATION_FLOOR,
    ENERGY_FLOOR,
    NORM_FLOOR,
    Architecture,
)
from tfasr.litert import layers
from tfasr.litert.graph import Tensor
from tfasr.litert.weights import (
    Weights,
    balanced_projection,
    conv_block,
    layer_norm,
    projection,
    rotated_projection,
)

# The projections of the distances are stored up to here, which is further than any window is long.
_LONGEST_DISTANCE_SECONDS = 42


class Context(Protocol):
    """How the blocks reach from one frame to others. They have all frames as `[time, width]` rows.

    Attention runs in groups of queries that see the same keys. If there are several groups, its
    tensors have an axis for them after that of the heads. A `name` tells the layers apart.

    Attributes:
        encodings: `[distances, width]` for each distance from a query back to a key.
    """

    encodings: np.ndarray

    def grouped(self, queries: Tensor) -> Tensor:
        """Divides `[heads, time, size]` into the groups."""

    def visible(self, rows: Tensor, name: str) -> Tensor:
        """Returns the `[heads, keys, size]` keys or values that each group sees."""

    def position_scores(self, queries: Tensor, table: np.ndarray) -> Tensor:
        """Scores `[heads, time, size]` queries against `[heads, distances, size]`, key by key."""

    def convolve(self, rows: Tensor, taps: np.ndarray, bias: np.ndarray, name: str) -> Tensor:
        """Convolves each channel over time."""


class _WholeInput:
    """The `Context` in which each frame sees all the others."""

    def __init__(self, time: Tensor, architecture: Architecture) -> None:
        graph = time.graph
        longest = _LONGEST_DISTANCE_SECONDS * architecture.sample_rate // architecture.block_hop
        self.encodings = architecture.position_encodings(np.arange(longest, -longest - 1, -1))
        self._num_heads = architecture.num_heads
        self._used_distances = graph.range(graph.integers(longest + 1) - time, time + longest)
        # For each query and key, where their distance lies in the flat `[time, 2 * time - 1]`.
        frames = graph.range(0, time)
        self._cells = frames.reshape(-1, 1) * (time * 2 - 2) + (time - 1) + frames.reshape(1, -1)

    def grouped(self, queries: Tensor) -> Tensor:
        return queries

    def visible(self, rows: Tensor, name: str) -> Tensor:
        return layers.split_heads(rows, self._num_heads)

    def position_scores(self, queries: Tensor, table: np.ndarray) -> Tensor:
        positions = queries.graph.constant(table).take(self._used_distances, axis=1)
        by_distance = layers.matmul(queries, positions, transposed=True)
        return by_distance.reshape(self._num_heads, -1).take(self._cells, axis=1)

    def convolve(self, rows: Tensor, taps: np.ndarray, bias: np.ndarray, name: str) -> Tensor:
        return layers.depthwise_over_time(rows, taps, bias, left=len(taps) // 2)


def encode(waveform: Tensor, architecture: Architecture, weights: Weights) -> Tensor:
    """Maps `[samples]` to `[time, width]`."""

    def with_margins(planes: Tensor, layer: int) -> Tensor:
        padding = architecture.subsampling_padding
        return planes.pad((0, 0), padding, padding, (0, 0))

    planes = _features(waveform, architecture).reshape(1, -1, architecture.num_mel_bins, 1)
    rows = subsample(planes, with_margins, architecture, weights / "subsampling")
    context = _WholeInput(rows.length(), architecture)
    rows.graph.block_outputs.append(rows)
    for number in range(architecture.num_layers):
        rows = block(rows, context, architecture, weights / "blocks" / number)
        rows.graph.block_outputs.append(rows)
    if architecture.new_layers:
        rows = _new_layers(rows, architecture, weights / "new_layers")
    return rows


def log_energies(emphasised: Tensor, architecture: Architecture) -> Tensor:
    """Maps `[batch, 1, samples, 1]` to `[batch, 1, time, bands]`, for the frames that fit."""
    basis, filters = architecture.fourier_basis(), architecture.mel_filters()
    bias, strides = np.zeros(basis.shape[1]), (1, architecture.frame_shift)
    squares = layers.convolution(emphasised, basis[None, :, None], bias, strides).map("SQUARE")
    energies = layers.dense(
        squares, np.vstack([filters, filters]), np.full(filters.shape[1], ENERGY_FLOOR), exact=True
    )
    return energies.map("LOG")


def subsample(
    planes: Tensor,
    with_margins: Callable[[Tensor, int], Tensor],
    architecture: Architecture,
    weights: Weights,
) -> Tensor:
    """Maps `[batch, time, bands, 1]` features to `[rows, width]`.

    `with_margins` pads the input of the layer with a given number.
    """
    planes = with_margins(planes, 0)
    planes = layers.convolution(planes, weights["kernel"], weights["bias"], (2, 2)).map("RELU")
    for number in range(architecture.subsampling_layers - 1):
        layer = weights / "separable" / number
        planes = layers.depthwise_convolution(
            with_margins(planes, number + 1), layer["taps"], layer["bias"], (2, 2)
        )
        planes = projection(planes, layer / "projection", exact=True).map("RELU")
    rows = planes.reshape(-1, planes.shape[2] * planes.shape[3])
    return projection(rows, weights / "projection", exact=True)


def block(rows: Tensor, context: Context, architecture: Architecture, weights: Weights) -> Tensor:
    """A Conformer block."""
    rows += _half_feed_forward(rows, weights / "first_half")
    rows += _attention(rows, context, architecture.num_heads, weights / "attention")
    rows += _convolution(rows, context, architecture, weights / "convolution")
    rows += _half_feed_forward(rows, weights / "second_half")
    return _normalized(rows, weights)


def _features(waveform: Tensor, architecture: Architecture) -> Tensor:
    """`[time, bands]` log mel energies, with each band normalised over time."""
    samples = waveform.reshape(1, 1, -1, 1).pad((0, 0), (0, 0), (1, 0), (0, 0))
    taps = np.array([-architecture.preemphasis, 1]).reshape(1, 2, 1, 1)
    emphasised = layers.convolution(samples, taps, np.zeros(1))
    padded = emphasised.pad((0, 0), (0, 0), architecture.frame_padding, (0, 0))

    logs = log_energies(padded, architecture).reshape(-1, architecture.num_mel_bins)
    centred = logs - logs.mean(0)
    variance = centred.map("SQUARE").sum(0) / (logs.length().to_float() - 1)
    return centred / (variance.map("SQRT") + DEVIATION_FLOOR)


def _half_feed_forward(rows: Tensor, weights: Weights) -> Tensor:
    inner = balanced_projection(_normalized(rows, weights), weights / "expand")
    contract = weights / "contract"
    return rotated_projection(layers.swish(inner), contract["kernel"] / 2, contract["bias"] / 2)


def _attention(rows: Tensor, context: Context, num_heads: int, weights: Weights) -> Tensor:
    """Self-attention with Transformer-XL's relative positions."""
    size = rows.shape[-1] // num_heads
    inputs = balanced_projection(_normalized(rows, weights), weights / "inputs")
    queries, keys, values = rows.graph.split(inputs, 3)
    queries = layers.split_heads(queries, num_heads)
    keys = context.visible(keys, weights.prefix + "keys")
    values = context.visible(values, weights.prefix + "values")
    scale = size**-0.5

    content_queries = (queries + weights["content_bias"][:, None]) * scale
    by_content = layers.matmul(context.grouped(content_queries), keys, transposed=True)

    table = scale * context.encodings @ weights["position_kernel"]
    table = table.reshape(-1, num_heads, size).transpose(1, 0, 2)  # [heads, distances, size]
    by_position = context.position_scores(queries + weights["position_bias"][:, None], table)

    mixed = layers.matmul(layers.softmax(by_content + by_position), values)
    merged = layers.merge_heads(mixed.reshape(num_heads, -1, size))
    return projection(merged, weights / "output_projection")


def _convolution(
    rows: Tensor, context: Context, architecture: Architecture, weights: Weights
) -> Tensor:
    gated = balanced_projection(_normalized(rows, weights), weights / "gated")
    values, gates = rows.graph.split(gated, 2)
    mixed = context.convolve(
        values * gates.map("LOGISTIC"), weights["taps"], weights["bias"], weights.prefix + "frames"
    )
    if architecture.is_causal:
        mixed = layer_norm(mixed, weights / "inner_norm", NORM_FLOOR)
    output = weights / "projection"
    return rotated_projection(layers.swish(mixed), output["kernel"], output["bias"])


def _normalized(rows: Tensor, weights: Weights) -> Tensor:
    return layer_norm(rows, weights / "norm", NORM_FLOOR)


def _new_layers(rows: Tensor, architecture: Architecture, weights: Weights) -> Tensor:
    rows = projection((rows - weights["mean"]) * weights["gain"], weights / "down", exact=True)
    rows = rows.reshape(-1, rows.shape[-1] // architecture.upsampling)
    for number in range(architecture.new_layers):
        rows = conv_block(rows, weights / "blocks" / number)
    return layers.standardize(rows, NORM_FLOOR)
