"""A neural language model as it is kept beside a model's graphs."""

import hashlib
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.litert.file import writing
from tfasr.litert.graph import Graph
from tfasr.litert.neural_lm import add_word_prediction, state_width
from tfasr.litert.weights import Weights
from tfasr.model_store.graphs import GraphStore

_KIND = "neural language model"


@dataclass(frozen=True, eq=False)
class CompiledLm:
    """`network` is a LiteRT file in int8, whose word numbers are positions in `vocabulary`."""

    vocabulary: list[str]
    state_width: int
    network: bytes

    @classmethod
    def of(cls, vocabulary: list[str], arrays: Mapping[str, np.ndarray]) -> "CompiledLm":
        """Compiles the weights that training gave."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "network.tflite")
            with writing(path) as file:
                add_word_prediction(Graph(file, int8=True), Weights(arrays))
            return cls(vocabulary, state_width(Weights(arrays)), path.read_bytes())


def keep_neural_lm(directory: PathLike, lm: CompiledLm) -> str:
    """Stores it in a model directory, and returns its key."""
    content = {
        "digest": hashlib.sha256(lm.network).hexdigest(),
        "state_width": lm.state_width,
        "vocabulary": lm.vocabulary,
    }
    description = storage.encode_document(_KIND, content).encode()
    key, store = _key_of(description), GraphStore(directory)
    storage.write(store.path(key, "tflite"), lm.network)
    storage.write(store.path(key, "json"), description)
    return key


def load_neural_lm(directory: PathLike, key: str) -> CompiledLm:
    """Reads what `keep_neural_lm` stored."""
    path = GraphStore(directory).path(key, "json")
    network_path = GraphStore(directory).path(key, "tflite")
    faulty = path
    if storage.exists(path) and _key_of(description := storage.read(path)) == key:
        content, faulty = storage.decode_document(_KIND, description, path), network_path
        network = storage.read(network_path) if storage.exists(network_path) else b""
        if hashlib.sha256(network).hexdigest() == content["digest"]:
            return CompiledLm(content["vocabulary"], content["state_width"], network)
    raise InputError(
        f"The neural language model {faulty} is damaged or missing. Copy the model again, "
        "or pass --neural_lm_share=0."
    )


def _key_of(description: bytes) -> str:
    return f"neural-{hashlib.sha256(description).hexdigest()[:16]}"
