"""SavedModels that load in plain TensorFlow."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr._storage import PathLike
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

    Other files in that directory stay. The signatures are described in docs/export.md.
    """
    target = storage.join(output)
    storage.remove_abandoned(target)
    if storage.names(target) and not storage.exists(storage.join(output, _GRAPH)):
        raise InputError(f"{output} holds other files than a SavedModel. Name a new directory.")
    network = load_model(model)
    module = tf.Module()
    module.weights = [weight.value for weight in network.weights]
    signatures = _SIGNATURES[network.kind](network)
    if storage.is_remote(target):
        with tempfile.TemporaryDirectory() as local:  # Saving straight to S3 can crash its client.
            _save(module, Path(local), signatures, target)
            _upload(Path(local), target)
        return
    with storage.staging_folder(target) as staging:
        _save(module, staging, signatures, target)
        _move_into_place(staging, Path(target).resolve())


def _save(module: tf.Module, folder: Path, signatures: dict[str, Any], target: str) -> None:
    try:
        tf.saved_model.save(module, str(folder), signatures)
    except tf.errors.OpError as error:
        reason = error.message.split("; ")[-1].split(" [Op:")[0].splitlines()[0]
        raise InputError(f"Cannot write {target}: {reason}. Is the disk full?") from None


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
