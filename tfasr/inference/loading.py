"""Opens a model directory under the engine that suits it."""

import dataclasses
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr._frameworks import require_tensorflow
from tfasr._storage import PathLike
from tfasr.inference.engine import Cleaning
from tfasr.inference.litert_engine import LiteRtEngine
from tfasr.inference.network import Network
from tfasr.litert.processor import available_cores
from tfasr.litert.runner import Runner
from tfasr.model_store.compiled import CompiledNetwork, check_network_file, read_compiled
from tfasr.model_store.files import WEIGHTS, StoredModel
from tfasr.model_store.info import Inputs

if TYPE_CHECKING:
    from tfasr.models import SpeechModel

_LOG = logging.getLogger(__name__)

ENGINES = ("auto", "litert", "keras")
Loaded = TypeVar("Loaded")


def load_network(directory: PathLike, *, engine: str = "auto", threads: int = 0) -> Network:
    """`auto` is LiteRT where the directory has a compiled network, and Keras otherwise.

    `threads` is the number of cores to use; 0 is all of them.
    """
    if engine not in ENGINES:
        raise InputError(f"engine must be one of {', '.join(ENGINES)}; got {engine!r}.")
    if threads < 0:
        raise InputError(f"threads must be 0 or more; got {threads}.")
    stored = StoredModel(directory)
    if stored.description.get("kind") != "acoustic":
        raise InputError(
            f"{directory} holds a frame-level DNN. Use tfasr_forward or tfasr_enhance with it."
        )
    network = _under_litert(stored, engine, lambda found: compiled_network(stored, found, threads))
    if network:
        return network
    from tfasr.models.directory import load_speech_model

    return keras_network(load_speech_model(directory), threads)


def load_enhancer(directory: PathLike) -> tuple[Inputs, Cleaning]:
    """What an enhancer takes, and the function that cleans a piece of audio."""
    stored = StoredModel(directory)
    if stored.description.get("kind") != "enhancer":
        raise InputError(
            f"{directory} does not enhance. Train one with tfasr_recipe --task=enhance."
        )
    enhancer = _under_litert(stored, "auto", compiled_enhancer)
    if enhancer:
        return enhancer
    from tfasr.inference.keras_engine import keras_enhancer

    return keras_enhancer(directory)


def compiled_enhancer(compiled: CompiledNetwork) -> tuple[Inputs, Cleaning]:
    """As `load_enhancer`, for a local LiteRT file."""
    runner = Runner(compiled.files["encoder"], available_cores())

    def clean(samples: np.ndarray) -> np.ndarray:
        return runner.run("enhance", signal=samples)["waveform"] if len(samples) else samples

    return compiled.inputs, clean


def compiled_network(stored: StoredModel, compiled: CompiledNetwork, threads: int = 0) -> Network:
    """The network in local LiteRT files, which need not be in the model's directory."""
    model, threads = compiled.model_info(stored), threads or available_cores()
    return Network(model, LiteRtEngine(model, compiled.files, threads), threads)


def keras_network(model: "SpeechModel", threads: int = 0) -> Network:
    """The network of a Keras model that is in memory."""
    from tfasr.inference.keras_engine import KerasEngine

    return Network(model.info(), KerasEngine(model), threads or available_cores())


def _under_litert(
    stored: StoredModel, engine: str, load: Callable[[CompiledNetwork], Loaded]
) -> Loaded | None:
    """Loads the directory's compiled network. Where Keras must serve, it loads TensorFlow."""
    try:
        if engine != "keras" and (compiled := read_compiled(stored)):
            with _checked_local_files(compiled) as files:
                return load(dataclasses.replace(compiled, files=files))
    except InputError as error:
        if engine == "litert" or not storage.exists(stored.path_of(WEIGHTS)):
            raise
        _LOG.warning("%s Keras runs the model in its place.", error)
    remedy = "tfasr_export --format=bundle makes one"
    if engine == "litert":
        raise InputError(f"{stored.directory} has no compiled network; {remedy}.")
    require_tensorflow(f"Running {stored.directory} without a compiled network ({remedy})")
    return None


@contextmanager
def _checked_local_files(compiled: CompiledNetwork) -> Iterator[dict[str, str]]:
    with ExitStack() as copies:
        files = {}
        for part, path in compiled.files.items():
            files[part] = copies.enter_context(storage.local_copy(path))
            check_network_file(path, files[part])
        yield files
