"""Losses over whole utterances. Each also makes its own targets, in the input pipeline."""

import abc
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfasr.automata import Automata, Topology, concatenate
from tfasr.automata._phone_graph import pronounce
from tfasr.automata._topology import expand, graph_for
from tfasr.data._dataset import Row
from tfasr.formats._lexicon import Lexicon, Pronunciation, missing_words
from tfasr.ops import ctc_loss, full_sum_loss

AUTOMATA_SPEC = Automata(
    tf.TensorSpec([4, None], tf.int32), tf.TensorSpec([None]), tf.TensorSpec([2, None], tf.int32)
)
CACHED_AUTOMATA = 2048


class Objective(abc.ABC):
    """The loss of one head.

    Attributes:
        spec: The shapes and types of what `targets` returns.
    """

    spec: Any

    def covers(self, row: Row) -> bool:
        """Whether the utterance has what this loss needs."""
        return True

    def reference(self, row: Row) -> list[str]:
        """The words or phones that a greedy search should find; none if they are not known."""
        return []

    @abc.abstractmethod
    def targets(self, rows: Sequence[Row]) -> Any:
        """Arrays for `loss`. Those of rows that are not covered may be anything valid."""

    @abc.abstractmethod
    def loss(
        self, logits: tf.Tensor, lengths: tf.Tensor, targets: Any, *, training: bool
    ) -> tf.Tensor:
        """`[batch]` losses, which are `inf` where there is no path."""

    def check(self) -> None:  # noqa: B027
        """Raises what went wrong in Python code that `loss` called."""


class TextCtc(Objective):
    """CTC over the characters of the transcript."""

    spec = (tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32))

    def __init__(self, topology: Topology) -> None:
        self._topology = topology

    def reference(self, row: Row) -> list[str]:
        return row.text.split()

    def targets(self, rows: Sequence[Row]) -> tuple[np.ndarray, np.ndarray]:
        lengths = np.array([len(row.text) for row in rows], np.int32)
        labels = np.zeros((len(rows), lengths.max()), np.int32)
        for own, row in zip(labels, rows, strict=True):
            own[: len(row.text)] = [self._topology.classes(letter)[0] for letter in row.text]
        return labels, lengths

    def loss(
        self, logits: tf.Tensor, lengths: tf.Tensor, targets: Any, *, training: bool
    ) -> tf.Tensor:
        return ctc_loss(logits, lengths, *targets)


class PhoneCtc(Objective):
    """CTC over the manifest's phones or, where it has none, over all pronunciations at once."""

    spec: Any = AUTOMATA_SPEC

    def __init__(self, topology: Topology, lexicon: Lexicon | None) -> None:
        self.topology, self._lexicon = topology, lexicon or {}
        self._cached = functools.lru_cache(CACHED_AUTOMATA)(self.automaton)

    def covers(self, row: Row) -> bool:
        return row.phones is not None or not missing_words(row.text, self._lexicon)

    def words(self, row: Row) -> tuple[tuple[Pronunciation, ...], ...]:
        """The pronunciations of each word. A manifest's phones count as one word."""
        if row.phones:
            return ((tuple(row.phones),),)
        return tuple(pronounce(row.text, self._lexicon)) if self.covers(row) else ()

    def reference(self, row: Row) -> list[str]:
        return [phone for variants in self.words(row) for phone in variants[0]]

    def automaton(self, words: Sequence[Sequence[Pronunciation]]) -> Automata:
        """The automaton of one utterance."""
        return expand(graph_for(words, self.topology), self.topology).automaton

    def targets(self, rows: Sequence[Row]) -> Automata:
        return concatenate([self._cached(self.words(row)) for row in rows])

    def loss(
        self, logits: tf.Tensor, lengths: tf.Tensor, targets: Any, *, training: bool
    ) -> tf.Tensor:
        return full_sum_loss(tf.nn.log_softmax(logits), lengths, targets)
