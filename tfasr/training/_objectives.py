"""Losses over whole utterances, and the sources of their targets."""

import abc
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfasr.automata import Automata, Topology, concatenate
from tfasr.automata._phone_graph import PhoneGraph, pronounce
from tfasr.automata._topology import expand, graph_for
from tfasr.data._dataset import Row
from tfasr.formats._lexicon import Lexicon, Pronunciation
from tfasr.formats._words import Alphabet
from tfasr.ops import ctc_loss, full_sum_loss

Words = tuple[tuple[Pronunciation, ...], ...]
AUTOMATA_SPEC = Automata(
    tf.TensorSpec([4, None], tf.int32), tf.TensorSpec([None]), tf.TensorSpec([2, None], tf.int32)
)
_CACHED_AUTOMATA = 2048


class Source(abc.ABC):
    """Makes a loss's targets. It runs in the input pipeline, ahead of the step.

    Attributes:
        spec: The shapes and types of what `targets` returns.
    """

    spec: Any

    def covers(self, row: Row) -> bool:
        """Whether there are targets for this utterance."""
        return True

    def reference(self, row: Row) -> list[str]:
        """The words or phones that a greedy search should find; none if they are not known."""
        return []

    @abc.abstractmethod
    def targets(self, rows: Sequence[Row]) -> Any:
        """The arrays of a batch. Those of rows that are not covered may be anything valid."""


class Characters(Source):
    """The characters of the transcript, as padded labels with their lengths."""

    spec = (tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32))

    def __init__(self, topology: Topology) -> None:
        self._topology, self._alphabet = topology, Alphabet(topology.symbols)

    def reference(self, row: Row) -> list[str]:
        return self._alphabet.spell(row.text).split()

    def targets(self, rows: Sequence[Row]) -> tuple[np.ndarray, np.ndarray]:
        texts = [self._alphabet.spell(row.text) for row in rows]
        lengths = np.array(list(map(len, texts)), np.int32)
        labels = np.zeros((len(rows), lengths.max()), np.int32)
        for own, text in zip(labels, texts, strict=True):
            own[: len(text)] = [self._topology.classes(letter)[0] for letter in text]
        return labels, lengths


class PhoneAutomata(Source):
    """Automata of the manifest's phones or, where it has none, of all pronunciations at once."""

    spec = AUTOMATA_SPEC

    def __init__(
        self, topology: Topology, lexicon: Lexicon | None, silence_probability: float = 0.5
    ) -> None:
        self.topology, self._lexicon = topology, lexicon or Lexicon()
        self._silence_probability = silence_probability
        self._cached = functools.lru_cache(_CACHED_AUTOMATA)(self.automaton)

    def covers(self, row: Row) -> bool:
        return bool(row.phones) or not self._lexicon.missing_words(row.text)

    def words(self, row: Row) -> Words:
        """The pronunciations of each word. A manifest's phones count as one word."""
        if row.phones:
            return ((tuple(row.phones),),)
        return tuple(pronounce(row.text, self._lexicon)) if self.covers(row) else ()

    def reference(self, row: Row) -> list[str]:
        return [phone for variants in self.words(row) for phone in variants[0]]

    def graph(self, words: Words) -> PhoneGraph:
        """The phones of one utterance."""
        return graph_for(words, self.topology, self._silence_probability)

    def automaton(self, words: Words) -> Automata:
        """The automaton of one utterance."""
        return expand(self.graph(words), self.topology).automaton

    def targets(self, rows: Sequence[Row]) -> Automata:
        return concatenate([self._cached(self.words(row)) for row in rows])


class Objective(abc.ABC):
    """The loss of one head."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @abc.abstractmethod
    def loss(
        self, logits: tf.Tensor, lengths: tf.Tensor, targets: Any, *, training: bool
    ) -> tf.Tensor:
        """`[batch]` losses, which are `inf` where there is no path."""

    def check(self) -> None:  # noqa: B027
        """Raises what went wrong in Python code that `loss` called."""


class Ctc(Objective):
    """CTC over a string of labels, or over automata that hold several strings."""

    def loss(
        self, logits: tf.Tensor, lengths: tf.Tensor, targets: Any, *, training: bool
    ) -> tf.Tensor:
        if isinstance(targets, Automata):
            return full_sum_loss(tf.nn.log_softmax(logits), lengths, targets)
        return ctc_loss(logits, lengths, *targets)
