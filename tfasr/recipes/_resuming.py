"""Keeps new data out of a work directory whose runs could not continue on it."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr.data.contents import Contents
from tfasr.recipes._settings import FIRST_STAGES
from tfasr.training import checkpoints
from tfasr.training.dependencies import Dependencies

_SETS = {"the training data": "train", "the dev data": "dev"}


def check_runs_can_resume(workdir: Path, contents: Contents) -> None:
    """Raises the error that training would raise, but while `data/` is still as it was."""
    new = _identity(contents.description, contents.files.get("lexicon.json"))
    old = _stored_identity(workdir / "data")
    if new == old:
        return
    for stage in FIRST_STAGES:
        checkpoint = checkpoints.read_newest(str(workdir / stage / "checkpoints"))
        if checkpoint is None or checkpoint.progress.total_steps == 0:
            continue
        # A model that is fine-tuned brings its own features, which never were those of the data.
        from_data = {
            key: value
            for key, value in checkpoint.dependencies.identity.items()
            if key in _SETS or (key in old and old[key] == value)
        }
        Dependencies(new).check_resume(
            Dependencies(from_data), str(workdir / stage), finished=False
        )


def _stored_identity(data: Path) -> dict[str, Any]:
    with suppress(InputError):
        description = storage.read_document("dataset", str(data / "dataset.json"))
        has_lexicon = "lexicon.json" in description["files"]
        lexicon = storage.read(str(data / "lexicon.json")).decode() if has_lexicon else None
        return _identity(description, lexicon)
    return {}


def _identity(description: dict[str, Any], lexicon: str | None) -> dict[str, Any]:
    """What a run takes from its data, under the names that its checkpoints use."""
    splits = description["splits"]
    identity = {key: splits.get(split, {}).get("digest") for key, split in _SETS.items()}
    identity["the lexicon"] = [lexicon] if lexicon else None
    identity["frontend"] = {"config": description["frontend"]}
    return Dependencies.of(identity, {}).identity
