"""Parakeet's front end and encoder for LiteRT and ONNX. `layers.py` is the same in Keras."""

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
    """

    def grouped(self, queries: Tensor) -> Tensor:
        """Divides `[heads, time, size]` into the groups."""

    def visible(self, rows: Tensor, name: str) -> Tensor:
        """Returns the `[heads, keys, size]` keys or values that each group sees."""

    def position_scores(self, queries: Tensor, kernel: np.ndarray) -> Tensor:
        """Scores `[heads, time, size]` queries against each key's distance, which `kernel` maps."""

    def convolve(self, rows: Tensor, taps: np.ndarray, bias: np.ndarray, name: str) -> Tensor:
        """Convolves each channel over time."""


class _WholeInput:
    """The `Context` in which each frame sees all the others.

    `project_distances` maps a kernel to `[heads, 2 * time - 1, size]`, for the distances from
    `time - 1` down to `1 - time`.
    """

    def __init__(
        self, time: Tensor, num_heads: int, project_distances: Callable[[np.ndarray], Tensor]
    ) -> None:
        self._num_heads = num_heads
        self._project_distances = project_distances
        # For each query and key, where their distance lies in the flat `[time, 2 * time - 1]`.
        frames = time.graph.range(0, time)
        self._cells = frames.reshape(-1, 1) * (time * 2 - 2) + (time - 1) + frames.reshape(1, -1)

    def grouped(self, queries: Tensor) -> Tensor:
        return queries

    def visible(self, rows: Tensor, name: str) -> Tensor:
        return layers.split_heads(rows, self._num_heads)

    def position_scores(self, queries: Tensor, kernel: np.ndarray) -> Tensor:
        by_distance = layers.matmul(queries, self._project_distances(kernel), transposed=True)
        return by_distance.reshape(self._num_heads, -1).take(self._cells, axis=1)

    def convolve(self, rows: Tensor, taps: np.ndarray, bias: np.ndarray, name: str) -> Tensor:
        return layers.depthwise_over_time(rows, taps, bias, left=len(taps) // 2)


def position_table(encodings: np.ndarray, kernel: np.ndarray, num_heads: int) -> np.ndarray:
    """Projects `[distances, width]` encodings to `[heads, distances, size]`."""
    return (encodings @ kernel).reshape(len(encodings), num_heads, -1).transpose(1, 0, 2)


def _stored_distances(time: Tensor, architecture: Architecture) -> Callable[[np.ndarray], Tensor]:
    """Looks the projected distances up in a table, which is faster but limits the length."""
    graph = time.graph
    longest = _LONGEST_DISTANCE_SECONDS * architecture.sample_rate // architecture.block_hop
    encodings = architecture.position_encodings(np.arange(longest, -longest - 1, -1))
    used = graph.range(graph.integers(longest + 1) - time, time + longest)

    def project(kernel: np.ndarray) -> Tensor:
        table = position_table(encodings, kernel, architecture.num_heads)
        return graph.constant(table).take(used, axis=1)

    return project


def _computed_distances(time: Tensor, architecture: Architecture) -> Callable[[np.ndarray], Tensor]:
    """Encodes and projects the distances when the graph runs."""
    graph, width = time.graph, architecture.width
    distances = graph.range(time - 1, time * -1, -1).to_float()
    angles = distances.reshape(-1, 1, 1) * architecture.position_frequencies()[:, None]
    encodings = graph.concatenate([angles.map("SIN"), angles.map("COS")]).reshape(-1, width)

    def project(kernel: np.ndarray) -> Tensor:
        rows = layers.dense(encodings, kernel, np.zeros(width))
        return layers.split_heads(rows, architecture.num_heads)

    return project


def encode(waveform: Tensor, architecture: Architecture, weights: Weights) -> Tensor:
    """Maps `[samples]` to `[time, width]`."""
    return encode_features(features(waveform, architecture), architecture, weights)


def encode_features(
    frames: Tensor, architecture: Architecture, weights: Weights, *, has_any_length: bool = False
) -> Tensor:
    """Maps `[frames, bands]` to `[time, width]`.

    `has_any_length` is for a program that does not cut its recordings into windows.
    """

    def with_margins(planes: Tensor, layer: int) -> Tensor:
        padding = architecture.subsampling_padding
        return planes.pad((0, 0), padding, padding, (0, 0))

    planes = frames.reshape(1, -1, architecture.num_mel_bins, 1)
    rows = subsample(planes, with_margins, architecture, weights / "subsampling")
    time, distances = rows.length(), _computed_distances if has_any_length else _stored_distances
    context = _WholeInput(time, architecture.num_heads, distances(time, architecture))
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


def features(waveform: Tensor, architecture: Architecture) -> Tensor:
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

    position_queries = queries + weights["position_bias"][:, None]
    by_position = context.position_scores(position_queries, scale * weights["position_kernel"])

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
