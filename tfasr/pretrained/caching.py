"""Imports a model from the Hub into the user's cache."""

import logging
import shutil
from pathlib import Path

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr._logging import showing_progress
from tfasr.families import family_of_source
from tfasr.families.source import Source
from tfasr.model_store.files import COMPILED, ORIGIN, WEIGHTS, StoredModel
from tfasr.model_store.locating import BUNDLE, TRAINABLE, cache_entry, cached_model
from tfasr.pretrained._importing import import_source

_LOG = logging.getLogger(__name__)


def import_into_cache(name: str, *, trainable: bool) -> Path:
    """Returns the new model directory, which appears whole or not at all.

    Of several processes that ask for one name, one imports it while the others wait. The
    downloaded weights are not kept, and neither are the converted ones unless `trainable`.
    """
    entry = cache_entry(name)
    with showing_progress():
        source = Source(_same_commit_as_cached(name))
        family = family_of_source(source)
        _LOG.info("Importing %s into %s. That is needed only once.", name, entry)
        _make_folder(entry)
        with storage.taking_turns(entry):
            if cached := cached_model(name, trainable=trainable):
                return cached
            with storage.staging_folder(entry / "import") as staging:
                import_source(source, family, staging / "model", downloads=staging / "downloads")
                directory = _move_into_place(staging / "model", entry, trainable)
        _LOG.info("%s is ready in %s.", name, directory)
    return directory


def _same_commit_as_cached(name: str) -> str:
    """Training begins from the weights that the name has been recognising with."""
    bundle = cached_model(name, trainable=False)
    return (bundle / ORIGIN).read_text().strip() if bundle else name


def _make_folder(entry: Path) -> None:
    try:
        entry.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write to {entry}: {error.strerror}. Set TFASR_CACHE to another folder."
        ) from None


def _move_into_place(model: Path, entry: Path, trainable: bool) -> Path:
    """A bare encoder has no network, and so keeps its weights in any case."""
    stored = StoredModel(model)
    directory = entry / (TRAINABLE if trainable or COMPILED not in stored.parts else BUNDLE)
    if directory.name == BUNDLE:
        Path(stored.path_of(WEIGHTS)).unlink()
    if directory.exists():  # It has lost a file.
        shutil.rmtree(directory)
    return model.rename(directory)
