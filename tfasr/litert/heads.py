"""The heads of a model as LiteRT graphs. `models/heads/` has the same in Keras."""

from ai_edge_litert import schema_py_generated as schema

from tfasr.litert.graph import Graph, Tensor
from tfasr.litert.weights import Weights, projection


def frame_log_probs(rows: Tensor, weights: Weights) -> Tensor:
    """The `[time, classes]` output of a CTC or HMM head."""
    logits = projection(rows, weights / "projection", exact=True)
    return logits.map("LOG_SOFTMAX", schema.LogSoftmaxOptionsT())


def transducer_frames(rows: Tensor, weights: Weights) -> Tensor:
    """The encoder's `[time, width]` part of the joiner's input."""
    return projection(rows, weights / "projection", exact=True)


def add_prediction_network(graph: Graph, weights: Weights, num_layers: int) -> None:
    """Adds the signature `predict`: one step of the LSTMs, for a batch of tokens.

    A state holds each layer's output and then its cell.
    """
    embedding = weights["embedding"]
    state_width = 2 * num_layers * embedding.shape[1]
    tokens = graph.input("tokens", [-1], [1], "int32")
    old = graph.split(graph.input("states", [-1, state_width], [1, state_width]), 2 * num_layers)
    rows, new = graph.constant(embedding).take(tokens, axis=0), []
    for number in range(num_layers):
        output, cell = old[2 * number : 2 * number + 2]
        sums = projection(graph.concatenate([rows, output]), weights / "lstms" / number)
        input_gate, forget_gate, candidate, output_gate = graph.split(sums, 4)
        cell *= forget_gate.map("LOGISTIC")
        cell += input_gate.map("LOGISTIC") * candidate.map("TANH")
        rows = output_gate.map("LOGISTIC") * cell.map("TANH")
        new += [rows, cell]
    predictions = projection(rows, weights / "prediction")
    graph.finish("predict", {"predictions": predictions, "next_states": graph.concatenate(new)})


def add_joiner(graph: Graph, weights: Weights) -> None:
    """Adds the signature `join`, which maps sums of frames and predictions to logits."""
    width = len(weights["prediction/bias"])
    sums = graph.input("sums", [-1, width], [1, width])
    graph.finish("join", {"logits": projection(sums.map("RELU"), weights / "joiner")})
