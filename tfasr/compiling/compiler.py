"""Gives a model directory its compiled network, in int8 where that keeps the model's words."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tfasr._errors import InputError, NotCompilable
from tfasr._frameworks import require_tensorflow
from tfasr._storage import PathLike
from tfasr.compiling._direct import DirectCompiler, can_write
from tfasr.compiling.speech import sample_speech
from tfasr.decoding.scoring import edit_distance
from tfasr.formats.words import fold, without_punctuation
from tfasr.inference.loading import compiled_network
from tfasr.inference.network import Network
from tfasr.inference.searchers import greedy_text
from tfasr.model_store.compiled import CompiledNetwork, write_compiled
from tfasr.model_store.files import StoredModel
from tfasr.model_store.heads import BUILT_IN_UNITS
from tfasr.model_store.writing import scratch_folder

_LOG = logging.getLogger(__name__)

WEIGHT_CHOICES = ("auto", "int8", "float32")
_MOST_CHANGED_PERCENT = 1.0  # Of the letters that the model recognises in the user's speech.
_MOST_OUTPUT_ERROR = 0.1  # Beside the spread of the float32 outputs.
_CALIBRATION_SECONDS = 12

# Takes the int8 network, and a way to get the float32 one. Says why int8 is not good enough.
Judge = Callable[[Network, Callable[[], Network]], str]


def compile_model(
    directory: PathLike,
    *,
    weights: str = "auto",
    check_audio: PathLike | None = None,
    judge: Judge | None = None,
) -> str:
    """Stores a compiled network in a model directory, and returns its kind of weights.

    The arguments are those of `compiling`.
    """
    stored = StoredModel(directory)
    with compiling(stored, directory, weights, check_audio, judge) as compiled:
        write_compiled(directory, compiled)
    return compiled.weights


@contextmanager
def compiling(
    stored: StoredModel,
    output: PathLike,
    weights: str,
    check_audio: PathLike | None = None,
    judge: Judge | None = None,
) -> Iterator[CompiledNetwork]:
    """Gives a network whose files last as long as the block, and lie on the disk of `output`.

    Args:
        stored: The model.
        output: The directory that the files are meant for.
        weights: `auto` is int8, unless the judge finds fault with it.
        check_audio: A recording or a folder of them, to calibrate and check int8 on.
        judge: By default, int8 must give nearly the text of float32 on that speech or,
            without any, nearly its outputs on synthetic speech.

    Raises:
        NotCompilable: if LiteRT cannot run the model.
    """
    check_weights(weights)
    _check_compilable(stored)
    with scratch_folder(output) as folder:
        if stored.description["kind"] == "enhancer":  # It has no words to judge int8 by.
            yield _converted(stored, folder, "int8" if weights == "int8" else "float32")
            return
        if weights == "float32":
            yield _float32(stored, folder)
            return
        _LOG.info("Compiling the network in int8.")
        compiled, speech, reference = _int8(stored, folder, check_audio)

        def reference_network() -> Network:
            return compiled_network(stored, reference or _float32(stored, folder))

        judge = judge or default_judge(speech, check_audio)
        fault = judge(compiled_network(stored, compiled), reference_network)
        if fault and weights == "auto":
            _LOG.info("%s The network stays in float32.", fault)
            compiled = _float32(stored, folder)
        elif fault:
            _LOG.warning("%s Consider --weights=float32.", fault)
        yield compiled


def check_weights(weights: str) -> None:
    """Refuses an unknown kind of weights."""
    if weights not in WEIGHT_CHOICES:
        raise InputError(f"weights must be one of {', '.join(WEIGHT_CHOICES)}; got {weights!r}.")


def default_judge(speech: Sequence[np.ndarray], check_audio: PathLike | None) -> Judge:
    """Returns a judge of the texts if `speech` is from `check_audio`, and else of the outputs."""
    return (_comparing_texts if check_audio else _comparing_outputs)(speech)


def split_for_calibration(
    speech: list[np.ndarray], rate: int
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Returns the clips to calibrate int8 on, and those to check it on. One clip serves as both."""
    seconds = np.cumsum([len(waveform) for waveform in speech]) / rate
    count = max(min(int(np.searchsorted(seconds, _CALIBRATION_SECONDS)), len(speech) // 2), 1)
    return speech[:count], speech[count:] or speech


def _check_compilable(stored: StoredModel) -> None:
    if stored.description["kind"] == "enhancer":
        return
    if stored.description["kind"] != "acoustic" or not stored.description["heads"]:
        raise NotCompilable(f"{stored.directory} holds neither a recogniser nor an enhancer.")
    for head in stored.description["heads"].values():
        if head["units"] not in BUILT_IN_UNITS:
            raise NotCompilable(f"The units {head['units']} can be loaded only through Keras.")


def _float32(stored: StoredModel, folder: Path) -> CompiledNetwork:
    if not can_write(stored):
        return _converted(stored, folder, "float32")
    with stored.weights() as arrays:
        return DirectCompiler(stored, arrays, folder).float32()


def _int8(
    stored: StoredModel, folder: Path, check_audio: PathLike | None
) -> tuple[CompiledNetwork, list[np.ndarray], CompiledNetwork | None]:
    """The network, speech that it was not calibrated on, and any float32 one made on the way."""
    if not can_write(stored):
        compiled = _converted(stored, folder, "int8")
        return compiled, sample_speech(check_audio, compiled.inputs.rate), None
    with stored.weights() as arrays:
        compiler = DirectCompiler(stored, arrays, folder)
        rate = compiler.inputs.rate
        calibration, speech = split_for_calibration(sample_speech(check_audio, rate), rate)
        compiled, reference = compiler.int8(calibration)
    return compiled, speech, reference


def _converted(stored: StoredModel, folder: Path, weights: str) -> CompiledNetwork:
    require_tensorflow(f"Compiling the network of {stored.directory}")
    from tfasr.compiling.traced import traced_enhancer, traced_network

    trace = traced_enhancer if stored.description["kind"] == "enhancer" else traced_network
    return trace(stored, folder, weights)


def _comparing_texts(speech: Sequence[np.ndarray]) -> Judge:
    def texts(network: Network) -> list[str]:
        return [fold(without_punctuation(greedy_text(network, waveform))) for waveform in speech]

    def judge(quantised: Network, reference: Callable[[], Network]) -> str:
        found, wanted = texts(quantised), texts(reference())
        changes = sum(map(edit_distance, wanted, found))
        percent = 100 * changes / max(sum(map(len, wanted)), 1)
        finding = f"On {len(speech)} clips, int8 changes {percent:.1f}% of the letters."
        if percent > _MOST_CHANGED_PERCENT:
            return finding
        _LOG.info("%s", finding)
        return ""

    return judge


def _comparing_outputs(speech: Sequence[np.ndarray]) -> Judge:
    """Models are unsure of synthetic voices, so any rounding may change the text of those."""

    def outputs(network: Network) -> list[np.ndarray]:
        return [network.run(waveform)[network.model.main_head] for waveform in speech]

    def judge(quantised: Network, reference: Callable[[], Network]) -> str:
        pairs = zip(outputs(quantised), outputs(reference()), strict=True)
        error = np.median([np.std(found - wanted) / np.std(wanted) for found, wanted in pairs])
        finding = f"On {len(speech)} clips, int8 changes the outputs by {error:.1%}."
        if not error <= _MOST_OUTPUT_ERROR:
            return finding
        _LOG.info("%s", finding)
        return ""

    return judge
