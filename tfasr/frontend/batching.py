"""Applies a function of one waveform to a padded batch."""

from collections.abc import Callable, Sequence

import tensorflow as tf

WAVEFORM_BATCH = (
    tf.TensorSpec([None, None], tf.float32, name="waveform"),
    tf.TensorSpec([None], tf.int32, name="lengths"),
)


def map_valid(
    function: Callable[[tf.Tensor], tf.Tensor], batch: tf.Tensor, lengths: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Calls `function` on each row's valid part, and returns the padded results with lengths."""
    size = tf.shape(batch)
    tf.debugging.assert_equal(tf.size(lengths), size[0], "lengths must have one entry per row.")
    inside = tf.reduce_all((lengths >= 0) & (lengths <= size[1]))
    tf.debugging.Assert(inside, ["lengths must lie between 0 and the padded length; got", lengths])
    frame_shape = function(tf.zeros([0, *batch.shape[2:]])).shape[1:]
    return stack_padded(lambda row: function(batch[row, : lengths[row]]), size[0], frame_shape)


def stack_padded(
    sequence: Callable[[tf.Tensor], tf.Tensor], count: tf.Tensor, frame_shape: Sequence[int]
) -> tuple[tf.Tensor, tf.Tensor]:
    """Pads `sequence(0)` to `sequence(count - 1)` to `[count, time, ...]`, and gives lengths."""
    start = tf.TensorArray(tf.float32, count, infer_shape=False, element_shape=[None, *frame_shape])
    _, results = tf.while_loop(
        lambda row, _: row < count,
        lambda row, results: (row + 1, results.write(row, sequence(row))),
        (0, start),
        parallel_iterations=1,
    )
    values, lengths = tf.raw_ops.TensorListConcatV2(
        input_handle=results.flow,
        element_shape=[-1, *frame_shape],
        leading_dims=tf.zeros([0], tf.int64),
        element_dtype=tf.float32,
    )
    padded = tf.RaggedTensor.from_row_lengths(values, lengths, validate=False).to_tensor()
    return tf.ensure_shape(padded, [None, None, *frame_shape]), tf.cast(lengths, tf.int32)
