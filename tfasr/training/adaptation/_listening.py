"""Runs the initial model once over the utterances that the cache lacks."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr

from tfasr.compiling.blocks import BlockRunner, GreedyHead
from tfasr.data.dataset import read_waveform
from tfasr.data.description import Row
from tfasr.data.progress import with_progress
from tfasr.model_store.files import scratch_folder
from tfasr.training.adaptation._frame_cache import FrameCache
from tfasr.training.adaptation._initial_model import HEAD_NAME, InitialModel

_LOG = logging.getLogger(__name__)


class Heard(NamedTuple):
    """What the initial model made of an utterance. `key` is its name in the cache."""

    row: Row
    key: str
    num_frames: int
    tokens: list[int]
    token_frames: list[int]


class Listener:
    """Fills a cache. The int8 network lies in `directory` meanwhile.

    Without `wants_tokens`, the blocks above the cache's depth never run, and no tokens are heard.
    """

    def __init__(
        self, initial: InitialModel, cache: FrameCache, directory: Path, *, wants_tokens: bool
    ) -> None:
        self._initial, self._cache, self._directory = initial, cache, directory
        self._wants_tokens = wants_tokens

    def listen(self, rows: Sequence[Row], speeds: Sequence[float]) -> list[Heard]:
        """Hears each row at its own one of `speeds`."""
        keys = [
            self._cache.key(_waveform(row, speed))
            for row, speed in zip(with_progress(rows, "Reading the audio"), speeds, strict=True)
        ]
        if missing := [number for number, key in enumerate(keys) if not self._has(key)]:
            _LOG.info("The frozen layers run once on each of %d utterances.", len(missing))
            with scratch_folder(self._directory) as folder:
                self._fill([rows[n] for n in missing], [speeds[n] for n in missing], folder)
        return list(map(self._heard, rows, keys))

    def _has(self, key: str) -> bool:
        if self._wants_tokens and not self._cache.has_heard(key):
            return False
        return self._cache.has_frames(key)

    def _heard(self, row: Row, key: str) -> Heard:
        tokens, frames = self._cache.heard(key).tolist() if self._wants_tokens else ([], [])
        return Heard(row, key, self._cache.num_frames(key), tokens, frames)

    def _fill(self, rows: Sequence[Row], speeds: Sequence[float], folder: Path) -> None:
        cache, stored, arrays = self._cache, self._initial.stored, self._initial.arrays
        top = self._initial.num_layers if self._wants_tokens else cache.depth
        encoder = BlockRunner(stored, arrays, (cache.depth, top), folder)
        head = GreedyHead(stored, arrays, HEAD_NAME, folder) if self._wants_tokens else None
        for row, speed in zip(with_progress(rows, "Running frozen layers"), speeds, strict=True):
            waveform = _waveform(row, speed)
            key, frames = cache.key(waveform), encoder(waveform)
            cache.write_frames(key, frames[cache.depth])
            if head:
                cache.write_heard(key, head(frames[top]))


def _waveform(row: Row, speed: float) -> np.ndarray:
    waveform = read_waveform(row)
    return waveform if speed == 1 else soxr.resample(waveform, speed, 1.0)
