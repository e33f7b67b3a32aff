"""Keeps on disk what the initial model makes of each utterance, so that it runs only once."""

import hashlib
import io
from pathlib import Path

import numpy as np

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr.model_store.files import WEIGHTS, StoredModel

_FORMAT_VERSION = 1
_TOKENS = "heard"


class FrameCache:
    """For each utterance, the frames after `depth` blocks in half precision, and the tokens.

    Files are named by a hash of the samples and of the model's weights. So they still serve after
    transcripts have been corrected, or utterances added.
    """

    def __init__(self, folder: Path, stored: StoredModel, depth: int) -> None:
        self._folder, self.depth = folder, depth
        self._salt = f"{_FORMAT_VERSION} {Path(stored.path_of(WEIGHTS)).name}".encode()

    def key(self, waveform: np.ndarray) -> str:
        """The name of an utterance in the cache."""
        return hashlib.sha256(self._salt + waveform.tobytes()).hexdigest()[:24]

    def has_frames(self, key: str) -> bool:
        """Whether an utterance's frames are stored."""
        return self._path(key, self.depth).exists()

    def has_tokens(self, key: str) -> bool:
        """Whether an utterance's tokens are stored."""
        return self._path(key, _TOKENS).exists()

    def write_frames(self, key: str, frames: np.ndarray) -> None:
        """Stores what `frames` will return."""
        largest = np.finfo(np.float16).max
        self._write(key, self.depth, np.clip(frames, -largest, largest).astype(np.float16))

    def write_tokens(self, key: str, tokens: np.ndarray) -> None:
        """Stores what `tokens` will return."""
        self._write(key, _TOKENS, tokens)

    def num_frames(self, key: str) -> int:
        """The length of `frames`."""
        return len(self._read(key, self.depth))

    def frames(self, key: str) -> np.ndarray:
        """Float32 `[time, width]`."""
        return self._read(key, self.depth).astype(np.float32)

    def tokens(self, key: str) -> np.ndarray:
        """`[2, tokens]`: the classes that the greedy search found, and their frames."""
        return self._read(key, _TOKENS)

    def _write(self, key: str, part: int | str, array: np.ndarray) -> None:
        content = io.BytesIO()
        np.save(content, array)
        storage.write_file(self._path(key, part), content.getvalue())

    def _read(self, key: str, part: int | str) -> np.ndarray:
        path = self._path(key, part)
        try:
            return np.asarray(np.load(path, allow_pickle=False))
        except (OSError, ValueError, EOFError):
            raise InputError(
                f"{path} is missing or damaged. Delete it, and run the same command again."
            ) from None

    def _path(self, key: str, part: int | str) -> Path:
        return self._folder / f"{key}-{part}.npy"
