"""What the training loop asks of its input.

The batches of an epoch are planned from the index, the seed and the epoch's number alone. So a run
can resume at any step, and workers agree on every global batch without talking to each other.
"""

import abc
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from tfasr.data._dataset import Split
from tfasr.data._records import verify

Batch = dict[str, Any]


class Position(NamedTuple):
    """The next batch to give, counted from 0."""

    epoch: int = 0
    step: int = 0


class Replica(NamedTuple):
    """Whose part of each global batch to give."""

    number: int = 0
    total: int = 1


class Feed:
    """A running pipeline. Errors in its Python parts come out of `next` as they were raised."""

    def __init__(self, split: Split) -> None:
        self._split = split
        self._errors: list[Exception] = []
        self._iterator: Any = None

    def from_python(self, generate: Callable[[], Iterable[Any]], spec: Any) -> tf.data.Dataset:
        """A dataset that ends, rather than fails inside TensorFlow, if `generate` raises."""
        errors = self._errors

        def guarded() -> Iterator[Any]:
            try:
                yield from generate()
            except Exception as error:
                errors.append(error)

        return tf.data.Dataset.from_generator(guarded, output_signature=spec)

    def start(self, dataset: tf.data.Dataset, *, prefetch: int) -> "Feed":
        """Begins to read ahead. Buffers have fixed sizes, so that memory stays bounded."""
        options = tf.data.Options()
        options.autotune.enabled = False
        options.experimental_optimization.inject_prefetch = False
        options.deterministic = True
        self.spec = dataset.element_spec
        self._iterator = iter(dataset.prefetch(prefetch).with_options(options))
        return self

    def next(self) -> Batch:
        """The next batch."""
        try:
            return dict(next(self._iterator))
        except StopIteration:
            raise self._errors[0] from None
        except tf.errors.OpError:
            verify({row.path: row.offset for row in self._split.rows})
            raise

    def close(self) -> None:
        """Stops the pipeline's threads."""
        self._iterator = None


class Batches(abc.ABC):
    """The batches of one set, epoch after epoch."""

    split: Split

    @abc.abstractmethod
    def steps(self, epoch: int) -> int:
        """The number of batches in an epoch."""

    @abc.abstractmethod
    def feed(self, start: Position, replica: Replica) -> Feed:
        """Starts an endless pipeline at `start`."""


def epochs_from(start: Position) -> Iterator[Position]:
    """`start`, and then the beginning of each later epoch."""
    return itertools.chain([start], map(Position, itertools.count(start.epoch + 1)))
