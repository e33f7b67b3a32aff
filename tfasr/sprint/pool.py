"""RASR processes that work in parallel."""

import atexit
import queue
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from tfasr._errors import some_of
from tfasr.automata import Automata, concatenate
from tfasr.automata.automata import single
from tfasr.sprint._options import Options, parse_options
from tfasr.sprint._process import Child, ExternalError


class Pool:
    """Starts children on first use and after a crash. Any number of threads may call it."""

    def __init__(self, options: Options) -> None:
        self._instances = options.instances
        self._options = options
        self._idle: queue.Queue[Child | None] = queue.Queue()
        for _ in range(options.instances):
            self._idle.put(None)

    def automata(self, tags: Sequence[str]) -> Automata:
        """One automaton for each tag."""
        replies = self._ask_all(tags, [{}] * len(tags))
        return concatenate([single(r["states"], r["edges"], r["weights"]) for r in replies])

    def losses(
        self, log_posteriors: np.ndarray, lengths: np.ndarray, tags: Sequence[str], stride: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """`[batch]` losses and a `[batch, time, classes]` error signal.

        An utterance that RASR skips has loss `inf`. With a `stride`, each frame stands for so many
        of RASR's, whose count may then differ by a frame or two. Without, the counts must be equal.
        """
        requests = [
            {"log_posteriors": scores[:length], "stride": stride}
            for scores, length in zip(log_posteriors, lengths, strict=True)
        ]
        losses, signals = np.full(len(tags), np.inf, np.float32), np.zeros_like(log_posteriors)
        for b, reply in enumerate(self._ask_all(tags, requests)):
            if "error_signal" in reply and "loss" in reply:
                losses[b], signals[b, : lengths[b]] = reply["loss"], reply["error_signal"]
        return losses, signals

    def close(self) -> None:
        """Ends the idle children. The pool can be used again."""
        slots = []
        while not self._idle.empty():
            slots.append(self._idle.get())
        for child in slots:
            if child:
                child.close()
            self._idle.put(None)

    def _ask_all(self, tags: Sequence[str], requests: Sequence[dict[str, Any]]) -> list[Any]:
        with ThreadPoolExecutor(self._instances) as threads:
            futures = [
                threads.submit(self._ask, *pair) for pair in zip(tags, requests, strict=True)
            ]
            # After one failure the rest are dropped, or each could take a whole timeout.
            wait(futures, return_when="FIRST_EXCEPTION")
            threads.shutdown(cancel_futures=True)
        try:
            return [future.result() for future in futures]
        except ExternalError as error:
            raise ExternalError(f"{error}\nThe batch was {some_of(tags, 20)}.") from None

    def _ask(self, tag: str, request: dict[str, Any]) -> dict[str, Any]:
        child = self._idle.get()
        try:
            if child and not child.alive:
                child.close()
                child = None
            child = child or Child(self._options)
            return child.ask(tag, **request)
        finally:
            self._idle.put(child)


_POOLS: dict[Options, Pool] = {}
_POOLS_LOCK = threading.Lock()


def pool_for(sprint_opts: Mapping[str, Any], kind: str) -> Pool:
    """The one pool for these options."""
    options = parse_options(sprint_opts, kind)
    with _POOLS_LOCK:
        return _POOLS.setdefault(options, Pool(options))


@atexit.register
def close_pools() -> None:
    """Ends all idle RASR processes. They start again when they are next needed."""
    with _POOLS_LOCK:
        for pool in _POOLS.values():
            pool.close()
