"""Automata and error signals from Python functions, inside a TensorFlow graph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfasr import ops  # noqa: F401  Importing it keeps a missing GPU from printing an error.
from tfasr._errors import some_of
from tfasr.automata import Automata
from tfasr.sprint._process import ExternalError

AutomataFunction = Callable[[list[str]], Automata]
LossFunction = Callable[[np.ndarray, np.ndarray, list[str]], tuple[np.ndarray, np.ndarray]]


def external_automata(function: AutomataFunction, tags: tf.Tensor) -> Automata:
    """Calls `function(tags)`, which returns one automaton for each of the `[batch]` strings.

    It works in `tf.function` and in `tf.data`. A wrong result fails with the tags in the message.
    """
    tags = tf.convert_to_tensor(tags, tf.string)
    edges, weights, bounds = tf.py_function(
        lambda tags: tuple(checked_automata(function, _strings(tags))),
        [tags],
        (tf.int32, tf.float32, tf.int32),
    )
    batch = tags.shape[0] if tags.shape.rank else None
    return Automata(
        tf.ensure_shape(edges, [4, None]),
        tf.ensure_shape(weights, [None]),
        tf.ensure_shape(bounds, [2, batch]),
    )


def external_loss(
    function: LossFunction, log_posteriors: tf.Tensor, lengths: tf.Tensor, tags: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Calls `function(log_posteriors, lengths, tags)`, and makes its error signal the gradient.

    Args:
        function: Takes NumPy arrays and a list of strings. Returns `[batch]` losses, and their
            derivatives by the log posteriors. A loss of `inf` leaves a sequence out.
        log_posteriors: `[batch, time, classes]`.
        lengths: `[batch]` numbers of valid frames.
        tags: `[batch]` strings.

    Returns:
        The losses, which are differentiable by `log_posteriors`, and the error signal, which is 0
        in the padding. A wrong result fails with the tags in the message.
    """

    def call(scores: tf.Tensor, lengths: tf.Tensor, tags: tf.Tensor) -> tuple[np.ndarray, ...]:
        return checked_loss(function, scores.numpy(), lengths.numpy(), _strings(tags))

    return differentiable(call, log_posteriors, lengths, tf.convert_to_tensor(tags, tf.string))


def differentiable(
    call: Callable[..., Any], scores: tf.Tensor, *arguments: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Runs `call`, which returns a loss and its derivative by `scores`, as a `py_function`."""
    scores = tf.cast(scores, tf.float32)
    inputs = [tf.stop_gradient(scores), *arguments]
    loss, signal = map(tf.stop_gradient, tf.py_function(call, inputs, (tf.float32, tf.float32)))
    loss, signal = tf.ensure_shape(loss, scores.shape[:1]), tf.ensure_shape(signal, scores.shape)

    @tf.custom_gradient
    def attach(_: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        return tf.identity(loss), lambda up: tf.math.multiply_no_nan(up[:, None, None], signal)

    return attach(scores), signal


def checked_automata(function: AutomataFunction, tags: list[str]) -> Automata:
    """Calls `function` and checks its result's shapes. The native ops check every index."""
    edges, weights, bounds = _arrays(function(tags), ("edges", "weights", "start_end_states"), tags)
    _check_shape("edges", edges, (4, weights.size), tags)
    _check_shape("weights", weights, (weights.size,), tags)
    _check_shape("start_end_states", bounds, (2, len(tags)), tags)
    for name, indices in (("edges", edges), ("start_end_states", bounds)):
        if indices.size and (indices.dtype.kind == "f" or indices.min() < 0 or indices.max() >> 31):
            raise ExternalError(f"The {name} for {some_of(tags)} must be integers from 0 to 2^31.")
    _refuse(
        "weights that are NaN or -inf",
        np.isin(range(len(tags)), edges[3, ~(weights > -np.inf)]),
        tags,
    )
    return Automata(edges.astype(np.int32), weights.astype(np.float32), bounds.astype(np.int32))


def checked_loss(
    function: LossFunction, scores: np.ndarray, lengths: np.ndarray, tags: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Calls `function` and checks its result."""
    if scores.ndim != 3 or not lengths.shape == (len(tags),) == scores.shape[:1]:
        raise ExternalError(
            f"Log posteriors of shape {scores.shape} do not fit {lengths.size} lengths and "
            f"{len(tags)} tags."
        )
    _refuse("a length outside the tensor", (lengths < 0) | (lengths > scores.shape[1]), tags)
    result = function(scores.copy(), lengths, tags)
    loss, signal = (a.astype(np.float32) for a in _arrays(result, ("loss", "error signal"), tags))
    _check_shape("loss", loss, (len(tags),), tags)
    _check_shape("error signal", signal, scores.shape, tags)
    signal[(np.arange(scores.shape[1]) >= lengths[:, None]) | (loss == np.inf)[:, None]] = 0
    _refuse("a loss that is NaN or -inf", ~(loss > -np.inf), tags)
    _refuse("an error signal that is not finite", ~np.isfinite(signal).all(axis=(1, 2)), tags)
    return loss, signal


def _strings(tags: tf.Tensor) -> list[str]:
    if tags.shape.rank != 1:
        raise ExternalError(f"tags must be [batch] strings; got shape {tags.shape}.")
    return [tag.decode() for tag in tags.numpy()]


def _arrays(result: Any, names: Sequence[str], tags: list[str]) -> list[np.ndarray]:
    try:
        arrays = [np.asarray(part) for part in result]
        if len(arrays) == len(names) and all(array.dtype.kind in "fiu" for array in arrays):
            return arrays
    except (TypeError, ValueError):
        pass
    raise ExternalError(f"The result for {some_of(tags)} must be the arrays {', '.join(names)}.")


def _check_shape(name: str, array: np.ndarray, wanted: tuple[int, ...], tags: list[str]) -> None:
    if array.shape != wanted:
        raise ExternalError(
            f"The {name} for {some_of(tags)} must have shape {wanted}; got {array.shape}."
        )


def _refuse(fault: str, affected: Any, tags: list[str]) -> None:
    if affected.any():
        raise ExternalError(f"Got {fault} for {some_of(np.array(tags)[affected].tolist())}.")
