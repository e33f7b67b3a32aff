"""SavedModels that load in plain TensorFlow."""

import functools
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.export._checks import FLOAT_TOLERANCE, check_stream, check_whole
from tfasr.export._dnn import dnn_signatures, enhancer_signatures
from tfasr.export._recognizer import output_name, recognizer_signatures
from tfasr.export._text import stored_transcriber
from tfasr.model_store.files import NOTICE
from tfasr.model_store.locating import locate_model
from tfasr.models import load_model

_GRAPH = "saved_model.pb"
_FILES = (
    _GRAPH,
    "fingerprint.pb",
    "variables/variables.index",
    "variables/variables.data-00000-of-00001",
)
_NOTICE = "assets.extra/NOTICE.txt"


def export_saved_model(model: PathLike, output: PathLike) -> None:
    """Writes a model with its front end and its search, in place of any export at `output`.

    It is first run and compared with the model. Other files in that directory stay. The
    signatures are described in docs/deployment.md.
    """
    model, target = locate_model(model, trainable=True), storage.join(output)
    names = (*_FILES, _NOTICE)
    earlier = functools.partial(_earlier_files, target)
    with storage.output_folder(target, names, job="SavedModel export", earlier=earlier) as folder:
        notice = storage.join(model, NOTICE)
        has_notice = storage.exists(notice)
        folder.check(names if has_notice else _FILES)
        is_empty = all(name.startswith(".") for name in storage.names(target))
        if not (is_empty or folder.was_used()):
            raise InputError(f"{output} holds other files than a SavedModel. Name a new directory.")
        network = load_model(model)
        with _staging_folder(target) as staging:
            _save(network, model, Path(staging), target)
            _check(network, tf.saved_model.load(str(staging)))
            if has_notice:  # A pretrained model's licence asks that its credit goes with it.
                storage.write(storage.join(staging, _NOTICE), storage.read(notice))
            elif folder.has_written(_NOTICE):
                storage.remove(storage.join(target, _NOTICE))
            _move_into_place(Path(staging), target)


def _earlier_files(target: str) -> tuple[str, ...]:
    """An export of ours has these inputs or, if it is unfinished, an empty graph."""
    if not storage.exists(path := storage.join(target, _GRAPH)):
        return ()
    graph = storage.read(path)
    has_signal = b"serving_default_waveform" in graph or b"serving_default_features" in graph
    is_ours = has_signal and b"serving_default_lengths" in graph
    return _FILES if is_ours or not graph else ()


def _staging_folder(target: str) -> AbstractContextManager[PathLike]:
    if storage.is_remote(target):
        return tempfile.TemporaryDirectory()
    return storage.staging_folder(target)


def _save(network: Any, directory: PathLike, folder: Path, target: str) -> None:
    module = tf.Module()
    module.weights = [weight.value for weight in network.weights]
    if network.kind == "acoustic":
        transcriber = stored_transcriber(directory, network)
        module.search_tables = list(transcriber.tables)
        signatures = recognizer_signatures(network, transcriber)
    elif network.kind == "enhancer":
        signatures = enhancer_signatures(network)
    else:
        signatures = dnn_signatures(network)
    try:
        tf.saved_model.save(module, str(folder), signatures)
    except tf.errors.OpError as error:
        reason = error.message.split("; ")[-1].split(" [Op:")[0].splitlines()[0]
        raise InputError(f"Cannot write {target}: {reason}. Is the disk full?") from None


def _check(network: Any, exported: Any) -> None:
    serve = exported.signatures["serving_default"]
    main = _main_output_name(network)

    def run(batch: np.ndarray) -> tf.Tensor:
        inputs = {"features" if batch.ndim == 3 else "waveform": tf.constant(batch)}
        return serve(**inputs, lengths=tf.constant(batch.shape[1:2]))[main]

    check_whole(network, run, FLOAT_TOLERANCE)
    if "stream" in exported.signatures:
        check_stream(network, exported.signatures["stream"], FLOAT_TOLERANCE, main)


def _main_output_name(network: Any) -> str:
    if network.kind == "acoustic":
        return output_name(network, network.main_head)
    return "waveform" if network.kind == "enhancer" else network.heads[0].name


def _move_into_place(staging: Path, target: str) -> None:
    """An empty graph marks the export as incomplete, until the real one comes last."""
    storage.write(storage.join(target, _GRAPH), b"")
    files = [path for path in staging.rglob("*") if path.is_file()]
    for path in sorted(files, key=lambda path: path.name == _GRAPH):
        storage.move(str(path), storage.join(target, path.relative_to(staging).as_posix()))
