"""A network's outputs for each frame, for other programs to decode."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tfasr._errors import Failures, InputError
from tfasr._frameworks import require_tensorflow
from tfasr._storage import PathLike
from tfasr.audio.sources import Audio
from tfasr.config import JobConfig

Inputs = PathLike | Mapping[str, Audio] | Iterable[tuple[str, np.ndarray]]


def forward(
    model: PathLike,
    inputs: Inputs,
    *,
    head: str | None = None,
    priors: PathLike | None = None,
    prior_scale: float = 1.0,
    allow_pipes: bool = False,
    job: JobConfig | None = None,
) -> Iterator[tuple[str, np.ndarray]]:
    """Returns an iterator of each utterance's id and `[time, width]` outputs.

    If some inputs cannot be used, it raises `InputError` after all the others.

    Args:
        model: A model directory.
        inputs: For a DNN: an rspecifier, the path of a list of record files as for `train_dnn`, or
            `(id, frames)` pairs. For other models, audio by id.
        head: By default the first. A softmax head gives log posteriors.
        priors: A file from `tfasr_priors`, or `model` for those of the training data. The outputs
            are then `log posterior - prior_scale * log prior`.
        prior_scale: The weight of the log prior.
        allow_pipes: Whether to run commands that the entries of an `scp` hold.
        job: This process's share: every `num_jobs`-th utterance.
    """
    require_tensorflow("Writing a network's outputs")
    from tfasr.inference._keras_forward import head_function, read_features

    outputs, log_prior = head_function(model, head, priors, is_audio=isinstance(inputs, Mapping))
    offset, job = np.float32(prior_scale) * log_prior, job or JobConfig()
    pairs: Iterable[tuple[str, Any]]
    if isinstance(inputs, Mapping):
        pairs = inputs.items()
    elif isinstance(inputs, str | os.PathLike):
        pairs = read_features(os.fspath(inputs), allow_pipes=allow_pipes)
    else:
        pairs = inputs
    share = itertools.islice(pairs, job.job - 1, None, job.num_jobs)
    return _each(share, lambda key, values: outputs(key, values) - offset)


def _each(
    pairs: Iterable[tuple[str, Any]], outputs: Callable[[str, Any], np.ndarray]
) -> Iterator[tuple[str, np.ndarray]]:
    failures = Failures()
    for key, values in pairs:
        with failures.attempt(key):
            yield key, outputs(key, values)
    failures.check()


def count_posteriors(
    model: PathLike, inputs: Inputs, *, head: str | None = None, allow_pipes: bool = False
) -> np.ndarray:
    """Sums a softmax head's posteriors over all frames, which gives counts without alignments."""
    outputs = forward(model, inputs, head=head, allow_pipes=allow_pipes)
    counts, frames = np.zeros(1), 0
    for _, log_posteriors in outputs:
        counts = counts + np.exp(log_posteriors, dtype=np.float64).sum(axis=0)
        frames += len(log_posteriors)
    if not frames or not np.isclose(counts.sum(), frames, rtol=1e-4):
        raise InputError("Counting posteriors needs a softmax head, and some frames.")
    return counts
