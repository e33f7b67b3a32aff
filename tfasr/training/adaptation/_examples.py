"""Utterances as training takes them, and their batches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from tfasr.data.bucketing import batch_sizes
from tfasr.training.adaptation._frame_cache import FrameCache

_MARGIN_FRAMES = 5  # How much earlier or later than the initial model a label may be emitted.
_LEAST_ANCHOR_TOKENS = 2  # One token alone may match by chance.
_LENGTH_JITTER = 0.15


class Example(NamedTuple):
    """One utterance.

    Attributes:
        key: Its name in the cache.
        text: Its transcript, for scoring.
        labels: The classes to train on.
        windows: `[labels, 2]`, the first and the last frame in which each label may be emitted.
    """

    key: str
    num_frames: int
    text: str
    labels: list[int]
    windows: np.ndarray


class Batch(NamedTuple):
    """`frames` is `[batch, time, width]`, and `cells` is as for `joiner_loss`."""

    frames: np.ndarray
    lengths: np.ndarray
    labels: np.ndarray
    label_lengths: np.ndarray
    cells: np.ndarray


def label_windows(
    labels: Sequence[int], found: Sequence[int], found_frames: Sequence[int], num_frames: int
) -> np.ndarray:
    """A label that the initial model got right stays near its frame. Others lie between those."""
    earliest, latest = np.zeros(len(labels), int), np.full(len(labels), num_frames)
    for block in Levenshtein.opcodes(labels, found).as_matching_blocks():
        if block.size >= _LEAST_ANCHOR_TOKENS:
            frames = np.array(found_frames[block.b : block.b + block.size])
            earliest[block.a : block.a + block.size] = frames - _MARGIN_FRAMES
            latest[block.a : block.a + block.size] = frames + _MARGIN_FRAMES
    earliest = np.maximum.accumulate(earliest)
    latest = np.minimum.accumulate(latest[::-1])[::-1]
    return np.stack([earliest, latest], axis=1)


def planned_batches(
    examples: Sequence[Example], most_frames: float, most_rows: float, seed: Sequence[int]
) -> list[list[Example]]:
    """Batches of similar lengths, in a random order. Their number does not depend on `seed`."""
    random = np.random.default_rng(seed)
    lengths = np.array([example.num_frames for example in examples])
    order = np.argsort(lengths * random.uniform(1, 1 + _LENGTH_JITTER, len(lengths)))
    groups = np.split(order, np.cumsum(batch_sizes(lengths, most_rows, most_frames))[:-1])
    return [[examples[k] for k in groups[number]] for number in random.permutation(len(groups))]


def read_batch(examples: Sequence[Example], cache: FrameCache) -> Batch:
    """The examples with their cached frames, padded with zeros."""
    frames = [cache.frames(example.key) for example in examples]
    lengths = np.array([len(rows) for rows in frames], np.int32)
    label_lengths = np.array([len(example.labels) for example in examples], np.int32)
    size, time, most_labels = len(examples), lengths.max(), label_lengths.max()
    batch = Batch(
        np.zeros((size, time, frames[0].shape[1]), np.float32),
        lengths,
        np.zeros((size, most_labels), np.int32),
        label_lengths,
        np.zeros((size, time, most_labels + 1), bool),
    )
    times = np.arange(time)[:, None]
    for row, example in enumerate(examples):
        count = len(example.labels)
        batch.frames[row, : lengths[row]] = frames[row]
        batch.labels[row, :count] = example.labels
        # A path that has emitted u labels is past the start of window u - 1, and not past window u.
        first_frames = np.append(0, example.windows[:, 0])
        last_frames = np.append(example.windows[:, 1], time)
        batch.cells[row, :, : count + 1] = (first_frames <= times) & (times <= last_frames)
    return batch
