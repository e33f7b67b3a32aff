"""Runs the signatures of a LiteRT file for any number of threads."""

import os
import queue
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from tfasr._errors import InputError
from tfasr._logging import quiet_standard_error

# Each interpreter holds its own packed copy of the weights. So a large network has few of them,
# which each use several cores, and a small one has an interpreter for each core.
_LARGE_FILE_BYTES = 50_000_000
_CORES_FOR_A_LARGE_NETWORK = 4

Signatures = dict[str, Any]


class Runner:
    """A pool of interpreters that together use `threads` cores. The file is mapped, not read.

    Attributes:
        runs_at_once: The number of interpreters. Further calls wait.

    Raises:
        InputError: if this LiteRT cannot load the file.
    """

    def __init__(self, path: str, threads: int) -> None:
        self._name = path
        # Later interpreters must find the same file, even if it has been replaced or removed.
        descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        self._path = f"/dev/fd/{descriptor}"
        count = threads
        if Path(path).stat().st_size > _LARGE_FILE_BYTES:
            count = max(threads // _CORES_FOR_A_LARGE_NETWORK, 1)
        self.runs_at_once = count
        self._threads_each = threads // count
        # None stands for an interpreter that is made only when all the others are busy.
        self._idle: queue.LifoQueue[Signatures | None] = queue.LifoQueue()
        for _ in range(count - 1):
            self._idle.put(None)
        with quiet_standard_error():  # LiteRT announces XNNPACK once in each process.
            self._idle.put(self._load())

    def run(self, signature: str, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        """Waits for an idle interpreter, and returns the outputs by name. It releases the GIL."""
        signatures = self._idle.get()
        try:
            signatures = signatures or self._load()
            return dict(signatures[signature](**inputs))
        finally:
            self._idle.put(signatures)

    def _load(self) -> Signatures:
        try:
            interpreter = Interpreter(self._path, num_threads=self._threads_each)
            interpreter.allocate_tensors()
            names = interpreter.get_signature_list()
            return {name: interpreter.get_signature_runner(name) for name in names}
        except (RuntimeError, ValueError) as error:
            raise InputError(f"LiteRT cannot load {self._name}: {str(error).strip()}") from None
