"""Pruning by entropy and quantising, beside a NumPy loop over the distributions."""

import numpy as np

from benchmarks.harness import header, milliseconds, row, seconds, use_threads

start_up = seconds(lambda: use_threads(with_torch=False))

from tfasr.config import PruneConfig
from tfasr.pruning import prune_mixtures, quantize_mixtures

CONFIG = PruneConfig(method="entropy_min", keep=16, min_keep=4)


def loop(weights: np.ndarray) -> np.ndarray:
    rows = [
        np.maximum(mixture / mixture.sum(), 1e-7)
        for mixture in weights.reshape(-1, weights.shape[-1])
    ]
    perplexities = [np.exp(-mixture @ np.log(mixture)) for mixture in rows]
    scale, codes = CONFIG.keep / np.mean(perplexities), []
    for mixture, perplexity in zip(rows, perplexities, strict=True):
        mixture[
            np.argsort(-mixture, kind="stable")[max(round(perplexity * scale), CONFIG.min_keep) :]
        ] = 0
        steps = np.log(np.maximum(mixture / mixture.sum(), 1e-7)) / (-1024 * np.log(1.0001))
        codes.append(steps.astype(np.uint8))
    return np.reshape(codes, weights.shape)


def compare(senones: int) -> None:
    weights = np.random.default_rng(0).gamma(0.3, size=(senones, 3, 128))
    calls = {
        "ours": lambda: quantize_mixtures(prune_mixtures(weights, CONFIG).weights).numpy(),
        "loop": lambda: loop(weights),
    }
    np.testing.assert_array_equal(calls["ours"](), calls["loop"]())
    t = milliseconds(calls, rounds=3)
    row(f"{senones} x 3 x 128", t["ours"], t["loop"], t["loop"] / t["ours"])


header("Weights", "tfasr, ms", "NumPy loop, ms", "Loop / tfasr")
compare(5126)
compare(51260)
print(f"\nStarting TensorFlow took {start_up:.1f} s.")
