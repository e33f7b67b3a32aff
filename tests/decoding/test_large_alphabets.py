import math

import numpy as np
import pytest

from tfasr.automata.search_graph import search_graph
from tfasr.config import DecodeConfig
from tfasr.decoding.frames.word_search import WordSearch
from tfasr.formats.arpa import Ngram
from tfasr.inference.hotwords import extended
from tfasr.units import Characters

COUNT = 1200
CHARACTERS = list(map(chr, range(0x4E00, 0x4E00 + COUNT)))
UNITS = Characters(CHARACTERS, spaced=False)


@pytest.fixture(scope="module")
def model():
    """A graph in which each character has five likely successors, and the costs of all pairs."""
    random = np.random.default_rng(0)
    unigrams, backoffs = -random.uniform(2, 6, COUNT), -random.uniform(0, 1, COUNT)
    ngrams = [Ngram(("<s>",), -99, 0), Ngram(("</s>",), -1, 0)]
    ngrams += [Ngram((c,), p, b) for c, p, b in zip(CHARACTERS, unigrams, backoffs, strict=True)]
    pairs = backoffs[:, None] + unigrams
    for first, character in enumerate(CHARACTERS):
        for second in random.choice(COUNT, 5, replace=False):
            pairs[first, second] = -random.uniform(0.5, 1.5)
            ngrams.append(Ngram((character, CHARACTERS[second]), pairs[first, second], 0))
    graph = search_graph(UNITS.topology, ngrams, UNITS.pronunciations)
    return graph, *(-math.log(10) * logs for logs in (unigrams, pairs, backoffs - 1))


def searched(graph, character_scores, config):
    """Each row is the frame of one character, and a certain blank follows it."""
    scores = np.full((2 * len(character_scores), COUNT + 1), -1000.0)
    scores[::2, 1:], scores[1::2, 0] = character_scores, 0
    search = WordSearch(graph, config)
    search.advance(scores)
    return "".join(graph.spell(search.labels()))


def best_of_all_pairs(model, scores, lm_weight):
    """A Viterbi pass without pruning."""
    first_costs, pair_costs, end_costs = (lm_weight * costs for costs in model[1:])
    costs, predecessors = first_costs - scores[0], []
    for row in scores[1:]:
        ways = costs[:, None] + pair_costs
        predecessors.append(ways.argmin(axis=0))
        costs = ways.min(axis=0) - row
    path = [np.argmin(costs + end_costs)]
    for before in reversed(predecessors):
        path.insert(0, before[path[0]])
    return "".join(CHARACTERS[k] for k in path)


@pytest.mark.parametrize("lm_weight", [0.5, 1.0])
def test_a_wide_search_of_unclear_scores_is_exact_and_the_default_nearly_so(model, lm_weight):
    graph, _, pair_costs, _ = model
    random = np.random.default_rng(0)
    said = [0]
    while len(said) < 40:
        chances = np.exp(-pair_costs[said[-1]])
        said.append(random.choice(COUNT, p=chances / chances.sum()))
    scores = random.normal(size=(len(said), COUNT))
    scores[np.arange(len(said)), said] += random.normal(7, 2, len(said))
    exact = best_of_all_pairs(model, scores, lm_weight)
    settings = {"lm_weight": lm_weight, "word_penalty": -2.0}
    assert searched(graph, scores, DecodeConfig(**settings, max_active=100_000)) == exact
    found = searched(graph, scores, DecodeConfig(**settings))
    assert sum(a != b for a, b in zip(found, exact, strict=True)) <= 2


def test_a_likely_successor_is_found_though_it_sounds_worst_of_all(model):
    graph, _, pair_costs, _ = model
    second = pair_costs[7].argmin()
    scores = np.zeros((2, COUNT))
    scores[0, 7], scores[1, pair_costs[7] < 4], scores[1, second] = 30, -20, -0.1
    assert searched(graph, scores, DecodeConfig()) == CHARACTERS[7] + CHARACTERS[second]


def test_a_hotword_of_rare_characters_wins_a_close_call(model):
    graph, first_costs, _, _ = model
    order, config = np.argsort(first_costs), DecodeConfig()
    common, rare = order[:2], order[-2:]
    scores = np.zeros((2, COUNT))
    scores[[0, 1], common], scores[[0, 1], rare] = 20, 19
    hotword = "".join(CHARACTERS[k] for k in rare)
    assert searched(graph, scores, config) == "".join(CHARACTERS[k] for k in common)
    assert searched(extended(graph, UNITS, config, [hotword]), scores, config) == hotword
