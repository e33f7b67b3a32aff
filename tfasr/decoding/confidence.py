"""The probability that a recognised word is right: a logistic regression on a few features."""

from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Indel

# For a graph search and for the others, where no dev set has been seen. Fitted on dev speakers
# of LibriSpeech, under wav2vec2-base-960h and, for the graph, also the recipe's model.
GRAPH_WEIGHTS = (0.55, 0.97, 0.09, 0.07, 0.02, -0.24)
GREEDY_WEIGHTS = (0.83, 1.46, 0.01, 0.31, -0.2, 0.25)

_PROBABILITY_FLOOR = 1e-4  # It keeps the log odds finite.
_PRIOR_STRENGTH = 4.0


def evidence(
    words: Sequence[str], samples: Sequence[Sequence[str]], log_probs: Sequence[np.ndarray]
) -> np.ndarray:
    """Returns the `[words, 6]` features of each word's confidence.

    The columns are: the constant 1, the log odds that a sample has the word, the same odds for its
    less certain neighbour, the log odds of its worst frame, those of its mean frame, and the log of
    its number of letters.

    Args:
        words: The result.
        samples: Other results, drawn by their probabilities.
        log_probs: For each word, the log probabilities of its classes in its frames.
    """
    counts = np.zeros(len(words))
    for sample in samples:
        for first, _, size in Indel.editops(words, sample).as_matching_blocks():
            counts[first : first + size] += 1
    odds = np.log((counts + 0.5) / (len(samples) - counts + 0.5))
    around = np.pad(odds, 1, constant_values=np.log(2 * len(samples) + 1))
    frames = [_log_odds(np.array([v.min(), v.mean()] if len(v) else [-1.0] * 2)) for v in log_probs]
    lengths = np.log([len(word) for word in words])
    columns = np.ones(len(words)), odds, np.minimum(around[:-2], around[2:])
    return np.column_stack([*columns, np.reshape(frames, (-1, 2)), lengths])


def confidences(features: np.ndarray, weights: Sequence[float]) -> np.ndarray:
    """Maps `[words, features]` to the `[words]` probabilities that each word is right."""
    return 0.5 + 0.5 * np.tanh(features @ weights / 2)


def fit(features: np.ndarray, is_right: np.ndarray, start: Sequence[float]) -> list[float]:
    """Returns the likeliest weights. With few words or few errors, they stay near `start`."""
    weights, prior = np.zeros(len(start)), _PRIOR_STRENGTH * np.eye(len(start))
    prior[0, 0] /= 10
    for _ in range(30):  # Newton's method.
        chances = confidences(features, weights.tolist())
        gradient = features.T @ (chances - is_right) + prior @ (weights - start)
        step = np.linalg.solve(features.T * (chances * (1 - chances)) @ features + prior, gradient)
        weights -= step / max(np.abs(step).max(), 1)
    return weights.round(4).tolist()


def _log_odds(log_probs: np.ndarray) -> np.ndarray:
    chances = np.exp(log_probs.astype(np.float64))
    return np.log((chances + _PROBABILITY_FLOOR) / (1 - chances + _PROBABILITY_FLOOR))
