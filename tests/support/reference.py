"""Float64 twins of the native ops, written for clarity."""

import numpy as np


def log_softmax(logits):
    logits = np.asarray(logits, np.float64)
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def forward_backward(scores, edges, weights, start, ends):
    """The loss and the `[time, classes]` occupancies of one sequence."""
    scores, weights = np.asarray(scores, np.float64), np.asarray(weights, np.float64)
    sources, targets, classes = np.asarray(edges, np.int64)
    shape = len(scores) + 1, max(start, *ends, *sources, *targets) + 1
    alpha, beta = np.full(shape, -np.inf), np.full(shape, -np.inf)
    alpha[0, start] = beta[-1, ends] = 0
    steps = scores[:, classes] - weights
    for t in range(len(scores)):
        np.logaddexp.at(alpha[t + 1], targets, alpha[t, sources] + steps[t])
        np.logaddexp.at(beta[-2 - t], sources, beta[-1 - t, targets] + steps[-1 - t])
    total, occupancies = beta[0, start], np.zeros_like(scores)
    for t in range(len(scores) if total > -np.inf else 0):
        shares = np.exp(alpha[t, sources] + steps[t] + beta[t + 1, targets] - total)
        np.add.at(occupancies[t], classes, shares)
    return -total, occupancies


def batch_forward_backward(scores, lengths, automata):
    losses, occupancies = [], np.zeros(scores.shape)
    for b, (start, end) in enumerate(np.transpose(automata.start_end_states).astype(int)):
        own = automata.edges[3] == b
        edges = automata.edges[:3, own].astype(int) - [[start], [start], [0]]
        loss, occupancies[b, : lengths[b]] = forward_backward(
            scores[b, : lengths[b]], edges, automata.weights[own], 0, [end - start]
        )
        losses.append(loss)
    return np.array(losses), occupancies


def ctc(logits, labels, blank=0):
    """The loss and the gradient of one sequence."""
    states = [blank]
    for label in labels:
        states += [label, blank]
    edges = [
        (source, target, states[target])
        for target in range(len(states))
        for source in range(max(target - 2, 0), target + 1)
        if target - source < 2 or states[source] != states[target]
    ]
    log_probs, ends = log_softmax(logits), list(range(len(states)))[-2:]
    loss, occupancies = forward_backward(log_probs, np.transpose(edges), [0] * len(edges), 0, ends)
    return loss, (np.exp(log_probs) - occupancies) * (loss < np.inf)
