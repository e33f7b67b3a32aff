"""A decoding graph for PocketSphinx's copy of the CMU dictionary and a synthetic trigram model."""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pocketsphinx

from benchmarks.harness import header, row
from tfasr.automata import Topology
from tfasr.automata._decoding_graph import decoding_graph
from tfasr.config import DecodeConfig
from tfasr.decoding import score
from tfasr.decoding._graph_search import graph_search
from tfasr.formats import read_lexicon
from tfasr.formats._arpa import read_arpa

random = np.random.default_rng(0)
lexicon = read_lexicon(pocketsphinx.get_model_path("en-us/cmudict-en-us.dict"))
words = ["<s>", "</s>", *random.permutation(list(lexicon))]
topology = Topology(
    tuple(sorted({p for variants in lexicon.values() for v in variants for p in v}))
)

# The n-grams are those of a text whose words follow Zipf's law.
chances = 1 / np.arange(1, len(words) - 1)
chances /= chances.sum()
text = 2 + random.choice(len(chances), 560_000, p=chances)
ngrams = [np.unique(np.lib.stride_tricks.sliding_window_view(text, n), axis=0) for n in (2, 3)]
logs = np.concatenate([[-99, -1], np.log10(chances)])
with tempfile.TemporaryDirectory() as folder:
    with (arpa := Path(folder, "lm.arpa")).open("w") as file:
        orders = list(enumerate([np.arange(len(words))[:, None], *ngrams], 1))
        file.write("\\data\\\n" + "".join(f"ngram {n}={len(own)}\n" for n, own in orders))
        for n, own in orders:
            file.write(f"\\{n}-grams:\n")
            for ngram in own.tolist():
                backoff = " -0.3" if n < 3 else ""
                file.write(
                    f"{logs[ngram[-1]] / n:.4f} {' '.join(words[w] for w in ngram)}{backoff}\n"
                )
        file.write("\\end\\\n")
    start = time.perf_counter()
    graph = decoding_graph(topology, read_arpa(arpa), lexicon)
    built = time.perf_counter() - start
    graph.fst.write(f"{folder}/graph.fst")
    stored = Path(folder, "graph.fst").stat().st_size / 2**20

said = [words[w] for w in text[:200]]
path = [k for word in said for phone in lexicon[word][0] for k in (*topology.classes(phone), 0, 0)]
logits = 10 * np.eye(topology.num_classes)[path] + random.normal(
    size=(len(path), topology.num_classes)
)
start = time.perf_counter()
found = graph_search(
    graph, logits - np.logaddexp.reduce(logits, axis=1, keepdims=True), DecodeConfig()
)
factor = (time.perf_counter() - start) / (0.03 * len(path))
header(
    "Words",
    "N-grams",
    "Build, s",
    "Peak memory, MB",
    "Graph, MB",
    "Search, real-time factor",
    "WER, %",
)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
wer = score({"": " ".join(said)}, {"": " ".join(found)}).wer
row(len(lexicon), sum(len(own) for _, own in orders), built, peak, stored, factor, wer)
