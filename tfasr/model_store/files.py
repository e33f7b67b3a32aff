"""The description, the weights and the lexicon in a model directory.

`model.json` names the other files, whose names hold a hash of their content. Replacing `model.json`
therefore replaces the whole model at once, on object stores too.
"""

import hashlib
import json
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.formats.lexicon import Lexicon, decode_lexicon
from tfasr.model_store.version_1 import upgrade_description

Description = dict[str, Any]

WEIGHTS = "weights.npz"  # Not Keras's HDF5, whose writer crashes the process on a full disk.
LEXICON = "lexicon.json"
COMPILED = "compiled.json"
ORIGIN = "imported_from.txt"
NOTICE = "NOTICE.txt"
CREDITS = (ORIGIN, NOTICE)
STORED_NAME = re.compile(r"[0-9a-f]{16}-(weights\.npz|lexicon\.json)")
NETWORK_NAME = re.compile(r"[0-9a-f]{8}-(encoder|decoder)\.tflite")


class StoredModel:
    """A model directory. Only its description is read at first.

    Attributes:
        description: The content of `model.json`, in today's terms whatever its `version`.
        digest: The hash of `model.json`, and so of the weights too.
    """

    def __init__(self, directory: PathLike) -> None:
        self.directory = directory
        self._path = storage.find_model(directory)
        content = storage.read(self._path)
        self.digest = hashlib.sha256(content).hexdigest()
        self.description = storage.decode_document("model", content, self._path)
        if self.description["version"] == 1:
            with self.reporting_damage():
                self.description = upgrade_description(self.description)

    def path_of(self, name: str) -> str:
        """Where one of the files that `model.json` names lies."""
        with self.reporting_damage():
            stored_name = self.description["files"][name]
            if not STORED_NAME.fullmatch(stored_name):
                raise ValueError(stored_name)
        return storage.join(self.directory, stored_name)

    def texts(self) -> dict[str, str]:
        """The content of each file but the weights, by name."""
        texts = {}
        for name in self.description["files"].keys() - {WEIGHTS}:
            path = self.path_of(name)
            content = storage.read(path)
            _check_hash(path, hashlib.sha256(content).hexdigest())
            texts[name] = content.decode()
        return texts

    def lexicon(self) -> Lexicon | None:
        """The pronunciations that the model was trained with."""
        texts = self.texts()
        return decode_lexicon(texts[LEXICON]) if LEXICON in texts else None

    @contextmanager
    def weights(self) -> Iterator[Mapping[str, np.ndarray]]:
        """Gives the arrays by name. Each is read when it is asked for."""
        path = self.path_of(WEIGHTS)
        if not storage.exists(path):
            if storage.exists(storage.join(self.directory, COMPILED)):
                raise InputError(
                    f"{self.directory} is a bundle, which can only recognise and align. Name the "
                    "model directory that it was exported from."
                )
            raise InputError(f"Cannot read {path}: there is no such file. Copy the model again.")
        with storage.local_copy(path) as local:
            _check_hash(path, storage.digest(local))
            with np.load(local, allow_pickle=False) as archive:
                yield archive

    @contextmanager
    def reporting_damage(self) -> Iterator[None]:
        """Turns the errors that come from a wrong description into one that names the file."""
        try:
            yield
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{self._path} is damaged: {repr(error)[:200]}.") from None


def write_model(
    directory: PathLike,
    description: Description,
    weights: Mapping[str, Any],
    texts: Mapping[str, str],
) -> None:
    """Writes a model in place of any that is there. `weights` holds arrays or variables."""
    with storage.model_folder(directory), scratch_folder(directory) as scratch:
        np.savez(scratch / WEIGHTS, **weights)
        for name, text in texts.items():
            (scratch / name).write_bytes(text.encode())
        files = {}
        for name in (WEIGHTS, *texts):
            local = str(scratch / name)
            files[name] = f"{storage.digest(local)[:16]}-{name}"
            storage.move(local, storage.join(directory, files[name]))
        content = storage.encode_document("model", {**description, "files": files})
        replace_description(directory, content.encode())


def replace_description(directory: PathLike, content: bytes) -> None:
    """Writes `model.json`, whose files must be in place, and removes what only the old one used."""
    path = storage.join(directory, "model.json")
    is_same = storage.exists(path) and storage.read(path) == content
    new = storage.decode_document("model", content, path)
    if not is_same:
        _drop_unfit_decoder(directory, new)
    storage.write(path, content)
    for name in storage.names(storage.join(directory)):
        is_old_file = STORED_NAME.fullmatch(name) and name not in new["files"].values()
        is_old_network = not is_same and (name == COMPILED or NETWORK_NAME.fullmatch(name))
        if is_old_file or is_old_network:
            storage.remove(storage.join(directory, name))


@contextmanager
def scratch_folder(directory: PathLike) -> Iterator[Path]:
    """An empty folder for large files. It is on the disk of `directory`, if that is local."""
    if storage.is_remote(directory):
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)
    else:
        with storage.staging_folder(Path(directory, "new files")) as staging:
            yield staging


def _check_hash(path: str, digest: str) -> None:
    if not Path(path).name.startswith(digest[:16]):
        raise InputError(f"{path} is damaged: its content does not match its hash. Copy it again.")


def _drop_unfit_decoder(directory: PathLike, new: Description) -> None:
    """The stored search and graphs suit only the heads and the lexicon that they were made for."""
    decoder = storage.join(directory, "decoder.json")
    has_model = storage.exists(storage.join(directory, "model.json"))
    if has_model and storage.is_document("decoder", decoder):
        new = upgrade_description(new) if new["version"] == 1 else new
        if _outputs(StoredModel(directory).description) != _outputs(new):
            storage.remove(decoder)


def _outputs(described: Description) -> str:
    heads = described["heads"] if isinstance(described["heads"], dict) else {}
    units = {name: {**head, "layer": None} for name, head in heads.items()}
    return json.dumps([units, described["files"].get(LEXICON)], sort_keys=True)
