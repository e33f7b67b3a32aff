"""Logits as a CTC network gives them at each stage of training: synthetic, and recorded."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tfasr
from benchmarks.harness import RUN

BATCH = 8


class Case(NamedTuple):
    """The arguments of `ctc_loss`."""

    logits: np.ndarray
    lengths: np.ndarray
    labels: np.ndarray
    counts: np.ndarray


def synthetic(kind: str | float, time: int, classes: int, count: int) -> Case:
    """`kind` is the blank's probability, `flat`, `converged` (5% wrong frames) or `wrong` (all)."""
    random = np.random.default_rng(0)
    labels = random.integers(1, classes, (BATCH, count), dtype=np.int32)
    logits = random.normal(size=(BATCH, time, classes)).astype(np.float32)
    if isinstance(kind, float):
        logits[..., 0] = np.log(np.exp(logits[..., 1:]).sum(axis=2) * kind / (1 - kind))
    elif kind != "flat":
        paths = np.zeros((BATCH, time), int)
        for path, string in zip(paths, labels, strict=True):
            path[2 * np.sort(random.choice(time // 2, count, replace=False))] = string
        mistaken = random.random(paths.shape) < (0.05 if kind == "converged" else 1)
        paths[mistaken] = random.integers(classes, size=mistaken.sum())
        np.put_along_axis(logits, paths[..., None], 15, axis=2)
    return Case(logits, np.full(BATCH, time, np.int32), labels, np.full(BATCH, count, np.int32))


def recorded() -> Iterator[tuple[str, Case]]:
    """The text head's outputs on a dev batch, at checkpoints of `TFASR_BENCH_RUN`.

    Give that run a high `--keep_checkpoints`. Of its checkpoints, ever fewer are used.
    """
    from tfasr.models.weight_names import named_weights

    if not RUN:
        print("Skipped the recorded stages: set TFASR_BENCH_RUN.")
        return
    model = tfasr.models.load_model(Path(RUN, "ctc"))
    batches = list(tfasr.training.batches(model, Path(RUN, "data"), "dev", fixed_shapes=False))
    inputs, targets = batches[len(batches) * 2 // 3]
    paths = sorted(Path(RUN, "ctc/checkpoints").glob("step-*.npz"))
    for number in sorted({min(n, len(paths) - 1) for n in (0, 1, 2, 4, 8, len(paths))}):
        with np.load(paths[number]) as stored:
            for name, weight in named_weights(model).items():
                weight.assign(stored[f"values/model/{name}"])
        logits, lengths = model(inputs)
        tensors = logits["text"], lengths, *targets["text"].values
        yield f"LibriSpeech, step {int(paths[number].stem[5:])}", Case(*map(np.array, tensors))
