"""Batches of single frames, shuffled across utterances and spliced in the graph."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfasr.data.batches import Batches, Position, Replica
from tfasr.data.dataset import Split
from tfasr.data.frame_data import FrameSet, Streams
from tfasr.data.records import read_all
from tfasr.frontend.context import splice_at


class FrameBatch(NamedTuple):
    """`inputs` is spliced `[frames, width]`. `present` is `[frames]`: 1, or 0 for padding."""

    inputs: tf.Tensor
    targets: Streams
    present: tf.Tensor

    def for_keras(self) -> tuple[tf.Tensor, Streams, tf.Tensor]:
        """Keras's `x`, `y` and `sample_weight`."""
        return self.inputs, self.targets, self.present


class _Chunk(NamedTuple):
    """Some utterances, and how their frames are dealt out.

    `positions` has the frames in their order, and `firsts` and `lasts` the ends of each one's
    utterance. Batch `i` takes the positions from `bounds[i]` to `bounds[i + 1]`.
    """

    paths: np.ndarray
    offsets: np.ndarray
    seeds: np.ndarray
    positions: np.ndarray
    firsts: np.ndarray
    lasts: np.ndarray
    bounds: np.ndarray


@dataclass
class FrameBatches(Batches):
    """Loads a random chunk of utterances at a time, and deals its frames out in random order.

    Only batches hold spliced frames, so memory does not grow with the context. A chunk's batches
    are of equal size, at most `batch_size`.

    Attributes:
        seed: With None, all epochs are alike.
        fixed_shapes: Pad to a multiple of an eighth of `batch_size`, so that XLA sees few shapes.
    """

    source: FrameSet
    batch_size: int
    left: int
    right: int
    chunk_frames: int
    seed: int | None
    fixed_shapes: bool = False

    def __post_init__(self) -> None:
        self.split: Split = self.source.split

    def steps(self, epoch: int) -> int:
        return sum(map(self._steps_in, self._chunks_of(epoch)))

    @property
    def plan_spec(self) -> _Chunk:
        records = tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.int64)
        indices = [tf.TensorSpec([None], tf.int32)] * 4
        return _Chunk(*records, tf.TensorSpec([None, 2], tf.int64), *indices)

    def plans(self, start: Position, replica: Replica) -> Iterator[_Chunk]:
        epoch, done = start
        for chunk in self._chunks_of(epoch):
            if done < (steps := self._steps_in(chunk)):
                yield self._deal(0 if self.seed is None else epoch, chunk, done, replica)
            done = max(done - steps, 0)

    def load(self, plans: tf.data.Dataset) -> tf.data.Dataset:
        return plans.flat_map(self._read).prefetch(1).flat_map(self._batches).prefetch(8)

    def _chunks_of(self, epoch: int) -> list[np.ndarray]:
        frames, rows = self.source.frames, np.arange(len(self.split.rows))
        if self.seed is not None:
            np.random.default_rng([self.seed, epoch]).shuffle(rows)
        count = min(max(math.ceil(frames.sum() / self.chunk_frames), 1), len(frames))
        return np.array_split(rows, count)

    def _steps_in(self, chunk: np.ndarray) -> int:
        return math.ceil(self.source.frames[chunk].sum() / self.batch_size)

    def _deal(self, epoch: int, chunk: np.ndarray, done: int, replica: Replica) -> _Chunk:
        """The order is drawn for the whole chunk. A replica takes from each global batch the frames
        of its share of the utterances, so replicas read disjoint records."""
        lengths = self.source.frames[chunk]
        is_local = np.arange(len(chunk)) % replica.total == replica.number
        order = np.random.default_rng([self.seed or 0, epoch, chunk[0]]).permutation(lengths.sum())
        taken = np.repeat(is_local, lengths)[order]
        utterances = np.repeat(np.arange(len(chunk)), lengths)[order[taken]]
        ends, local_ends = np.cumsum(lengths)[utterances], np.cumsum(lengths * is_local)[utterances]
        steps = self._steps_in(chunk)
        read = chunk[is_local] if is_local.any() else chunk[:1]
        return _Chunk(
            np.array([self.split.rows[row].path.encode() for row in read]),
            np.array([self.split.rows[row].offset for row in read]),
            np.array([[(self.seed or 0) << 32 | epoch, row] for row in read]),
            order[taken] - ends + local_ends,
            local_ends - lengths[utterances],
            local_ends - 1,
            np.pad(np.cumsum(taken), (1, 0))[np.arange(done, steps + 1) * len(order) // steps],
        )

    def _read(self, chunk: _Chunk) -> tf.data.Dataset:
        seeds = tf.data.Dataset.from_tensor_slices(chunk.seeds)
        return (
            tf.data.Dataset.zip((read_all(chunk.paths, chunk.offsets), seeds))
            .map(self.source.load)
            .ragged_batch(tf.size(chunk.offsets, tf.int64))
            .map(lambda streams: (chunk, {name: ragged.values for name, ragged in streams.items()}))
        )

    def _batches(self, chunk: _Chunk, streams: Streams) -> tf.data.Dataset:
        unit = math.ceil(self.batch_size / 8) if self.fixed_shapes else 1

        def batch(begin: tf.Tensor, end: tf.Tensor) -> FrameBatch:
            padding = [[0, (begin - end) % unit]]
            positions, firsts, lasts = (
                tf.pad(values[begin:end], padding)
                for values in (chunk.positions, chunk.firsts, chunk.lasts)
            )
            inputs = splice_at(
                streams["inputs"], positions, firsts, lasts, left=self.left, right=self.right
            )
            targets = {k: tf.gather(v, positions) for k, v in streams.items() if k != "inputs"}
            return FrameBatch(inputs, targets, tf.pad(tf.ones([end - begin]), padding))

        return tf.data.Dataset.from_tensor_slices((chunk.bounds[:-1], chunk.bounds[1:])).map(batch)
