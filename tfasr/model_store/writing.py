"""Writes a model directory. `model.json` comes last, so it lists only files that are in place."""

import json
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tfasr import _storage as storage
from tfasr._storage import PathLike
from tfasr.model_store.files import (
    COMPILED,
    DECODER,
    LEXICON,
    NETWORK_NAME,
    NOTICE,
    ORIGIN,
    STORED_NAME,
    WEIGHTS,
    Description,
    Parts,
    StoredModel,
    digest_of_document,
    in_todays_terms,
)

JOB = "model"
_DOCUMENTS = {"model.json": "model", DECODER: "decoder", COMPILED: "compiled network"}


@contextmanager
def model_folder(path: PathLike) -> Iterator[None]:
    """Opens a model directory for writing. Its other files are named by their content."""
    # Earlier releases left compiled.json out of the ledger, so it is taken over by itself.
    with _guarding(path, ["model.json", DECODER]), _guarding(path, [COMPILED]):
        yield


@contextmanager
def scratch_folder(directory: PathLike) -> Iterator[Path]:
    """An empty folder for large files. It is on the disk of `directory`, if that is local."""
    if storage.is_remote(directory):
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)
    else:
        with storage.staging_folder(Path(directory, "new files")) as staging:
            yield staging


def write_model(
    directory: PathLike,
    description: Description,
    weights: Mapping[str, Any],
    texts: Mapping[str, str],
    place_parts: Callable[[], Parts] | None = None,
) -> None:
    """Writes a model in place of any that is there.

    Args:
        directory: The model directory.
        description: The content of `model.json`.
        weights: Arrays or variables, by name.
        texts: Further files, by name.
        place_parts: Writes the optional files once the weights are in place, and returns their
            list. By default, the old model's stay if they suit the new one.
    """
    with model_folder(directory), scratch_folder(directory) as scratch:
        np.savez(scratch / WEIGHTS, **weights)
        for name, text in texts.items():
            (scratch / name).write_bytes(text.encode())
        files = {}
        for name in (WEIGHTS, *texts):
            local = str(scratch / name)
            files[name] = f"{storage.digest(local)[:16]}-{name}"
            storage.move(local, storage.join(directory, files[name]))
        document = json.loads(storage.encode_document("model", {**description, "files": files}))
        parts = place_parts() if place_parts else _parts_that_still_suit(directory, document)
        write_description(directory, document, parts)


def list_part(directory: PathLike, name: str, needed: list[str]) -> None:
    """Adds an optional file to `model.json`. It must be in place, with the files that it needs."""
    stored = StoredModel(directory)
    write_description(directory, stored.document, stored.parts | {name: needed})


def write_description(directory: PathLike, document: Description, parts: Parts) -> None:
    """Writes `model.json`, and removes the files that only the old one used."""
    path = storage.join(directory, "model.json")
    old_parts = StoredModel(directory).parts if storage.exists(path) else {}
    content = {**document, "parts": dict(sorted(parts.items()))}
    storage.write(path, json.dumps(content, ensure_ascii=False) + "\n")
    if COMPILED in parts and not parts[COMPILED]:  # An earlier release named them only there.
        networks = list(filter(NETWORK_NAME.fullmatch, storage.names(storage.join(directory))))
    else:
        networks = parts.get(COMPILED, [])
    used = {*document["files"].values(), *parts, *networks}
    for name in storage.names(storage.join(directory)):
        is_named_by_content = STORED_NAME.fullmatch(name) or NETWORK_NAME.fullmatch(name)
        was_listed = name in old_parts and name != NOTICE  # The user may have added to a notice.
        if (is_named_by_content or was_listed) and name not in used:
            storage.remove(storage.join(directory, name))


@contextmanager
def _guarding(path: PathLike, names: list[str]) -> Iterator[None]:
    def earlier() -> list[str]:
        return [n for n in names if storage.is_document(_DOCUMENTS[n], storage.join(path, n))]

    with storage.output_folder(path, names, job=JOB, earlier=earlier) as folder:
        folder.check(names)
        yield


def _parts_that_still_suit(directory: PathLike, new: Description) -> Parts:
    """A network and an import's origin suit one set of weights. A search suits the same outputs."""
    if not storage.exists(storage.join(directory, "model.json")):
        return {}
    old, unfit = StoredModel(directory), set()
    if old.digest != digest_of_document(new):
        unfit |= {COMPILED, ORIGIN}
    if _outputs(old.description) != _outputs(in_todays_terms(new)):
        unfit.add(DECODER)
    return {
        name: needed
        for name, needed in old.parts.items()
        if name not in unfit and storage.exists(storage.join(directory, name))
    }


def _outputs(described: Description) -> str:
    heads = described["heads"] if isinstance(described.get("heads"), dict) else {}
    units = {name: {**head, "layer": None} for name, head in heads.items()}
    return json.dumps([units, described["files"].get(LEXICON)], sort_keys=True)
