"""What the training loop asks of its input.

The batches of an epoch are planned from the index, the seed and the epoch's number alone. So a run
can resume at any step, and workers agree on every global batch without talking to each other.
"""

import abc
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from tfasr.data.dataset import Split
from tfasr.data.records import verify

Generate = Callable[[], Iterable[Any]]


class Position(NamedTuple):
    """The next batch to give, counted from 0."""

    epoch: int = 0
    step: int = 0


class Replica(NamedTuple):
    """Whose part of each global batch to give."""

    number: int = 0
    total: int = 1


class Batches(abc.ABC):
    """The batches of one set. Each is a named tuple with a method `for_keras`."""

    split: Split

    @abc.abstractmethod
    def steps(self, epoch: int) -> int:
        """The number of batches in an epoch."""

    @abc.abstractmethod
    def plans(self, start: Position, replica: Replica) -> Iterator[Any]:
        """Yields what to read for the rest of one epoch, as arrays that match `plan_spec`."""

    @property
    @abc.abstractmethod
    def plan_spec(self) -> Any:
        """The types and shapes of a plan."""

    @abc.abstractmethod
    def load(self, plans: tf.data.Dataset) -> tf.data.Dataset:
        """Turns plans into batches."""

    def dataset(self, generate: Generate) -> tf.data.Dataset:
        """The batches of some plans. Buffers have fixed sizes, so that memory stays bounded."""
        options = tf.data.Options()
        options.autotune.enabled = False
        options.experimental_optimization.inject_prefetch = False
        options.deterministic = True
        plans = tf.data.Dataset.from_generator(generate, output_signature=self.plan_spec)
        return self.load(plans).with_options(options)

    def feed(self, start: Position, replica: Replica) -> "Feed":
        """Starts an endless pipeline at `start`."""
        return Feed(self, start, replica)


class Feed:
    """A running pipeline. Errors in its Python parts come out of `next` as they were raised."""

    def __init__(self, batches: Batches, start: Position, replica: Replica) -> None:
        errors: list[Exception] = []

        def plans() -> Iterator[Any]:
            try:
                later = map(Position, itertools.count(start.epoch + 1))
                for position in itertools.chain([start], later):
                    yield from batches.plans(position, replica)
            except Exception as error:
                errors.append(error)

        dataset = batches.dataset(plans)
        self.spec, self._split, self._errors = dataset.element_spec, batches.split, errors
        self._iterator: Any = iter(dataset)

    def next(self) -> Any:
        """The next batch."""
        try:
            return next(self._iterator)
        except StopIteration:
            raise self._errors[0] from None
        except tf.errors.OpError:
            verify({row.path: row.offset for row in self._split.rows})
            raise

    def close(self) -> None:
        """Stops the pipeline's threads."""
        self._iterator = None
