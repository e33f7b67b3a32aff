"""The arithmetic of the encoders, each step in two forms with the same result.

With `fused`, a step is one native op, which trains faster on a CPU. Without, it is made of
TensorFlow's own ops, which run on any device and can be exported.
"""

import numpy as np
import tensorflow as tf

from tfasr.ops.backend import native_ops_serve
from tfasr.ops.library import as_floats, run

_VARIANCE_FLOOR = 1e-5
_CHANNEL_UNIT = 16
_FUSED_ACTIVATIONS = ("linear", "relu", "swish")  # In the order of the native enumeration.
_ACTIVATIONS = {
    "linear": lambda x: x,
    "relu": tf.nn.relu,
    "swish": lambda x: x * tf.sigmoid(x),
    "gelu": lambda x: gelu(x),
    "sigmoid": tf.sigmoid,
    "tanh": tf.tanh,
}


def gelu(values: tf.Tensor) -> tf.Tensor:
    """The exact form. oneDNN and LiteRT know this way of writing it, and make it one op."""
    return 0.5 * values * (1 + tf.math.erf(values * 0.5**0.5))


def without_padding(frames: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Sets the padding of `[batch, time, width]` to 0, even where it is NaN."""
    valid = tf.sequence_mask(lengths, tf.shape(frames)[1])
    return tf.where(valid[:, :, None], frames, tf.zeros([], frames.dtype))


def depthwise_conv(
    frames: tf.Tensor, lengths: tf.Tensor, taps: tf.Tensor, *, left: int, fused: bool
) -> tf.Tensor:
    """Convolves each channel of `[batch, time, width]` with `[size, width]` taps.

    `left` of the taps lie before the output frame. Padding counts as 0.
    """
    if fused:
        return run("depthwise_conv", frames, lengths, as_floats(taps), left=left)
    size = taps.shape[0]
    padded = tf.pad(without_padding(frames, lengths), [[0, 0], [left, size - left], [0, 0]])
    kernel = taps[None, :, :, None]
    # The spare frame, cut off again here, lets `time` be 0.
    return tf.nn.depthwise_conv2d(padded[:, None], kernel, [1, 1, 1, 1], "VALID")[:, 0, :-1]


def matmul(rows: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """The shape check keeps oneDNN from fusing it with a bias, into a kernel half as fast."""
    return tf.ensure_shape(tf.matmul(rows, kernel), [None, kernel.shape[1]])


def patches(frames: tf.Tensor, size: int, stride: int) -> tf.Tensor:
    """`[batch, time, width]` to `[batch, steps, size * width]`: each window that fits."""
    starts = tf.range(0, tf.shape(frames)[1] - size + 1, stride)
    windows = tf.gather(frames, starts[:, None] + tf.range(size), axis=1)
    return tf.reshape(windows, [tf.shape(frames)[0], tf.size(starts), size * frames.shape[2]])


def conv2d(planes: tf.Tensor, weights: tf.Tensor, strides: tuple[int, int]) -> tf.Tensor:
    """As TensorFlow's without padding, on `[batch, time, bands, channels]`.

    On a CPU it is a matrix product, since without AVX-512 oneDNN's own is a hundred times slower.
    """
    if not native_ops_serve():
        return tf.nn.conv2d(planes, weights, strides, "VALID")
    size, height, channels, filters = weights.shape
    batch, bands = tf.shape(planes)[0], planes.shape[2]
    frames = tf.reshape(planes, [batch, tf.shape(planes)[1], bands * channels])
    windows = patches(frames, size, strides[0])
    starts = np.arange(0, bands - height + 1, strides[1])
    if bands > 1:
        cells = starts[:, None, None] + bands * np.arange(size)[:, None] + np.arange(height)
        windows = tf.gather(
            tf.reshape(windows, [-1, size * bands, channels]), cells.ravel(), axis=1
        )
    kernel = tf.reshape(weights, [-1, filters])
    sums = matmul(tf.reshape(windows, [-1, kernel.shape[0]]), kernel)
    steps = (tf.shape(planes)[1] - size) // strides[0] + 1
    return tf.reshape(sums, [batch, steps, len(starts), filters])


def plane_conv(
    frames: tf.Tensor,
    lengths: tf.Tensor,
    weights: tf.Tensor,
    bias: tf.Tensor,
    *,
    time_stride: int,
    band_stride: int,
    left: int,
    fused: bool,
) -> tf.Tensor:
    """Convolves `[batch, time, bands * channels]` over time and frequency, and applies a ReLU.

    `weights` is `[size, height, channels, filters]`. Each axis shrinks by its stride, rounding up.
    With `fused`, frames of one channel get no gradient.
    """
    size, height, channels, filters = weights.shape
    bands, batch, time = frames.shape[2] // channels, tf.shape(frames)[0], tf.shape(frames)[1]
    width = -(-bands // band_stride) * filters
    if fused and filters % _CHANNEL_UNIT == 0 and (channels == 1 or channels % _CHANNEL_UNIT == 0):
        strides = {"time_stride": time_stride, "band_stride": band_stride}
        floats = as_floats(frames), lengths, as_floats(weights), as_floats(bias)
        outputs = tf.cast(run("plane_conv", *floats, left=left, **strides), frames.dtype)
        return tf.ensure_shape(outputs, [None, None, width])
    padding = [[0, 0], [left, size], [height // 2] * 2, [0, 0]]
    planes = tf.reshape(without_padding(frames, lengths), [batch, time, bands, channels])
    sums = conv2d(tf.pad(planes, padding), weights, (time_stride, band_stride))
    count = (time + time_stride - 1) // time_stride
    return tf.reshape(tf.nn.relu(tf.nn.bias_add(sums, bias))[:, :count], [batch, count, width])


def layer_norm(rows: tf.Tensor, *, fused: bool, floor: float = _VARIANCE_FLOOR) -> tf.Tensor:
    """Gives each row of `[rows, width]` mean 0 and variance 1."""
    if fused and floor == _VARIANCE_FLOOR:
        return run("layer_norm", rows).outputs
    values = tf.cast(rows, tf.float32)
    centred = values - tf.reduce_mean(values, axis=1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centred), axis=1, keepdims=True)
    return tf.cast(centred * tf.math.rsqrt(variance + floor), rows.dtype)


def activate(
    rows: tf.Tensor,
    bias: tf.Tensor,
    activation: str,
    *,
    dropout: float = 0.0,
    seed: tf.Tensor | int = 0,
    fused: bool,
) -> tf.Tensor:
    """`dropout(activation(rows + bias))`. The two forms drop different elements for one seed."""
    if fused and activation in _FUSED_ACTIVATIONS:
        code = _FUSED_ACTIVATIONS.index(activation)
        return run("activate", rows, as_floats(bias), float(dropout), seed, activation=code).outputs
    outputs = _ACTIVATIONS[activation](tf.nn.bias_add(rows, bias))
    if not dropout:
        return outputs
    draws = tf.random.stateless_uniform(tf.shape(outputs), [seed, 0])  # Halves would be too coarse.
    return outputs * tf.cast(draws >= dropout, outputs.dtype) / (1 - dropout)


def gru(
    inputs: tf.Tensor,
    lengths: tf.Tensor,
    kernel: tf.Tensor,
    bias: tf.Tensor,
    *,
    reverse: bool,
    fused: bool,
) -> tf.Tensor:
    """Runs a GRU over projected `[batch, time, 3 * units]` inputs; padding is 0 in the result.

    Args:
        inputs: The input terms of the update gate, the reset gate and the candidate.
        lengths: `[batch]` numbers of valid frames.
        kernel: `[units, 3 * units]` recurrent weights.
        bias: `[units]`, added to the candidate's recurrent term.
        reverse: Start at each sequence's last valid frame.
        fused: Use the native op.
    """
    if fused:
        floats = as_floats(inputs), lengths, as_floats(kernel), as_floats(bias)
        states = tf.cast(run("gru", *floats, reverse=int(reverse)).states, inputs.dtype)
        return tf.ensure_shape(states, [None, None, bias.shape[0]])

    def in_order(frames: tf.Tensor) -> tf.Tensor:
        return tf.reverse_sequence(frames, lengths, seq_axis=1) if reverse else frames

    start = tf.zeros([tf.shape(inputs)[0], bias.shape[0]], inputs.dtype)
    states = gru_from(start, in_order(without_padding(inputs, lengths)), kernel, bias)
    return without_padding(in_order(states), lengths)


def gru_from(start: tf.Tensor, inputs: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    """Runs forwards over all frames from the `[batch, units]` state `start`."""

    def step(state: tf.Tensor, frame: tf.Tensor) -> tf.Tensor:
        terms, products = tf.split(frame, 3, axis=1), tf.split(tf.matmul(state, kernel), 3, axis=1)
        update, reset = tf.sigmoid(terms[0] + products[0]), tf.sigmoid(terms[1] + products[1])
        candidate = tf.tanh(terms[2] + reset * (products[2] + bias))
        return candidate + update * (state - candidate)

    frames = tf.pad(tf.transpose(inputs, [1, 0, 2]), [[0, 1], [0, 0], [0, 0]])  # Never empty.
    return tf.transpose(tf.scan(step, frames, start)[:-1], [1, 0, 2])  # [batch, time, units]


@tf.RegisterGradient("TfasrDepthwiseConv")
def _depthwise_conv_gradient(op: tf.Operation, upstream: tf.Tensor) -> list[tf.Tensor | None]:
    by = run("depthwise_conv_gradient", *op.inputs, upstream, left=op.get_attr("left"))
    return [by.by_inputs, None, by.by_taps]


@tf.RegisterGradient("TfasrPlaneConv")
def _plane_conv_gradient(op: tf.Operation, upstream: tf.Tensor) -> list[tf.Tensor | None]:
    frames, lengths, weights, bias = op.inputs
    shared = {name: op.get_attr(name) for name in ("time_stride", "band_stride", "left")}
    by = run("plane_conv_gradient", frames, lengths, weights, op.outputs[0], upstream, **shared)
    by_frames = tf.ensure_shape(by.by_inputs, frames.shape) if weights.shape[2] > 1 else None
    return [by_frames, None, by.by_weights, tf.ensure_shape(by.by_bias, bias.shape)]


@tf.RegisterGradient("TfasrLayerNorm")
def _layer_norm_gradient(op: tf.Operation, upstream: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
    return run("layer_norm_gradient", *op.outputs, upstream)


@tf.RegisterGradient("TfasrActivate")
def _activate_gradient(
    op: tf.Operation, upstream: tf.Tensor, _: tf.Tensor
) -> list[tf.Tensor | None]:
    by = run("activate_gradient", op.outputs[1], upstream)
    return [by.by_inputs, tf.ensure_shape(by.by_bias, op.inputs[1].shape), None, None]


@tf.RegisterGradient("TfasrGru")
def _gru_gradient(op: tf.Operation, upstream: tf.Tensor, _: tf.Tensor) -> list[tf.Tensor | None]:
    (states, gates), reverse = op.outputs, op.get_attr("reverse")
    by_inputs, by_products = run(
        "gru_gradient", states, *op.inputs[1:], gates, upstream, reverse=reverse
    )
    units = op.inputs[3].shape[0]
    # Padding is 0, like the state before the first step, so a plain shift serves both directions.
    padded = tf.pad(states, [[0, 0], [0, 1] if reverse else [1, 0], [0, 0]])
    previous = tf.reshape(padded[:, 1:] if reverse else padded[:, :-1], [-1, units])
    by_products = tf.reshape(by_products, [-1, 3 * units])
    by_kernel = tf.matmul(previous, by_products, transpose_a=True)
    by_bias = tf.raw_ops.BiasAddGrad(out_backprop=by_products)[2 * units :]
    return [tf.ensure_shape(by_inputs, op.inputs[0].shape), None, by_kernel, by_bias]
