"""A bundle is a model directory without what only training needs."""

import dataclasses
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.compiling.compiler import check_weights, compiling
from tfasr.model_store.compiled import (
    CompiledNetwork,
    check_network_file,
    read_compiled,
    write_compiled,
)
from tfasr.model_store.files import (
    CREDITS,
    WEIGHTS,
    StoredModel,
    replace_description,
    scratch_folder,
)
from tfasr.model_store.graphs import copy_decoder

_LOG = logging.getLogger(__name__)


def export_bundle(
    model: PathLike,
    output: PathLike,
    *,
    weights: str = "auto",
    check_audio: PathLike | None = None,
) -> None:
    """Copies all that recognition and alignment need. They then run without TensorFlow.

    Args:
        model: A model directory, or another bundle.
        output: The directory to write. A bundle in it is replaced, but no other model.
        weights: `int8` or `float32`. `auto` keeps the network that the model has or, if it has
            none, takes int8 where that keeps the model's words.
        check_audio: A recording or a folder of them, to calibrate and check a new int8 network on.
    """
    check_weights(weights)
    stored = StoredModel(model)
    with storage.model_folder(output):
        _check_replaceable(stored, output)
        with _network(stored, output, weights, check_audio) as compiled:
            stored.texts()  # A damaged file must not be passed on.
            for name in stored.description["files"].keys() - {WEIGHTS}:
                _copy(model, output, Path(stored.path_of(name)).name)
            replace_description(output, storage.read(storage.find_model(model)))
            write_compiled(output, compiled)
        copy_decoder(model, output)
        for name in CREDITS:
            if storage.exists(storage.join(model, name)):
                _copy(model, output, name)
            else:
                storage.remove(storage.join(output, name))
    _LOG.info("Wrote a bundle with %s weights to %s.", compiled.weights, output)


def _check_replaceable(stored: StoredModel, output: PathLike) -> None:
    if not storage.exists(storage.join(output, "model.json")):
        return
    old = StoredModel(output)
    if storage.exists(old.path_of(WEIGHTS)):
        raise InputError(
            f"{output} holds a model that can be trained, which a bundle cannot. Name another "
            "directory."
        )
    if Path(output).resolve() == Path(stored.directory).resolve():
        raise InputError(f"{output} would replace its own input. Name another output.")


@contextmanager
def _network(
    stored: StoredModel, output: PathLike, weights: str, check_audio: PathLike | None
) -> Iterator[CompiledNetwork]:
    """Gives the model's network if that serves, or else a new one, in files that may be moved."""
    compiled = read_compiled(stored)
    if not compiled or check_audio or weights not in ("auto", compiled.weights):
        with compiling(stored, output, weights, check_audio) as compiled:
            yield compiled
        return
    with scratch_folder(output) as folder:
        copies = {part: str(folder / part) for part in compiled.files}
        for part, path in compiled.files.items():
            with storage.local_copy(path) as local:
                check_network_file(path, local)
                shutil.copyfile(local, copies[part])
        yield dataclasses.replace(compiled, files=copies)


def _copy(source: PathLike, target: PathLike, name: str) -> None:
    storage.write(storage.join(target, name), storage.read(storage.join(source, name)))
