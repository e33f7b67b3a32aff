"""The contract of a set of ONNX files that other programs load, and what all such sets share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np
import onnxruntime

from tfasr.compiling.onnx._writer import OnnxFile
from tfasr.decoding.transducer import Transducer
from tfasr.litert.graph import Graph
from tfasr.litert.processor import available_cores
from tfasr.litert.weights import Weights
from tfasr.units import Units

# Starts a graph in a file: in float32, or in int8 with its statistics.
NewGraph = Callable[[OnnxFile], Graph]

_BLANK_TOKEN = "<blk>"
_WORD_START = "\u2581"


class Exported(Protocol):
    """Runs written files as the other programs do. Its classes are in tfasr's order."""

    def frames(self, waveform: np.ndarray) -> np.ndarray:
        """Returns what the head gives for each frame."""

    def transducer(self) -> Transducer | None:
        """Returns the prediction network and the joiner, if the head is a transducer."""


class Layout(Protocol):
    """The files of one model. Making a layout refuses a model that it cannot hold."""

    def write(self, folder: Path, weights: Weights, new_graph: NewGraph, notice: str) -> Exported:
        """Writes the files, with the model's credit in the one that holds the encoder."""


def token_table(units: Units, *, is_blank_last: bool) -> str:
    """Returns a line for each class, with its token and its number. A token has no spaces."""
    spelled = (units.spelling(symbol) or symbol for symbol in units.symbols)
    tokens = [re.sub(r"\s", _WORD_START, text) for text in spelled]
    tokens = [*tokens, _BLANK_TOKEN] if is_blank_last else [_BLANK_TOKEN, *tokens]
    return "".join(f"{token} {number}\n" for number, token in enumerate(tokens))


def open_session(path: Path) -> onnxruntime.InferenceSession:
    """Loads a file into ONNX Runtime, on the CPU."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = available_cores()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
