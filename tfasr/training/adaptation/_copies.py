"""Varied copies of the training utterances.

The frozen blocks see an utterance only once. So it is varied before them, in the same way on every
run, and each copy is cached as an utterance of its own.
"""

import dataclasses
import zlib
from typing import NamedTuple

import numpy as np
import soxr
import tensorflow as tf

from tfasr.config import AugmentConfig
from tfasr.data.dataset import read_waveform
from tfasr.data.description import Row
from tfasr.data.surroundings import EFFECTS_SPEC, Effects, Surroundings, draw_effects

# The settings of `AugmentConfig` that apply to the copies.
COPY_SETTINGS = (
    *("speed_range", "silence_share", "max_silence_seconds", "noise_share", "least_snr_db"),
    *("reverb_share", "noise_dir", "impulse_dir"),
)


class Copy(NamedTuple):
    """Number 0 is the utterance as it was recorded."""

    row: Row
    number: int = 0


class Copier:
    """Makes the waveforms of copies."""

    def __init__(self, config: AugmentConfig, sample_rate: int, seed: int) -> None:
        self._config = dataclasses.replace(config, gain_db=0.0, no_speech_share=0.0)
        self._surroundings = Surroundings(self._config, sample_rate)
        self._sample_rate, self._seed = sample_rate, seed

    def waveform(self, copy: Copy) -> np.ndarray:
        """It depends on the utterance's id, and not on its place in the corpus."""
        waveform = read_waveform(copy.row)
        if not copy.number:
            return waveform
        random = np.random.default_rng([self._seed, copy.number, zlib.crc32(copy.row.id.encode())])
        speed = 1 + self._config.speed_range * random.uniform(-1, 1)
        waveform = soxr.resample(waveform, speed, 1.0)
        drawn = draw_effects(self._config, np.array([len(waveform)]), self._sample_rate, random)
        effects = Effects(
            *(
                tf.constant(own[0], spec.dtype)
                for own, spec in zip(drawn, EFFECTS_SPEC, strict=True)
            )
        )
        seed = tf.constant(random.integers(2**31, size=2))
        return np.asarray(self._surroundings(tf.constant(waveform), effects, seed))
