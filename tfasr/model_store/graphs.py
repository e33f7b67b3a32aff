"""Decoding graphs, language models and search settings, kept in the model directory."""

import dataclasses
import gzip
import hashlib
import io
import json
import logging
import re
import zipfile
import zlib
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.automata.search_graph import SearchGraph, search_graph
from tfasr.config import DecodeConfig
from tfasr.decoding.fst_search import FstGraph, decode_fst_graph, require_libraries
from tfasr.formats.arpa import ArpaFile, read_arpa, uniform_model, with_words
from tfasr.formats.lexicon import Lexicon
from tfasr.units import Units

_LOG = logging.getLogger(__name__)
Graph = SearchGraph | FstGraph
_GRAPH_REVISION = 2  # Raise it when the same inputs should give another graph.
_SUFFIXES = ("npz", "fst", "json", "arpa.gz", "tflite")
_UNCHOSEN_HOTWORD_WEIGHT = 1.0  # Earlier releases stored their default with every model.


class Decoder(NamedTuple):
    """How a model is decoded by default.

    Attributes:
        graphs: The key of each head's graph.
        lm: The key of the language model in those graphs, if the directory has it.
        calibration: The weights that turn evidence into confidences under `config`, if fitted.
        neural_lm: The key of the neural language model that rescores those graphs, if any.
    """

    config: DecodeConfig
    graphs: dict[str, str]
    lm: str | None = None
    calibration: list[float] | None = None
    neural_lm: str | None = None


class _DamagedGraph(InputError):
    """A graph's files are missing, or do not hold what was written."""


class GraphStore:
    """Builds each graph once. A graph's key is a hash of all that it is built from."""

    def __init__(self, directory: PathLike) -> None:
        self._directory = directory

    def graph(
        self,
        name: str,
        units: Units,
        lexicon: Lexicon | None,
        lm: ArpaFile | None,
        new_words: Collection[str] = (),
    ) -> tuple[str, SearchGraph]:
        """The key and the graph of the head `name`. Without `lm`, all words are equally likely.

        Those of `new_words` that `lm` lacks are added to it.
        """
        if units.topology is None or not (units.writes_words or lexicon):
            raise InputError(f"A graph for the {name} head needs its phones and a --lexicon.")
        if not (lexicon or lm):
            raise InputError("A graph search needs --lexicon or --lm.")
        parts = [type(units).__name__, units.get_config(), lexicon, lm and _digest(lm.content)]
        source = json.dumps([_GRAPH_REVISION, *parts, list(new_words)], sort_keys=True)
        key = f"{re.sub(r'[^a-z0-9]', '_', name)[:40]}-{_digest(source.encode())[:16]}"
        storage.remove_abandoned(storage.join(self._directory, "graphs"))
        with suppress(_DamagedGraph):
            if isinstance(known := self._read(key), SearchGraph):
                return key, known
        return key, self._build(key, name, units, lexicon, lm, new_words)

    def load(self, name: str, units: Units, lexicon: Lexicon | None) -> Graph:
        """The graph that `decoder.json` names for a head. A damaged one is built again."""
        decoder = read_decoder(self._directory)
        key = decoder.graphs[name]
        try:
            return self._read(key)
        except _DamagedGraph as damage:
            if not decoder.lm:
                raise InputError(
                    f"{damage} The model does not keep the language model to build it from. "
                    "Copy the model again, or give --lm."
                ) from None
            _LOG.warning("%s It is built again from the model's language model.", damage)
        return self._build(key, name, units, lexicon, self.load_lm(decoder.lm))

    def copy(self, key: str, target: "GraphStore") -> None:
        """Copies a graph or a language model as it is stored."""
        for suffix in _SUFFIXES:
            if storage.exists(path := self.path(key, suffix)):
                storage.write(target.path(key, suffix), storage.read(path))

    def remove(self, key: str) -> None:
        """Removes a graph or a language model."""
        for suffix in _SUFFIXES:
            storage.remove(self.path(key, suffix))

    def keep_lm(self, lm: ArpaFile) -> str:
        """Stores a language model, for graphs with other lexicons, and returns its key."""
        key = f"lm-{_digest(lm.content)[:16]}"
        if not storage.exists(path := self.path(key, "arpa.gz")):
            is_packed = lm.content.startswith(b"\x1f\x8b")
            storage.write(path, lm.content if is_packed else gzip.compress(lm.content, 1, mtime=0))
        return key

    def load_lm(self, key: str) -> ArpaFile:
        """Reads what `keep_lm` stored."""
        path = self.path(key, "arpa.gz")
        try:
            content = storage.read(path)
            gzip.decompress(content)  # This checks its CRC.
        except (InputError, OSError, EOFError, zlib.error):
            raise InputError(
                f"The model's language model, {path}, is damaged or missing. Copy the model "
                "again, or give --lm."
            ) from None
        return ArpaFile(path, content)

    def path(self, key: str, suffix: str) -> str:
        """Where one of a key's files lies."""
        if not re.fullmatch(r"[\w-]+", key):
            raise InputError(f"{key!r} is not the name of a graph.")
        return storage.join(self._directory, "graphs", f"{key}.{suffix}")

    def _build(
        self,
        key: str,
        name: str,
        units: Units,
        lexicon: Lexicon | None,
        lm: ArpaFile | None,
        new_words: Collection[str] = (),
    ) -> SearchGraph:
        assert units.topology
        _LOG.info("Building the decoding graph for the %s head.", name)
        ngrams = read_arpa(lm) if lm else uniform_model(lexicon or ())
        ngrams = with_words(ngrams, new_words) if new_words else ngrams
        pronounce = units.with_lexicon(lexicon).pronunciations
        graph = search_graph(units.topology, ngrams, pronounce, units.separator)
        try:
            self._save(key, graph)
        except InputError as error:
            _LOG.warning("%s The graph will be built again next time.", error)
        return graph

    def _read(self, key: str) -> Graph:
        path = self.path(key, "json")
        try:
            described = storage.read_document("graph", path)
            is_fst = described["version"] == 1
            path = self.path(key, "fst" if is_fst else "npz")
            content = storage.read(path)
        except InputError as error:
            raise _DamagedGraph(str(error)) from None
        if _digest(content) != described.get("digest") or "words" not in described:
            raise _DamagedGraph(f"The graph {path} is damaged.")
        if is_fst:
            require_libraries(path)
            return decode_fst_graph(content, described["words"])
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as archive:
                return SearchGraph(**archive, words=described["words"], **described["settings"])
        except (ValueError, TypeError, KeyError, OSError, zipfile.BadZipFile):
            raise _DamagedGraph(f"The graph {path} is damaged.") from None

    def _save(self, key: str, graph: SearchGraph) -> None:
        names = (field.name for field in dataclasses.fields(graph))
        settings = {name: getattr(graph, name) for name in names}
        arrays = {name: settings.pop(name) for name in ("nodes", "states", "arcs")}
        np.savez(buffer := io.BytesIO(), **arrays)
        storage.write(self.path(key, "npz"), content := buffer.getvalue())
        described = {
            "digest": _digest(content),
            "words": settings.pop("words"),
            "settings": settings,
        }
        storage.write(self.path(key, "json"), storage.encode_document("graph", described))


def write_decoder(directory: PathLike, decoder: Decoder) -> None:
    """Makes this the way in which the model is decoded by default."""
    settings = dataclasses.asdict(decoder.config)
    del settings["hotword_weight"]  # It is not chosen for a model, so the default holds.
    if not decoder.neural_lm:
        del settings["neural_lm_share"]
    content = {**decoder._asdict(), "config": settings}
    with storage.model_folder(directory):
        storage.write(
            storage.join(directory, "decoder.json"), storage.encode_document("decoder", content)
        )


def read_decoder(directory: PathLike) -> Decoder:
    """What `write_decoder` stored, or else the defaults and no keys."""
    if not storage.exists(path := storage.join(directory, "decoder.json")):
        return Decoder(DecodeConfig(), {})
    content = storage.read_document("decoder", path)
    settings = content["config"]
    if settings.get("hotword_weight") == _UNCHOSEN_HOTWORD_WEIGHT:
        del settings["hotword_weight"]
    optional = {name: content.get(name) for name in ("lm", "calibration", "neural_lm")}
    return Decoder(DecodeConfig(**settings), content["graphs"], **optional)


def copy_decoder(source: PathLike, target: PathLike) -> None:
    """Copies the stored search with its graphs, and the language model for other graphs."""
    decoder = read_decoder(source)
    old_keys, keys = _keys(read_decoder(target)), _keys(decoder)
    for key in keys:
        GraphStore(source).copy(key, GraphStore(target))
    write_decoder(target, decoder)
    for key in old_keys - keys:
        GraphStore(target).remove(key)


def _keys(decoder: Decoder) -> set[str]:
    return set(filter(None, [*decoder.graphs.values(), decoder.lm, decoder.neural_lm]))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
