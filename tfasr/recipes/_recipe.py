"""The entry to all recipes."""

import logging
import os
from pathlib import Path
from typing import Any

from tfasr._errors import InputError
from tfasr._storage import PathLike, is_remote, locked, protecting_inputs
from tfasr.config import RecipeConfig, recipe_defaults
from tfasr.recipes._enhancement import enhancement_recipe
from tfasr.recipes._recognition import recognition_recipe
from tfasr.recipes._workdir import DEMO_CORPUS

_LOG = logging.getLogger(__name__)


def run_recipe(
    workdir: PathLike,
    *,
    corpus: PathLike | None = None,
    task: str = "ctc",
    lexicon: PathLike | None = None,
    lm: PathLike | None = None,
    noise: PathLike | None = None,
    config: RecipeConfig | None = None,
) -> dict[str, Any]:
    """Prepares, trains, scores and exports; called again, it resumes. Returns `results.json`.

    Args:
        workdir: A local directory for all that the recipe writes.
        corpus: By default the embedded corpus of synthetic digits.
        task: `ctc` or `hmm` for a recogniser, or `enhance`.
        lexicon: Pronunciations; by default the corpus's own.
        lm: An ARPA model; by default the corpus's own, or a bigram of the training transcripts.
        noise: For `enhance`, a folder of recordings; by default synthetic noise.
        config: By default `recipe_defaults(task, demo=corpus is None)`.
    """
    defaults = recipe_defaults(task, demo=corpus is None)
    if is_remote(workdir):
        raise InputError("A recipe needs a local workdir. The separate commands also take URLs.")
    if (lexicon or lm) if task == "enhance" else noise:
        raise InputError("Noise goes with the task enhance, and a lexicon or LM with the others.")
    if noise and not Path(noise).is_dir():
        raise InputError(f"There is no folder of noise at {noise}.")
    config, corpus = config or defaults, DEMO_CORPUS if corpus is None else corpus
    if os.environ.get("TF_CONFIG") and config.run.distribute in ("auto", "multi_worker"):
        raise InputError(
            "A recipe runs on one machine, but TF_CONFIG is set. Unset it, or run tfasr_prepare "
            "once and then tfasr_train_ctc, tfasr_train_sequence or tfasr_train_dnn on each worker."
        )
    with locked(str(workdir)), protecting_inputs():
        if task == "enhance":
            results = enhancement_recipe(Path(workdir), corpus, noise, config)
        else:
            results = recognition_recipe(Path(workdir), corpus, task, lexicon, lm, config)
    _LOG.info("The report is %s.", Path(workdir, "report.html"))
    return results
