"""The signatures of an exported acoustic model."""

from typing import Any

import tensorflow as tf

from tfasr.frontend.batching import WAVEFORM_BATCH, map_valid
from tfasr.models import SpeechModel, streaming
from tfasr.ops.layers import without_padding

Outputs = dict[str, tf.Tensor]


def recognizer_signatures(model: SpeechModel) -> dict[str, Any]:
    """`serving_default`, `metadata` and, if the model can stream, `stream`."""
    main = model.main_head
    spellings = model.spellings(main).tolist()

    signature = WAVEFORM_BATCH
    if shape := model.frontend.signal_shape:
        signature = tf.TensorSpec([None, None, *shape], name="features"), WAVEFORM_BATCH[1]

    @tf.function(input_signature=signature, autograph=False)
    def serve(waveform: tf.Tensor, lengths: tf.Tensor) -> Outputs:
        logits, lengths = model.on_padded(*map_valid(model.frontend, waveform, lengths))
        outputs = {
            "log_probs" if name == main else f"{name}_log_probs": without_padding(
                tf.nn.log_softmax(scores), lengths
            )
            for name, scores in logits.items()
        }
        paths = tf.argmax(outputs["log_probs"], axis=-1, output_type=tf.int32)  # 0 in the padding.
        text = _spelled(tf.pad(paths, [[0, 0], [1, 0]]), spellings)
        text = tf.strings.strip(tf.strings.regex_replace(text, " +", " "))
        return {**outputs, "text": text, "lengths": lengths}

    @tf.function(input_signature=[], autograph=False)
    def metadata() -> Outputs:
        return {
            "sample_rate": tf.constant(model.frontend.config.sample_rate),
            "frame_seconds": tf.constant(model.frame_seconds),
            "symbols": tf.constant(spellings),
            "log_prior": model.heads[main].log_prior(),
        }

    signatures = {"serving_default": serve, "metadata": metadata}
    if not model.why_no_streaming():
        signatures["stream"] = _stream_function(model, spellings)
    return signatures


def _spelled(paths: tf.Tensor, spellings: list[str]) -> tf.Tensor:
    """The text of `[batch, 1 + time]` classes, of which the first only precedes the others."""
    entered = tf.where(paths[:, 1:] != paths[:, :-1], paths[:, 1:], 0)
    return tf.strings.reduce_join(tf.gather(spellings, entered), axis=1)


def _stream_function(model: SpeechModel, spellings: list[str]) -> Any:
    signature = [tf.TensorSpec([None], name="waveform"), tf.TensorSpec([None], name="state")]

    @tf.function(input_signature=signature, autograph=False)
    def stream(waveform: tf.Tensor, state: tf.Tensor) -> Outputs:
        by_head, path, state = streaming.advance_flat(model, waveform, state)
        log_probs = by_head[model.main_head]
        return {"text": _spelled(path[None], spellings)[0], "log_probs": log_probs, "state": state}

    return stream
