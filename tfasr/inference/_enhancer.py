"""Removes noise from speech."""

from collections.abc import Iterable, Iterator

import numpy as np
import soundfile
import tensorflow as tf

from tfasr._errors import InputError
from tfasr._storage import PathLike, check_output, protecting_inputs, replacing
from tfasr.formats._audio import Audio, native_rate, read_blocks, resampled
from tfasr.frontend._masking import Stft
from tfasr.inference._network import checked_samples
from tfasr.inference._windows import windows
from tfasr.models import load_model
from tfasr.models._dnn import MaskingDnn


class Enhancer:
    """Cleans audio with a model directory from `tfasr_recipe --task=enhance`."""

    def __init__(self, model: PathLike) -> None:
        network = load_model(model)
        if not isinstance(network, MaskingDnn):
            raise InputError(
                f"{model} does not enhance. Train one with tfasr_recipe --task=enhance."
            )
        self._rate, signature = network.sample_rate, [tf.TensorSpec([None])]
        self._enhance = tf.function(network.enhance, input_signature=signature, autograph=False)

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
        owed, hop = 0, Stft(self._rate).hop  # Resampling twice can add or lose a sample.

        def counted() -> Iterator[np.ndarray]:
            nonlocal owed
            for block in blocks:
                owed += len(block)
                yield block

        cleaned = (
            self._enhance(samples).numpy()[first * hop : end and end * hop]
            for samples, first, end in windows(
                resampled(counted(), rate, self._rate), self._rate, hop
            )
        )
        for block in resampled(cleaned, self._rate, rate):
            kept = block[:owed]
            owed -= len(kept)
            yield kept
        yield np.zeros(owed, np.float32)
