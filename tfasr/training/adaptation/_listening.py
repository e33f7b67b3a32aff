"""Runs the initial model once over the utterances that the cache lacks."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tfasr.compiling.blocks import BlockRunner, GreedyHead
from tfasr.data.description import Row
from tfasr.data.progress import with_progress
from tfasr.model_store.files import scratch_folder
from tfasr.training.adaptation._copies import Copier, Copy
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

    def listen(self, copies: Sequence[Copy], copier: Copier) -> list[Heard]:
        """Hears each copy of an utterance."""
        keys = [
            self._cache.key(copier.waveform(copy))
            for copy in _with_progress(copies, "Reading the audio")
        ]
        if missing := [copy for copy, key in zip(copies, keys, strict=True) if not self._has(key)]:
            _LOG.info("The frozen layers run once on each of %d utterances.", len(missing))
            with scratch_folder(self._directory) as folder:
                self._fill(missing, copier, folder)
        return [self._heard(copy.row, key) for copy, key in zip(copies, keys, strict=True)]

    def _has(self, key: str) -> bool:
        if self._wants_tokens and not self._cache.has_heard(key):
            return False
        return self._cache.has_frames(key)

    def _heard(self, row: Row, key: str) -> Heard:
        tokens, frames = self._cache.heard(key).tolist() if self._wants_tokens else ([], [])
        return Heard(row, key, self._cache.num_frames(key), tokens, frames)

    def _fill(self, copies: Sequence[Copy], copier: Copier, folder: Path) -> None:
        cache, stored, arrays = self._cache, self._initial.stored, self._initial.arrays
        encoder = BlockRunner(stored, arrays, cache.depth, folder, is_whole=self._wants_tokens)
        head = GreedyHead(stored, arrays, HEAD_NAME, folder) if self._wants_tokens else None
        for copy in _with_progress(copies, "Running frozen layers"):
            waveform = copier.waveform(copy)
            key = cache.key(waveform)
            frames, outputs = encoder(waveform)
            cache.write_frames(key, frames)
            if head:
                cache.write_heard(key, head(outputs))


def _with_progress(copies: Sequence[Copy], activity: str) -> Iterator[Copy]:
    rows = with_progress([copy.row for copy in copies], activity)
    return (copy for _, copy in zip(rows, copies, strict=True))
