"""Building and searching large decoding graphs, under a synthetic trigram model.

One has PocketSphinx's copy of the CMU dictionary, and one 5,000 characters without a lexicon.
"""

import resource
import time

import numpy as np
import pocketsphinx

from benchmarks.harness import header, row
from tfasr.automata.search_graph import search_graph
from tfasr.config import DecodeConfig, LmConfig
from tfasr.decoding import score
from tfasr.decoding.word_search import WordSearch
from tfasr.formats import read_lexicon
from tfasr.formats.arpa import ArpaFile, read_arpa
from tfasr.lm.estimation import estimate_ngrams
from tfasr.units import Characters, Phones, Units

RANDOM = np.random.default_rng(0)


def measure(name: str, units: Units, words: list[str]) -> None:
    """The model is that of a text whose words follow Zipf's law."""
    chances = 1 / np.arange(1, len(words) + 1)
    text = np.array(words, object)[
        RANDOM.choice(len(words), (30_000, 20), p=chances / chances.sum())
    ]
    model = estimate_ngrams(map(" ".join, text), LmConfig(), extra_words=words)
    arpa = ArpaFile(name, b"".join(model.arpa_text()))
    start = time.perf_counter()
    graph = search_graph(units.topology, read_arpa(arpa), units.pronunciations)
    built = time.perf_counter() - start
    said = text[:10].ravel()
    symbols = [symbol for word in said for symbol in units.pronunciations(word)[0]]
    path = [k for symbol in symbols for k in (*units.topology.classes(symbol), 0, 0)]
    logits = RANDOM.normal(size=(len(path), units.num_classes))
    logits[np.arange(len(path)), path] += 12
    start, search = time.perf_counter(), WordSearch(graph, DecodeConfig())
    search.advance(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
    factor = (time.perf_counter() - start) / (0.03 * len(path))
    found = " ".join(graph.words[label] for label in search.labels())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    size = sum(array.nbytes for array in (graph.nodes, graph.states, graph.arcs)) / 2**20
    count = sum(len(order.words) for order in model.orders)
    row(name, f"{count:,}", built, peak, size, factor, score({"": " ".join(said)}, {"": found}).wer)


header(
    "Graph",
    "N-grams",
    "Build, s",
    "Peak memory, MB",
    "Graph, MB",
    "Search, real-time factor",
    "WER, %",
)
characters = list(map(chr, range(0x4E00, 0x4E00 + 5000)))
measure("5,000 characters", Characters(characters, spaced=False), characters)
lexicon = read_lexicon(pocketsphinx.get_model_path("en-us/cmudict-en-us.dict"))
phones = sorted({phone for variants in lexicon.values() for said in variants for phone in said})
plain_words = [word for word in RANDOM.permutation(list(lexicon)).tolist() if word.isalpha()]
measure(f"{len(plain_words):,} words", Phones(phones, lexicon=lexicon), plain_words)
