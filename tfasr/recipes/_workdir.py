"""What every recipe does with its work directory."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfasr._errors import InputError
from tfasr.config import RecipeConfig
from tfasr.config._base import PathLike
from tfasr.data import prepare_corpus
from tfasr.data._dataset import Dataset, Split
from tfasr.formats._output import write_file

DEMO_CORPUS = Path(__file__).with_name("demo")


def prepared(
    workdir: Path, corpus: PathLike, lexicon: PathLike | None, config: RecipeConfig
) -> tuple[Dataset, str, Split]:
    """Prepares `data/`, and returns it with the name and index of the set to score."""
    data = workdir / "data"
    prepare_corpus(corpus, data, lexicon=lexicon, frontend=config.frontend, config=config.prepare)
    dataset = Dataset(data)
    for name in ("test", "dev"):
        if name in dataset.description["splits"]:
            return dataset, name, dataset.split(name)
    raise InputError(f"{corpus} has nothing to score. Add a test set, or raise --dev_fraction.")


def write_results(workdir: Path, results: Mapping[str, Any], report: str) -> None:
    """Writes the report, and then `results.json`, which marks the job as finished."""
    write_file(workdir / "report.html", report)
    write_file(workdir / "results.json", json.dumps(results, indent=2) + "\n")


def corpus_title(corpus: PathLike) -> str:
    """How a report names the corpus."""
    return "The synthetic demo corpus" if corpus == DEMO_CORPUS else Path(corpus).resolve().name
