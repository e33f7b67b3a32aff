"""Decoding graphs and search settings, kept in the model directory."""

import dataclasses
import hashlib
import json
import logging
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import kaldifst

from tfasr._errors import InputError
from tfasr.automata._decoding_graph import DecodingGraph, decoding_graph
from tfasr.config import DecodeConfig
from tfasr.config._base import PathLike
from tfasr.data import _storage as storage
from tfasr.formats._arpa import estimate_bigram, read_arpa
from tfasr.formats._lexicon import Lexicon
from tfasr.models._acoustic import AcousticModel

_LOG = logging.getLogger(__name__)


class GraphStore:
    """Builds each graph once. A graph's key is a hash of all that it is built from."""

    def __init__(self, directory: PathLike, model: AcousticModel) -> None:
        self._directory, self._model = directory, model

    def graph(
        self, head: str, lexicon: Lexicon | None, lm: PathLike | None, texts: Sequence[str] = ()
    ) -> tuple[str, DecodingGraph]:
        """The key and the graph. Without `lm`, a bigram model of `texts` and the lexicon serves."""
        topology = self._model.heads[head].topology
        if topology is None or (head != "text" and not lexicon):
            raise InputError(f"A graph for the {head} head needs its phones and a --lexicon.")
        if not (lexicon or lm):
            raise InputError("A graph search needs --lexicon or --lm.")
        source = hashlib.sha256(json.dumps([repr(topology), lexicon], sort_keys=True).encode())
        source.update(_file_digest(lm) if lm else json.dumps(texts).encode())
        key = f"{head}-{source.hexdigest()[:16]}"
        if storage.exists(self._path(key, "json")):
            return key, self.load(key)
        _LOG.info("Building the decoding graph for the %s head.", head)
        ngrams = read_arpa(lm) if lm else estimate_bigram(texts, lexicon or ())
        graph = decoding_graph(topology, ngrams, None if head == "text" else lexicon)
        try:
            self._save(key, graph)
        except InputError as error:
            _LOG.warning("%s The graph will be built again next time.", error)
        return key, graph

    def load(self, key: str) -> DecodingGraph:
        """Reads a graph that was built before."""
        described = storage.read_document("graph", self._path(key, "json"))
        with tempfile.NamedTemporaryFile() as file:
            file.write(storage.read(path := self._path(key, "fst")))
            file.flush()
            if _file_digest(file.name).hex() != described["digest"]:
                raise InputError(f"{path} is damaged. Delete {key}.json beside it to rebuild it.")
            return DecodingGraph(kaldifst.StdFst.read(file.name), described["words"])

    def _save(self, key: str, graph: DecodingGraph) -> None:
        with tempfile.NamedTemporaryFile() as file:
            if not graph.fst.write(file.name):
                raise InputError(f"Cannot write {file.name}.")
            storage.write(self._path(key, "fst"), Path(file.name).read_bytes())
            described = {"digest": _file_digest(file.name).hex(), "words": graph.words}
        storage.write(self._path(key, "json"), storage.encode_document("graph", described))

    def _path(self, key: str, suffix: str) -> str:
        if not re.fullmatch(r"[\w-]+", key):
            raise InputError(f"{key!r} is not the name of a graph.")
        return storage.join(self._directory, "graphs", f"{key}.{suffix}")


def write_decoder(directory: PathLike, config: DecodeConfig, graph_keys: dict[str, str]) -> None:
    """Makes these the settings and each head's graph that the model is decoded with by default."""
    content = {"config": dataclasses.asdict(config), "graphs": graph_keys}
    storage.write(
        storage.join(directory, "decoder.json"), storage.encode_document("decoder", content)
    )


def read_decoder(directory: PathLike) -> tuple[DecodeConfig, dict[str, str]]:
    """What `write_decoder` stored, or else the defaults and no keys."""
    if not storage.exists(path := storage.join(directory, "decoder.json")):
        return DecodeConfig(), {}
    content = storage.read_document("decoder", path)
    return DecodeConfig(**content["config"]), content["graphs"]


def _file_digest(path: PathLike) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
