"""The sizes of a Parakeet model, and the constants that all of them share."""

from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np

NORM_FLOOR = 1e-5
ENERGY_FLOOR = 2.0**-24
DEVIATION_FLOOR = 1e-5
SUBSAMPLING_KERNEL_SIZE = 3

# Slaney's mel scale is linear up to 1 kHz, which is mel 15, and logarithmic above.
_KNEE_HERTZ = 1000.0
_KNEE_MEL = 15.0
_LOG_HERTZ_PER_MEL = np.log(6.4) / 27

Length = TypeVar("Length", int, Any)  # A number, or an array or tensor of them.


@dataclass(frozen=True)
class Architecture:
    """A FastConformer encoder (Rekesh et al., 2023) with its log-mel front end.

    Attributes:
        frame_size, frame_shift, fft_size: In samples.
        subsampling_layers: Each of them halves the number of frames and of bands.
        new_layers: Narrow convolutional blocks on top, which adaptation adds for a new language.
        upsampling: The frames that those make of each frame of the Conformer blocks.
        is_causal: Whether the convolutions see only earlier frames. The depthwise one then has a
            layer norm after it, in place of a batch norm.
    """

    is_causal: ClassVar[bool] = False

    sample_rate: int
    frame_size: int
    frame_shift: int
    fft_size: int
    preemphasis: float
    num_mel_bins: int
    subsampling_layers: int
    subsampling_channels: int
    width: int
    inner_width: int
    num_heads: int
    kernel_size: int
    num_layers: int
    new_layers: int = 0
    upsampling: int = 1

    @property
    def block_hop(self) -> int:
        """The samples between the frames of the blocks."""
        return self.frame_shift << self.subsampling_layers

    @property
    def hop(self) -> int:
        """The samples between output frames."""
        return self.block_hop // self.upsampling

    @property
    def span(self) -> int:
        """The fewest samples that give an output frame. The front end's variance needs two."""
        return 2 * self.frame_shift

    @property
    def frame_padding(self) -> tuple[int, int]:
        """The zeros before and after a waveform that centre one frame on each whole shift."""
        before = self.fft_size // 2 - (self.fft_size - self.frame_size) // 2
        return before, self.frame_size - self.frame_shift - before

    @property
    def subsampling_padding(self) -> tuple[int, int]:
        """The zeros before and after the frames, and the bands, of each subsampling layer."""
        before = SUBSAMPLING_KERNEL_SIZE - 1 if self.is_causal else SUBSAMPLING_KERNEL_SIZE // 2
        return before, SUBSAMPLING_KERNEL_SIZE // 2

    @property
    def subsampled_bands(self) -> int:
        """The bands that are left after the last subsampling layer."""
        bands = self.num_mel_bins
        for _ in range(self.subsampling_layers):
            bands = self.halved(bands)
        return bands

    def halved(self, length: Length) -> Length:
        """Returns the frames, or the bands, that a subsampling layer makes of so many."""
        return (length + sum(self.subsampling_padding) - SUBSAMPLING_KERNEL_SIZE) // 2 + 1

    def window(self) -> np.ndarray:
        """Returns the `[frame_size]` Hann window."""
        return np.hanning(self.frame_size)

    def fourier_basis(self) -> np.ndarray:
        """`[frame_size, 2 * bins]`: Hann-windowed cosines, and then sines."""
        bins = np.arange(self.fft_size // 2 + 1)
        angles = 2 * np.pi / self.fft_size * np.outer(np.arange(self.frame_size), bins)
        return self.window()[:, None] * np.hstack([np.cos(angles), np.sin(angles)])

    def mel_filters(self) -> np.ndarray:
        """`[bins, num_mel_bins]` triangles of equal area, evenly spaced on Slaney's scale."""
        top = _KNEE_MEL + np.log(self.sample_rate / 2 / _KNEE_HERTZ) / _LOG_HERTZ_PER_MEL
        mels = np.linspace(0, top, self.num_mel_bins + 2)
        edges = _KNEE_HERTZ * np.where(
            mels < _KNEE_MEL, mels / _KNEE_MEL, np.exp((mels - _KNEE_MEL) * _LOG_HERTZ_PER_MEL)
        )
        low, centre, high = edges[:-2], edges[1:-1], edges[2:]
        hertz = np.fft.rfftfreq(self.fft_size, 1 / self.sample_rate)[:, None]
        triangles = np.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre))
        return np.maximum(triangles, 0) * 2 / (high - low)

    def position_encodings(self, distances: np.ndarray) -> np.ndarray:
        """Returns `[distances, width]` sines and cosines of how far keys lie before queries."""
        angles = np.outer(distances, self.position_frequencies())
        pairs = np.stack([np.sin(angles), np.cos(angles)], axis=2)
        return pairs.reshape(len(angles), -1).astype(np.float32)

    def position_frequencies(self) -> np.ndarray:
        """`[width / 2]` angles for each frame of distance. A sine and then a cosine encode each."""
        return 10000.0 ** -(np.arange(0, self.width, 2) / self.width)
