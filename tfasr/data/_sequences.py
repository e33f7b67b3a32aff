"""Batches of whole utterances, with features and augmentation computed in the graph."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from tfasr.config import AugmentConfig
from tfasr.data._batches import Batch, Batches, Feed, Position, Replica, epochs_from
from tfasr.data._dataset import Row, Split
from tfasr.data._records import parse_waveform, read_at
from tfasr.frontend import change_speed, spec_augment
from tfasr.frontend._frontend import Frontend

_LENGTH_JITTER = 0.1  # Utterances within about this share of each other's length share batches.


class Targets(Protocol):
    """Makes what a loss needs for a batch. It runs in the pipeline, ahead of the step."""

    spec: Any

    def targets(self, rows: Sequence[Row]) -> Any:
        """Arrays that match `spec`."""


@dataclass
class SequenceBatches(Batches):
    """Batches of utterances of similar length.

    A batch has `features` `[batch, time, dim]`, `lengths`, `rows` (positions in the split) and one
    entry for each of `targets`. Fillers, which complete the last batch, have row -1 and length 0.

    Attributes:
        seed: Of the order and the augmentation. With None, each epoch goes from short to long.
        sortagrad_epochs: How many epochs do so in any case; -1 for all.
    """

    split: Split
    frontend: Frontend
    batch_size: int
    targets: Mapping[str, Targets] = field(default_factory=dict)
    augment: AugmentConfig | None = None
    seed: int | None = None
    sortagrad_epochs: int = 0

    def steps(self, epoch: int) -> int:
        return math.ceil(len(self.split.rows) / self.batch_size)

    def plan(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """The `[steps, batch_size]` rows of an epoch, and each utterance's speed in it."""
        random = np.random.default_rng([self.seed or 0, epoch])
        count, steps = len(self.split.rows), self.steps(epoch)
        spread = self.augment.speed_range if self.augment else 0
        speeds = np.round(random.uniform(1 - spread, 1 + spread, count), 2)
        lengths = self.split.lengths / speeds
        in_order = self.seed is None or self.sortagrad_epochs < 0 or epoch < self.sortagrad_epochs
        if not in_order:
            lengths = lengths * random.uniform(1, 1 + _LENGTH_JITTER, count)
        rows = np.full(steps * self.batch_size, -1)
        rows[:count] = np.argsort(lengths, kind="stable")
        batches = rows.reshape(steps, self.batch_size)
        return batches if in_order else random.permutation(batches), speeds

    def feed(self, start: Position, replica: Replica) -> Feed:
        size = math.ceil(self.batch_size / replica.total)

        def planned() -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
            for epoch, step in epochs_from(start):
                batches, speeds = self.plan(epoch)
                for batch in batches[step:]:
                    own = batch[replica.number :: replica.total]
                    own = np.pad(own, (0, size - len(own)), constant_values=-1)
                    read = np.where(own < 0, batch[0], own)
                    yield epoch, own, read, speeds[read]

        def requests() -> Iterator[Batch]:
            return (self._requests(*plan) for plan in planned())

        def targets() -> Iterator[Batch]:
            for _, own, read, _ in planned():
                rows = [self.split.rows[i] for i in read]
                made = {name: source.targets(rows) for name, source in self.targets.items()}
                yield {"rows": own, **made}

        feed = Feed(self.split)
        inputs = (
            feed.from_python(requests, self._request_spec())
            .unbatch()
            .flat_map(lambda r: read_at(r["path"], r["offset"]).map(lambda record: (r, record)))
            .map(self._features)
            .padded_batch(size, drop_remainder=True)
        )
        spec = {name: source.spec for name, source in self.targets.items()}
        made = feed.from_python(targets, {"rows": tf.TensorSpec([None], tf.int32), **spec})
        batches = tf.data.Dataset.zip((inputs.prefetch(2), made)).map(lambda a, b: {**a, **b})
        return feed.start(batches, prefetch=2)

    @property
    def _by_speaker(self) -> bool:
        return self.frontend.config.normalization == "speaker"

    def _request_spec(self) -> Batch:
        return {
            "path": tf.TensorSpec([None], tf.string),
            "offset": tf.TensorSpec([None], tf.int64),
            "filler": tf.TensorSpec([None], tf.bool),
            "speed": tf.TensorSpec([None]),
            "seed": tf.TensorSpec([None, 2], tf.int64),
            # TensorFlow 2.16 can crash in unbatching an empty tensor.
            **({"mean": tf.TensorSpec([None, None])} if self._by_speaker else {}),
        }

    def _requests(self, epoch: int, own: np.ndarray, read: np.ndarray, speeds: np.ndarray) -> Batch:
        rows = [self.split.rows[i] for i in read]
        requests = {
            "path": np.array([row.path.encode() for row in rows]),
            "offset": np.array([row.offset for row in rows]),
            "filler": own < 0,
            "speed": speeds,
            "seed": np.array([[(self.seed or 0) << 32 | epoch, i] for i in read]),
        }
        if self._by_speaker:
            requests["mean"] = np.array([self.split.speaker_means[row.speaker] for row in rows])
        return requests

    def _features(self, request: Batch, record: tf.Tensor) -> Batch:
        waveform = parse_waveform(record)
        if self.augment and self.augment.speed_range:
            waveform = change_speed(waveform, request["speed"])
        frames = self.frontend(waveform, request.get("mean"))
        if self.augment:
            frames = spec_augment(frames, self.augment, seed=request["seed"])
        return {
            "features": tf.ensure_shape(frames, [None, self.frontend.dim]),
            "lengths": tf.where(request["filler"], 0, tf.shape(frames)[0]),
        }
