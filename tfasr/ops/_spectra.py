"""Power spectra and mel energies. Like the layers, those have a native form and a plain twin."""

import tensorflow as tf

from tfasr.ops._library import run

_PREEMPHASIS = 0.97


def spectrum(frames: tf.Tensor, fft_size: int) -> tf.Tensor:
    """The real FFT of `[time, size]`. Unlike TensorFlow's, it takes a `time` of 0."""
    padding = [[0, 1], [0, fft_size - frames.shape[1]]]
    return tf.signal.rfft(tf.pad(frames, padding), [fft_size])[:-1]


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
    return tf.matmul(power(spectra), filters), tf.reduce_sum(tf.square(frames), axis=1)


@tf.RegisterGradient("TfasrMelEnergies")
def _mel_energies_gradient(op: tf.Operation, *upstream: tf.Tensor) -> list[tf.Tensor | None]:
    samples, window, filters = op.inputs
    with tf.GradientTape() as tape:
        tape.watch(samples)
        outputs = mel_energies(samples, window, filters, op.get_attr("shift"), fused=False)
    return [tape.gradient(outputs, samples, upstream), None, None]
