"""Runs a pretrained model in int8, for the output of an inner block and for what it hears."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tfasr.compiling._direct import DirectCompiler
from tfasr.compiling.speech import sample_speech
from tfasr.decoding.search import greedy_search
from tfasr.decoding.transducer_greedy import TransducerGreedySearch
from tfasr.inference.litert_engine import LiteRtTransducer
from tfasr.inference.windows import windows
from tfasr.litert.processor import available_cores
from tfasr.litert.runner import Runner
from tfasr.model_store.files import StoredModel
from tfasr.model_store.heads import transducer_of

_CALIBRATION_CLIPS = 6


class BlockRunner:
    """Gives the frames after each of `depths` blocks. Its network is written into `folder`."""

    def __init__(
        self,
        stored: StoredModel,
        arrays: Mapping[str, np.ndarray],
        depths: tuple[int, ...],
        folder: Path,
    ) -> None:
        compiler = DirectCompiler(stored, arrays, folder)
        speech = sample_speech(None, compiler.inputs.rate)[:_CALIBRATION_CLIPS]
        self._inputs, self._depths = compiler.inputs, depths
        self._runner = Runner(str(compiler.blocks(depths, speech)), available_cores())

    def __call__(self, waveform: np.ndarray) -> dict[int, np.ndarray]:
        """Maps `[samples]` to `[time, width]` for each depth. Several threads may call it."""
        inputs = self._inputs
        waveform = np.pad(waveform, (0, max(inputs.span - len(waveform), 0)))
        pieces: dict[int, list[np.ndarray]] = {depth: [] for depth in self._depths}
        for samples, kept in windows([waveform], inputs.rate, inputs.hop, inputs.window_seconds):
            outputs = self._runner.run("encode", signal=samples)
            for depth, frames in pieces.items():
                frames.append(outputs[str(depth)][kept])
        return {depth: np.concatenate(frames) for depth, frames in pieces.items()}


class GreedyHead:
    """The greedy search of the head `name`, on the frames after the encoder's last block."""

    def __init__(
        self, stored: StoredModel, arrays: Mapping[str, np.ndarray], name: str, folder: Path
    ) -> None:
        self._kernel = arrays[f"heads/{name}/projection/kernel"]
        self._bias = arrays[f"heads/{name}/projection/bias"]
        self._transducer = None
        if settings := transducer_of(stored.description["heads"][name]):
            path = DirectCompiler(stored, arrays, folder).decoder(name, "int8")
            self._transducer = LiteRtTransducer(Runner(str(path), threads=1), settings)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """`[2, tokens]`: the classes, and the frames in which a transducer emits them, or 0."""
        outputs = frames @ self._kernel + self._bias
        if self._transducer is None:
            tokens = greedy_search(outputs)
            return np.array([tokens, [0] * len(tokens)], np.int32)
        search = TransducerGreedySearch(self._transducer)
        search.advance(outputs)
        found = search.best()
        return np.array([found.tokens, [start for start, _ in found.frames]], np.int32)
