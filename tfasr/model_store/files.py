"""Reads a model directory: its description, its weights, its lexicon and its list of files.

`model.json` names the weights and the lexicon, whose names hold a hash of their content. Under
`parts` it lists the optional files that the directory has, each with those that it needs.
"""

import functools
import hashlib
import json
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tfasr import _storage as storage
from tfasr._errors import InputError, some_of
from tfasr._storage import PathLike
from tfasr.formats.lexicon import Lexicon, decode_lexicon
from tfasr.model_store.version_1 import upgrade_description

_LOG = logging.getLogger(__name__)
Description = dict[str, Any]
Parts = dict[str, list[str]]

WEIGHTS = "weights.npz"  # Not Keras's HDF5, whose writer crashes the process on a full disk.
LEXICON = "lexicon.json"
DECODER = "decoder.json"
COMPILED = "compiled.json"
ORIGIN = "imported_from.txt"
NOTICE = "NOTICE.txt"
CREDITS = (ORIGIN, NOTICE)
STORED_NAME = re.compile(r"[0-9a-f]{16}-(weights\.npz|lexicon\.json)")
NETWORK_NAME = re.compile(r"[0-9a-f]{8}-(encoder|decoder)\.tflite")
_LISTED_NAME = re.compile(r"(graphs/)?\w[\w.-]*")


class StoredModel:
    """A model directory. Only its description is read at first.

    Attributes:
        document: The content of `model.json` as it is stored, but without its `parts`.
        description: That content in today's terms, whatever its `version`.
        file_digest: The SHA-256 of `model.json`, byte for byte.
    """

    def __init__(self, directory: PathLike) -> None:
        self.directory = directory
        self._path = storage.find_model(directory)
        content = storage.read(self._path)
        self.file_digest = hashlib.sha256(content).hexdigest()
        self.document = storage.decode_document("model", content, self._path)
        self._listed_parts = self.document.pop("parts", None)
        with self.reporting_damage():
            self.description = in_todays_terms(self.document)

    @functools.cached_property
    def digest(self) -> str:
        """Identifies the description, and so the weights too."""
        return digest_of_document(self.document)

    @functools.cached_property
    def parts(self) -> Parts:
        """The optional files that belong to the model, each with the files that it needs."""
        if self._listed_parts is None:
            return {name: [] for name in self._parts_of_an_earlier_release()}
        with self.reporting_damage():
            for part, needed in self._listed_parts.items():
                if not all(map(_LISTED_NAME.fullmatch, [part, *needed])):
                    raise ValueError(part)
        return dict(self._listed_parts)

    @property
    def has_weights(self) -> bool:
        """False for a bundle."""
        return storage.exists(self.path_of(WEIGHTS))

    def part(self, name: str) -> str | None:
        """Where an optional file lies, or nothing if the model has no such part."""
        path = storage.join(self.directory, name)
        if name in self.parts:
            self._require([name])
            return path
        if not storage.is_remote(path) and storage.exists(path):
            _LOG.warning("%s is not used, since model.json does not list it under `parts`.", path)
        return None

    def file_names(self) -> list[str]:
        """All files that recognition or an export may read, beside `model.json` and the weights."""
        with self.reporting_damage():
            texts = self.description["files"].keys() - {WEIGHTS}
        names = [Path(self.path_of(name)).name for name in texts]
        for part, needed in self.parts.items():
            names += [part, *needed]
        return names

    def check_whole(self) -> None:
        """Refuses a directory that has lost a file."""
        self._require(self.file_names())
        if COMPILED not in self.parts:
            self._require([Path(self.path_of(WEIGHTS)).name])

    def path_of(self, name: str) -> str:
        """Where the weights or the lexicon lie."""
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
        if COMPILED in self.parts and not self.has_weights:
            raise InputError(
                f"{self.directory} is a bundle, which can only recognise and align. Name the "
                "model directory that it was exported from."
            )
        self._require([Path(path).name])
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

    def _require(self, names: list[str]) -> None:
        if lost := [n for n in names if not storage.exists(storage.join(self.directory, n))]:
            raise InputError(
                f"{self.directory} is not whole: it has lost {some_of(lost)}. Copy the model again."
            )

    def _parts_of_an_earlier_release(self) -> list[str]:
        """Infers the parts of a model with no list of them. A bundle or import had a search."""
        names = (DECODER, COMPILED, *CREDITS)
        present = [name for name in names if storage.exists(storage.join(self.directory, name))]
        is_bundle = (DECODER in present or COMPILED in present) and not self.has_weights
        if is_bundle or (ORIGIN in present and COMPILED in present):
            return list(dict.fromkeys([DECODER, COMPILED, *present]))
        return present


def in_todays_terms(document: Description) -> Description:
    """The description in a `model.json` of any version."""
    return upgrade_description(document) if document["version"] == 1 else document


def digest_of_document(document: Description) -> str:
    """The SHA-256 of a `model.json` without `parts`, spaced as tfasr writes it.

    An editor's or git's changes to spaces and line ends therefore do not count.
    """
    return hashlib.sha256(f"{json.dumps(document, ensure_ascii=False)}\n".encode()).hexdigest()


def _check_hash(path: str, digest: str) -> None:
    if not Path(path).name.startswith(digest[:16]):
        raise InputError(f"{path} is damaged: its content does not match its hash. Copy it again.")
