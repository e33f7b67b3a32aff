"""The signatures of an exported acoustic model."""

from typing import Any

import tensorflow as tf

from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.frontend.batching import WAVEFORM_BATCH, map_valid
from tfasr.model_store.files import StoredModel
from tfasr.model_store.heads import transducer_of
from tfasr.models import SpeechModel, streaming
from tfasr.ops.layers import without_padding

Outputs = dict[str, tf.Tensor]


def refuse_transducer(directory: PathLike, form: str) -> None:
    """These exports give a score for each frame and class, and a transducer has no such scores."""
    stored = StoredModel(directory)
    with stored.reporting_damage():
        heads = stored.description["heads"]
        if stored.description["kind"] == "acoustic" and any(map(transducer_of, heads.values())):
            raise InputError(
                f"{directory} holds a transducer, whose search cannot be a part of {form}. Use "
                "--format=bundle."
            )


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


def recognizer_litert_signatures(model: SpeechModel) -> dict[str, Any]:
    """`serving_default` and, if the model can stream, `stream`, for a batch of one waveform."""
    waveform_spec = tf.TensorSpec([1, None], name="waveform")
    state_spec = tf.TensorSpec([None], name="state")

    @tf.function(input_signature=[waveform_spec], autograph=False)
    def whole(waveform: tf.Tensor) -> Outputs:
        # Some of LiteRT's kernels refuse an empty tensor, so there is always a frame to work on.
        missing = tf.maximum(model.frontend.geometry[0] - tf.size(waveform), 0)
        frames = model.frontend(tf.pad(waveform[0], [[0, missing]]))
        logits, lengths = model.on_padded(frames[None], tf.shape(frames)[:1])
        count = tf.where(missing > 0, 0, lengths[0])
        return {"log_probs": tf.nn.log_softmax(logits[model.main_head][0])[:count][None]}

    @tf.function(input_signature=[waveform_spec, state_spec], autograph=False)
    def stream(waveform: tf.Tensor, state: tf.Tensor) -> Outputs:
        log_probs, _, state = streaming.advance_flat(model, waveform[0], state)
        return {"log_probs": log_probs[model.main_head][None], "state": state}

    if model.why_no_streaming():
        return {"serving_default": whole}
    return {"serving_default": whole, "stream": stream}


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
