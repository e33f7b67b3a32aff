"""TensorBoard's event files."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf

from tfasr import _storage as storage


class Events:
    """Writes scalars. Objects cannot be appended to, so for a URL a local file is uploaded anew."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._local = tempfile.TemporaryDirectory() if storage.is_remote(directory) else None
        self._writer = tf.summary.create_file_writer(self._local.name if self._local else directory)

    def write(self, step: int, scalars: Mapping[str, float]) -> None:
        """Stores the values of one step."""
        with self._writer.as_default(step=step):
            for name, value in scalars.items():
                tf.summary.scalar(name, value)
        self._writer.flush()
        if self._local:
            for file in Path(self._local.name).iterdir():
                storage.write(storage.join(self._directory, file.name), file.read_bytes())

    def close(self) -> None:
        """Closes the file."""
        self._writer.close()
        if self._local:
            self._local.cleanup()
