"""Short-time features of one waveform. With the same options, they are Kaldi's without dither."""

import functools
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfasr.ops.spectra import filtered, mel_energies, power, spectrum

FLOAT_EPSILON = float(np.finfo(np.float32).eps)
INT16_SCALE = 32768.0
_LIFTER = 22


def fbank(
    waveform: tf.Tensor,
    *,
    sample_rate: int,
    num_mel_bins: int,
    low_hertz: float = 20.0,
    high_hertz: float = 0.0,
    snip_edges: bool = True,
    energy_floor: float = FLOAT_EPSILON,
    native: bool | None = None,
) -> tf.Tensor:
    """Log mel energies of 25 ms frames, every 10 ms.

    Args:
        waveform: `[samples]` floats in -1..1.
        sample_rate: In Hz.
        num_mel_bins: The number of filters.
        low_hertz: The lower edge of the first filter.
        high_hertz: The upper edge of the last; if not positive, relative to half the rate.
        snip_edges: Use only frames that fit. If false, centre them, and mirror the waveform's ends.
        energy_floor: The least energy, on the scale of 16-bit samples.
        native: Use the native op, which is several times faster. By default only eager calls do, so
            that a graph can be exported or compiled by XLA.

    Returns:
        `[time, num_mel_bins]`; `time` is 0 if no frame fits.
    """
    bank = _Filterbank.of(sample_rate, num_mel_bins, low_hertz, high_hertz)
    return tf.math.log(tf.maximum(bank(waveform, snip_edges, native)[0], energy_floor))


def mfcc(
    waveform: tf.Tensor,
    *,
    sample_rate: int,
    num_ceps: int = 13,
    num_mel_bins: int = 23,
    use_energy: bool = True,
    low_hertz: float = 20.0,
    high_hertz: float = 0.0,
    snip_edges: bool = True,
    energy_floor: float = FLOAT_EPSILON,
    native: bool | None = None,
) -> tf.Tensor:
    """Liftered cepstra of `fbank`, `[time, num_ceps]`. `use_energy` puts log energy first."""
    if not 1 <= num_ceps <= num_mel_bins:
        raise ValueError(f"num_ceps must be from 1 to num_mel_bins={num_mel_bins}; got {num_ceps}.")
    bank = _Filterbank.of(sample_rate, num_mel_bins, low_hertz, high_hertz)
    log_mel, log_energy = (
        tf.math.log(tf.maximum(v, energy_floor)) for v in bank(waveform, snip_edges, native)
    )
    order = np.arange(num_ceps)
    cosines = np.cos(np.pi / num_mel_bins * np.outer(np.arange(num_mel_bins) + 0.5, order))
    norms = np.sqrt(np.where(order == 0, 1, 2) / num_mel_bins)
    lifter = 1 + _LIFTER / 2 * np.sin(np.pi * order / _LIFTER)
    cepstra = filtered(log_mel, (cosines * norms * lifter).astype(np.float32))
    if not use_energy:
        return cepstra
    return tf.concat([log_energy[:, None], cepstra[:, 1:]], axis=1)


def log_spectrogram(
    waveform: tf.Tensor, *, sample_rate: int, energy_floor: float = FLOAT_EPSILON
) -> tf.Tensor:
    """Log power of 20 ms Hann windows, every 10 ms: `[time, 161]` at 16 kHz."""
    size, shift = frame_geometry(sample_rate, 20)
    frames = tf.signal.frame(_scaled(waveform), size, shift) * np.hanning(size).astype(np.float32)
    return tf.math.log(tf.maximum(power(spectrum(frames, size)), energy_floor))


def frame_geometry(sample_rate: int, frame_size_ms: int = 25) -> tuple[int, int]:
    """The size of a frame and the shift between frames, in samples."""
    if sample_rate < 200:
        raise ValueError(f"sample_rate is in Hz; got {sample_rate}.")
    return sample_rate * frame_size_ms // 1000, sample_rate // 100


def _scaled(waveform: tf.Tensor) -> tf.Tensor:
    waveform = tf.convert_to_tensor(waveform, dtype_hint=tf.float32)
    if waveform.shape.rank not in (None, 1) or not waveform.dtype.is_floating:
        raise ValueError(
            f"waveform must be [samples] floats in -1..1; got {waveform.dtype.name} of shape "
            f"{waveform.shape}."
        )
    return tf.ensure_shape(tf.cast(waveform, tf.float32), [None]) * INT16_SCALE


class _Filterbank(NamedTuple):
    """Maps a waveform to `[time, bins]` mel energies and `[time]` whole energies."""

    window: np.ndarray
    filters: np.ndarray
    shift: int

    @staticmethod
    @functools.lru_cache(maxsize=16)
    def of(sample_rate: int, bins: int, low: float, high: float) -> "_Filterbank":
        size, shift = frame_geometry(sample_rate)
        filters = _mel_filters(sample_rate, 1 << (size - 1).bit_length(), bins, low, high)
        return _Filterbank((np.hanning(size) ** 0.85).astype(np.float32), filters, shift)

    def __call__(
        self, waveform: tf.Tensor, snip_edges: bool, native: bool | None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        samples = _scaled(waveform) if snip_edges else self._mirrored(_scaled(waveform))
        fused = tf.executing_eagerly() if native is None else native
        return mel_energies(samples, self.window, self.filters, self.shift, fused=fused)

    def _mirrored(self, samples: tf.Tensor) -> tf.Tensor:
        """Extends the waveform so that frame `t` is centred on the middle of step `t`."""
        size, count = len(self.window), tf.size(samples)
        frames = (count + self.shift // 2) // self.shift
        needed = tf.where(frames > 0, (frames - 1) * self.shift + size, 0)
        positions = (tf.range(needed) + self.shift // 2 - size // 2) % tf.maximum(2 * count, 1)
        return tf.gather(samples, tf.minimum(positions, 2 * count - 1 - positions))


def _mel_filters(sample_rate: int, fft_size: int, bins: int, low: float, high: float) -> np.ndarray:
    """`[fft_size // 2 + 1, bins]` triangles, evenly spaced in mel."""
    high = high if high > 0 else sample_rate / 2 + high
    if bins < 1 or not 0 <= low < high <= sample_rate / 2:
        raise ValueError(
            f"Cannot place {bins} mel filters from {low} to {high} Hz at a rate of {sample_rate}."
        )
    edges = np.linspace(np.log1p(low / 700), np.log1p(high / 700), bins + 2)
    mels = np.log1p(np.fft.rfftfreq(fft_size, 1 / sample_rate) / 700)
    distances = np.abs(mels[:, None] - edges[1:-1]) / (edges[1] - edges[0])
    return np.maximum(1 - distances, 0).astype(np.float32)
