"""Runs a pretrained encoder in int8, for the outputs of its inner blocks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfasr.compiling._direct import DirectCompiler
from tfasr.compiling.speech import sample_speech
from tfasr.inference.windows import windows
from tfasr.litert.processor import available_cores
from tfasr.litert.runner import Runner
from tfasr.model_store.files import StoredModel

_CALIBRATION_CLIPS = 6


class BlockRunner:
    """Gives the frames after each of `depths` blocks. Its network is written into `folder`."""

    def __init__(self, stored: StoredModel, depths: Sequence[int], folder: Path) -> None:
        with stored.weights() as arrays:
            compiler = DirectCompiler(stored, arrays, folder)
            speech = sample_speech(None, compiler.inputs.rate)[:_CALIBRATION_CLIPS]
            path = compiler.blocks(depths, speech)
        self._inputs, self._depths = compiler.inputs, depths
        self._runner = Runner(str(path), available_cores())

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
