"""The ONNX export, which loads its libraries only when it is called."""

import importlib.util
import logging

from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.compiling.compiler import check_weights
from tfasr.model_store.exporting import explaining_refusal
from tfasr.model_store.files import StoredModel
from tfasr.model_store.locating import locate_model

_LOG = logging.getLogger(__name__)


def export_onnx(
    model: PathLike,
    output: PathLike,
    *,
    weights: str = "auto",
    check_audio: PathLike | None = None,
) -> None:
    """Writes a Parakeet or wav2vec 2.0 model as the files that sherpa-onnx and onnx-asr load.

    They are first run in ONNX Runtime and compared with the model. It needs the extra `onnx`, and
    neither PyTorch nor TensorFlow. The files are described in docs/deployment.md.

    Args:
        model: A model directory, or a name on the Hugging Face Hub.
        output: The directory to write. An earlier export in it is replaced.
        weights: `int8`, `float32`, or `auto` for int8 where that keeps the model's words.
        check_audio: A recording or a folder of them, to calibrate and check int8 on. By default,
            synthetic English digits serve.
    """
    check_weights(weights)
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise InputError(
            "The ONNX export needs the extra `onnx`. Run: pip install onnx onnxruntime"
        )
    from tfasr.compiling.onnx._exporter import write_onnx

    stored = StoredModel(locate_model(model, trainable=True))
    with explaining_refusal(model, "ONNX"):
        kind = write_onnx(stored, output, weights, check_audio)
    _LOG.info("Wrote ONNX files with %s weights to %s.", kind, output)
