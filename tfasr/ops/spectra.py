"""Power spectra and mel energies. Like the layers, those have a native form and a plain twin."""

import numpy as np
import tensorflow as tf

from tfasr.ops.backend import for_litert
from tfasr.ops.library import run

_PREEMPHASIS = 0.97


def spectrum(frames: tf.Tensor, fft_size: int) -> tf.Tensor:
    """The real FFT of `[time, size]`. Unlike TensorFlow's, it takes a `time` of 0."""
    missing = [0, fft_size - frames.shape[1]]
    if for_litert():  # It cannot slice complex values, and needs no spare frame.
        return tf.signal.rfft(tf.pad(frames, [[0, 0], missing]), [fft_size])
    return tf.signal.rfft(tf.pad(frames, [[0, 1], missing]), [fft_size])[:-1]


def inverse_spectrum(spectra: tf.Tensor, fft_size: int) -> tf.Tensor:
    """Undoes `spectrum`. LiteRT has no inverse FFT, but the Hartley transform is its own."""
    if not for_litert():
        return tf.signal.irfft(spectra, [fft_size])

    def hartley(values: tf.Tensor) -> tf.Tensor:
        real, imaginary = tf.math.real(values), tf.math.imag(values)
        return tf.concat([real - imaginary, tf.reverse((real + imaginary)[:, 1:-1], [1])], axis=1)

    return (
        hartley(spectrum(tf.ensure_shape(hartley(spectra), [None, fft_size]), fft_size)) / fft_size
    )


def filtered(rows: tf.Tensor, filters: np.ndarray) -> tf.Tensor:
    """`rows @ filters`. LiteRT would round both sides of that to 8 bits, which no spectrum fits."""
    if not for_litert():
        return tf.matmul(rows, filters)
    columns = np.argsort(filters.T == 0, kind="stable")[:, : np.count_nonzero(filters, 0).max()]
    weights = np.take_along_axis(filters.T, columns, axis=1)
    return tf.reduce_sum(tf.gather(rows, columns.astype(np.int32), axis=1) * weights, axis=2)


def power(values: tf.Tensor) -> tf.Tensor:
    """The squared magnitude of complex values."""
    return tf.square(tf.math.real(values)) + tf.square(tf.math.imag(values))


def mel_energies(
    samples: tf.Tensor, window: tf.Tensor, filters: tf.Tensor, shift: int, *, fused: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    """Kaldi's filterbank before its log.

    Args:
        samples: `[samples]`.
        window: `[frame_size]`.
        filters: `[fft_size // 2 + 1, bins]`.
        shift: The samples between frames.
        fused: Use the native op.

    Returns:
        `[time, bins]` mel energies, and each frame's `[time]` energy before the pre-emphasis.
    """
    if fused:
        mel, energies = run("mel_energies", samples, window, filters, shift=shift)
        return tf.ensure_shape(mel, [None, filters.shape[1]]), tf.ensure_shape(energies, [None])
    frames = tf.ensure_shape(
        tf.signal.frame(samples, window.shape[0], shift), [None, window.shape[0]]
    )
    frames -= tf.reduce_mean(frames, axis=1, keepdims=True)
    previous = tf.concat([frames[:, :1], frames[:, :-1]], axis=1)
    spectra = spectrum((frames - _PREEMPHASIS * previous) * window, 2 * (filters.shape[0] - 1))
    return filtered(power(spectra), filters), tf.reduce_sum(tf.square(frames), axis=1)


@tf.RegisterGradient("TfasrMelEnergies")
def _mel_energies_gradient(op: tf.Operation, *upstream: tf.Tensor) -> list[tf.Tensor | None]:
    samples, window, filters = op.inputs
    with tf.GradientTape() as tape:
        tape.watch(samples)
        outputs = mel_energies(samples, window, filters, op.get_attr("shift"), fused=False)
    return [tape.gradient(outputs, samples, upstream), None, None]
