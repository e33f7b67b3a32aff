"""Runs the waiting chunks of all threads together, so that the weights are read once for all."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np

from tfasr.decoding.pieces import Outputs
from tfasr.families.chunks import MOST_CHUNKS_IN_A_RUN, Arrays, Chunker, Chunks
from tfasr.inference.engine import Feed, State, concatenated
from tfasr.model_store.compiled import output_name
from tfasr.model_store.info import ModelInfo

# Calls are stacked only if they wait here, so a caller that rations them should let many through.
CALLS_AT_ONCE = 256
# A long recording leaves room in each run for live ones.
_MOST_CHUNKS_OF_ONE_RECORDING = MOST_CHUNKS_IN_A_RUN // 2


@dataclass(eq=False)
class _Job:
    chunks: Chunks
    result: Future[tuple[Outputs, State]] = field(default_factory=Future)


class StackedStreams:
    """`Engine.advance` for a network that takes chunks. Any number of threads may call it.

    No chunk waits for company. A caller that finds the network idle runs it at once, on the chunks
    that have gathered during the run before. So runs grow with the load.

    Args:
        network: Maps the chunker's inputs to outputs, among which are those of the heads.
        runs_at_once: How many threads may be inside `network`.
    """

    def __init__(
        self,
        chunker: Chunker,
        network: Callable[[Arrays], Arrays],
        model: ModelInfo,
        runs_at_once: int,
    ) -> None:
        self._chunker = chunker
        self._network = network
        self._output_names = {name: output_name(n) for n, name in enumerate(model.heads)}
        self._no_frames = {
            name: np.zeros((0, head.output_width), np.float32) for name, head in model.heads.items()
        }
        self._changed = threading.Condition()
        self._free_runs = runs_at_once
        self._waiting: list[_Job] = []

    def advance(self, feeds: Sequence[Feed]) -> list[tuple[Outputs, State]]:
        """Returns each recording's new frames and its next state."""
        chunker = self._chunker
        states = [chunker.add(feed.state, feed.samples, is_last=feed.is_last) for feed in feeds]
        parts = [[self._no_frames] for _ in feeds]
        while jobs := {
            number: _Job(Chunks(state, count, feeds[number].language))
            for number, state in enumerate(states)
            if (count := min(chunker.ready(state), _MOST_CHUNKS_OF_ONE_RECORDING))
        }:
            self._complete(list(jobs.values()))
            for number, job in jobs.items():
                outputs, states[number] = job.result.result()
                parts[number].append(outputs)
        return list(zip(map(concatenated, parts), states, strict=True))

    def _complete(self, jobs: list[_Job]) -> None:
        """Returns once this thread or another has run the jobs."""
        with self._changed:
            self._waiting += jobs
        while batch := self._next_batch(jobs):
            try:
                self._run(batch)
            finally:
                with self._changed:
                    # If this thread is interrupted, another one runs the batch.
                    self._waiting[:0] = [job for job in batch if not job.result.done()]
                    self._free_runs += 1
                    self._changed.notify_all()

    def _next_batch(self, own: list[_Job]) -> list[_Job]:
        """Waits until the caller's jobs are done, or until it may run a batch, which it gets.

        The oldest job always runs, so that none starves. Then short ones pass long ones.
        """
        with self._changed:
            while not all(job.result.done() for job in own):
                if self._free_runs and any(job in self._waiting for job in own):
                    oldest, *others = self._waiting
                    batch, room = [], MOST_CHUNKS_IN_A_RUN
                    for job in [oldest, *sorted(others, key=lambda job: job.chunks.num_chunks)]:
                        if (room := room - job.chunks.num_chunks) >= 0:
                            batch.append(job)
                            self._waiting.remove(job)
                    self._free_runs -= 1
                    return batch
                self._changed.wait()
        return []

    def _run(self, batch: list[_Job]) -> None:
        try:
            outputs, results = self._chunker.run([job.chunks for job in batch], self._network)
        except Exception as error:
            for job in batch:
                job.result.set_exception(error)
            return
        for job, (rows, state) in zip(batch, results, strict=True):
            frames = {head: outputs[name][rows] for head, name in self._output_names.items()}
            job.result.set_result((frames, state))
