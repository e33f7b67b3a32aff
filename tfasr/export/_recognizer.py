"""The signatures of an exported acoustic model."""

from typing import Any

import tensorflow as tf

from tfasr.export._text import Transcriber, spelled, spelled_paths
from tfasr.frontend.batching import WAVEFORM_BATCH, map_valid
from tfasr.models import SpeechModel, streaming
from tfasr.models.heads.transducer_greedy import GreedyState, greedy_tokens, initial_state
from tfasr.ops.layers import without_padding

Outputs = dict[str, tf.Tensor]

_STREAM_INPUTS = tf.TensorSpec([None], name="waveform"), tf.TensorSpec([None], name="state")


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
    if not model.why_no_streaming():
        stream = _transducer_stream if is_transducer else _framewise_stream
        signatures["stream"] = stream(model, spellings)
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


def _framewise_stream(model: SpeechModel, spellings: list[str]) -> Any:
    @tf.function(input_signature=_STREAM_INPUTS, autograph=False)
    def stream(waveform: tf.Tensor, state: tf.Tensor) -> Outputs:
        by_head, path, state = streaming.advance_flat(model, waveform, state)
        log_probs = by_head[model.main_head]
        text = spelled_paths(path[None], spellings)[0]
        return {"text": text, "log_probs": log_probs, "state": state}

    return stream


def _transducer_stream(model: SpeechModel, spellings: list[str]) -> Any:
    """The state is that of the search, and then that of the encoder."""
    head: Any = model.heads[model.main_head]
    sizes = [1, head.settings.width, head.settings.state_width]

    def flattened(search: GreedyState) -> tf.Tensor:
        frame = tf.cast(search.frame, tf.float32)
        return tf.concat([frame, search.prediction[0], search.memory[0]], axis=0)

    @tf.function(input_signature=_STREAM_INPUTS, autograph=False)
    def stream(waveform: tf.Tensor, state: tf.Tensor) -> Outputs:
        known = tf.cond(
            tf.size(state) > 1, lambda: state, lambda: flattened(initial_state(head, 1))
        )
        frame, prediction, memory, encoder_state = tf.split(known, [*sizes, -1])
        search = GreedyState(tf.cast(frame, tf.int32), prediction[None], memory[None])
        by_head, _, encoder_state = streaming.advance_flat(model, waveform, encoder_state)
        frames = by_head[model.main_head]
        tokens, search = greedy_tokens(head, frames[None], tf.shape(frames)[:1], search)
        state = tf.concat([flattened(search), encoder_state], axis=0)
        return {"text": spelled(tokens.classes, spellings)[0], "frames": frames, "state": state}

    return stream
