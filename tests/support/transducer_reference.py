"""The transducer loss in float64, written for clarity, and random batches for it."""

from typing import NamedTuple

import numpy as np

from tests.support.reference import log_softmax


class Targets(NamedTuple):
    """The three arguments that follow the logits in every transducer loss."""

    lengths: np.ndarray
    labels: np.ndarray
    counts: np.ndarray


def random_targets(random, batch, time, max_labels, classes, blank=0):
    """The first sequence fills the padded size."""
    lengths, counts = random.integers([1, 0], [time + 1, max_labels + 1], (batch, 2)).T
    lengths[0], counts[0] = time, max_labels
    labels = (blank + random.integers(1, classes, (batch, max_labels))) % classes
    return Targets(np.int32(lengths), np.int32(labels), np.int32(counts))


def is_cell(targets, time):
    """`[batch, time, max_labels + 1]`: false in the padding."""
    in_time = np.arange(time) < targets.lengths[:, None]
    in_labels = np.arange(targets.labels.shape[1] + 1) <= targets.counts[:, None]
    return in_time[:, :, None] & in_labels[:, None]


def transducer(logits, targets, blank=0, durations=(), cells=None):
    """The losses, their gradient by the logits, and the cells' occupancies."""
    logits = np.asarray(logits, np.float64)
    cells = np.ones(logits.shape[:3], bool) if cells is None else np.asarray(cells)
    losses, gradient, occupancies = [], np.zeros(logits.shape), np.zeros(logits.shape[:3])
    for b, (length, labels, count) in enumerate(zip(*targets, strict=True)):
        own = b, slice(length), slice(count + 1)
        loss, gradient[own], occupancies[own] = _sequence(
            logits[own], labels[:count], blank, durations, cells[own]
        )
        losses.append(loss)
    return np.array(losses), gradient, occupancies


def _sequence(logits, labels, blank, durations, cells):
    time, positions, width = logits.shape
    classes = width - len(durations)
    parts = np.split(logits, [classes], axis=2) if durations else [logits]
    log_probs = np.concatenate([log_softmax(part) for part in parts], axis=2)
    arcs = []  # The cell that each leaves, the one that it enters, and the columns that it uses.
    for t, u in np.argwhere(cells).tolist():
        steps = [(frames, [classes + d]) for d, frames in enumerate(durations)]
        for frames, columns in steps or [(1, [])]:
            if frames > 0 and t + frames <= time:
                arcs.append(((t, u), (t + frames, u), [blank, *columns]))
        for frames, columns in steps or [(0, [])]:
            if u < len(labels) and t + frames < time:
                arcs.append(((t, u), (t + frames, u + 1), [labels[u], *columns]))
    scores = [log_probs[source][columns].sum() for source, _, columns in arcs]
    alpha, beta = np.full((2, time + 1, positions), -np.inf)
    alpha[0, 0] = beta[-1, -1] = 0
    for (source, target, _), score in zip(arcs, scores, strict=True):
        alpha[target] = np.logaddexp(alpha[target], alpha[source] + score)
    for (source, target, _), score in zip(arcs[::-1], scores[::-1], strict=True):
        beta[source] = np.logaddexp(beta[source], beta[target] + score)
    total = beta[0, 0]
    if total == -np.inf:
        return np.inf, 0, 0
    occupancies = np.exp(alpha + beta - total)[:-1]
    gradient = occupancies[..., None] * np.exp(log_probs)
    for (source, target, columns), score in zip(arcs, scores, strict=True):
        gradient[source][columns] -= np.exp(alpha[source] + score + beta[target] - total)
    return -total, gradient, occupancies
