"""Runs the signatures of a LiteRT file for any number of threads."""

import queue
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from tfasr._errors import InputError
from tfasr._logging import quiet_standard_error

# Each interpreter holds its own packed copy of the weights. So a large network has few of them,
# which each use several cores, and a small one has an interpreter for each core.
_LARGE_FILE_BYTES = 50_000_000
_CORES_FOR_A_LARGE_NETWORK = 4

Signatures = dict[str, Any]


class NetworkContent(NamedTuple):
    """A LiteRT file in memory. `name` is for messages."""

    name: str
    content: bytes


# A file that is given by its path is mapped, and must stay as it is while the runner lasts.
# The process would die of SIGBUS if it were copied over, so only scratch files are given so.
NetworkFile = NetworkContent | str


class Runner:
    """A pool of interpreters that together use `threads` cores, and share one copy of the file.

    Attributes:
        runs_at_once: The number of interpreters. Further calls wait.

    Raises:
        InputError: if this LiteRT cannot load the file.
    """

    def __init__(self, file: NetworkFile, threads: int) -> None:
        self._source: dict[str, str | bytes]
        if isinstance(file, NetworkContent):
            self._name, size = file.name, len(file.content)
            self._source = {"model_content": file.content}
        else:
            self._name, size = file, Path(file).stat().st_size
            self._source = {"model_path": file}
        count = threads
        if size > _LARGE_FILE_BYTES:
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
            interpreter = Interpreter(**self._source, num_threads=self._threads_each)
            interpreter.allocate_tensors()
            names = interpreter.get_signature_list()
            return {name: interpreter.get_signature_runner(name) for name in names}
        except (RuntimeError, ValueError) as error:
            raise InputError(f"LiteRT cannot load {self._name}: {str(error).strip()}") from None
