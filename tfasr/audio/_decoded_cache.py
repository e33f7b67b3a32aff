"""Keeps decoded recordings on disk, so that each is decoded once for all of its segments."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import numpy as np

from tfasr._errors import InputError
from tfasr.audio.byte_sources import NoTemporarySpace, Spool
from tfasr.audio.sound import BLOCK_FRAMES, Sound

_MAX_BYTES = 4 << 30


class _Spool(Spool):
    """Decoded recordings, one after another."""

    def add(self, sound: Sound) -> Sound:
        start, frame_bytes = self.size, 4 * sound.channels
        for block in sound.blocks(0):
            self.append(block.tobytes())
        end = self.size

        def blocks(first: int) -> Iterator[np.ndarray]:
            step = frame_bytes * BLOCK_FRAMES // 4
            for offset in range(start + first * frame_bytes, end, step):
                content = self.read_at(offset, min(step, end - offset))
                yield np.frombuffer(content, np.float32).reshape(-1, sound.channels)

        return Sound(sound.rate, sound.channels, (end - start) // frame_bytes, blocks)


class DecodedCache:
    """A thread-safe cache of decoded recordings, which is emptied when it is full."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.clear()

    def clear(self) -> None:
        """Forgets all recordings and all failures."""
        self._spool: _Spool | None = None
        self._entries: dict[object, Sound | str] = {}

    def get(self, key: object, decode: Callable[[], AbstractContextManager[Sound]]) -> Sound:
        """The recording, which can be read from any frame. `decode` opens it if it is new."""
        with self._lock:
            if key not in self._entries:
                self._add(key, decode)
            if isinstance(entry := self._entries[key], str):
                raise InputError(entry)
            return entry

    def _add(self, key: object, decode: Callable[[], AbstractContextManager[Sound]]) -> None:
        if self._spool and self._spool.size > _MAX_BYTES:
            self.clear()
        self._spool = self._spool or _Spool()
        try:
            with decode() as sound:
                self._entries[key] = self._spool.add(sound)
        except NoTemporarySpace:
            self.clear()  # This frees the space, and the recording may be tried again.
            raise
        except InputError as error:
            self._entries[key] = str(error)
