"""Building and searching large decoding graphs, under a synthetic trigram model.

One has PocketSphinx's copy of the CMU dictionary, and one 5,000 characters without a lexicon.
"""

import resource
import time

import numpy as np
import pocketsphinx

from benchmarks.harness import header, row
from tfasr.automata.search_graph import SearchGraph, search_graph
from tfasr.config import DecodeConfig, LmConfig
from tfasr.decoding import score
from tfasr.decoding.frames.word_search import WordSearch
from tfasr.formats import read_lexicon
from tfasr.formats.arpa import ArpaFile, read_arpa
from tfasr.lm.estimation import estimate_ngrams
from tfasr.units import Characters, Phones, Units

RANDOM = np.random.default_rng(0)
# The deviation of the logits, and the mean and the deviation of what the right class gets on top.
POSTERIORS = {
    "Clear": (1, 12, 0),
    "Unclear": (1, 7, 2),
    "Very unclear": (2, 9, 3),
    "Flat": (1, 0, 0),
}
WIDE_MAX_ACTIVE = 50_000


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
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    size = sum(array.nbytes for array in (graph.nodes, graph.states, graph.arcs)) / 2**20
    count = sum(len(order.words) for order in model.orders)
    said = np.array(words, object)[RANDOM.choice(len(words), 200, p=chances / chances.sum())]
    symbols = [symbol for word in said for symbol in units.pronunciations(word)[0]]
    path = [k for symbol in symbols for k in (*units.topology.classes(symbol), 0, 0)]
    for kind, (noise, lead, lead_spread) in POSTERIORS.items():
        logits = RANDOM.normal(0, noise, (len(path), units.num_classes))
        logits[np.arange(len(path)), path] += RANDOM.normal(lead, lead_spread, len(path))
        log_probs = np.float32(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
        start, found = time.process_time(), searched(graph, log_probs, DecodeConfig())
        factor = (time.process_time() - start) / (0.03 * len(path))
        wide = searched(graph, log_probs, DecodeConfig(max_active=WIDE_MAX_ACTIVE))
        errors = score({"": " ".join(said)}, {"": found}).wer, score({"": wide}, {"": found}).errors
        row(name, f"{count:,}", built, peak, size, kind, factor, *errors)


def searched(graph: SearchGraph, log_probs: np.ndarray, config: DecodeConfig) -> str:
    search = WordSearch(graph, config)
    search.advance(log_probs)
    return " ".join(graph.spell(search.labels()))


header(
    *("Graph", "N-grams", "Build, s", "Peak memory, MB", "Graph, MB", "Posteriors"),
    *("Search, real-time factor", "WER, %", "Words of 200 that a wide search changes"),
)
characters = list(map(chr, range(0x4E00, 0x4E00 + 5000)))
measure("5,000 characters", Characters(characters, spaced=False), characters)
lexicon = read_lexicon(pocketsphinx.get_model_path("en-us/cmudict-en-us.dict"))
phones = sorted({phone for variants in lexicon.values() for said in variants for phone in said})
plain_words = [word for word in RANDOM.permutation(list(lexicon)).tolist() if word.isalpha()]
measure(f"{len(plain_words):,} words", Phones(phones, lexicon=lexicon), plain_words)
