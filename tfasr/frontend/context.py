"""Features made from neighbouring frames. At the edges, the first and last frame repeat."""

import numpy as np
import tensorflow as tf


def splice(frames: tf.Tensor, *, left: int, right: int) -> tf.Tensor:
    """Puts each frame side by side with its neighbours, as Kaldi's `splice-feats` does.

    Args:
        frames: `[time, dim]`, of any length.
        left: The number of earlier frames.
        right: The number of later frames.

    Returns:
        `[time, (left + 1 + right) * dim]`, in order of time.
    """
    frames = _as_frames(frames)
    time = tf.shape(frames)[0]
    return splice_at(frames, tf.range(time), 0, time - 1, left=left, right=right)


def splice_at(
    frames: tf.Tensor,
    positions: tf.Tensor,
    first: tf.Tensor | int,
    last: tf.Tensor,
    *,
    left: int,
    right: int,
) -> tf.Tensor:
    """Splices at `positions` only, reading no frame outside each one's `first` to `last`."""
    if left < 0 or right < 0:
        raise ValueError(f"left and right must be 0 or more; got {left} and {right}.")
    neighbours = positions[:, None] + tf.range(-left, right + 1)
    inside = tf.minimum(tf.maximum(neighbours, tf.expand_dims(first, -1)), tf.expand_dims(last, -1))
    dim = tf.shape(frames)[1] if frames.shape[1] is None else frames.shape[1]
    return tf.reshape(tf.gather(frames, inside), [tf.size(positions), (left + 1 + right) * dim])


def add_deltas(frames: tf.Tensor, *, order: int = 2, window: int = 2) -> tf.Tensor:
    """Appends time derivatives, as Kaldi's `add-deltas` does: `[time, (order + 1) * dim]`."""
    if order < 0 or window < 1:
        raise ValueError(f"order must be 0 or more and window 1 or more; got {order}, {window}.")
    frames = _as_frames(frames)
    slope = np.arange(-window, window + 1) / np.sum(np.arange(-window, window + 1) ** 2)
    taps, parts = np.ones(1), [frames]
    for level in range(1, order + 1):
        taps = np.convolve(taps, slope)
        spliced = splice(frames, left=level * window, right=level * window)
        shifted = tf.split(spliced, len(taps), axis=1)
        parts.append(sum(float(tap) * part for tap, part in zip(taps, shifted, strict=True)))
    return tf.concat(parts, axis=1)


def _as_frames(frames: tf.Tensor) -> tf.Tensor:
    frames = tf.convert_to_tensor(frames)
    if frames.shape.rank not in (None, 2):
        raise ValueError(f"frames must be [time, dim]; got shape {frames.shape}.")
    return tf.ensure_shape(frames, [None, None])
