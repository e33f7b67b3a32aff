"""The `text` of a SavedModel: a search of one head's outputs, and the spelling of its result."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from tfasr.export._transducer_search import greedy_tokens, initial_state
from tfasr.models import SpeechModel

Transcribe = Callable[[dict[str, tf.Tensor], tf.Tensor], tf.Tensor]


def greedy_transcriber(model: SpeechModel, name: str) -> Transcribe:
    """Maps the heads' padded outputs and their lengths to the `[batch]` texts of one head."""
    head, spellings = model.heads[name], model.spellings(name).tolist()
    is_transducer = head.info().transducer is not None

    def text_of(frames: tf.Tensor) -> tf.Tensor:
        tokens, _ = greedy_tokens(head, frames, initial_state(head))
        return spelled(tokens, spellings)

    def transcribe(outputs: dict[str, tf.Tensor], lengths: tf.Tensor) -> tf.Tensor:
        if is_transducer:
            return _single_spaced(_row_by_row(text_of, outputs[name], lengths))
        paths = tf.argmax(outputs[name], axis=-1, output_type=tf.int32)  # 0 in the padding.
        return _single_spaced(spelled_paths(tf.pad(paths, [[0, 0], [1, 0]]), spellings))

    return transcribe


def spelled(labels: tf.Tensor, spellings: Sequence[str] | tf.Tensor) -> tf.Tensor:
    """Joins the spellings of the labels along the last axis."""
    return tf.strings.reduce_join(tf.gather(spellings, labels), axis=-1)


def spelled_paths(paths: tf.Tensor, spellings: Sequence[str]) -> tf.Tensor:
    """The text of `[batch, 1 + time]` classes, of which the first only precedes the others."""
    return spelled(tf.where(paths[:, 1:] != paths[:, :-1], paths[:, 1:], 0), spellings)


def _row_by_row(
    text_of: Callable[[tf.Tensor], tf.Tensor], batch: tf.Tensor, lengths: tf.Tensor
) -> tf.Tensor:
    return tf.map_fn(
        lambda row: text_of(batch[row, : lengths[row]]),
        tf.range(tf.size(lengths)),
        fn_output_signature=tf.TensorSpec([], tf.string),
    )


def _single_spaced(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.strip(tf.strings.regex_replace(texts, " +", " "))
