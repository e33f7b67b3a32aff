"""Runs an encoder's frozen layers once for each utterance, and keeps their outputs on disk."""

import dataclasses
import functools
import logging
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfasr import _storage as storage
from tfasr._storage import PathLike
from tfasr.audio.planning import Plan, plan_windows
from tfasr.config import FrontendConfig
from tfasr.data.dataset import Split, read_waveform
from tfasr.data.description import Row
from tfasr.data.records import Record
from tfasr.data.remote_records import note_record_file
from tfasr.data.sequences import SequenceBatches
from tfasr.data.shards import Entry, Loaded, Shard
from tfasr.frontend.frontend import FrozenFrontend
from tfasr.models import SpeechModel
from tfasr.training.dependencies import weights_digest

_LOG = logging.getLogger(__name__)

_UTTERANCES_IN_A_SHARD = 200
_TIMED_SECONDS, _TIMED_UTTERANCES_ON_A_GPU = 5, 8
_FORWARD_PASSES_IN_A_STEP = 3


class FrozenCache:
    """The outputs of `count` layers, in `frozen/` of a run's directory. Each worker has its own."""

    def __init__(
        self, model: SpeechModel, count: int, directory: PathLike, strategy: tf.distribute.Strategy
    ) -> None:
        self._model, self._count = model, count
        worker = getattr(strategy, "cluster_resolver", None)
        name = f"frozen_{worker.task_type}{worker.task_id}" if worker else "frozen"
        self._folder = storage.join(directory, name)
        frozen = weights_digest(model.encoder.non_trainable_weights)
        self._settings = f"{count} {frozen} {model.frontend.describe()}"
        signature = [tf.TensorSpec([None, *model.frontend.signal_shape]), tf.TensorSpec([None])]
        self._run = tf.function(self._outputs, input_signature=signature, autograph=False)

    def batches(self, source: SequenceBatches, name: str) -> SequenceBatches:
        """The same utterances, from the cache. What it lacks is computed first."""
        note_record_file(self._folder)
        split, rows = source.split, list[Row]()
        with storage.locked(self._folder), split.in_use():
            for first in range(0, len(split.rows), _UTTERANCES_IN_A_SHARD):
                stem = storage.join(self._folder, f"{name}-{first // _UTTERANCES_IN_A_SHARD:05}")
                entries = [
                    Entry(
                        row.id, row.speaker, split.digest, functools.partial(self._load, split, row)
                    )
                    for row in split.rows[first : first + _UTTERANCES_IN_A_SHARD]
                ]
                shard = Shard(stem, entries, self._settings, may_skip=False, per_speaker=False)
                if not shard.finished_index():
                    shard.write()
                index = storage.read_document("shard index", f"{stem}.json")
                rows += [
                    Row._make([*columns, f"{stem}.tfrecord"]) for columns in index["utterances"]
                ]
        frontend = FrozenFrontend(
            FrontendConfig(normalization="none"),
            width=self._run.get_concrete_function().structured_outputs.shape[1],
            frame_seconds=self._model.frame_seconds,
        )
        cached = dataclasses.replace(split, rows=rows)
        return dataclasses.replace(source, split=cached, frontend=frontend)

    def _load(self, split: Split, row: Row) -> Loaded:
        model = self._model
        signal = read_waveform(row, model.frontend.signal_shape)
        mean = np.array(split.speaker_means.get(row.speaker, [0]), np.float32)
        plan = Plan(model.encoder.window_seconds)
        windows = plan_windows([signal], model.frontend.rate, model.hop, plan)
        frames = np.concatenate([self._run(samples, mean)[kept] for samples, _, kept in windows])
        phones = None if row.phones is None else tuple(row.phones)
        return Loaded(Record(row.id, row.speaker, row.text, phones, frames.ravel()), {})

    def _outputs(self, signal: tf.Tensor, mean: tf.Tensor) -> tf.Tensor:
        frontend = self._model.frontend
        features = frontend(signal, mean if frontend.config.normalization == "speaker" else None)
        frames, lengths = self._model.encoder.below(
            self._count, features[None], tf.shape(features)[:1]
        )
        return tf.cast(frames[0, : lengths[0]], tf.float32)


def announce_time(model: SpeechModel, frozen: int, train: SequenceBatches, epochs: int) -> None:
    """Logs an estimate, from the time of the model's two parts on a few seconds of zeros."""
    frontend = model.frontend
    count = _TIMED_UTTERANCES_ON_A_GPU if tf.config.get_visible_devices("GPU") else 1
    steps = _TIMED_SECONDS * frontend.rate // frontend.geometry[1]
    inputs = tf.zeros([count, steps, *frontend.frame_shape]), tf.fill([count], steps)
    once = 0.0
    if frozen:
        inputs, once = _timed(lambda pair: model.encoder.below(frozen, *pair), inputs)
    _, each_epoch = _timed(lambda pair: model(pair, skip=frozen), inputs)
    scale = train.split.lengths.sum() / frontend.rate / (count * _TIMED_SECONDS) / 60
    minutes = scale * (once + _FORWARD_PASSES_IN_A_STEP * epochs * each_epoch)
    total = f"{minutes / 60:.1f} hours" if minutes > 90 else f"{max(round(minutes), 1)} min"
    part = f", of which the frozen layers take {max(round(scale * once), 1)} min" * bool(frozen)
    _LOG.info("Fine-tuning will take about %s in all%s.", total, part)


def _timed(function: Callable[[Any], Any], inputs: Any) -> tuple[Any, float]:
    traced, times = tf.function(function, autograph=False), []
    for _ in range(3):
        start = time.perf_counter()
        outputs = tf.nest.map_structure(lambda tensor: tensor.numpy(), traced(inputs))
        times.append(time.perf_counter() - start)
    return tf.nest.map_structure(tf.constant, outputs), min(times)
