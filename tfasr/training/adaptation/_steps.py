"""Steps of training and of validation on cached frames."""

from collections.abc import Iterable, Sequence

import numpy as np
import tensorflow as tf

from tfasr.decoding import score
from tfasr.training._optimizer import AdamW
from tfasr.training.adaptation._examples import Batch, Example, read_batch
from tfasr.training.adaptation._frame_cache import FrameCache
from tfasr.training.adaptation._upper_model import UpperModel


class Steps:
    """A cost is the loss for each label. Utterances whose labels do not fit are left out."""

    def __init__(self, model: UpperModel, optimizer: AdamW, cache: FrameCache) -> None:
        self._model, self._optimizer, self._cache = model, optimizer, cache
        batch = Batch(
            frames=tf.TensorSpec([None, None, model.width]),
            lengths=tf.TensorSpec([None], tf.int32),
            labels=tf.TensorSpec([None, None], tf.int32),
            label_lengths=tf.TensorSpec([None], tf.int32),
            cells=tf.TensorSpec([None, None, None], tf.bool),
        )
        rate = tf.TensorSpec([])
        self._train = tf.function(self._training, input_signature=[batch, rate], autograph=False)
        self._decode = tf.function(self._decoding, input_signature=[batch], autograph=False)

    def train(self, examples: Sequence[Example], rate: float) -> dict[str, list[float]]:
        """Takes a step, and returns the total and the count of `cost` and of `left_out`."""
        losses, is_applied = self._train(read_batch(examples, self._cache), np.float32(rate))
        is_used = np.isfinite(losses.numpy()) & bool(is_applied)
        counts = np.array([len(example.labels) + 1 for example in examples])
        return {
            "cost": [float(losses.numpy()[is_used].sum()), float(counts[is_used].sum())],
            "left_out": [float((~is_used).sum()), len(examples)],
        }

    def transcribe(self, examples: Sequence[Example]) -> list[str]:
        """The greedy text of each example."""
        spellings = self._model.head.units.spellings
        classes = self._decode(read_batch(examples, self._cache)).numpy().tolist()
        return [" ".join("".join(spellings[k] for k in row).split()) for row in classes]

    def error_rates(self, batches: Iterable[Sequence[Example]]) -> dict[str, float]:
        """The greedy `wer` and `cer`, without regard to case or punctuation."""
        references, hypotheses = [], []
        for examples in batches:
            references += [example.text for example in examples]
            hypotheses += self.transcribe(examples)
        by_number = ({str(n): t for n, t in enumerate(texts)} for texts in (references, hypotheses))
        result = score(*by_number, punctuation="drop")
        return {"wer": result.wer, "cer": result.cer}

    def _training(self, batch: Batch, rate: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        model, weights = self._model, list(self._optimizer.weights.values())
        batch = model.varied(batch)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(weights)
            losses = model.losses(model.outputs(batch, training=True), batch)
            fits = ~tf.math.is_inf(losses)
            count = tf.reduce_sum(tf.where(fits, tf.cast(batch.label_lengths + 1, tf.float32), 0))
            cost = tf.reduce_sum(tf.where(fits, losses, 0)) / tf.maximum(count, 1)
        gradients = list(map(tf.convert_to_tensor, tape.gradient(cost, weights)))
        return losses, self._optimizer.apply(gradients, rate, tf.math.is_finite(cost) & (count > 0))

    def _decoding(self, batch: Batch) -> tf.Tensor:
        return self._model.greedy(self._model.outputs(batch, training=False), batch.lengths)
