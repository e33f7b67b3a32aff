"""Training an acoustic model on whole utterances, under any objectives."""

import dataclasses
import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfasr._errors import InputError, some_of
from tfasr._storage import PathLike
from tfasr.config import AugmentConfig, RunConfig, TrainConfig
from tfasr.data._batches import Batch
from tfasr.data._dataset import Dataset, Row, Split
from tfasr.data._sequences import SequenceBatches
from tfasr.decoding._scoring import edit_distance
from tfasr.decoding._search import collapse
from tfasr.models._acoustic import AcousticModel
from tfasr.training._loop import Loop, TrainResult
from tfasr.training._objectives import Objective, Source
from tfasr.training._optimizer import AdamW
from tfasr.training._schedules import WarmupDecay, default_epochs
from tfasr.training._task import Measures, Task

_LOG = logging.getLogger(__name__)
_ERROR_RATES = {"text": "wer", "phones": "per"}


class SequenceTask(Task):
    """The cost is the weighted sum of the heads' losses, per utterance."""

    train: SequenceBatches
    dev: SequenceBatches | None

    def __init__(
        self,
        model: AcousticModel,
        objectives: Mapping[str, tuple[Objective, float]],
        dataset: Dataset,
        config: TrainConfig,
        augment: AugmentConfig | None,
        run: RunConfig,
        settings: dict[str, Any],
    ) -> None:
        self.model, self._objectives, self._config, self._run = model, objectives, config, run
        targets = {name: _CoveredTargets(own.source) for name, (own, _) in objectives.items()}
        batches = functools.partial(
            SequenceBatches, frontend=model.frontend, batch_size=config.batch_size, targets=targets
        )
        self.train = batches(
            self._covered(dataset.train),
            augment=augment,
            seed=run.seed,
            sortagrad_epochs=config.sortagrad_epochs,
        )
        self.dev = batches(self._covered(dataset.dev)) if dataset.dev else None
        self.settings = {
            **settings,
            "batch_size": config.batch_size,
            "seed": run.seed,
            "averaging": config.averaging > 0,
        }

    def fit(self, strategy: tf.distribute.Strategy, directory: PathLike) -> TrainResult:
        """Runs the loop."""
        config = self._config
        hours = hours_of(self.train.split, self.model.frontend.config.sample_rate)
        epochs = config.epochs or default_epochs(hours)
        augment = dataclasses.asdict(self.train.augment) if self.train.augment else {}
        self.schedule = {**dataclasses.asdict(config), **augment, "epochs": epochs}
        with strategy.scope():
            optimizer = AdamW(
                [weight.value for weight in self.model.trainable_weights],
                weight_decay=config.weight_decay,
                clip_norm=config.clip_norm,
                average_steps=config.averaging * epochs * self.train.steps(0),
            )
        _LOG.info(
            "Training %s weights on %.2f hours, to epoch %d.",
            f"{self.model.count_params():,}",
            hours,
            epochs,
        )
        schedule = WarmupDecay(epochs, config.learning_rate, config.warmup)
        return Loop(self, optimizer, schedule, self._run, strategy, directory).run()

    def measure(self, batch: Batch, *, training: bool) -> Measures:
        logits, lengths = self.model((batch["features"], batch["lengths"]), training=training)
        present = batch["rows"] >= 0
        losses, impossible = {}, tf.zeros_like(present)
        for name, (objective, _) in self._objectives.items():
            covered, targets = batch[name]
            loss = objective.loss(logits[name], lengths, targets, training=training)
            losses[name] = tf.where(covered & present, loss, 0.0)
            impossible |= losses[name] == np.inf
        used = present & ~impossible
        totals = {name: tf.reduce_sum(tf.where(used, loss, 0.0)) for name, loss in losses.items()}
        cost = tf.add_n([weight * totals[name] for name, (_, weight) in self._objectives.items()])
        sums = {"cost": (cost, _count(used)), "left_out": (_count(impossible), _count(present))}
        split = (self.train if training or not self.dev else self.dev).split
        for name in self._objectives:
            if len(self._objectives) > 1:
                sums[f"{name}_loss"] = totals[name], _count(used & batch[name][0])
            if name in _ERROR_RATES:
                count = functools.partial(self._errors, name, self.model.spellings(name), split)
                paths = tf.argmax(logits[name], axis=-1)
                errors = tf.numpy_function(
                    count, [paths, lengths, batch["rows"]], tf.float32, stateful=False
                )
                sums[_ERROR_RATES[name]] = tuple(tf.unstack(errors, 2))
        return Measures(sums, tf.boolean_mask(batch["rows"], impossible))

    def check(self) -> None:
        for objective, _ in self._objectives.values():
            objective.check()

    def _errors(
        self, name: str, spellings: np.ndarray, split: Split, *batch: np.ndarray
    ) -> np.ndarray:
        """The greedy errors of a batch, times 100, and the length of its references."""
        source, totals = self._objectives[name][0].source, np.zeros(2, np.float32)
        for path, length, row in zip(*batch, strict=True):
            if row >= 0 and source.covers(split.rows[row]):
                reference = source.reference(split.rows[row])
                found = "".join(spellings[collapse(path[:length])]).split()
                totals += 100 * edit_distance(reference, found), len(reference)
        return totals

    def _covered(self, split: Split) -> Split:
        """Drops the utterances that no head can learn from, and names those that one cannot."""
        sources = {name: objective.source for name, (objective, _) in self._objectives.items()}
        for name, source in sources.items():
            missing = [row.id for row in split.rows if not source.covers(row)]
            if len(missing) == len(split.rows):
                raise InputError(
                    f"No utterance has targets for the {name} head. Prepare the data with a "
                    "--lexicon that has its words."
                )
            if missing:
                _LOG.warning(
                    "The %s head cannot learn from %s, for want of pronunciations.",
                    name,
                    some_of(missing),
                )
        rows = [row for row in split.rows if any(o.covers(row) for o in sources.values())]
        return dataclasses.replace(split, rows=rows)


class _CoveredTargets:
    """A source's targets, and `[batch]` booleans that say for which rows they count."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.spec = (tf.TensorSpec([None], tf.bool), source.spec)

    def targets(self, rows: Sequence[Row]) -> tuple[np.ndarray, Any]:
        return np.array(list(map(self._source.covers, rows))), self._source.targets(rows)


def _count(flags: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(flags, tf.float32))


def hours_of(split: Split, sample_rate: int) -> float:
    """The length of a set of audio."""
    return float(split.lengths.sum() / sample_rate / 3600)


def labelled_rows(dataset: Dataset) -> list[Row]:
    """The utterances whose symbols a model must have: train and dev, but never test."""
    return dataset.train.rows + (dataset.dev.rows if dataset.dev else [])


def phones_of(dataset: Dataset) -> tuple[str, ...]:
    """All phones in the lexicon and the manifests."""
    pronunciations = [p for variants in (dataset.lexicon or {}).values() for p in variants]
    strings = [row.phones or () for row in labelled_rows(dataset)]
    return tuple(sorted({phone for phones in (*pronunciations, *strings) for phone in phones}))
