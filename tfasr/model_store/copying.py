"""Copies a model directory file by file, without loading its weights."""

import dataclasses
import os
import shutil
from pathlib import Path

from tfasr import _storage as storage
from tfasr._storage import PathLike
from tfasr.model_store.compiled import read_compiled, write_compiled
from tfasr.model_store.credit import copy_credit
from tfasr.model_store.files import (
    COMPILED,
    NETWORK_NAME,
    STORED_NAME,
    WEIGHTS,
    StoredModel,
    replace_description,
    scratch_folder,
)
from tfasr.model_store.graphs import copy_decoder


def copy_model(source: PathLike, target: PathLike) -> None:
    """Makes the local directory `target` recognise exactly as `source` does.

    Files that are named by their content never change, so on one disk the two share them.
    """
    stored = StoredModel(source)
    stored.texts()  # A damaged file must not be passed on.
    paths = [stored.path_of(name) for name in stored.description["files"].keys() - {WEIGHTS}]
    compiled = read_compiled(stored)
    if storage.exists(stored.path_of(WEIGHTS)):  # A bundle has none.
        paths.append(stored.path_of(WEIGHTS))
    with storage.model_folder(target), scratch_folder(target) as scratch:
        links = [_linked(path, scratch) for path in paths]
        if compiled:
            files = {part: _linked(path, scratch) for part, path in compiled.files.items()}
            compiled = dataclasses.replace(compiled, files=files)
        _remove_shared_files(target)
        for link in links:
            storage.move(link, storage.join(target, Path(link).name))
        replace_description(target, storage.read(storage.find_model(source)))
        if compiled:
            write_compiled(target, compiled)
        else:
            _remove_compiled_network(target)
        copy_decoder(source, target)
        copy_credit(source, target)


def _linked(path: str, folder: Path) -> str:
    """A hard link in `folder` or, where the file system allows none, a copy."""
    link = folder / Path(path).name
    with storage.local_copy(path) as local:
        try:
            os.link(Path(local).resolve(), link)
        except OSError:
            shutil.copyfile(local, link)
    return str(link)


def _remove_shared_files(directory: PathLike) -> None:
    """The guard would take an earlier copy's links for the job's own inputs."""
    for path in Path(directory).iterdir():
        is_named_by_content = STORED_NAME.fullmatch(path.name) or NETWORK_NAME.fullmatch(path.name)
        if is_named_by_content and path.stat().st_nlink > 1:
            path.unlink()


def _remove_compiled_network(directory: PathLike) -> None:
    storage.remove(storage.join(directory, COMPILED))
    for name in storage.names(storage.join(directory)):
        if NETWORK_NAME.fullmatch(name):
            storage.remove(storage.join(directory, name))
