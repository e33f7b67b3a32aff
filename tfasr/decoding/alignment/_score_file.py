"""Keeps the scores of a long recording on disk, so that memory does not grow with them."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from tfasr._errors import InputError

_MOST_BYTES_IN_MEMORY = 1 << 24
_BYTES_PER_SCORE = 4
_LEAST_SCORE = -1e4


class ScoreFile:
    """`[time, classes]` log scores. Get one from `stored_scores`."""

    def __init__(self, file: IO[bytes], num_frames: int, num_classes: int) -> None:
        self._file = file
        self._num_classes = num_classes
        self.num_frames = num_frames

    def read(self, frames: range) -> np.ndarray:
        """The scores of consecutive frames."""
        frame_bytes = _BYTES_PER_SCORE * self._num_classes
        self._file.seek(frame_bytes * frames.start)
        content = self._file.read(frame_bytes * len(frames))
        return np.frombuffer(content, np.float32).reshape(-1, self._num_classes)


@contextmanager
def stored_scores(blocks: Iterable[np.ndarray], num_classes: int) -> Iterator[ScoreFile]:
    """Stores consecutive `[time, classes]` blocks until the `with` block ends."""
    with tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY) as file:
        num_frames = 0
        for block in blocks:
            scores = np.maximum(block, _LEAST_SCORE).astype(np.float32)
            if not np.isfinite(scores).all():
                raise InputError("The model's scores are not finite. Its weights may be damaged.")
            try:
                file.write(scores.tobytes())
                file.flush()
            except OSError as error:
                raise InputError(
                    f"The scores cannot be kept in {tempfile.gettempdir()}: {error.strerror}. "
                    "Set TMPDIR to a folder with more room."
                ) from None
            num_frames += len(scores)
        yield ScoreFile(file, num_frames, num_classes)
