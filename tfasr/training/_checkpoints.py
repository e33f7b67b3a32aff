"""Checkpoints: one `.npz` file each, with every variable and the state of the loop."""

import dataclasses
import io
import logging
import math
import re
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr.training._dependencies import Dependencies

_LOG = logging.getLogger(__name__)
_NAME = re.compile(r"step-\d{9}\.npz")


class _Damaged(InputError):
    """A checkpoint that cannot be read."""


@dataclass
class Progress:
    """Where a run stands.

    Attributes:
        epoch: The number of finished epochs.
        step: The number of finished steps in the epoch under way.
        sums: Each training metric's total and count in that epoch.
        history: One entry for each validation, as in `metrics.jsonl`.
        best_checkpoint: The name of the epoch's end with the lowest dev cost.
    """

    epoch: int = 0
    step: int = 0
    total_steps: int = 0
    seconds: float = 0.0
    halvings: int = 0
    skipped_steps: int = 0
    best_dev_cost: float = math.inf
    best_epoch_cost: float = math.inf
    best_train_cost: float = math.inf
    best_checkpoint: str = ""
    sums: dict[str, list[float]] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    """`values` are the model's variables and then the optimiser's; `fallback` is the same for the
    start of the epoch, if the schedule may roll back to it."""

    dependencies: Dependencies
    progress: Progress
    values: list[np.ndarray]
    fallback: list[np.ndarray]


def name_at(total_steps: int) -> str:
    """The file name of the checkpoint after so many steps."""
    return f"step-{total_steps:09}.npz"


def write(folder: str, checkpoint: Checkpoint, keep: int) -> None:
    """Writes a checkpoint, and only then removes all but the best and the `keep` newest."""
    progress = checkpoint.progress
    state = {
        **dataclasses.asdict(checkpoint.dependencies),
        "progress": dataclasses.asdict(progress),
    }
    document = storage.encode_document("checkpoint", state).encode()
    arrays: dict[str, Any] = {"state": np.frombuffer(document, np.uint8)}
    for group in ("values", "fallback"):
        arrays |= {f"{group}/{i:05}": a for i, a in enumerate(getattr(checkpoint, group))}
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    newest = name_at(progress.total_steps)
    storage.write(storage.join(folder, newest), buffer.getvalue())
    for name in [name for name in _names(folder) if name <= newest][:-keep]:
        if name != progress.best_checkpoint:
            storage.remove(storage.join(folder, name))


def read(path: str) -> Checkpoint:
    """Reads one checkpoint. The archive's checksums show any damage."""
    try:
        with np.load(io.BytesIO(storage.read(path)), allow_pickle=False) as archive:
            arrays = {name: archive[name] for name in sorted(archive.files)}
        document = arrays["state"].tobytes()
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError, OSError, RuntimeError, TypeError):
        raise _Damaged(f"{path} is damaged, or is not a checkpoint.") from None
    state = storage.decode_document("checkpoint", document, path)
    values, fallback = (
        [array for name, array in arrays.items() if name.startswith(f"{group}/")]
        for group in ("values", "fallback")
    )
    dependencies = Dependencies(state["identity"], state.get("schedule", {}))
    return Checkpoint(dependencies, Progress(**state["progress"]), values, fallback)


def read_newest(folder: str) -> Checkpoint | None:
    """The newest checkpoint that is whole, or None if the run has not begun."""
    for name in reversed(names := _names(folder)):
        try:
            return read(storage.join(folder, name))
        except _Damaged as error:
            _LOG.warning("%s Trying the one before.", error)
    if names:
        raise InputError(f"All checkpoints in {folder} are damaged. Delete them to start afresh.")
    return None


def assign(variables: Iterable[Any], values: list[np.ndarray]) -> None:
    """Sets the variables, or none of them if a shape differs."""
    variables = list(variables)
    if [tuple(v.shape) for v in variables] != [value.shape for value in values]:
        raise InputError("The checkpoint is of a model with other sizes. Use the same model flags.")
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


def _names(folder: str) -> list[str]:
    return [name for name in storage.names(folder) if _NAME.fullmatch(name)]
