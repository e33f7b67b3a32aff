"""Chooses between the native ops, which run only on a CPU, and ordinary TensorFlow ops."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import tensorflow as tf

from tfasr.ops._devices import find_devices_quietly

_FOR_LITERT = ContextVar("for_litert", default=False)

find_devices_quietly()  # Every package that runs TensorFlow imports this module first.


@contextmanager
def tracing_for_litert() -> Iterator[None]:
    """Functions that are traced in the block use only what LiteRT has built in."""
    token = _FOR_LITERT.set(True)
    try:
        yield
    finally:
        _FOR_LITERT.reset(token)


def for_litert() -> bool:
    """Whether this is inside `tracing_for_litert`."""
    return _FOR_LITERT.get()


def under_xla() -> bool:
    """Whether the function that is being traced has `jit_compile=True`."""
    return not tf.executing_eagerly() and tf.__internal__.get_enclosing_xla_context() is not None


def native_ops_serve() -> bool:
    """XLA cannot compile them, and on a GPU they would copy each step's tensors to the host."""
    return not (under_xla() or for_litert() or tf.config.get_visible_devices("GPU"))


def sum_over_replicas(values: tf.Tensor) -> tf.Tensor:
    """Sums a tensor, or a structure of them, over the replicas. Under XLA, each keeps its own."""
    return values if under_xla() else tf.distribute.get_replica_context().all_reduce("sum", values)


def assign_on_this_replica(variable: tf.Variable, value: tf.Tensor) -> None:
    """Sets a mirrored variable without waiting for the other replicas, which XLA cannot do."""
    tf.raw_ops.AssignVariableOp(resource=variable.handle, value=tf.cast(value, variable.dtype))
