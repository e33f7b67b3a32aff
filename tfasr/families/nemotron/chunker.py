"""Cuts recordings into Nemotron's chunks, and keeps what its blocks remember of earlier ones.

The network has the frames of all chunks as the rows of one matrix. A layer that looks back puts
its remembered rows in front of those, and picks each chunk's window from them by row numbers that
are made here. So the look-ahead is no part of the network, and each chunk is computed by the same
arithmetic, whatever runs beside it.
"""

import itertools
import math
import queue
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfasr._errors import InputError
from tfasr.families.chunks import Arrays, Chunks, Example, Ran
from tfasr.families.nemotron.architecture import HIDDEN_KEY_COST, Architecture
from tfasr.families.parakeet.architecture import SUBSAMPLING_KERNEL_SIZE

# What each block remembers, and the input that says which of those rows each chunk sees.
MEMORIES = {
    "attention/keys": "attention_windows",
    "attention/values": "attention_windows",
    "convolution/frames": "convolution_windows",
}
_ZERO_ROW = 0  # It stands for the frames before a recording.


class NemotronChunker:
    """A `Chunker` whose network has the inputs that `graph.encode` describes.

    A state has these entries:
        samples: Those that the next chunks need, after pre-emphasis.
        last_sample: The newest, before pre-emphasis.
        num_samples, num_chunks: How many have come, and how many have run.
        is_complete: Whether the recording has ended.
        The names in `MEMORIES`: For each recent chunk, `[blocks, frames, width]`.

    Args:
        look_ahead: In seconds. The longest that the model was trained with is taken, up to this.
    """

    def __init__(self, architecture: Architecture, look_ahead: float | None = None) -> None:
        self._architecture = architecture
        self._size = size = _look_ahead_frames(architecture, look_ahead) + 1
        self.languages = tuple(architecture.prompts)
        self._chunk_samples = size * architecture.hop
        self._past_frames = {
            "attention_windows": architecture.left_context // size * size,
            "convolution_windows": architecture.kernel_size - 1,
        }
        # Fresh memory for the remembered rows would cost each run more than copying them does.
        self._spare_buffers: queue.SimpleQueue[Arrays] = queue.SimpleQueue()
        # The frames that the first chunk needs at the input of each subsampling layer.
        self._needed = [np.arange(size)]
        for _ in range(architecture.subsampling_layers):
            first, last = 2 * self._needed[0][[0, -1]]
            self._needed.insert(0, np.arange(first - SUBSAMPLING_KERNEL_SIZE + 1, last + 1))
        features, shift = self._needed[0], architecture.frame_shift
        self._leading_zeros = architecture.frame_padding[0] - int(features[0]) * shift
        self._window_samples = (len(features) - 1) * shift + architecture.frame_size

    def add(self, state: dict[str, Any], samples: np.ndarray, *, is_last: bool) -> dict[str, Any]:
        state = state or {
            "samples": np.zeros(self._leading_zeros, np.float32),
            "last_sample": np.zeros(1, np.float32),
            "num_samples": 0,
            "num_chunks": 0,
            **dict.fromkeys(MEMORIES, ()),
        }
        raw = np.concatenate([state["last_sample"], samples], dtype=np.float32)
        emphasised = raw[1:] - np.float32(self._architecture.preemphasis) * raw[:-1]
        return state | {
            "samples": np.concatenate([state["samples"], emphasised]),
            "last_sample": raw[-1:].copy(),
            "num_samples": state["num_samples"] + len(samples),
            "is_complete": is_last,
        }

    def ready(self, state: dict[str, Any]) -> int:
        if state["is_complete"]:
            return int(-(-self._lengths(state)[-1] // self._size) - state["num_chunks"])
        return max((len(state["samples"]) - self._window_samples) // self._chunk_samples + 1, 0)

    def example(self) -> dict[str, Example]:
        state = self.add({}, np.zeros(self._window_samples, np.float32), is_last=False)
        examples = {}
        for name, values in self._inputs([Chunks(state, 1, None)], {}).items():
            shape = (-1, values.shape[1]) if name.startswith("past/") else (-1,) * values.ndim
            examples[name] = Example(shape, values)
        return examples

    def run(
        self, batch: Sequence[Chunks], network: Callable[[Arrays], Arrays]
    ) -> tuple[Arrays, list[Ran]]:
        try:
            buffers = self._spare_buffers.get_nowait()
        except queue.Empty:
            buffers = {}
        outputs = network(self._inputs(batch, buffers))
        self._spare_buffers.put(buffers)

        blocks = range(self._architecture.num_layers)
        new = {kind: [outputs.pop(memory_name(n, kind)) for n in blocks] for kind in MEMORIES}
        results, row = [], 0
        for state, count, _ in batch:
            starts = range(row, row + count * self._size, self._size)
            frames_left = self._lengths(state)[-1] - state["num_chunks"] * self._size
            next_state = state | {
                "samples": state["samples"][count * self._chunk_samples :],
                "num_chunks": state["num_chunks"] + count,
                **{kind: self._remembered(kind, state, new[kind], starts) for kind in MEMORIES},
            }
            results.append(Ran(slice(row, min(starts.stop, row + frames_left)), next_state))
            row = starts.stop
        return outputs, results

    def _lengths(self, state: dict[str, Any]) -> list[int]:
        """The frames at the input of each subsampling layer and of the blocks, if no more came."""
        architecture = self._architecture
        lengths = [state["num_samples"] // architecture.frame_shift]
        for _ in range(architecture.subsampling_layers):
            lengths.append(lengths[0] and architecture.halved(lengths[-1]))
        return lengths

    def _remembered(
        self, kind: str, state: dict[str, Any], by_block: list[np.ndarray], starts: range
    ) -> tuple[np.ndarray, ...]:
        """Each chunk has an array of its own, so that the older ones need not be copied."""
        count = -(-self._past_frames[MEMORIES[kind]] // self._size)
        if not count:
            return ()
        new = (np.array([rows[n : n + self._size] for rows in by_block]) for n in starts[-count:])
        return (*state[kind], *new)[-count:]

    def _inputs(self, batch: Sequence[Chunks], buffers: Arrays) -> Arrays:
        """The remembered rows are written into `buffers`, which grow if they must."""
        architecture, size = self._architecture, self._size
        parts = [self._own_inputs(chunks) for chunks in batch]
        inputs = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

        for kind, windows in MEMORIES.items():
            for number, rows in enumerate(self._past_rows(batch, kind, buffers)):
                inputs["past/" + memory_name(number, kind)] = rows
            inputs[windows] = self._windows(batch, kind)

        rows = np.arange(len(inputs["samples"]) * size, dtype=np.int32).reshape(-1, size)
        past, distances = self._past_frames["attention_windows"], architecture.distances()
        columns = distances[0] - (np.arange(size)[:, None] - np.arange(-past, size))
        cells = rows[:, :, None] * len(distances) + columns
        return inputs | {"chunk_rows": rows, "distance_cells": cells.astype(np.int32)}

    def _past_rows(self, batch: Sequence[Chunks], kind: str, buffers: Arrays) -> np.ndarray:
        """Returns `[blocks, rows, width]`: a row of zeros, and each recording's remembered ones."""
        num_blocks, width = self._architecture.num_layers, self._architecture.width
        arrays = [array for chunks in batch for array in chunks.state[kind]]
        shape = num_blocks, 1 + len(arrays) * self._size, width
        if len(buffers.get(kind, ())) < (count := math.prod(shape)):
            buffers[kind] = np.empty(2 * count, np.float32)
        zero_row = np.zeros((num_blocks, 1, width), np.float32)
        return np.concatenate([zero_row, *arrays], axis=1, out=buffers[kind][:count].reshape(shape))

    def _own_inputs(self, chunks: Chunks) -> Arrays:
        """The inputs of one recording that do not depend on its place in the batch."""
        (state, count, language), architecture = chunks, self._architecture
        length = (count - 1) * self._chunk_samples + self._window_samples
        samples = state["samples"][:length]
        samples = np.pad(samples, (0, length - len(samples)))
        windows = np.lib.stride_tricks.sliding_window_view(samples, self._window_samples)
        inputs = {"samples": windows[:: self._chunk_samples]}

        starts = self._size * (state["num_chunks"] + np.arange(count))[:, None]
        *lengths, num_frames = self._lengths(state)
        for layer, length in enumerate(lengths):
            frames = (starts << (architecture.subsampling_layers - layer)) + self._needed[layer]
            inputs[f"is_present_{layer}"] = ((frames >= 0) & (frames < length)).astype(np.float32)
        keys = starts + np.arange(-self._past_frames["attention_windows"], self._size)
        is_present = (keys >= 0) & (keys < num_frames)
        inputs["key_costs"] = np.where(is_present, 0, HIDDEN_KEY_COST).astype(np.float32)
        if architecture.num_prompts:
            prompt = architecture.prompts.get(language or "", architecture.default_prompt)
            inputs["prompts"] = np.full(count * self._size, prompt, np.int32)
        return inputs

    def _windows(self, batch: Sequence[Chunks], kind: str) -> np.ndarray:
        """Returns the `[chunks, past + size]` rows that each chunk sees.

        The rows are one of zeros, each recording's remembered ones, and each recording's new ones.
        """
        size, past = self._size, self._past_frames[MEMORIES[kind]]
        counts = [len(chunks.state[kind]) for chunks in batch] + [
            chunks.num_chunks for chunks in batch
        ]
        bounds = _ZERO_ROW + 1 + size * np.cumsum([0, *counts])
        spans = [np.arange(start, end) for start, end in itertools.pairwise(bounds)]
        windows = []
        for old, new in zip(spans[: len(batch)], spans[len(batch) :], strict=True):
            rows = np.concatenate([np.full(past, _ZERO_ROW), old, new])[len(old) :]
            windows.append(np.lib.stride_tricks.sliding_window_view(rows, past + size)[::size])
        return np.concatenate(windows, dtype=np.int32)


def memory_name(block: int, kind: str) -> str:
    """Returns the name of the output that a block adds to one of its `MEMORIES`."""
    return f"encoder/blocks/{block}/{kind}"


def _look_ahead_frames(architecture: Architecture, seconds: float | None) -> int:
    if seconds is None:
        return architecture.look_aheads[0]
    by_seconds = {
        round(frames * architecture.hop / architecture.sample_rate, 3): frames
        for frames in sorted(architecture.look_aheads)
    }
    if not (fitting := [frames for own, frames in by_seconds.items() if own <= seconds]):
        choices = ", ".join(f"{own:g}" for own in by_seconds)
        raise InputError(f"This model has a look_ahead of {choices} seconds; got {seconds:g}.")
    return fitting[-1]
