"""One step of training or validation, on all replicas."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfasr._errors import InputError, some_of
from tfasr.data._batches import Batch, Batches, Feed, Position, Replica
from tfasr.models._layers import sum_over_replicas
from tfasr.training._optimizer import AdamW
from tfasr.training._task import Task


class Outcome(NamedTuple):
    """`sums`, `applied` and `signal` are the same on all workers; `left_out` is this worker's."""

    sums: dict[str, list[float]]
    applied: bool
    signal: int
    left_out: list[int]


class Stepper:
    """Takes steps on the batches of one set. Without an optimiser, it only measures."""

    def __init__(
        self,
        task: Task,
        strategy: tf.distribute.Strategy,
        feeds: list[Feed],
        optimizer: AdamW | None,
    ) -> None:
        self._task, self._strategy = task, strategy
        self._feeds, self._optimizer = feeds, optimizer
        self._names: list[str] = []
        # Such as batch norm's averages, which a step changes before it is known to be finite.
        self._statistics = [
            variable
            for variable in task.model.non_trainable_weights
            if optimizer and tf.as_dtype(variable.dtype).is_floating
        ]
        signature = [[feed.spec for feed in feeds], tf.TensorSpec([2])]
        self._run = tf.function(self._on_all_replicas, input_signature=signature, autograph=False)

    def step(self, rate: float = 0.0, signal: int = 0) -> Outcome:
        """Takes the next step. `signal` is not 0 if this worker has been asked to stop."""
        batches = [feed.next() for feed in self._feeds]
        packed, left_out, before = self._run(batches, np.array([rate, signal], np.float32))
        self._task.check()
        *sums, (applied, signals) = packed.numpy().tolist()
        if not applied:
            for variable, value in zip(self._statistics, before, strict=True):
                variable.assign(value)
        by_name = dict(zip(self._names, sums, strict=True))
        return Outcome(by_name, bool(applied), int(signals), left_out.numpy().tolist())

    def _on_all_replicas(self, batches: list[Batch], controls: tf.Tensor) -> Any:
        strategy, waiting = self._strategy, iter(batches)
        batch = strategy.experimental_distribute_values_from_function(lambda _: next(waiting))
        results = strategy.experimental_local_results(
            strategy.run(self._on_one_replica, (batch, controls))
        )
        return results[0][0], tf.concat([result[1] for result in results], 0), results[0][2]

    def _on_one_replica(self, batch: Batch, controls: tf.Tensor) -> Any:
        optimizer = self._optimizer
        before = [tf.identity(variable.value) for variable in self._statistics]
        with tf.GradientTape() as tape:
            measures = self._task.measure(batch, training=optimizer is not None)
            self._names = list(measures.sums)
            local = [tf.stack(pair) for pair in measures.sums.values()]
            with tape.stop_recording():
                sums = sum_over_replicas(tf.stack([*local, [0.0, controls[1]]]))
                total, count = tf.unstack(sums[self._names.index("cost")])
            cost = measures.sums["cost"][0] / tf.maximum(tf.stop_gradient(count), 1.0)
        applied = tf.constant(True)
        if optimizer:
            gradients = tape.gradient(cost, optimizer.weights)
            _check_connected(self._task.model.trainable_weights, gradients)
            gradients = sum_over_replicas([tf.convert_to_tensor(g) for g in gradients])
            applied = optimizer.apply(
                gradients, controls[0], tf.math.is_finite(total) & (count > 0)
            )
        last = [[tf.cast(applied, tf.float32), sums[-1, 1]]]
        return tf.concat([sums[:-1], last], axis=0), measures.left_out, before


def _check_connected(weights: list[Any], gradients: list[tf.Tensor | None]) -> None:
    if idle := [w.path for w, gradient in zip(weights, gradients, strict=True) if gradient is None]:
        raise InputError(
            f"No loss depends on the trainable weights {some_of(idle)}. "
            "Use them, or set their layer's `trainable` to False."
        )


@contextmanager
def stepping(
    task: Task,
    strategy: tf.distribute.Strategy,
    batches: Batches,
    start: Position,
    optimizer: AdamW | None = None,
) -> Iterator[Stepper]:
    """Runs one input pipeline for each of this worker's replicas while the block lasts."""
    numbers = strategy.experimental_local_results(
        strategy.experimental_distribute_values_from_function(
            lambda context: tf.constant(context.replica_id_in_sync_group)
        )
    )
    feeds = [batches.feed(start, Replica(int(n), strategy.num_replicas_in_sync)) for n in numbers]
    try:
        yield Stepper(task, strategy, feeds, optimizer)
    finally:
        for feed in feeds:
            feed.close()
