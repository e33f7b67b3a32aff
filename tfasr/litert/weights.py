"""A model's stored weights, and the layers that several families build from them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tfasr.litert.graph import Tensor
from tfasr.litert.layers import dense, depthwise_over_time, standardize, swish

_LEAST_VARIANCE = 1e-12
_ROTATED_CHANNELS = 16
_CONV_BLOCK_NORM_FLOOR = 1e-5


@dataclass(frozen=True)
class Weights:
    """The arrays whose names begin with `prefix`. `weights / "expand"` is those of a sublayer."""

    arrays: Mapping[str, np.ndarray]
    prefix: str = ""

    def __truediv__(self, name: str | int) -> "Weights":
        return Weights(self.arrays, f"{self.prefix}{name}/")

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[self.prefix + name]

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self.arrays


def projection(rows: Tensor, weights: Weights, *, exact: bool = False) -> Tensor:
    """A dense layer with a `kernel` and a `bias`."""
    return dense(rows, weights["kernel"], weights["bias"], exact=exact)


def balanced_projection(rows: Tensor, weights: Weights) -> Tensor:
    """A dense layer for the output of a layer norm, which keeps its accuracy in int8.

    A few channels of such an output are large and hardly vary, and they would use up the 8 bits.
    So each channel's usual mean is taken out of the input and added to the bias. Then the channels
    are scaled to share their spread evenly with the kernel, as in SmoothQuant (Xiao et al., 2023).
    """
    graph = rows.graph
    graph.observed[weights.prefix] = rows
    if weights.prefix not in graph.statistics:
        return projection(rows, weights)
    mean, variance = graph.statistics[weights.prefix]
    kernel = weights["kernel"]
    input_spread = np.sqrt(variance + variance.mean() + _LEAST_VARIANCE)
    kernel_spread = np.sqrt(np.square(kernel).sum(axis=1) + _LEAST_VARIANCE)
    scales = np.sqrt(input_spread / kernel_spread)
    balanced = (rows - mean) * (1 / scales)
    return dense(balanced, kernel * scales[:, None], weights["bias"] + mean @ kernel)


def rotated_projection(rows: Tensor, kernel: np.ndarray, bias: np.ndarray) -> Tensor:
    """A dense layer for the output of an activation, which keeps its accuracy in int8."""
    return dense(*rotated(rows, kernel), bias)


def rotated(rows: Tensor, kernel: np.ndarray) -> tuple[Tensor, np.ndarray]:
    """Other rows and another kernel with the same product, which round better to int8.

    The output of an activation is near 0 but for a few peaks. A Hadamard rotation of each block of
    channels spreads the peaks, as in QuaRot (Ashkboos et al., 2024).
    """
    width = rows.shape[-1]
    if not rows.graph.int8 or width % _ROTATED_CHANNELS:
        return rows, kernel
    rotation = np.ones((1, 1), np.float32)
    while len(rotation) < _ROTATED_CHANNELS:
        rotation = np.block([[rotation, rotation], [rotation, -rotation]]) / np.float32(2**0.5)
    blocks = rows.reshape(-1, _ROTATED_CHANNELS)
    rows = dense(blocks, rotation, np.zeros(_ROTATED_CHANNELS), exact=True).reshape(-1, width)
    kernel_blocks = kernel.reshape(-1, _ROTATED_CHANNELS, kernel.shape[1])
    return rows, (rotation @ kernel_blocks).reshape(kernel.shape)


def layer_norm(rows: Tensor, weights: Weights, floor: float) -> Tensor:
    """Layer norm with a `scale` and a `shift`."""
    return standardize(rows, floor) * weights["scale"] + weights["shift"]


def conv_block(rows: Tensor, weights: Weights) -> Tensor:
    """What `models.layers.ConvBlock` computes when it is not causal."""
    size, width = weights["taps"].shape
    mixed = depthwise_over_time(rows, weights["taps"], np.zeros(width), (size - 1) // 2)
    inner = projection(standardize(mixed, _CONV_BLOCK_NORM_FLOOR), weights / "expand")
    return rows + projection(swish(inner), weights / "contract")
