"""Batches of single frames, shuffled across utterances and spliced in the graph."""

import math
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tfasr.data._batches import Batch, Batches, Feed, Position, Replica, epochs_from
from tfasr.data._frame_data import FrameSet
from tfasr.data._records import read_at
from tfasr.frontend._context import splice_at

_INDICES = tf.TensorSpec([None], tf.int32)


class FrameBatches(Batches):
    """Loads a random chunk of utterances at a time, and deals its frames out in random order.

    A batch has each stream, with `inputs` spliced. Only batches hold spliced frames, so memory does
    not grow with the context. A chunk's batches are of equal size, at most `batch_size`.
    With a `seed` of None, all epochs are alike.
    """

    def __init__(
        self,
        source: FrameSet,
        *,
        batch_size: int,
        left: int,
        right: int,
        chunk_frames: int,
        seed: int | None,
    ) -> None:
        self.split, self._source, self._seed = source.split, source, seed
        self._batch_size, self._left, self._right = batch_size, left, right
        self._chunks = min(
            max(math.ceil(source.frames.sum() / chunk_frames), 1), len(source.frames)
        )

    def steps(self, epoch: int) -> int:
        return sum(map(self._steps_in, self._chunks_of(epoch)))

    def feed(self, start: Position, replica: Replica) -> Feed:
        size = math.ceil(math.ceil(len(self.split.rows) / self._chunks) / replica.total)

        def planned() -> Iterator[tuple[int, np.ndarray, int]]:
            for epoch, done in epochs_from(start):
                for chunk in self._chunks_of(epoch):
                    if done < (steps := self._steps_in(chunk)):
                        yield 0 if self._seed is None else epoch, chunk, done
                    done = max(done - steps, 0)

        def requests() -> Iterator[Batch]:
            for epoch, chunk, _ in planned():
                own = chunk[replica.number :: replica.total]
                for row in np.pad(own, (0, size - len(own)), constant_values=chunk[0]):
                    path, offset = self.split.rows[row].path, self.split.rows[row].offset
                    seed = [(self._seed or 0) << 32 | epoch, row]
                    yield {"path": path, "offset": offset, "seed": seed}

        feed = Feed(self.split)
        spec = {
            "path": tf.TensorSpec([], tf.string),
            "offset": tf.TensorSpec([], tf.int64),
            "seed": tf.TensorSpec([2], tf.int64),
        }
        chunks = (
            feed.from_python(requests, spec)
            .flat_map(lambda r: read_at(r["path"], r["offset"]).map(lambda x: (x, r["seed"])))
            .map(self._source.load)
            .ragged_batch(size, drop_remainder=True)
            .map(lambda streams: {name: own.values for name, own in streams.items()})
        )
        deals = feed.from_python(
            lambda: (self._deal(*plan, replica) for plan in planned()), (_INDICES,) * 4
        )
        batches = tf.data.Dataset.zip((chunks, deals)).prefetch(1).flat_map(self._batches)
        return feed.start(batches, prefetch=8)

    def _chunks_of(self, epoch: int) -> list[np.ndarray]:
        rows = np.arange(len(self.split.rows))
        if self._seed is not None:
            np.random.default_rng([self._seed, epoch]).shuffle(rows)
        return np.array_split(rows, self._chunks)

    def _steps_in(self, chunk: np.ndarray) -> int:
        return math.ceil(self._source.frames[chunk].sum() / self._batch_size)

    def _deal(self, epoch: int, chunk: np.ndarray, done: int, replica: Replica) -> tuple:
        """This replica's frames in their order, each one's utterance's ends, and batch bounds.

        The order is drawn for the whole chunk. A replica takes from each global batch the frames
        of its own utterances, so replicas read disjoint records.
        """
        lengths = self._source.frames[chunk]
        is_own = np.arange(len(chunk)) % replica.total == replica.number
        order = np.random.default_rng([self._seed or 0, epoch, chunk[0]]).permutation(lengths.sum())
        taken = np.repeat(is_own, lengths)[order]
        utterances = np.repeat(np.arange(len(chunk)), lengths)[order[taken]]
        ends, own_ends = np.cumsum(lengths)[utterances], np.cumsum(lengths * is_own)[utterances]
        steps = self._steps_in(chunk)
        bounds = np.pad(np.cumsum(taken), (1, 0))[np.arange(done, steps + 1) * len(order) // steps]
        return order[taken] - ends + own_ends, own_ends - lengths[utterances], own_ends - 1, bounds

    def _batches(self, streams: Batch, deal: tuple) -> tf.data.Dataset:
        *frames, bounds = deal

        def batch(begin: tf.Tensor, end: tf.Tensor) -> Batch:
            positions, first, last = (values[begin:end] for values in frames)
            inputs = splice_at(
                streams["inputs"], positions, first, last, left=self._left, right=self._right
            )
            others = {k: tf.gather(v, positions) for k, v in streams.items() if k != "inputs"}
            return {"inputs": inputs, **others}

        return tf.data.Dataset.from_tensor_slices((bounds[:-1], bounds[1:])).map(batch)
