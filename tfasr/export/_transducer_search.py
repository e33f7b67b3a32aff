"""A transducer's greedy search in plain TensorFlow: the twin of `decoding/transducer_greedy.py`."""

from typing import Any, NamedTuple

import tensorflow as tf


class GreedyState(NamedTuple):
    """Where the search stands.

    Attributes:
        frame: The next frame to read.
        prediction: `[1, width]`, the prediction network's output for the tokens so far.
        memory: `[1, state_width]`, that network's state.
    """

    frame: tf.Tensor
    prediction: tf.Tensor
    memory: tf.Tensor


def initial_state(head: Any) -> GreedyState:
    """The state of a `TransducerHead` before any token."""
    memory = tf.zeros([1, head.transducer().state_width])
    return GreedyState(tf.constant(0), *head.predict(tf.constant([0]), memory))


def greedy_tokens(
    head: Any, frames: tf.Tensor, state: GreedyState
) -> tuple[tf.Tensor, GreedyState]:
    """The tokens in `[time, width]` frames, and the state for the frames that follow them."""
    settings, num_frames = head.settings, tf.shape(frames)[0]

    def step(state: GreedyState, symbols_in_frame: tf.Tensor, tokens: tf.TensorArray) -> Any:
        logits = head.join(frames[state.frame] + state.prediction)[0]
        token = tf.argmax(logits[: head.num_classes], output_type=tf.int32)
        duration = tf.constant(0)
        if settings.durations:
            duration = tf.gather(settings.durations, tf.argmax(logits[head.num_classes :]))
        is_blank = tf.equal(token, 0)
        prediction, memory = tf.cond(
            is_blank,
            lambda: (state.prediction, state.memory),
            lambda: head.predict(token[None], state.memory),
        )
        must_advance = is_blank | (symbols_in_frame + 1 >= settings.max_symbols_per_frame)
        duration = tf.where(must_advance, tf.maximum(duration, 1), duration)
        return (
            GreedyState(state.frame + duration, prediction, memory),
            tf.where(duration > 0, 0, symbols_in_frame + 1),
            tokens.write(tokens.size(), token),
        )

    no_tokens = tf.TensorArray(tf.int32, 0, dynamic_size=True, element_shape=[])
    state, _, steps = tf.while_loop(
        lambda state, *_: state.frame < num_frames, step, (state, 0, no_tokens)
    )
    classes = steps.stack()
    return classes[classes > 0], state._replace(frame=state.frame - num_frames)
