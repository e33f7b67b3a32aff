"""The encoder of wav2vec 2.0 as a LiteRT graph. `layers.py` is the same in Keras."""

import numpy as np

from tfasr.families.wav2vec2.architecture import (
    NORM_FLOOR,
    WAVEFORM_VARIANCE_FLOOR,
    Architecture,
    cosine_basis,
)
from tfasr.litert import layers, processor
from tfasr.litert.graph import Tensor
from tfasr.litert.weights import (
    Weights,
    balanced_projection,
    conv_block,
    layer_norm,
    projection,
    rotated,
    rotated_projection,
)


def encode(waveform: Tensor, architecture: Architecture, weights: Weights) -> Tensor:
    """Maps `[samples]` to `[time, width]`."""
    floor = architecture.norm_floor
    if architecture.normalizes_waveform:
        waveform = layers.standardize(waveform, WAVEFORM_VARIANCE_FLOOR)
    rows = _convolutions(waveform, architecture, weights / "convolutions")
    if architecture.has_projection_norm:
        rows = layer_norm(rows, weights / "projection_norm", floor)
    rows = projection(rows, weights / "projection", exact=True)
    rows += _positions(rows, weights / "positions")
    if not architecture.norm_first:
        rows = layer_norm(rows, weights / "norm", floor)
    for number in range(architecture.num_layers):
        rows = _block(rows, architecture, weights / "blocks" / number)
    if architecture.norm_first:
        rows = layer_norm(rows, weights / "norm", floor)
    if architecture.new_layers:
        rows += _new_layers(rows, architecture.new_layers, weights / "new_layers")
    return rows


def _convolutions(waveform: Tensor, architecture: Architecture, weights: Weights) -> Tensor:
    # These layers are small, so only speed is a reason to quantise them.
    is_quantised = waveform.graph.int8 and processor.has_int8_dot_products()
    planes = waveform.reshape(1, 1, -1, 1)
    for number, size in enumerate(architecture.conv_sizes):
        layer, norm = weights / "projections" / number, weights / "norms" / number
        stride = architecture.conv_strides[number]
        if number == 0 and architecture.conv_norm == "group":
            planes = _group_normalized(planes, layer["kernel"], stride, norm)
        elif number and is_quantised:
            planes = _quantised_convolution(planes, layer, size, stride)
        else:
            kernel = layer["kernel"].reshape(1, size, planes.shape[3], -1)
            planes = layers.convolution(planes, kernel, layer["bias"], (1, stride))
        if architecture.conv_norm == "layer":
            planes = layer_norm(planes, norm, NORM_FLOOR)
        planes = layers.gelu(planes)
    return planes.reshape(-1, planes.shape[3])


def _quantised_convolution(planes: Tensor, weights: Weights, size: int, stride: int) -> Tensor:
    """A dense layer on patches. LiteRT's own convolution has one scale for the whole utterance."""
    rows, kernel = rotated(planes.reshape(-1, planes.shape[3]), weights["kernel"])
    starts = rows.graph.range(0, rows.length() - (size - 1), stride)
    patches = rows.take(starts.reshape(-1, 1) + np.arange(size), axis=0).reshape(-1, len(kernel))
    return layers.dense(patches, kernel, weights["bias"]).reshape(1, 1, -1, kernel.shape[1])


def _group_normalized(planes: Tensor, kernel: np.ndarray, stride: int, norm: Weights) -> Tensor:
    """The first convolution, with each channel normalised over the whole utterance.

    A channel's variance follows from the covariance of the patches, which are far smaller.
    """
    size, channels = kernel.shape
    basis = cosine_basis(size)
    patches = layers.convolution(planes, basis[None, :, None], np.zeros(size), (1, stride))
    patches = patches.reshape(1, -1, size)
    centred = patches - patches.mean(1)
    products = centred.reshape(-1, size, 1) * centred.reshape(-1, 1, size)
    covariances = products.reshape(-1, size * size).mean(0).reshape(size, size)
    in_basis = basis.T @ kernel
    projected = layers.dense(covariances, in_basis, np.zeros(channels), exact=True)
    variances = (projected * in_basis).sum(0)
    scaled = (variances + NORM_FLOOR).map("RSQRT") * (in_basis * norm["scale"])
    sums = layers.matmul(centred, scaled.reshape(1, size, channels)) + norm["shift"]
    return sums.reshape(1, 1, -1, channels)


def _positions(rows: Tensor, weights: Weights) -> Tensor:
    kernel, width = weights["kernel"], rows.shape[1]
    padded = rows.pad((len(kernel) // 2, (len(kernel) - 1) // 2), (0, 0))
    sums = layers.convolution(padded.reshape(1, 1, -1, width), kernel[None], weights["bias"])
    return layers.gelu(sums.reshape(-1, width))


def _block(rows: Tensor, architecture: Architecture, weights: Weights) -> Tensor:
    def attention(rows: Tensor) -> Tensor:
        inputs = rows.graph.split(balanced_projection(rows, weights / "attention_inputs"), 3)
        queries, keys, values = (layers.split_heads(x, architecture.num_heads) for x in inputs)
        scores = layers.matmul(queries * queries.shape[2] ** -0.5, keys, transposed=True)
        mixed = layers.merge_heads(layers.matmul(layers.softmax(scores), values))
        return projection(mixed, weights / "attention_output")

    def feed_forward(rows: Tensor) -> Tensor:
        inner = layers.gelu(balanced_projection(rows, weights / "expand"))
        return rotated_projection(inner, weights["contract/kernel"], weights["contract/bias"])

    floor = architecture.norm_floor
    for part, norm in ((attention, "attention_norm"), (feed_forward, "feed_forward_norm")):
        if architecture.norm_first:
            rows += part(layer_norm(rows, weights / norm, floor))
        else:
            rows = layer_norm(rows + part(rows), weights / norm, floor)
    return rows


def _new_layers(rows: Tensor, count: int, weights: Weights) -> Tensor:
    narrow = projection(layers.standardize(rows, NORM_FLOOR), weights / "down", exact=True)
    for number in range(count):
        narrow = conv_block(narrow, weights / "blocks" / number)
    return projection(layers.standardize(narrow, NORM_FLOOR), weights / "up", exact=True)
