"""Applies a function of one waveform to a padded batch."""

from collections.abc import Callable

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
    empty = function(tf.zeros([0, *batch.shape[2:]]))

    def on_row(row: tf.Tensor, results: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        return row + 1, results.write(row, function(batch[row, : lengths[row]]))

    inner = empty.shape[1:]
    start = tf.TensorArray(tf.float32, size[0], infer_shape=False, element_shape=[None, *inner])
    _, results = tf.while_loop(lambda row, _: row < size[0], on_row, (0, start))
    values, counts = tf.raw_ops.TensorListConcatV2(
        input_handle=results.flow,
        element_shape=[-1, *inner],
        leading_dims=tf.zeros([0], tf.int64),
        element_dtype=tf.float32,
    )
    padded = tf.RaggedTensor.from_row_lengths(values, counts, validate=False).to_tensor()
    return tf.ensure_shape(padded, [None, None, *inner]), tf.cast(counts, tf.int32)
