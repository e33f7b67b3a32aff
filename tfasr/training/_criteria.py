"""The sequence criteria: full-sum, lattice-free MMI and external losses."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfasr.automata import Automata
from tfasr.automata._denominator import PhoneNgram
from tfasr.automata._topology import expand
from tfasr.config import SequenceConfig
from tfasr.data._dataset import Row
from tfasr.formats._lexicon import Lexicon
from tfasr.models._acoustic import Head
from tfasr.models._layers import sum_over_replicas
from tfasr.ops import forward_backward, full_sum_loss
from tfasr.ops._layers import without_padding
from tfasr.sprint import ExternalError
from tfasr.sprint._bridge import (
    AutomataFunction,
    LossFunction,
    checked_automata,
    checked_loss,
    differentiable,
)
from tfasr.training._objectives import AUTOMATA_SPEC, Objective, PhoneAutomata, Source, Words

_PRIOR_MOMENTUM = 0.98
_LEAST_COUNT = 1e-3


def tags_of(rows: Sequence[Row], config: SequenceConfig) -> list[str]:
    """The names by which an external source knows these utterances."""
    return [config.tag_format.format(id=row.id, speaker=row.speaker) for row in rows]


class ExternalAutomata(Source):
    """Automata from RASR or from a function of the user's."""

    spec = AUTOMATA_SPEC

    def __init__(self, function: AutomataFunction, config: SequenceConfig, classes: int) -> None:
        self._function, self._config, self._classes = function, config, classes

    def targets(self, rows: Sequence[Row]) -> Automata:
        automata = checked_automata(self._function, tags := tags_of(rows, self._config))
        try:  # On no frames the op only checks the automata, and here their tags are known.
            full_sum_loss(tf.zeros([len(rows), 0, self._classes]), [0] * len(rows), automata)
        except tf.errors.InvalidArgumentError as error:
            reason = error.message.split("}} ")[-1].split(" [Op:")[0]
            raise ExternalError(f"The automata for {', '.join(tags)} are wrong: {reason}") from None
        return automata


class WeightedPhoneAutomata(PhoneAutomata):
    """MMI's numerators. They carry the denominator's costs, so each is a part of it."""

    def __init__(
        self, head: Head, lexicon: Lexicon | None, rows: Sequence[Row], config: SequenceConfig
    ) -> None:
        assert head.topology
        super().__init__(head.topology, lexicon, config.silence_probability)
        graphs = (self.graph(self.words(row)) for row in rows if self.covers(row))
        order, histories = config.denominator_order, config.denominator_histories
        self._ngram = PhoneNgram(graphs, self.topology, order, histories)
        self.denominator = expand(self._ngram.graph(), self.topology).automaton

    def automaton(self, words: Words) -> Automata:
        return expand(self._ngram.weighted(self.graph(words)), self.topology).automaton


class FullSum(Objective):
    """-log of the sum over the paths of the source's automata, less that of a denominator's."""

    def __init__(
        self,
        source: Source,
        head: Head,
        config: SequenceConfig,
        denominator: Automata | None = None,
    ) -> None:
        super().__init__(source)
        self._head, self._config, self._denominator = head, config, denominator
        self._has_prior = not (head.topology and head.topology.kind == "ctc")
        self._boost = np.zeros(head.num_classes, np.float32)
        if head.topology and self._has_prior:
            self._boost[0] = math.log(config.silence_boost) / config.score_scale

    def loss(
        self, logits: tf.Tensor, lengths: tf.Tensor, targets: Any, *, training: bool
    ) -> tf.Tensor:
        scores = log_probs = tf.nn.log_softmax(logits)
        options = self.options()
        if self._denominator is None and self._has_prior:
            # Costs under a prior that moves would not compare, so validation does without.
            options["log_prior"] = self._batch_prior(log_probs, lengths) if training else None
            scores += self._boost * training
        loss, occupancies = forward_backward(scores, lengths, targets, **options)
        if self._denominator is not None:
            rivals = full_sum_loss(scores, lengths, self._denominator, **options)
            loss -= tf.where(loss == np.inf, 0.0, rivals)
        return smoothed(loss, log_probs, occupancies, self._config.ce_smoothing)

    def options(self) -> dict[str, Any]:
        """The scales and the prior, as the native ops take them."""
        return {
            "score_scale": self._config.score_scale,
            "transition_scale": self._config.transition_scale,
            "log_prior": self._head.log_prior() if self._has_prior else None,
            "prior_scale": self._config.prior_scale,
        }

    def _batch_prior(self, log_probs: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """The log of this batch's mean posterior, which also enters the head's running average.

        Training on that average oscillates: the network gains by favouring whatever it has lately
        neglected, faster than the average can follow.
        """
        posteriors = without_padding(tf.exp(tf.stop_gradient(log_probs)), lengths)
        counts = sum_over_replicas(tf.reduce_sum(posteriors, axis=[0, 1])) + _LEAST_COUNT
        shares, prior = counts / tf.reduce_sum(counts), self._head.prior
        prior.assign(_PRIOR_MOMENTUM * prior + (1 - _PRIOR_MOMENTUM) * shares)
        return tf.math.log(tf.where(tf.math.is_finite(shares), shares, 1.0))


class _Tags(Source):
    """The tags of a batch, beside the targets of another source if there is one."""

    def __init__(self, config: SequenceConfig, inner: Source | None) -> None:
        self._config, self._inner = config, inner
        self.spec = (tf.TensorSpec([None], tf.string), *([inner.spec] if inner else []))

    def covers(self, row: Row) -> bool:
        return not self._inner or self._inner.covers(row)

    def targets(self, rows: Sequence[Row]) -> tuple[Any, ...]:
        tags = np.array([tag.encode() for tag in tags_of(rows, self._config)])
        return (tags, *([self._inner.targets(rows)] if self._inner else []))


class ExternalLoss(Objective):
    """A loss from RASR or from a function of the user's. `smoothing` supplies occupancies."""

    def __init__(
        self, function: LossFunction, config: SequenceConfig, smoothing: FullSum | None
    ) -> None:
        super().__init__(_Tags(config, smoothing.source if smoothing else None))
        self._function, self._config, self._smoothing = function, config, smoothing
        self._errors: list[Exception] = []

    def loss(
        self, logits: tf.Tensor, lengths: tf.Tensor, targets: Any, *, training: bool
    ) -> tf.Tensor:
        log_probs = tf.nn.log_softmax(logits)
        loss, _ = differentiable(self._call, log_probs, lengths, targets[0])
        if not self._smoothing:
            return loss
        _, occupancies = forward_backward(
            log_probs, lengths, targets[1], **self._smoothing.options()
        )
        return smoothed(loss, log_probs, occupancies, self._config.ce_smoothing)

    def check(self) -> None:
        if self._errors:
            raise self._errors.pop()

    def _call(self, *tensors: tf.Tensor) -> tuple[np.ndarray, np.ndarray]:
        """A failure makes the step NaN, so that it is skipped, and is raised by `check`."""
        scores, lengths, tags = (tensor.numpy() for tensor in tensors)
        loss, signal = np.full(len(tags), np.nan, np.float32), np.zeros_like(scores)
        loss[lengths == 0], used = np.inf, lengths > 0
        try:
            if used.any() and np.isfinite(scores).all():
                names = [tag.decode() for tag in tags[used]]
                loss[used], signal[used] = checked_loss(
                    self._function, scores[used], lengths[used], names
                )
        except Exception as error:
            self._errors.append(error)
        return loss, signal


def smoothed(
    loss: tf.Tensor, log_probs: tf.Tensor, occupancies: tf.Tensor, share: float
) -> tf.Tensor:
    """Mixes in the cross-entropy against `occupancies`. An `inf` loss stays so."""
    if not share:
        return loss
    entropy = -tf.reduce_sum(tf.math.multiply_no_nan(log_probs, occupancies), axis=[1, 2])
    return tf.where(loss == np.inf, loss, (1 - share) * loss + share * entropy)
