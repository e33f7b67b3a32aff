"""One step of a neural language model. `models/neural_lm.py` has the same in Keras."""

import numpy as np

from tfasr.litert.graph import Graph, Tensor
from tfasr.litert.heads import lstm_step
from tfasr.litert.layers import dense, standardize
from tfasr.litert.weights import Weights

NORM_FLOOR = 1e-5
_LARGEST_INT8 = 127


def state_width(weights: Weights) -> int:
    """A state holds the LSTM's output and then its cell."""
    return 2 * len(weights["lstm/cell/recurrent_kernel"])


def add_word_prediction(graph: Graph, weights: Weights) -> None:
    """Adds the signature `step`.

    It reads `words` into `states`, and gives the `next_states`. For each of the `candidates`, it
    gives the log probability after the history that `rows` names. Training keeps the sum over the
    vocabulary near 1, so no softmax is needed.
    """
    lstm = weights / "lstm" / "cell"
    words = graph.input("words", [-1], [1], "int32")
    states = graph.input("states", [-1, state_width(weights)], [1, state_width(weights)])
    rows = graph.input("rows", [-1], [1], "int32")
    candidates = graph.input("candidates", [-1], [1], "int32")
    embeddings = _Embeddings(graph, weights["embedding"])

    output, cell = graph.split(states, 2)
    inputs = graph.concatenate([_normalized(embeddings.of(words), weights / "input_norm"), output])
    kernel = np.concatenate([lstm["kernel"], lstm["recurrent_kernel"]])
    output, cell = lstm_step(dense(inputs, kernel, lstm["bias"]), cell)
    projected = dense(output, weights["projection/kernel"], weights["projection/bias"])
    contexts = _normalized(projected, weights / "output_norm").take(rows, axis=0)
    biases = graph.constant(weights["bias"][:, None]).take(candidates, axis=0)
    log_probs = (contexts * embeddings.of(candidates)).sum(axis=1) + biases
    graph.finish("step", {"log_probs": log_probs, "next_states": graph.concatenate([output, cell])})


class _Embeddings:
    """A table in int8, with a scale for each word."""

    def __init__(self, graph: Graph, table: np.ndarray) -> None:
        scales = np.maximum(np.abs(table).max(axis=1, keepdims=True), 1e-20) / _LARGEST_INT8
        self._values = graph.constant(np.rint(table / scales).astype(np.int8))
        self._scales = graph.constant(scales)

    def of(self, words: Tensor) -> Tensor:
        return self._values.take(words, axis=0).to_float() * self._scales.take(words, axis=0)


def _normalized(rows: Tensor, weights: Weights) -> Tensor:
    return standardize(rows, NORM_FLOOR) * weights["gamma"] + weights["beta"]
