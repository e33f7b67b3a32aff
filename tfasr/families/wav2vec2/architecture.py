"""The sizes of a wav2vec 2.0 model, and the constants that all of them share."""

import math
from dataclasses import dataclass

import numpy as np

NORM_FLOOR = 1e-5
WAVEFORM_VARIANCE_FLOOR = 1e-7


@dataclass(frozen=True)
class Architecture:
    """One member of the family.

    Attributes:
        normalizes_waveform: Whether each waveform first gets mean 0 and variance 1.
        conv_norm: `group` or `layer`.
        norm_first: Pre-norm blocks, with one more norm on top; otherwise post-norm.
        new_layers: Convolutional blocks on top, which fine-tuning has added.
        mask_share: About this share of the frames, and of the channels half of it, is masked in
            training.
    """

    normalizes_waveform: bool
    conv_channels: list[int]
    conv_sizes: list[int]
    conv_strides: list[int]
    conv_norm: str
    has_projection_norm: bool
    position_size: int
    position_groups: int
    width: int
    inner_width: int
    num_heads: int
    num_layers: int
    norm_first: bool
    norm_floor: float
    new_layers: int = 0
    mask_share: float = 0.0

    @property
    def hop(self) -> int:
        """The samples between output frames."""
        return math.prod(self.conv_strides)

    @property
    def span(self) -> int:
        """The samples that one output frame of the convolutions sees."""
        span = 1
        for size, stride in zip(self.conv_sizes[::-1], self.conv_strides[::-1], strict=True):
            span = (span - 1) * stride + size
        return span


def cosine_basis(size: int) -> np.ndarray:
    """An orthonormal `[size, size]` basis for the patches of the first convolution.

    Neighbouring samples are so alike that float32 would lose the variance of a high band. In this
    basis they are nearly independent.
    """
    basis = np.cos(np.pi / size * np.outer(np.arange(size) + 0.5, np.arange(size)))
    return (basis / np.linalg.norm(basis, axis=0)).astype(np.float32)
