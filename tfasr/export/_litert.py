"""LiteRT (TensorFlow Lite) files, which run without TensorFlow."""

import contextlib
import functools
import glob
import io
import json
import posixpath
import re
import tempfile
from typing import Any

import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from tensorflow.lite.tools import flatbuffer_utils

from tfasr import _storage as storage
from tfasr._errors import InputError, some_of
from tfasr._storage import PathLike
from tfasr.export import _checks as checks
from tfasr.export._recognizer import Outputs, advance_flat
from tfasr.models import SpeechModel, load_model
from tfasr.models._dnn import MaskingDnn
from tfasr.models._streaming import why_no_streaming
from tfasr.ops._backend import tracing_for_litert

_FILE_IDENTIFIER = b"TFL3"
_METADATA_START = b'{"format_version": 1, "sample_rate": '
_WAVEFORM = tf.TensorSpec([1, None], name="waveform")
_STATE = tf.TensorSpec([None], name="state")


def export_litert(model: PathLike, output: PathLike, *, weights: str = "float32") -> None:
    """Writes a recogniser or enhancer as one file of built-in ops, with its front end.

    The file is first run and compared with the model. `OUTPUT.json` gets the sample rate and the
    symbols. `weights` is `float32` or `int8`. The signatures are described in docs/deployment.md.
    """
    if weights not in ("float32", "int8"):
        raise InputError(f"weights must be float32 or int8; got {weights!r}.")
    path = storage.join(output)
    _check_replaceable(path)
    parent, metadata_name = posixpath.split(f"{path}.json")
    earlier = functools.partial(_earlier_metadata, path)
    patterns = [glob.escape(metadata_name)]
    with storage.output_folder(parent or ".", patterns, earlier=earlier, lock=False) as folder:
        folder.check([metadata_name])
        network = load_model(model)
        if reason := _why_not(network):
            raise InputError(f"{model} has no LiteRT form: {reason}. Use --format=saved_model.")
        content = _converted(network, weights)
        tolerance = checks.INT8_TOLERANCE if weights == "int8" else checks.FLOAT_TOLERANCE
        _check(network, content, tolerance)
        storage.write(f"{path}.json", json.dumps(_metadata(network), ensure_ascii=False) + "\n")
        storage.write(path, content)


def _earlier_metadata(path: str) -> list[str]:
    metadata = f"{path}.json"
    if storage.exists(metadata) and storage.read(metadata).startswith(_METADATA_START):
        return [posixpath.basename(metadata)]
    return []


def _check_replaceable(path: str) -> None:
    storage.check_output(path)
    if storage.exists(path) and storage.read(path)[4:8] not in (b"", _FILE_IDENTIFIER):
        raise InputError(f"{path} exists, and is no LiteRT file. Name another output.")


def _why_not(network: Any) -> str:
    if isinstance(network, MaskingDnn):
        return ""
    if not (isinstance(network, SpeechModel) and network.frontend.takes_audio):
        return "it takes features, not a waveform"
    if network.frontend.config.feature_type == "spectrogram":
        return "its spectrogram needs an FFT whose size is no power of 2"
    return ""


def _signatures(model: SpeechModel | MaskingDnn) -> dict[str, Any]:
    @tf.function(input_signature=[_WAVEFORM], autograph=False)
    def whole(waveform: tf.Tensor) -> Outputs:
        if isinstance(model, MaskingDnn):
            return {"waveform": model.enhance(waveform[0])[None]}
        # Some of LiteRT's kernels refuse an empty tensor, so there is always a frame to work on.
        missing = tf.maximum(model.frontend.geometry[0] - tf.size(waveform), 0)
        frames = model.frontend(tf.pad(waveform[0], [[0, missing]]))
        logits, lengths = model.on_padded(frames[None], tf.shape(frames)[:1])
        count = tf.where(missing > 0, 0, lengths[0])
        return {"log_probs": tf.nn.log_softmax(logits[model.main_head][0])[:count][None]}

    @tf.function(input_signature=[_WAVEFORM, _STATE], autograph=False)
    def stream(waveform: tf.Tensor, state: tf.Tensor) -> Outputs:
        assert isinstance(model, SpeechModel)
        log_probs, _, state = advance_flat(model, waveform[0], state)
        return {"log_probs": log_probs[None], "state": state}

    can_stream = isinstance(model, SpeechModel) and not why_no_streaming(model)
    return {"serving_default": whole, **({"stream": stream} if can_stream else {})}


def _converted(network: Any, weights: str) -> bytes:
    module = tf.Module()
    module.weights = [weight.value for weight in network.weights]
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        with tracing_for_litert():
            tf.saved_model.save(module, folder, signatures := _signatures(network))
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, list(signatures))
        converter.optimizations = [tf.lite.Optimize.DEFAULT] * (weights == "int8")
        try:
            return _without_inner_names(converter.convert())
        except Exception as error:  # The converter's own class is private.
            ops = sorted(set(re.findall(r"'tf\.(\w+)' op", str(error))))
            reason = f"LiteRT lacks {some_of(ops)}" if ops else str(error).splitlines()[0][:300]
            raise InputError(
                f"The model cannot be converted: {reason}. Use --format=saved_model."
            ) from None


def _without_inner_names(content: bytes) -> bytes:
    """The names of tensors are a large part of a small model's file."""
    model = flatbuffer_utils.convert_bytearray_to_object(content)
    for graph in model.subgraphs:
        for number in set(range(len(graph.tensors))) - {*graph.inputs, *graph.outputs}:
            graph.tensors[number].name = None
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _check(network: Any, content: bytes, tolerance: float) -> None:
    try:
        interpreter = Interpreter(model_content=content)
        serve = interpreter.get_signature_runner("serving_default")
        checks.check_whole(network, lambda batch: serve(waveform=batch).popitem()[1], tolerance)
        if "stream" in interpreter.get_signature_list():
            stream = interpreter.get_signature_runner("stream")
            checks.check_stream(
                network,
                lambda waveform, state: stream(waveform=waveform[None], state=state),
                tolerance,
            )
    except RuntimeError as error:
        raise InputError(f"LiteRT cannot run the converted model: {error}") from None


def _metadata(model: SpeechModel | MaskingDnn) -> dict[str, Any]:
    if isinstance(model, MaskingDnn):
        return {"format_version": 1, "sample_rate": model.sample_rate}
    return {
        "format_version": 1,
        "sample_rate": model.frontend.rate,
        "frame_seconds": model.frame_seconds,
        "symbols": model.spellings(model.main_head).tolist(),
        "log_prior": model.heads[model.main_head].log_prior().numpy().tolist(),
    }
