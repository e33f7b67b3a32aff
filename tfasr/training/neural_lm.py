"""Trains the neural language model that rescores a search."""

import dataclasses
import logging
import math
from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

from tfasr import _storage as storage
from tfasr._errors import Interrupted
from tfasr._frameworks import keep_freed_memory
from tfasr._storage import PathLike
from tfasr.config import NeuralLmConfig
from tfasr.lm.word_stream import WordStream
from tfasr.models.model import precision
from tfasr.models.neural_lm import LstmLanguageModel
from tfasr.models.weight_names import assign_all, named_weights
from tfasr.training import checkpoints
from tfasr.training._optimizer import AdamW
from tfasr.training._reporting import Reporter
from tfasr.training._stopping import STOPPED, StopRequest
from tfasr.training.checkpoints import Checkpoint, Progress
from tfasr.training.dependencies import Dependencies
from tfasr.training.schedules import WarmupDecay

_LOG = logging.getLogger(__name__)
_WINDOW_WORDS = 32
_MOST_WINDOWS_IN_A_STEP = 128
_LEAST_STEPS_IN_AN_EPOCH = 100
_SAMPLES = 512
_SAMPLING_EXPONENT = 0.75
_LEARNING_RATE = 0.005
_WARMUP = 0.05
_WEIGHT_DECAY = 0.1
_STEPS_BETWEEN_CHECKPOINTS = 500

# The windows, the sampled words, and how often each of those is drawn on average.
_Batch = tuple[np.ndarray, np.ndarray, np.ndarray]


def train_neural_lm(
    text: WordStream, directory: PathLike, config: NeuralLmConfig, seed: int
) -> dict[str, np.ndarray]:
    """Trains or resumes, and returns the weights by name.

    Each text and each choice of settings has its own folder of checkpoints in `directory`.
    """
    name = f"{text.digest()[:16]}-{config.neural_lm_units}-{config.neural_lm_epochs}-{seed}"
    keep_freed_memory()
    keras.utils.set_random_seed(seed)
    with precision("float32"):
        model = LstmLanguageModel(text.unigrams(), config.neural_lm_units)
    sizes = f"{model.count_params():,}", f"{len(text.numbers):,}"
    _LOG.info("Training a neural language model of %s weights on %s words.", *sizes)
    _Training(model, text, config, seed, storage.join(directory, name)).run()
    return {name: weight.numpy() for name, weight in named_weights(model).items()}


class _Training:
    def __init__(
        self,
        model: LstmLanguageModel,
        text: WordStream,
        config: NeuralLmConfig,
        seed: int,
        folder: str,
    ) -> None:
        self._model, self._text, self._seed, self._folder = model, text, seed, folder
        self._optimizer = AdamW.for_model(model, weight_decay=_WEIGHT_DECAY, clip_norm=1.0)
        self._schedule = WarmupDecay(config.neural_lm_epochs, _LEARNING_RATE, _WARMUP)
        self._dependencies = Dependencies(dataclasses.asdict(config))
        self._variables = checkpoints.variables_of(model, self._optimizer)
        self._progress = Progress()
        num_windows = len(text.numbers) / _WINDOW_WORDS
        steps = max(num_windows / _MOST_WINDOWS_IN_A_STEP, _LEAST_STEPS_IN_AN_EPOCH)
        self._steps = math.ceil(steps)
        self._batch_size = math.ceil(num_windows / self._steps)

    def run(self) -> None:
        if checkpoint := checkpoints.read_newest(self._folder):
            assign_all(self._variables, checkpoint.values, f"The checkpoint in {self._folder}")
            self._progress = checkpoint.progress
        progress, step = self._progress, tf.function(self._step, autograph=False)
        with StopRequest() as stop, Reporter(self._schedule.epochs, self._done(), None) as reporter:
            while progress.epoch < self._schedule.epochs:
                for batch in self._rest_of_epoch():
                    progress.step += 1
                    progress.total_steps += 1
                    rate = np.array(self._schedule.rate(self._done(), 0), np.float32)
                    total, count = progress.sums.get("cost", (0.0, 0.0))
                    progress.sums["cost"] = [total + float(step(batch, rate)), count + 1]
                    reporter.stepped(progress, self._done())
                    if stop.signal or progress.step % _STEPS_BETWEEN_CHECKPOINTS == 0:
                        self._save()
                    if stop.signal:
                        raise Interrupted(STOPPED, stop.signal)
                progress.epoch, progress.step, progress.sums = progress.epoch + 1, 0, {}
                self._save()

    def _rest_of_epoch(self) -> Iterator[_Batch]:
        """The batches follow from the seed and the epoch, so a resumed run gets the same ones."""
        random = np.random.default_rng([self._seed, self._progress.epoch])
        windows = self._text.windows(_WINDOW_WORDS + 1, random)
        chances = self._text.unigrams() ** _SAMPLING_EXPONENT
        chances /= chances.sum()
        bounds = np.cumsum(chances)[:-1]
        offsets = random.random(self._steps)
        for step in range(self._progress.step, self._steps):
            rows = step * self._batch_size + np.arange(self._batch_size)
            # Evenly spaced draws give each word nearly its expected count.
            samples = np.searchsorted(bounds, (np.arange(_SAMPLES) + offsets[step]) / _SAMPLES)
            expected = (_SAMPLES * chances[samples]).astype(np.float32)
            yield windows.take(rows, axis=0, mode="wrap"), samples.astype(np.int32), expected

    def _step(self, batch: tuple[tf.Tensor, tf.Tensor, tf.Tensor], rate: tf.Tensor) -> tf.Tensor:
        windows, samples, expected = batch
        with tf.GradientTape() as tape:
            contexts = self._model(windows[:, :-1], training=True)
            rows = tf.reshape(contexts, (-1, contexts.shape[-1]))
            targets = tf.reshape(windows[:, 1:], (-1,))
            loss = self._model.sampled_loss(rows, targets, samples, expected)
        gradients = tape.gradient(loss, list(self._optimizer.weights.values()))
        dense_gradients = list(map(tf.convert_to_tensor, gradients))
        self._optimizer.apply(dense_gradients, rate, tf.math.is_finite(loss))
        return loss

    def _done(self) -> float:
        return self._progress.total_steps / (self._steps * self._schedule.epochs)

    def _save(self) -> None:
        values = {name: variable.numpy() for name, variable in self._variables.items()}
        checkpoint = Checkpoint(self._dependencies, self._progress, values, {})
        checkpoints.write(self._folder, checkpoint, keep=1)
