"""Parakeet's front end and encoder as a LiteRT graph. `layers.py` is the same in Keras."""

from typing import NamedTuple

import numpy as np

from tfasr.families.parakeet.architecture import (
    DEVIATION_FLOOR,
    ENERGY_FLOOR,
    NORM_FLOOR,
    SUBSAMPLING_KERNEL_SIZE,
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


class _Distances(NamedTuple):
    """What attention needs to know of the distances between frames.

    Attributes:
        encodings: `[distances, width]` sines and cosines, from the largest distance downwards.
        used_rows: `[2 * time - 1]` rows of those that this input needs.
        cells: `[time, time]`: for each query and key, where their distance lies in the flattened
            `[time, 2 * time - 1]` scores.
    """

    encodings: np.ndarray
    used_rows: Tensor
    cells: Tensor


def encode(waveform: Tensor, architecture: Architecture, weights: Weights) -> Tensor:
    """Maps `[samples]` to `[time, width]`."""
    rows = _subsample(_features(waveform, architecture), architecture, weights / "subsampling")
    distances = _distances(rows.length(), architecture)
    rows.graph.block_outputs.append(rows)
    for number in range(architecture.num_layers):
        block = weights / "blocks" / number
        rows += _half_feed_forward(rows, block / "first_half")
        rows += _attention(rows, distances, architecture.num_heads, block / "attention")
        rows += _convolution(rows, block / "convolution")
        rows += _half_feed_forward(rows, block / "second_half")
        rows = _normalized(rows, block)
        rows.graph.block_outputs.append(rows)
    if architecture.new_layers:
        rows = _new_layers(rows, architecture, weights / "new_layers")
    return rows


def _features(waveform: Tensor, architecture: Architecture) -> Tensor:
    """`[time, bands]` log mel energies, with each band normalised over time."""
    samples = waveform.reshape(1, 1, -1, 1).pad((0, 0), (0, 0), (1, 0), (0, 0))
    taps = np.array([-architecture.preemphasis, 1]).reshape(1, 2, 1, 1)
    emphasised = layers.convolution(samples, taps, np.zeros(1))
    padded = emphasised.pad((0, 0), (0, 0), architecture.frame_padding, (0, 0))

    basis, filters = architecture.fourier_basis(), architecture.mel_filters()
    strides = 1, architecture.frame_shift
    spectra = layers.convolution(padded, basis[None, :, None], np.zeros(basis.shape[1]), strides)
    squares = spectra.reshape(-1, basis.shape[1]).map("SQUARE")
    energies = layers.dense(
        squares, np.vstack([filters, filters]), np.full(filters.shape[1], ENERGY_FLOOR), exact=True
    )
    logs = energies.map("LOG")
    centred = logs - logs.mean(0)
    variance = centred.map("SQUARE").sum(0) / (logs.length().to_float() - 1)
    return centred / (variance.map("SQRT") + DEVIATION_FLOOR)


def _subsample(features: Tensor, architecture: Architecture, weights: Weights) -> Tensor:
    margin = (SUBSAMPLING_KERNEL_SIZE // 2,) * 2
    padding = (0, 0), margin, margin, (0, 0)
    planes = features.reshape(1, -1, architecture.num_mel_bins, 1).pad(*padding)
    planes = layers.convolution(planes, weights["kernel"], weights["bias"], (2, 2)).map("RELU")
    for number in range(architecture.subsampling_layers - 1):
        layer = weights / "separable" / number
        planes = layers.depthwise_convolution(
            planes.pad(*padding), layer["taps"], layer["bias"], (2, 2)
        )
        planes = projection(planes, layer / "projection", exact=True).map("RELU")
    rows = planes.reshape(-1, planes.shape[2] * planes.shape[3])
    return projection(rows, weights / "projection", exact=True)


def _distances(time: Tensor, architecture: Architecture) -> _Distances:
    longest = _LONGEST_DISTANCE_SECONDS * architecture.sample_rate // architecture.block_hop
    angles = np.outer(np.arange(longest, -longest - 1, -1), architecture.position_frequencies())
    encodings = np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(angles), -1)

    graph = time.graph
    used_rows = graph.range(graph.integers(longest + 1) - time, time + longest)
    frames = graph.range(0, time)
    first_cells = frames.reshape(-1, 1) * (time * 2 - 2) + (time - 1)
    return _Distances(encodings.astype(np.float32), used_rows, first_cells + frames.reshape(1, -1))


def _half_feed_forward(rows: Tensor, weights: Weights) -> Tensor:
    inner = balanced_projection(_normalized(rows, weights), weights / "expand")
    contract = weights / "contract"
    return rotated_projection(layers.swish(inner), contract["kernel"] / 2, contract["bias"] / 2)


def _attention(rows: Tensor, distances: _Distances, num_heads: int, weights: Weights) -> Tensor:
    """Self-attention with Transformer-XL's relative positions."""
    graph, size = rows.graph, rows.shape[-1] // num_heads
    inputs = balanced_projection(_normalized(rows, weights), weights / "inputs")
    queries, keys, values = (layers.split_heads(part, num_heads) for part in graph.split(inputs, 3))
    scale = size**-0.5

    content_queries = (queries + weights["content_bias"][:, None]) * scale
    by_content = layers.matmul(content_queries, keys, transposed=True)

    table = scale * distances.encodings @ weights["position_kernel"]
    table = table.reshape(-1, num_heads, size).transpose(1, 0, 2)  # [heads, distances, size]
    positions = graph.constant(table).take(distances.used_rows, axis=1)
    position_queries = queries + weights["position_bias"][:, None]
    by_distance = layers.matmul(position_queries, positions, transposed=True)
    by_position = by_distance.reshape(num_heads, -1).take(distances.cells, axis=1)

    mixed = layers.matmul(layers.softmax(by_content + by_position), values)
    return projection(layers.merge_heads(mixed), weights / "output_projection")


def _convolution(rows: Tensor, weights: Weights) -> Tensor:
    gated = balanced_projection(_normalized(rows, weights), weights / "gated")
    values, gates = rows.graph.split(gated, 2)
    taps = weights["taps"]
    mixed = layers.depthwise_over_time(
        values * gates.map("LOGISTIC"), taps, weights["bias"], left=len(taps) // 2
    )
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
