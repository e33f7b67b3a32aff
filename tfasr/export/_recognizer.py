"""The signatures of an exported acoustic model."""

from typing import Any

import tensorflow as tf

from tfasr.export._text import Transcriber, spelled_paths
from tfasr.frontend.batching import WAVEFORM_BATCH, map_valid
from tfasr.models import SpeechModel, streaming
from tfasr.ops.layers import without_padding

Outputs = dict[str, tf.Tensor]


def output_name(model: SpeechModel, head: str) -> str:
    """A transducer has no score for each frame and class, and gives its joiner's frames instead."""
    kind = "frames" if model.info().heads[head].transducer else "log_probs"
    return kind if head == model.main_head else f"{head}_{kind}"


def recognizer_signatures(model: SpeechModel, transcribe: Transcriber) -> dict[str, Any]:
    """`serving_default`, `metadata` and, if the model can stream, `stream`."""
    main = model.main_head
    spellings = model.spellings(main).tolist()
    is_transducer = model.info().heads[main].transducer is not None
    names = {head: output_name(model, head) for head in model.heads}

    signature = WAVEFORM_BATCH
    if shape := model.frontend.signal_shape:
        signature = tf.TensorSpec([None, None, *shape], name="features"), WAVEFORM_BATCH[1]

    @tf.function(input_signature=signature, autograph=False)
    def serve(waveform: tf.Tensor, lengths: tf.Tensor) -> Outputs:
        logits, lengths = model.on_padded(*map_valid(model.frontend, waveform, lengths))
        by_head = {
            name: without_padding(model.heads[name].for_search(scores), lengths)
            for name, scores in logits.items()
        }
        outputs = {names[head]: frames for head, frames in by_head.items()}
        return {**outputs, "text": transcribe(by_head, lengths), "lengths": lengths}

    @tf.function(input_signature=[], autograph=False)
    def metadata() -> Outputs:
        described = {
            "sample_rate": tf.constant(model.frontend.config.sample_rate),
            "frame_seconds": tf.constant(model.frame_seconds),
            "symbols": tf.constant(spellings),
        }
        if not is_transducer:
            described["log_prior"] = model.heads[main].log_prior()
        return described

    signatures = {"serving_default": serve, "metadata": metadata}
    if not (model.why_no_streaming() or is_transducer):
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


def _stream_function(model: SpeechModel, spellings: list[str]) -> Any:
    signature = [tf.TensorSpec([None], name="waveform"), tf.TensorSpec([None], name="state")]

    @tf.function(input_signature=signature, autograph=False)
    def stream(waveform: tf.Tensor, state: tf.Tensor) -> Outputs:
        by_head, path, state = streaming.advance_flat(model, waveform, state)
        log_probs = by_head[model.main_head]
        text = spelled_paths(path[None], spellings)[0]
        return {"text": text, "log_probs": log_probs, "state": state}

    return stream
