"""Runs the initial model once over the utterances that the cache lacks."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tfasr.compiling.blocks import BlockRunner, GreedyHead
from tfasr.data.description import Row
from tfasr.data.progress import with_progress
from tfasr.model_store.writing import scratch_folder
from tfasr.training.adaptation._copies import Copier, Copy
from tfasr.training.adaptation._frame_cache import FrameCache
from tfasr.training.adaptation._initial_model import HEAD_NAME, InitialModel

_LOG = logging.getLogger(__name__)


class Recognized(NamedTuple):
    """The initial model's tokens for an utterance. `key` is its name in the cache."""

    row: Row
    key: str
    num_frames: int
    tokens: list[int]
    token_frames: list[int]


class EncoderCache:
    """Runs the initial model on the utterances that a `FrameCache` lacks, and stores the results.

    The int8 network is written to a scratch folder in `directory`. Without `wants_tokens`, the
    blocks above the cache's depth never run, and no tokens are recognised.
    """

    def __init__(
        self, initial: InitialModel, cache: FrameCache, directory: Path, *, wants_tokens: bool
    ) -> None:
        self._initial, self._cache, self._directory = initial, cache, directory
        self._wants_tokens = wants_tokens

    def recognize(self, copies: Sequence[Copy], copier: Copier) -> list[Recognized]:
        """Returns the result for each copy of an utterance, once all are in the cache."""
        keys = [
            self._cache.key(copier.waveform(copy))
            for copy in _with_progress(copies, "Reading the audio")
        ]
        if missing := [copy for copy, key in zip(copies, keys, strict=True) if not self._has(key)]:
            _LOG.info("The frozen layers run once on each of %d utterances.", len(missing))
            with scratch_folder(self._directory) as folder:
                self._fill(missing, copier, folder)
        return [self._result(copy.row, key) for copy, key in zip(copies, keys, strict=True)]

    def _has(self, key: str) -> bool:
        if self._wants_tokens and not self._cache.has_tokens(key):
            return False
        return self._cache.has_frames(key)

    def _result(self, row: Row, key: str) -> Recognized:
        tokens, frames = self._cache.tokens(key).tolist() if self._wants_tokens else ([], [])
        return Recognized(row, key, self._cache.num_frames(key), tokens, frames)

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
                cache.write_tokens(key, head(outputs))


def _with_progress(copies: Sequence[Copy], activity: str) -> Iterator[Copy]:
    rows = with_progress([copy.row for copy in copies], activity)
    return (copy for _, copy in zip(rows, copies, strict=True))
