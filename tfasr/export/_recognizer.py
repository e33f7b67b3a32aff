"""The signatures of an exported acoustic model."""

from typing import Any

import tensorflow as tf

from tfasr.frontend._batching import WAVEFORM_BATCH, map_valid
from tfasr.models import SpeechModel
from tfasr.models import _streaming as streaming
from tfasr.ops._layers import without_padding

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
    if not streaming.why_no_streaming(model):
        signatures["stream"] = _stream_function(model, spellings)
    return signatures


def _spelled(paths: tf.Tensor, spellings: list[str]) -> tf.Tensor:
    """The text of `[batch, 1 + time]` classes, of which the first only precedes the others."""
    entered = tf.where(paths[:, 1:] != paths[:, :-1], paths[:, 1:], 0)
    return tf.strings.reduce_join(tf.gather(spellings, entered), axis=1)


def _stream_function(model: SpeechModel, spellings: list[str]) -> Any:
    """The state travels as one vector: the last class, each part's size, and then the parts."""
    specs = streaming.state_spec(model)

    def packed(last_class: tf.Tensor, parts: list[tf.Tensor]) -> tf.Tensor:
        header = tf.cast([last_class, *map(tf.size, parts)], tf.float32)
        return tf.concat([header, *(tf.reshape(part, [-1]) for part in parts)], axis=0)

    signature = [tf.TensorSpec([None], name="waveform"), tf.TensorSpec([None], name="state")]

    @tf.function(input_signature=signature, autograph=False)
    def stream(waveform: tf.Tensor, state: tf.Tensor) -> Outputs:
        initial = packed(tf.constant(0), streaming.initial_state(model))
        known = tf.cond(tf.size(state) > 0, lambda: state, lambda: initial)
        header = tf.cast(known[: 1 + len(specs)], tf.int32)
        flat = tf.split(known[1 + len(specs) :], header[1:], num=len(specs))
        parts = [
            tf.reshape(values, [-1 if size is None else size for size in spec.shape])
            for values, spec in zip(flat, specs, strict=True)
        ]
        log_probs, parts = streaming.advance(model, waveform, parts)
        scores = log_probs[model.main_head]
        path = tf.concat([header[:1], tf.argmax(scores, axis=-1, output_type=tf.int32)], axis=0)
        text = _spelled(path[None], spellings)[0]
        return {"text": text, "log_probs": scores, "state": packed(path[-1], parts)}

    return stream
