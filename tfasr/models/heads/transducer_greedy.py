"""A transducer's greedy search of a batch in TensorFlow: the twin of that in `decoding/`."""

from typing import NamedTuple

import tensorflow as tf

from tfasr.models.heads.targets import Labels
from tfasr.models.heads.transducer import TransducerHead


class GreedyState(NamedTuple):
    """Where each utterance's search stands.

    Attributes:
        frame: `[batch]`, the next frame to read.
        prediction: `[batch, width]`, the prediction network's output for the tokens so far.
        memory: `[batch, state_width]`, that network's state.
    """

    frame: tf.Tensor
    prediction: tf.Tensor
    memory: tf.Tensor


class _Progress(NamedTuple):
    state: GreedyState
    symbols_in_frame: tf.Tensor
    found: Labels


def initial_state(head: TransducerHead, batch: tf.Tensor | int) -> GreedyState:
    """The state before any token."""
    zeros = tf.zeros([batch], tf.int32)
    return GreedyState(zeros, *head.predict(zeros, tf.zeros([batch, head.settings.state_width])))


def greedy_tokens(
    head: TransducerHead, frames: tf.Tensor, lengths: tf.Tensor, start: GreedyState | None = None
) -> tuple[Labels, GreedyState]:
    """The tokens in `[batch, time, width]` frames, padded with 0, and the state for later ones."""
    settings = head.settings
    batch, time = tf.shape(frames)[0], tf.shape(frames)[1]

    def is_unfinished(progress: _Progress) -> tf.Tensor:
        return tf.reduce_any(progress.state.frame < lengths)

    def step(progress: _Progress) -> list[_Progress]:
        state, found = progress.state, progress.found
        is_running = state.frame < lengths
        current = tf.gather(frames, tf.minimum(state.frame, time - 1), batch_dims=1)
        logits = head.join(current + state.prediction)
        token = tf.argmax(logits[:, : head.num_classes], axis=1, output_type=tf.int32)
        writes = is_running & (token != 0)
        duration = tf.zeros_like(token)
        if settings.durations:
            choice = tf.argmax(logits[:, head.num_classes :], axis=1)
            duration = tf.gather(settings.durations, choice)
        symbols_in_frame = progress.symbols_in_frame + 1
        must_advance = ~writes | (symbols_in_frame >= settings.max_symbols_per_frame)
        duration = tf.where(must_advance, tf.maximum(duration, 1), duration)
        prediction, memory = tf.cond(
            tf.reduce_any(writes),
            lambda: head.predict(token, state.memory),
            lambda: (state.prediction, state.memory),
        )
        places = tf.stack([tf.range(batch), found.lengths], axis=1)
        stepped = _Progress(
            GreedyState(
                tf.where(is_running, state.frame + duration, state.frame),
                tf.where(writes[:, None], prediction, state.prediction),
                tf.where(writes[:, None], memory, state.memory),
            ),
            tf.where(duration > 0, 0, symbols_in_frame),
            Labels(
                tf.tensor_scatter_nd_update(found.classes, places, tf.where(writes, token, 0)),
                found.lengths + tf.cast(writes, tf.int32),
            ),
        )
        return [tf.nest.map_structure(_shaped_as, stepped, progress)]

    zeros = tf.zeros([batch], tf.int32)
    nothing = Labels(tf.zeros([batch, time * settings.max_symbols_per_frame + 1], tf.int32), zeros)
    first = _Progress(start or initial_state(head, batch), zeros, nothing)
    (last,) = tf.while_loop(is_unfinished, step, [first])
    return last.found, last.state._replace(frame=last.state.frame - lengths)


def _shaped_as(new: tf.Tensor, old: tf.Tensor) -> tf.Tensor:
    return tf.ensure_shape(new, old.shape)
