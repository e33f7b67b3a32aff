"""SavedModels that load in plain TensorFlow."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.export._checks import FLOAT_TOLERANCE, check_stream, check_whole
from tfasr.export._dnn import dnn_signatures, enhancer_signatures
from tfasr.export._recognizer import recognizer_signatures
from tfasr.models import load_model

_GRAPH = "saved_model.pb"
_SIGNATURES: dict[str, Any] = {
    "acoustic": recognizer_signatures,
    "dnn": dnn_signatures,
    "enhancer": enhancer_signatures,
}


def export_saved_model(model: PathLike, output: PathLike) -> None:
    """Writes the model in a directory, with its front end, in place of any SavedModel at `output`.

    It is first run and compared with the model. Other files in that directory stay. The
    signatures are described in docs/deployment.md.
    """
    target = storage.join(output)
    storage.remove_abandoned(target)
    if storage.names(target) and not storage.exists(storage.join(output, _GRAPH)):
        raise InputError(f"{output} holds other files than a SavedModel. Name a new directory.")
    network = load_model(model)
    if storage.is_remote(target):
        with tempfile.TemporaryDirectory() as local:  # Saving straight to S3 can crash its client.
            _save(network, Path(local), target)
            _upload(Path(local), target)
        return
    with storage.staging_folder(target) as staging:
        _save(network, staging, target)
        _move_into_place(staging, Path(target).resolve())


def _save(network: Any, folder: Path, target: str) -> None:
    module = tf.Module()
    module.weights = [weight.value for weight in network.weights]
    try:
        tf.saved_model.save(module, str(folder), _SIGNATURES[network.kind](network))
    except tf.errors.OpError as error:
        reason = error.message.split("; ")[-1].split(" [Op:")[0].splitlines()[0]
        raise InputError(f"Cannot write {target}: {reason}. Is the disk full?") from None
    _check(network, tf.saved_model.load(str(folder)))


def _check(network: Any, exported: Any) -> None:
    serve = exported.signatures["serving_default"]
    main = {"acoustic": "log_probs", "enhancer": "waveform"}.get(network.kind)

    def run(batch: np.ndarray) -> tf.Tensor:
        inputs = {"features" if batch.ndim == 3 else "waveform": tf.constant(batch)}
        return serve(**inputs, lengths=tf.constant(batch.shape[1:2]))[main or network.heads[0].name]

    check_whole(network, run, FLOAT_TOLERANCE)
    if "stream" in exported.signatures:
        check_stream(network, exported.signatures["stream"], FLOAT_TOLERANCE)


def _move_into_place(staging: Path, target: Path) -> None:
    """Replaces only a SavedModel's own files. Meanwhile the export is marked as incomplete."""
    if not target.exists():
        staging.rename(target)
        return
    storage.write_file(target / _GRAPH, b"")
    for path in _files(staging):
        (new := target / path.relative_to(staging)).parent.mkdir(exist_ok=True)
        shutil.move(path, new)


def _files(folder: Path) -> list[Path]:
    """The graph comes last, since it marks the export as complete."""
    return sorted(filter(Path.is_file, folder.rglob("*")), key=lambda path: path.name == _GRAPH)


def _upload(folder: Path, target: str) -> None:
    for path in _files(folder):
        storage.write(storage.join(target, path.relative_to(folder).as_posix()), path.read_bytes())
