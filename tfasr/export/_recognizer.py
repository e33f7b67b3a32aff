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
    signature = [tf.TensorSpec([None], name="waveform"), tf.TensorSpec([None], name="state")]

    @tf.function(input_signature=signature, autograph=False)
    def stream(waveform: tf.Tensor, state: tf.Tensor) -> Outputs:
        log_probs, path, state = advance_flat(model, waveform, state)
        return {"text": _spelled(path[None], spellings)[0], "log_probs": log_probs, "state": state}

    return stream


def advance_flat(model: SpeechModel, waveform: tf.Tensor, state: tf.Tensor) -> tuple[Any, ...]:
    """One step of streaming, with the state as one vector. At first that is empty, or one value.

    It holds the last class, each part's size, and then the parts.

    Returns:
        `[time, classes]` log probabilities, the best classes after the last old one, and the state.
    """
    specs = streaming.state_spec(model)

    def packed(last_class: tf.Tensor, parts: list[tf.Tensor]) -> tf.Tensor:
        header = tf.cast([last_class, *map(tf.size, parts)], tf.float32)
        return tf.concat([header, *(tf.reshape(part, [-1]) for part in parts)], axis=0)

    initial = packed(tf.constant(0), streaming.initial_state(model))
    known = tf.concat([state, initial], axis=0)[tf.cast(tf.size(state) == 1, tf.int32) :]
    header, parts = tf.cast(known[: 1 + len(specs)], tf.int32), []
    start = 1 + len(specs)
    for size, spec in zip(tf.unstack(header[1:], len(specs)), specs, strict=True):
        values, start = known[start : start + size], start + size
        if spec.shape.rank == 3:
            values = tf.reshape(values, [1, size // spec.shape[2], spec.shape[2]])
        parts.append(values)
    log_probs, parts = streaming.advance(model, waveform, parts)
    scores = log_probs[model.main_head]
    path = tf.concat([header[:1], tf.argmax(scores, axis=-1, output_type=tf.int32)], axis=0)
    return scores, path, packed(path[-1], parts)
