"""What the beam searches in plain TensorFlow share.

A token is the best path so far to one place in a graph. A set of tokens is a named tuple of vectors
with a row for each, so that one op does a step of the search for all of them.
"""

from typing import Any, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

Rows = TypeVar("Rows", bound=tuple)

NO_WORD = -1
SCORE_LIMIT = 1e4
_LOWER_BITS = 32
# A SavedModel's graph, with all its constants, must stay under protobuf's limit of 2 GB.
_MOST_CONSTANT_BYTES = 1 << 30


class History(NamedTuple):
    """The words on all paths, numbered as they are added. Each points to the word before it."""

    parts: tf.TensorArray
    count: tf.Tensor

    @classmethod
    def empty(cls) -> "History":
        """A history without words."""
        parts = tf.TensorArray(
            tf.int32, 0, dynamic_size=True, infer_shape=False, element_shape=[None, 2]
        )
        return cls(parts, tf.constant(0))

    @classmethod
    def shapes(cls) -> "History":
        """The shapes that a loop must allow for a history."""
        return cls(tf.TensorShape(None), tf.TensorShape([]))

    def extended(self, labels: tf.Tensor, previous: tf.Tensor) -> tuple["History", tf.Tensor]:
        """Adds words that follow the words numbered `previous`. Also returns their numbers."""
        parts = self.parts.write(self.parts.size(), tf.stack([labels, previous], axis=1))
        count = self.count + tf.size(labels)
        return History(parts, count), tf.range(self.count, count)

    def extended_where(
        self, is_new: tf.Tensor, labels: tf.Tensor, previous: tf.Tensor
    ) -> tuple["History", tf.Tensor]:
        """Adds a word to each row in `is_new`. The other rows keep their `previous` word."""
        rows = tf.where(is_new)
        history, words = self.extended(tf.gather_nd(labels, rows), tf.gather_nd(previous, rows))
        return history, tf.tensor_scatter_nd_update(previous, rows, words)

    def labels(self, last_word: tf.Tensor) -> tf.Tensor:
        """The labels of the path that ends in a word, or in `NO_WORD`."""
        words = self.parts.write(self.parts.size(), tf.zeros([0, 2], tf.int32)).concat()
        no_labels = tf.TensorArray(tf.int32, 0, dynamic_size=True, element_shape=[])
        _, labels = tf.while_loop(
            lambda word, _: tf.not_equal(word, NO_WORD),
            lambda word, labels: (words[word, 1], labels.write(labels.size(), words[word, 0])),
            (last_word, no_labels),
        )
        return labels.stack()[::-1]


def as_tensors(tables: Rows) -> Rows:
    """NumPy arrays as constants or, if they are too large for a SavedModel's graph, variables."""
    if sum(array.nbytes for array in tables) <= _MOST_CONSTANT_BYTES:
        return type(tables)(*map(tf.constant, tables))
    return type(tables)(*(tf.Variable(array, trainable=False) for array in tables))


def finite(scores: tf.Tensor) -> tf.Tensor:
    """The scores within `SCORE_LIMIT` of 0. A NaN gets the lowest."""
    return tf.where(scores > -SCORE_LIMIT, tf.minimum(scores, SCORE_LIMIT), -SCORE_LIMIT)


def rows_where(condition: tf.Tensor) -> tf.Tensor:
    """The places at which a vector is true."""
    return tf.reshape(tf.where(condition), [-1])


def taken(tokens: Rows, rows: tf.Tensor) -> Rows:
    """The tokens in these rows."""
    return type(tokens)(*(tf.gather(column, rows) for column in tokens))


def joined(*sets: Rows) -> Rows:
    """All tokens of several sets."""
    return type(sets[0])(*(tf.concat(columns, axis=0) for columns in zip(*sets, strict=True)))


def any_number_of(tokens: Any) -> Any:
    """The shapes that a loop must allow for a set of tokens."""
    return type(tokens)(*(tf.TensorShape([None]) for _ in tokens))


def ranges(starts: tf.Tensor, ends: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """All numbers from each start to before its end, and for each the row of its range."""
    # Each number carries its row in its upper bits, so that one op gives both.
    offsets = tf.range(tf.size(ends, tf.int64)) * (1 << _LOWER_BITS)
    _, packed = tf.raw_ops.RaggedRange(
        starts=offsets + tf.cast(starts, tf.int64),
        limits=offsets + tf.cast(ends, tf.int64),
        deltas=1,
    )
    numbers = tf.bitwise.bitwise_and(packed, (1 << _LOWER_BITS) - 1)
    return tf.cast(numbers, tf.int32), tf.cast(
        tf.bitwise.right_shift(packed, _LOWER_BITS), tf.int32
    )


def best_rows(keys: tf.Tensor, costs: tf.Tensor, cutoff: tf.Tensor) -> tf.Tensor:
    """For each distinct key, the first of its rows with the least cost, if that is in the beam."""
    rows = rows_where(costs <= cutoff)
    distinct, groups = tf.unique(tf.gather(keys, rows))
    costs = tf.gather(costs, rows)
    least = tf.math.unsorted_segment_min(costs, groups, tf.size(distinct))
    winners = tf.where(costs <= tf.gather(least, groups), rows, tf.int64.max)
    return tf.math.unsorted_segment_min(winners, groups, tf.size(distinct))


def nth_least(costs: tf.Tensor, place: int) -> tf.Tensor:
    """The cost that would stand at `place` if they were sorted; infinite if there are too few."""
    place = min(place, tf.int32.max)
    return tf.cond(
        tf.size(costs) > place,
        lambda: tf.raw_ops.NthElement(input=costs, n=place),
        lambda: np.inf,
    )
