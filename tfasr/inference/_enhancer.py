"""Removes noise from speech."""

from collections.abc import Iterable, Iterator

import numpy as np
import soundfile

from tfasr._errors import InputError
from tfasr._storage import PathLike, check_output, protecting_inputs, replacing
from tfasr.audio.opening import native_rate
from tfasr.audio.planning import Plan, Window, plan_windows
from tfasr.audio.reading import read_blocks
from tfasr.audio.sound import resampled
from tfasr.audio.sources import Audio
from tfasr.inference._parallel import ordered_map
from tfasr.inference.loading import load_enhancer
from tfasr.inference.network import checked_samples
from tfasr.litert.processor import available_cores


class Enhancer:
    """Cleans audio with a model directory or bundle from `tfasr_recipe --task=enhance`."""

    def __init__(self, model: PathLike) -> None:
        self._inputs, self._enhance = load_enhancer(model)

    def enhance(self, samples: np.ndarray, *, sample_rate: int) -> np.ndarray:
        """Cleans `[samples]` floats in -1..1. The result has the same rate and length."""
        return np.concatenate(list(self._cleaned([checked_samples(samples)], sample_rate)))

    def enhance_file(self, audio: Audio, output: PathLike) -> None:
        """Writes mono 16-bit WAV of the same rate and length, in bounded memory."""
        with protecting_inputs():
            rate = native_rate(audio)
            check_output(output)
        with replacing(output) as partial:
            try:
                with soundfile.SoundFile(partial, "w", rate, 1, "PCM_16", format="WAV") as file:
                    for block in self._cleaned(read_blocks(audio, sample_rate=rate), rate):
                        file.write(np.clip(block, -1, 1))
            except soundfile.LibsndfileError as error:
                raise InputError(f"Cannot write {output}: {error.error_string}") from None

    def _cleaned(self, blocks: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
        inputs = self._inputs
        owed = 0  # Resampling twice can add or lose a sample.

        def counted() -> Iterator[np.ndarray]:
            nonlocal owed
            for block in blocks:
                owed += len(block)
                yield block

        def clean(window: Window) -> np.ndarray:
            first, end = window.kept.start, window.kept.stop
            return self._enhance(window.signal)[first * inputs.hop : end and end * inputs.hop]

        samples = resampled(counted(), rate, inputs.rate)
        windows = plan_windows(samples, inputs.rate, inputs.hop, Plan(inputs.window_seconds))
        cleaned = ordered_map(clean, windows, available_cores())
        for block in resampled(cleaned, inputs.rate, rate):
            kept = block[:owed]
            owed -= len(kept)
            yield kept
        yield np.zeros(owed, np.float32)
