"""How Parakeet turns a waveform into frames: log mel features, and convolutions over them."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfasr.families.parakeet.architecture import (
    DEVIATION_FLOOR,
    ENERGY_FLOOR,
    SUBSAMPLING_KERNEL_SIZE,
    Architecture,
)
from tfasr.models.layers import Layer, Projection, as_rows, shaped_like
from tfasr.ops.layers import conv2d, patches, without_padding
from tfasr.ops.spectra import spectrum

_STRIDE = 2


class LogMelFeatures(Layer):
    """Maps `[batch, samples]` to `[batch, time, bands]`.

    Each band is normalised over time, unless the architecture is causal.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(dtype="float32")
        self.architecture = architecture

    def call(self, waveforms: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        architecture = self.architecture
        emphasised = self._emphasised(waveforms, lengths)
        logs = self.log_energies(tf.pad(emphasised, [(0, 0), architecture.frame_padding]))
        lengths = tf.where(lengths < architecture.span, 0, lengths // architecture.frame_shift)
        if architecture.is_causal:
            return logs, lengths

        counts = tf.cast(tf.maximum(lengths, 2), tf.float32)[:, None, None]
        means = tf.reduce_sum(without_padding(logs, lengths), axis=1, keepdims=True) / counts
        centred = without_padding(logs - means, lengths)
        variances = tf.reduce_sum(tf.square(centred), axis=1, keepdims=True) / (counts - 1)
        return centred / (tf.sqrt(variances) + DEVIATION_FLOOR), lengths

    def log_energies(self, emphasised: tf.Tensor) -> tf.Tensor:
        """Maps `[batch, samples]` to `[batch, time, bands]`, for the frames that fit."""
        architecture = self.architecture
        samples = tf.expand_dims(emphasised, 2)  # LiteRT cannot add this axis by slicing.
        frames = patches(samples, architecture.frame_size, architecture.frame_shift)
        window = architecture.window().astype(np.float32)
        spectra = spectrum(as_rows(frames) * window, architecture.fft_size)
        powers = tf.square(tf.math.real(spectra)) + tf.square(tf.math.imag(spectra))
        energies = tf.matmul(powers, architecture.mel_filters().astype(np.float32))
        return shaped_like(frames, tf.math.log(energies + ENERGY_FLOOR))

    def _emphasised(self, waveforms: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """The padding becomes 0, and grows until there is at least one frame."""
        missing = tf.maximum(self.architecture.span - tf.shape(waveforms)[1], 0)
        padded = tf.pad(waveforms, [[0, 0], [1, missing]])
        emphasised = padded[:, 1:] - self.architecture.preemphasis * padded[:, :-1]
        return tf.where(tf.sequence_mask(lengths, tf.shape(emphasised)[1]), emphasised, 0.0)


class Subsampling(Layer):
    """Each convolution halves the number of frames and of bands."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        channels, size = architecture.subsampling_channels, SUBSAMPLING_KERNEL_SIZE
        self.kernel = self.add_weight(
            shape=(size, size, 1, channels), initializer="zeros", name="kernel"
        )
        self.bias = self.add_weight(shape=(channels,), initializer="zeros", name="bias")
        self.separable = [_Separable(channels) for _ in range(architecture.subsampling_layers - 1)]
        bands = architecture.subsampled_bands
        self.projection = Projection(bands * channels, architecture.width, initializer="zeros")

    def call(self, features: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        architecture, by_layer = self.architecture, [lengths]
        for _ in range(architecture.subsampling_layers):
            by_layer.append(tf.where(lengths > 0, architecture.halved(by_layer[-1]), 0))

        def with_margins(planes: tf.Tensor, layer: int) -> tf.Tensor:
            valid = tf.sequence_mask(by_layer[layer], tf.shape(planes)[1])[:, :, None, None]
            planes = tf.where(valid, planes, tf.zeros([], planes.dtype))
            padding = architecture.subsampling_padding
            return tf.pad(planes, [(0, 0), padding, padding, (0, 0)])

        return self.convolve(features, with_margins), by_layer[-1]

    def convolve(
        self, features: tf.Tensor, with_margins: Callable[[tf.Tensor, int], tf.Tensor]
    ) -> tf.Tensor:
        """Returns the frames. `with_margins` pads the input of the layer with a given number."""
        planes = with_margins(tf.expand_dims(features, 3), 0)
        planes = tf.nn.relu(conv2d(planes, self.kernel.value, (_STRIDE, _STRIDE)) + self.bias)
        for number, layer in enumerate(self.separable, 1):
            planes = layer(with_margins(planes, number))
        rows = tf.reshape(planes, [-1, self.projection.kernel.shape[0]])
        return shaped_like(planes, self.projection(rows))


class _Separable(Layer):
    """A strided depthwise convolution, a pointwise one, and a ReLU."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        size = SUBSAMPLING_KERNEL_SIZE
        self.taps = self.add_weight(shape=(size, size, channels), initializer="zeros", name="taps")
        self.bias = self.add_weight(shape=(channels,), initializer="zeros", name="bias")
        self.projection = Projection(channels, channels, "relu", initializer="zeros")

    def call(self, planes: tf.Tensor) -> tf.Tensor:
        strides = [1, _STRIDE, _STRIDE, 1]
        mixed = tf.nn.depthwise_conv2d(planes, tf.expand_dims(self.taps, 3), strides, "VALID")
        rows = self.projection(as_rows(mixed) + self.bias)
        return tf.reshape(rows, [tf.shape(mixed)[0], tf.shape(mixed)[1], *mixed.shape[2:]])
