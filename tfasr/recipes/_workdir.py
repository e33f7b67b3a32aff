"""What every recipe does with its work directory."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr._storage import PathLike, write_file
from tfasr.config import RecipeConfig
from tfasr.data import prepare_corpus
from tfasr.data._dataset import Dataset, Split
from tfasr.recipes._settings import Settings, has_begun

DEMO_CORPUS = Path(__file__).with_name("demo")
_RESULTS = ("results.json", "report.html", "ref.txt", "hyp.txt", "errors.txt")


def prepared(
    workdir: Path, corpus: PathLike, lexicon: PathLike | None, settings: Settings
) -> tuple[Dataset, RecipeConfig, str, Split]:
    """Prepares `data/`. Returns it, the settings for its size, and the set to score by name."""
    data, config = workdir / "data", settings.before_preparing()
    if not has_begun(workdir):
        present = [name for name in storage.names(str(workdir)) if _has_content(workdir / name)]
        storage.claim(workdir, present, (*_RESULTS, "model", "saved_model"))
    prepare_corpus(corpus, data, lexicon=lexicon, frontend=config.frontend, config=config.prepare)
    dataset = Dataset(data)
    for name in ("test", "dev"):
        if name in dataset.description.splits:
            return dataset, settings.for_training(dataset.hours), name, dataset.split(name)
    raise InputError(f"{corpus} has nothing to score. Add a test set, or raise --dev_fraction.")


def withdraw_results(workdir: Path) -> None:
    """Removes the scores of the model that is about to be replaced."""
    for name in _RESULTS:
        storage.remove(str(workdir / name))


def write_results(workdir: Path, results: Mapping[str, Any], report: str) -> None:
    """Writes the report, and then `results.json`, which marks the job as finished."""
    write_file(workdir / "report.html", report)
    write_file(workdir / "results.json", json.dumps(results, indent=2) + "\n")


def _has_content(path: Path) -> bool:
    return not path.is_dir() or any(path.iterdir())


def corpus_title(corpus: PathLike) -> str:
    """How a report names the corpus."""
    return "The synthetic demo corpus" if corpus == DEMO_CORPUS else Path(corpus).resolve().name
