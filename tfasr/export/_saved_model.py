"""SavedModels that load in plain TensorFlow."""

import shutil
import tempfile
from pathlib import Path

import tensorflow as tf

from tfasr._errors import InputError
from tfasr.config._base import PathLike
from tfasr.data import _storage as storage
from tfasr.export._dnn import dnn_signatures
from tfasr.export._recognizer import recognizer_signatures
from tfasr.models import load_model
from tfasr.models._dnn import Dnn


def export_saved_model(model: PathLike, output: PathLike) -> None:
    """Writes the model in a directory, with its front end, in place of any SavedModel at `output`.

    The signatures are described in docs/export.md.
    """
    target = storage.join(output)
    if storage.names(target) and not storage.exists(storage.join(output, "saved_model.pb")):
        raise InputError(f"{output} holds other files than a SavedModel. Name a new directory.")
    network = load_model(model)
    module = tf.Module()
    module.weights = [weight.value for weight in network.weights]
    signatures = (dnn_signatures if isinstance(network, Dnn) else recognizer_signatures)(network)
    if storage.is_remote(target):
        with tempfile.TemporaryDirectory() as local:  # Saving straight to S3 can crash its client.
            tf.saved_model.save(module, local, signatures)
            _upload(Path(local), target)
        return
    final = Path(target).resolve()
    final.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{final.name}.", dir=final.parent) as staging:
        tf.saved_model.save(module, f"{staging}/new", signatures)
        if final.exists():
            final.rename(f"{staging}/old")
        shutil.move(f"{staging}/new", final)


def _upload(folder: Path, target: str) -> None:
    """`saved_model.pb` goes last, since it marks the export as complete."""
    files = (path for path in folder.rglob("*") if path.is_file())
    for path in sorted(files, key=lambda path: path.name == "saved_model.pb"):
        storage.write(storage.join(target, path.relative_to(folder).as_posix()), path.read_bytes())
