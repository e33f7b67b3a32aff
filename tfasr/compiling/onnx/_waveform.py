"""wav2vec 2.0 in the file that sherpa-onnx loads for Omnilingual ASR, which is of that family."""

from pathlib import Path
from string import Template

import numpy as np

from tfasr import _storage as storage
from tfasr._errors import NotExportable
from tfasr.compiling.onnx._layout import NewGraph, open_session, token_table
from tfasr.compiling.onnx._writer import OnnxFile
from tfasr.families.wav2vec2 import graph as wav2vec2
from tfasr.families.wav2vec2.architecture import Architecture
from tfasr.litert import heads
from tfasr.litert.weights import Weights
from tfasr.model_store.info import TransducerInfo
from tfasr.units import Units

_MODEL = "model.onnx"
_SHERPA_RATE = 16000
# A waveform that is too short for one frame gets zeros at its end.
_INTERFACE = Template("""
    model (float[1, samples] x) => (float[1, frames, $classes] logits) {
        zero = Constant <value_ints = [0]> ()
        span = Constant <value_ints = [$span]> ()
        given = Squeeze (x, zero)
        length = Shape (given)
        shortfall = Sub (span, length)
        missing = Max (shortfall, zero)
        padding = Concat <axis = 0> (zero, missing)
        waveform = Pad (given, padding)
        log_probs = tfasr.encode (waveform)
        logits = Unsqueeze (log_probs, zero)
    }""")


class WaveformLayout:
    """The `Layout` of wav2vec 2.0 under the CTC head called `head`."""

    def __init__(
        self,
        architecture: Architecture,
        rate: int,
        head: str,
        units: Units,
        transducer: TransducerInfo | None,
    ) -> None:
        if transducer:
            raise NotExportable("sherpa-onnx takes wav2vec 2.0 only under a CTC head")
        if rate != _SHERPA_RATE:
            raise NotExportable(f"it takes {rate} Hz, and sherpa-onnx gives it {_SHERPA_RATE}")
        # A group norm after the first convolution undoes any change of level.
        if not architecture.normalizes_waveform and architecture.conv_norm != "group":
            raise NotExportable("sherpa-onnx normalises each waveform, which it does not expect")
        self._architecture, self._head, self._units = architecture, head, units

    def write(
        self, folder: Path, weights: Weights, new_graph: NewGraph, notice: str
    ) -> "_ExportedWaveform":
        span = self._architecture.span
        graph = new_graph(file := OnnxFile())
        waveform = graph.input("waveform", [-1], [span])
        rows = wav2vec2.encode(waveform, self._architecture, weights / "encoder")
        log_probs = heads.frame_log_probs(rows, weights / "heads" / self._head)
        graph.finish("encode", {"log_probs": log_probs})
        text = _INTERFACE.substitute(classes=self._units.num_classes, span=span)
        file.write(folder / _MODEL, text, {"model_type": "omnilingual-asr", "notice": notice})
        storage.write(str(folder / "tokens.txt"), token_table(self._units, is_blank_last=False))
        return _ExportedWaveform(folder)


class _ExportedWaveform:
    """The `Exported` file of a `WaveformLayout`."""

    def __init__(self, folder: Path) -> None:
        self._session = open_session(folder / _MODEL)

    def frames(self, waveform: np.ndarray) -> np.ndarray:
        return np.asarray(self._session.run(None, {"x": waveform[None]})[0][0])

    def transducer(self) -> None:
        return None
