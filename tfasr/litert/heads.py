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
    """Adds the signature `predict`: one step for a batch of tokens. `num_layers` counts LSTMs."""
    embedding = weights["embedding"]
    width = embedding.shape[1]
    num_parts = 2 * num_layers or len(weights["mixer/kernel"]) // width
    tokens = graph.input("tokens", [-1], [1], "int32")
    states = graph.input("states", [-1, num_parts * width], [1, num_parts * width])
    rows = graph.constant(embedding).take(tokens, axis=0)
    step = _lstms_step if num_layers else _context_step
    rows, next_states = step(rows, graph.split(states, num_parts), weights)
    predictions = projection(rows, weights / "prediction")
    graph.finish("predict", {"predictions": predictions, "next_states": next_states})


def add_joiner(graph: Graph, weights: Weights) -> None:
    """Adds the signature `join`, which maps sums of frames and predictions to logits."""
    width = len(weights["prediction/bias"])
    sums = graph.input("sums", [-1, width], [1, width])
    graph.finish("join", {"logits": projection(sums.map("RELU"), weights / "joiner")})


def lstm_step(sums: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """Maps the `[batch, 4 * width]` sums of the gates and the old cell to the output and cell."""
    input_gate, forget_gate, candidate, output_gate = sums.graph.split(sums, 4)
    cell *= forget_gate.map("LOGISTIC")
    cell += input_gate.map("LOGISTIC") * candidate.map("TANH")
    return output_gate.map("LOGISTIC") * cell.map("TANH"), cell


def _lstms_step(rows: Tensor, old: list[Tensor], weights: Weights) -> tuple[Tensor, Tensor]:
    """A state holds each layer's output and then its cell."""
    graph, new = rows.graph, []
    for number, (output, cell) in enumerate(zip(old[::2], old[1::2], strict=True)):
        sums = projection(graph.concatenate([rows, output]), weights / "lstms" / number)
        rows, new_cell = lstm_step(sums, cell)
        new += [rows, new_cell]
    return rows, graph.concatenate(new)


def _context_step(rows: Tensor, old: list[Tensor], weights: Weights) -> tuple[Tensor, Tensor]:
    """A state holds the embeddings of the last tokens, the oldest first."""
    window = rows.graph.concatenate([*old[1:], rows])
    return projection(window, weights / "mixer").map("RELU"), window
