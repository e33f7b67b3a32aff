"""Writes a model's ONNX files, in int8 where that keeps its words."""

import functools
import logging
from collections.abc import Callable

from tfasr._errors import InputError, NotExportable
from tfasr._storage import PathLike
from tfasr.compiling._direct import DirectCompiler
from tfasr.compiling.compiler import default_judge, split_for_calibration
from tfasr.compiling.onnx._checking import network_of, output_error
from tfasr.compiling.onnx._layout import Layout
from tfasr.compiling.onnx._nemo import NemoLayout
from tfasr.compiling.onnx._waveform import WaveformLayout
from tfasr.compiling.onnx._writer import WEIGHTS_SUFFIX
from tfasr.compiling.speech import sample_speech
from tfasr.families import family_of_encoder
from tfasr.inference.loading import compiled_network
from tfasr.inference.network import Network
from tfasr.litert.graph import Graph
from tfasr.litert.weights import Weights
from tfasr.model_store.credit import read_notice
from tfasr.model_store.exporting import export_folder, exported_head
from tfasr.model_store.files import StoredModel
from tfasr.model_store.heads import transducer_of
from tfasr.model_store.writing import scratch_folder

_LOG = logging.getLogger(__name__)

_LAYOUTS: dict[str, Callable[..., Layout]] = {"parakeet": NemoLayout, "wav2vec2": WaveformLayout}
_FILES = (
    "config.json",
    "vocab.txt",
    "tokens.txt",
    "joiner-model.onnx",
    "decoder_joint-model.onnx",
    f"encoder-model.onnx{WEIGHTS_SUFFIX}",
    f"model.onnx{WEIGHTS_SUFFIX}",
    "encoder-model.onnx",
    "model.onnx",
)
# The RMS of the differences, as a share of the spread of the model's own outputs.
_TOLERANCES = {"float32": 0.002, "int8": 0.2}


def write_onnx(
    stored: StoredModel, output: PathLike, weights: str, check_audio: PathLike | None
) -> str:
    """Writes the checked files, and returns their kind of weights."""
    with stored.reporting_damage():
        layout = _layout(stored)
    with (
        export_folder(stored, output, _FILES, job="ONNX export") as staging,
        stored.weights() as arrays,
        scratch_folder(staging) as scratch,
    ):
        compiler = DirectCompiler(stored, arrays, scratch)
        speech = sample_speech(check_audio, compiler.inputs.rate)
        calibration, speech = split_for_calibration(speech, compiler.inputs.rate)
        _LOG.info("Running the network in float32, to calibrate and check the export.")
        statistics, compiled = compiler.calibrated(calibration)
        reference = compiled_network(stored, compiled)

        def written(kind: str) -> tuple[Network, float]:
            _LOG.info("Writing the ONNX files in %s.", kind)
            is_int8 = kind == "int8"
            new_graph = functools.partial(
                Graph, int8=is_int8, statistics=statistics if is_int8 else None
            )
            notice = read_notice(stored.directory)
            exported = layout.write(staging, Weights(arrays), new_graph, notice)
            network = network_of(exported, reference)
            return network, output_error(network, reference, speech)

        kind = "float32" if weights == "float32" else "int8"
        network, error = written(kind)
        if kind == "int8":
            fault = default_judge(speech, check_audio)(network, lambda: reference)
            if weights == "auto" and (fault or not error <= _TOLERANCES[kind]):
                finding = fault or f"int8 changes the outputs by {error:.1%}."
                _LOG.info("%s The export stays in float32.", finding)
                network, error = written(kind := "float32")
            elif fault:
                _LOG.warning("%s Consider --weights=float32.", fault)
        if not error <= _TOLERANCES[kind]:
            raise InputError(
                f"The export's outputs differ from the model's by {error:.1%}, and only "
                f"{_TOLERANCES[kind]:.1%} is allowed in {kind}. Nothing was written."
            )
    return kind


def _layout(stored: StoredModel) -> Layout:
    name, units, _ = exported_head(stored)
    described = stored.description
    family = family_of_encoder(described["encoder"])
    if not family or family.name not in _LAYOUTS:
        raise NotExportable("its encoder is neither Parakeet nor wav2vec 2.0")
    architecture = family.architecture_of(described["encoder"])
    rate = described["frontend"]["waveform_rate"]
    transducer = transducer_of(described["heads"][name])
    return _LAYOUTS[family.name](architecture, rate, name, units, transducer)
