"""Small n-gram models, their search graphs, and scores to search."""

import math

import numpy as np

from tfasr.automata import Topology
from tfasr.automata.search_graph import search_graph
from tfasr.decoding.frames.word_search import WordSearch
from tfasr.formats.arpa import Ngram
from tfasr.units import Characters, Phones

ARPA = """\\data\\
ngram 1=6
ngram 2=2

\\1-grams:
-99 <s> -0.3
-0.8 </s>
-0.7 AB -0.2
-0.7 CD -0.2
-0.9 SEEDY -0.1
-1.0 ZORK

\\2-grams:
-0.1 AB SEEDY
-0.2 ZORK CD

\\end\\
"""
CTC = Topology(tuple("ABCD"))


def decoding_graph(topology, ngrams, lexicon):
    units = Phones(topology.symbols, lexicon=lexicon) if lexicon else Characters(topology.symbols)
    return search_graph(topology, ngrams, units.pronunciations, units.separator)


def graph_search(graph, scores, config):
    search = WordSearch(graph, config)
    search.advance(scores)
    return [graph.words[label] for label in search.labels()]


def certain(path, classes=5):
    return np.where(np.eye(classes)[path], 0.0, -15.0)


def random_model(random, words):
    """Some n-grams of each order up to 4, each with its beginning but not always with its end."""
    ngrams = [(word,) for word in ("<s>", "</s>", *words)]
    for ngram in ngrams:
        if len(ngram) < 4 and ngram[-1] != "</s>":
            ngrams += [(*ngram, word) for word in ("</s>", *words) if random.random() < 0.5]
    return {
        n: Ngram(n, -random.exponential(), random.normal(-0.3, 0.3) * (len(n) < 4)) for n in ngrams
    }


def sentence_cost(model, words):
    def log_probability(ngram):
        if ngram in model:
            return model[ngram].log_probability
        return (model[ngram[:-1]].backoff if ngram[:-1] in model else 0) + log_probability(
            ngram[1:]
        )

    padded = ("<s>", *words, "</s>")
    return -math.log(10) * sum(
        log_probability(padded[max(n - 4, 0) : n]) for n in range(2, len(padded) + 1)
    )
