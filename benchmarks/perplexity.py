"""The perplexity of ARPA models on one text, which has a sentence on each line.

Usage: python -m benchmarks.perplexity TEXT ARPA...

Only the words that all the models know are scored. Any other word empties the history.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import header, row
from tfasr.formats.arpa import BEGIN, END, Ngram, read_arpa

Words = tuple[str, ...]


def histories(lines: list[str], vocabulary: set[str]) -> Iterator[Words]:
    """Each known word, with the known words just before it."""
    for line in lines:
        words: Words = (BEGIN,)
        for word in (*line.casefold().split(), END):
            words = (*words[-4:], word) if word in vocabulary else ()
            if words:
                yield words


def log_probability(model: dict[Words, Ngram], words: Words) -> float:
    if words in model:
        return model[words].log_probability
    backoff = model[words[:-1]].backoff if words[:-1] in model else 0
    return backoff + log_probability(model, words[1:])


if __name__ == "__main__":
    text, *paths = sys.argv[1:]
    models = [{tuple(map(str.casefold, n.words)): n for n in read_arpa(path)} for path in paths]
    known = set.intersection(*({words[0] for words in model} for model in models))
    scored = list(histories(Path(text).read_text().splitlines(), known))
    header("Model", "N-grams", "Words scored", "Perplexity")
    for path, model in zip(paths, models, strict=True):
        mean = np.mean([log_probability(model, words) for words in scored])
        row(Path(path).name, f"{len(model):,}", f"{len(scored):,}", f"{10**-mean:.1f}")
