"""Errors under each hotword weight, for each kind of graph that a model of letters can have.

Usage: python -m benchmarks.hotword_weight MODEL LIBRISPEECH_FOLDER ARPA

Takes 100 short utterances with a word that the language model lacks. Those words are the hotwords,
together with 100 or 2,000 words that are not spoken.
"""

import dataclasses
import itertools
import random
import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import header, row, use_threads

use_threads(1, with_torch=False)

from benchmarks.words import pairs
from tfasr.automata.search_graph import search_graph
from tfasr.config import DecodeConfig
from tfasr.decoding.frames.word_search import WordSearch
from tfasr.formats.arpa import ArpaFile, read_arpa, uniform_model
from tfasr.inference.hotwords import extended
from tfasr.inference.loading import load_network

UTTERANCES = 100
MOST_WORDS = 18
WEIGHTS = (0.5, 1.0, 1.5, 2.0)
UNSPOKEN_HOTWORDS = (100, 2000)


def sample(folder: str, known: set[str]) -> list[tuple[Path, str]]:
    """Each utterance's audio and text."""
    found = []
    for transcripts in sorted(Path(folder).rglob("*.txt")):
        for line in transcripts.read_text().lower().splitlines():
            key, *words = line.split()
            if len(words) <= MOST_WORDS and set(words) - known:
                found += [(audio, " ".join(words)) for audio in transcripts.parent.glob(f"{key}.*")]
    random.Random(0).shuffle(found)
    return found[:UTTERANCES]


def errors(graph, config: DecodeConfig, encoded: list[tuple], lacking: list[str]) -> str:
    """The missed hotwords, and all other errors."""
    wrong = []
    for log_probs, text in encoded:
        search = WordSearch(graph, config)
        search.advance(log_probs)
        aligned = pairs(text, " ".join(graph.spell(search.labels())))
        wrong += [wanted for wanted, found in aligned if wanted != found]
    missed = sum(word in lacking for word in wrong)
    return f"{missed} + {len(wrong) - missed}"


if __name__ == "__main__":
    network, lm = load_network(sys.argv[1]), ArpaFile.load(sys.argv[3])
    model = network.model
    units = model.heads["text"].units
    unigrams = itertools.takewhile(lambda ngram: len(ngram.words) == 1, read_arpa(lm))
    known = {ngram.words[0].lower() for ngram in unigrams}
    encoded = [(network.run(path)["text"], text) for path, text in sample(sys.argv[2], known)]
    said = {word for _, text in encoded for word in text.split()}
    lacking = sorted(said - known)
    unspoken = sorted(word for word in known - said if word.isalpha() and len(word) > 4)
    unspoken = np.random.default_rng(0).permutation(unspoken).tolist()

    lexicon = sorted(word for word in known if not word.startswith("<"))
    ngrams, words = (
        search_graph(units.topology, source, units.pronunciations, units.separator)
        for source in (read_arpa(lm), uniform_model(lexicon))
    )
    open_search = DecodeConfig(lm_weight=0.36, open_vocabulary=True)
    searches = {
        "None": (None, DecodeConfig()),
        "Language model, open": (ngrams, open_search),
        "Language model, closed": (ngrams, DecodeConfig()),
        "Lexicon, open": (words, open_search),
        "Lexicon, closed": (words, DecodeConfig()),
    }
    header("Graph", "Hotwords", *(f"Weight {weight:g}" for weight in WEIGHTS))
    for (name, (graph, search)), count in itertools.product(searches.items(), UNSPOKEN_HOTWORDS):
        hotwords, cells = lacking + unspoken[:count], []
        for weight in WEIGHTS:
            config = dataclasses.replace(search, hotword_weight=weight)
            cells.append(errors(extended(graph, units, config, hotwords), config, encoded, lacking))
        row(name, len(hotwords), *cells)
