"""Confidences and hotwords on a recipe's set.

Usage: python -m benchmarks.words WORKDIR dev|test ARPA [MODEL]

The hotwords are the set's words that the language model lacks. Rare words that are not in the set
make up the hundred. MODEL takes the place of the recipe's.
"""

import itertools
import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import header, row
from tfasr.decoding.scoring.word_alignment import align
from tfasr.formats.arpa import read_arpa
from tfasr.inference import Recognizer

HOTWORDS, BINS = 100, 10


def pairs(reference: str, hypothesis: str) -> list[tuple[str | None, str | None]]:
    """The aligned words."""
    return align([((word,),) for word in reference.lower().split()], hypothesis.lower().split())


def area_and_calibration_error(chances: np.ndarray, is_right: np.ndarray) -> tuple[float, float]:
    """The area under the ROC curve, and the expected calibration error."""
    area = (np.sign(np.subtract.outer(chances[is_right], chances[~is_right])).mean() + 1) / 2
    bins = np.minimum(chances * BINS, BINS - 1).astype(int)
    return float(area), float(np.abs(np.bincount(bins, chances - is_right)).sum() / len(chances))


def choose_hotwords(texts: list[str], arpa: str) -> list[str]:
    """As the usage says."""
    unigrams = itertools.takewhile(lambda ngram: len(ngram.words) == 1, read_arpa(arpa))
    known = [ngram.words[0].lower() for ngram in unigrams]
    said = dict.fromkeys(" ".join(texts).lower().split())
    lacking = sorted(said.keys() - set(known))
    others = [word for word in known if word not in said and word.isalpha() and len(word) > 4]
    return (lacking + np.random.default_rng(0).permutation(others).tolist())[:HOTWORDS]


def errors(aligned: list[tuple], hotwords: list[str]) -> tuple[int, float]:
    """The missed hotwords, and the WER of all else, false hotwords included."""
    others = [wanted != found for wanted, found in aligned if wanted not in hotwords]
    words = sum(1 for wanted, _ in aligned if wanted and wanted not in hotwords)
    return sum(a != b for a, b in aligned if a in hotwords), 100 * sum(others) / words


if __name__ == "__main__":
    from benchmarks.speech import utterances_of  # It loads TensorFlow.

    waveforms, texts = utterances_of(*sys.argv[1:3])
    hotwords = choose_hotwords(list(texts.values()), sys.argv[3])
    model, lm = (sys.argv[4], sys.argv[3]) if sys.argv[4:] else (Path(sys.argv[1], "model"), None)
    header("Hotwords", "WER, %", "Missed hotwords", "WER of the others, %", "AUC", "ECE")
    for favoured in ([], hotwords):
        results = dict(Recognizer(model, lm=lm, hotwords=favoured).recognize_all(waveforms))
        aligned = [pair for key, text in texts.items() for pair in pairs(text, results[key].text)]
        chances = np.array([word.confidence for key in texts for word in results[key].words])
        is_right = np.array([wanted == found for wanted, found in aligned if found])
        figures = *errors(aligned, hotwords), *area_and_calibration_error(chances, is_right)
        row(len(favoured), errors(aligned, [])[1], *figures)
