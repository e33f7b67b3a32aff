"""Keeps the outputs of an encoder's frozen blocks on disk, in half precision."""

import hashlib
import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tfasr import _storage as storage
from tfasr.model_store.files import WEIGHTS, StoredModel

_FORMAT_VERSION = 1


class FrameCache:
    """One file for each utterance and depth, named by a hash of the samples and the weights."""

    def __init__(self, folder: Path, stored: StoredModel) -> None:
        self._folder = folder
        self._salt = f"{_FORMAT_VERSION} {Path(stored.path_of(WEIGHTS)).name}".encode()

    def key(self, waveform: np.ndarray) -> str:
        return hashlib.sha256(self._salt + waveform.tobytes()).hexdigest()[:24]

    def has(self, key: str, depth: int) -> bool:
        return self._path(key, depth).exists()

    def write(self, key: str, frames_by_depth: Mapping[int, np.ndarray]) -> None:
        for depth, frames in frames_by_depth.items():
            content = io.BytesIO()
            np.save(content, frames.astype(np.float16))
            storage.write(self._path(key, depth), content.getvalue())

    def read(self, key: str, depth: int) -> np.ndarray:
        return np.load(self._path(key, depth)).astype(np.float32)

    def _path(self, key: str, depth: int) -> Path:
        return self._folder / f"{key}-{depth}.npy"
