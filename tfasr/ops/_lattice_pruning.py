"""Ways to choose the cells of a transducer's lattice that `joiner_loss` computes."""

import tensorflow as tf

from tfasr.ops._lattice import Lattice, sizes_of, with_shape
from tfasr.ops.library import as_floats, as_indices

_LEAST_SUM = 1e-30  # Keeps a sum of products that underflowed from giving an infinite score.


def cells_near_frames(
    label_frames: tf.Tensor,
    frame_lengths: tf.Tensor,
    label_lengths: tf.Tensor,
    *,
    time: tf.Tensor | int,
    margin: int,
) -> tf.Tensor:
    """The cells of all paths that emit each label within `margin` frames of a given frame.

    A sequence keeps about `frames + labels * (2 * margin + 1)` cells. They hold a complete path
    for an RNN-T, and for a TDT whose durations include 0 and 1.

    Args:
        label_frames: `[batch, max_labels]` integers. One that lies outside the sequence is moved
            to its edge, and one that lies before an earlier label's is moved to that.
        frame_lengths: `[batch]` numbers of valid frames.
        label_lengths: `[batch]` numbers of valid labels.
        time: The number of frames that the batch is padded to.
        margin: How many frames earlier or later a label may be emitted.

    Returns:
        `[batch, time, max_labels + 1]` booleans, false in the padding.
    """
    if margin < 0:
        raise ValueError(f"margin must not be negative; got {margin}.")
    label_frames = as_indices(label_frames, "label_frames")
    batch, max_labels = sizes_of(label_frames, 2, "label_frames")
    lengths = with_shape(as_indices(frame_lengths, "frame_lengths"), [batch], "frame_lengths")
    counts = with_shape(as_indices(label_lengths, "label_lengths"), [batch], "label_lengths")
    last_frames = lengths[:, None] - 1
    label_frames = tf.minimum(tf.maximum(label_frames, 0), last_frames)
    label_frames = tf.where(tf.range(max_labels) < counts[:, None], label_frames, last_frames)
    frames, positions = tf.range(time), tf.range(max_labels + 1)

    def emitted_by(deadlines: tf.Tensor) -> tf.Tensor:
        """`[batch, time, 1]`: how many labels come before the first that is due after each."""
        is_late = label_frames[:, None] > deadlines[:, None]
        first_late = tf.reduce_min(tf.where(is_late, positions[:-1], max_labels), axis=2)
        return tf.minimum(first_late, counts[:, None])[..., None]

    is_near = (emitted_by(frames - margin - 1) <= positions) & (
        positions <= emitted_by(frames + margin)
    )
    return is_near & (frames <= last_frames)[..., None]


def likely_cells(occupancies: tf.Tensor, *, tolerance: float = 1e-3) -> tf.Tensor:
    """Drops the least occupied cells, as many as have occupancies that sum to at most `tolerance`.

    The paths that remain therefore hold at least `1 - tolerance` of the probability.

    Args:
        occupancies: `[batch, time, max_labels + 1]`, from `joiner_occupancies`.
        tolerance: At least 0 and less than 1.

    Returns:
        Booleans of the same shape.
    """
    if not 0 <= tolerance < 1:
        raise ValueError(f"tolerance must be at least 0 and less than 1; got {tolerance}.")
    occupancies = as_floats(occupancies)
    batch, time, positions = sizes_of(occupancies, 3, "occupancies")
    rising = tf.sort(tf.reshape(occupancies, [batch, time * positions]))
    is_kept = tf.cumsum(rising, axis=1) > tolerance
    least_kept = tf.reduce_min(tf.where(is_kept, rising, 1.0), axis=1)
    return occupancies >= least_kept[:, None, None]


def simple_joiner_loss(
    frame_logits: tf.Tensor,
    prediction_logits: tf.Tensor,
    frame_lengths: tf.Tensor,
    labels: tf.Tensor,
    label_lengths: tf.Tensor,
    *,
    blank: int = 0,
) -> tuple[tf.Tensor, tf.Tensor]:
    """The RNN-T loss of a joiner that only adds its two inputs (Kuang et al., 2022).

    One matrix product gives the softmax's sum in every cell, so it is cheap on the whole lattice.
    Trained beside the real joiner, it tells `cells_near_frames` where the labels lie.

    Args:
        frame_logits: `[batch, time, classes]` finite floats.
        prediction_logits: `[batch, max_labels + 1, classes]` finite floats.
        frame_lengths: `[batch]` numbers of valid frames.
        labels: `[batch, max_labels]` classes other than the blank.
        label_lengths: `[batch]` numbers of valid labels.
        blank: As for `transducer_loss`.

    Returns:
        `[batch]` losses, differentiable by both logits, and `[batch, max_labels]` int32: the median
        of the frames at which the paths emit each label.
    """
    frame_logits, prediction_logits = as_floats(frame_logits), as_floats(prediction_logits)
    batch, time, classes = sizes_of(frame_logits, 3, "frame_logits")
    positions = sizes_of(prediction_logits, 3, "prediction_logits")[1]
    prediction_logits = with_shape(
        prediction_logits, [batch, positions, classes], "prediction_logits"
    )
    lattice = Lattice(
        [batch, time, positions, classes], frame_lengths, labels, label_lengths, blank
    )
    frames = _relative_to_best(frame_logits, lattice.in_time)
    predictions = _relative_to_best(prediction_logits, lattice.in_positions)
    sums = tf.matmul(tf.exp(frames), tf.exp(predictions), transpose_b=True)
    normalizers = tf.math.log(sums + _LEAST_SUM)  # [batch, time, positions]

    def scores_of(tokens: tf.Tensor) -> tf.Tensor:
        by_prediction = tf.gather(predictions, tokens, batch_dims=2)
        return _of_tokens(frames, tokens) + by_prediction[:, None] - normalizers

    blanks = tf.fill([batch, positions], lattice.blank)
    next_labels = tf.concat([lattice.labels, blanks[:, :1]], axis=1)
    loss, shares = lattice.sum_paths(tf.stack([scores_of(blanks), scores_of(next_labels)], axis=3))
    return loss, _median_frames(shares)


def ctc_label_frames(
    logits: tf.Tensor,
    logit_lengths: tf.Tensor,
    labels: tf.Tensor,
    label_lengths: tf.Tensor,
    *,
    blank: int = 0,
) -> tf.Tensor:
    """`[batch, max_labels]` int32: the median frame at which a CTC head begins each label.

    The arguments are those of `ctc_loss`. Unlike in CTC, labels may share a frame and need no blank
    between them, so there is an answer even where they outnumber the frames.
    """
    logits, labels = tf.stop_gradient(as_floats(logits)), as_indices(labels, "labels")
    batch, time, classes = sizes_of(logits, 3, "logits")
    positions = sizes_of(labels, 2, "labels")[1] + 1
    lattice = Lattice(
        [batch, time, positions, classes], logit_lengths, labels, label_lengths, blank
    )
    blanks = tf.fill([batch, 1], lattice.blank)
    tokens = tf.concat([blanks, lattice.labels, blanks], axis=1)
    scores = _of_tokens(tf.nn.log_softmax(logits), tokens)
    # A path waits in a cell while the head gives the blank or repeats the last label.
    waiting = tf.maximum(scores[..., :1], scores[..., :-1])
    return _median_frames(lattice.sum_paths(tf.stack([waiting, scores[..., 1:]], axis=3))[1])


def _relative_to_best(logits: tf.Tensor, is_valid: tf.Tensor) -> tf.Tensor:
    logits = tf.where(is_valid[..., None], logits, 0.0)
    return logits - tf.stop_gradient(tf.reduce_max(logits, axis=2, keepdims=True))


def _of_tokens(scores: tf.Tensor, tokens: tf.Tensor) -> tf.Tensor:
    """Reads `[batch, time, classes]` scores at `[batch, positions]` tokens."""
    return tf.gather(scores, tokens, axis=2, batch_dims=1)


def _median_frames(shares: tf.Tensor) -> tf.Tensor:
    emitted = tf.cumsum(shares[:, :, :-1, 1], axis=1)
    is_before = emitted < 0.5 * emitted[:, -1:]
    return tf.reduce_sum(tf.cast(is_before, tf.int32), axis=1)
