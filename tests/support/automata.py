"""Random automata, and a valid batch to damage."""

import numpy as np

from tfasr.automata import concatenate
from tfasr.automata.automata import single


def random_automaton(random, classes, most_states=8):
    states = random.integers(1, most_states + 1)
    count = random.integers(4 * states + 1)
    edges = [*random.integers(states, size=(2, count)), random.integers(classes, size=count)]
    weights = np.where(random.random(count) < 0.1, np.inf, random.normal(size=count))
    return single(states, edges, weights)


GOOD = concatenate([single(2, [[0, 1], [1, 1], [0, 1]], [0.5, 0.5])] * 2)


def changed(part, index, value):
    array = getattr(GOOD, part).astype(np.result_type(value, np.int64))
    array[index] = value
    return GOOD._replace(**{part: array})
