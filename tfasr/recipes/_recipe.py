"""The entry to all recipes."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfasr._errors import InputError
from tfasr._storage import PathLike, is_remote, protecting_inputs
from tfasr.config import AdaptationConfig, RecipeConfig, recipe_defaults
from tfasr.config.presets import PRESET_WITH_A_MODEL
from tfasr.config.recipe import fields_of, settings_of, with_changes
from tfasr.formats.corpora import Locations, listed_locations
from tfasr.model_store.locating import locate_model
from tfasr.recipes._conflicts import check_settings_agree
from tfasr.recipes._enhancement import enhancement_recipe
from tfasr.recipes._initial_model import check_can_fit_search, check_is_not_replaced
from tfasr.recipes._model_labels import check_teacher_suits
from tfasr.recipes._recognition import recognition_recipe
from tfasr.recipes._settings import Settings, has_begun
from tfasr.recipes._workdir import DEMO_CORPUS, working_in
from tfasr.training.adaptation import can_adapt
from tfasr.training.schedules import NO_EPOCHS

_LOG = logging.getLogger(__name__)


def run_recipe(
    workdir: PathLike,
    *,
    corpus: Locations | None = None,
    task: str = "ctc",
    lexicon: PathLike | None = None,
    lm: PathLike | None = None,
    noise: PathLike | None = None,
    config: RecipeConfig | Mapping[str, Any] | None = None,
    lm_text: PathLike | None = None,
    init_model: PathLike | None = None,
) -> dict[str, Any]:
    """Prepares, trains, scores and exports; called again, it resumes. Returns `results.json`.

    Args:
        workdir: A local directory for all that the recipe writes.
        corpus: One corpus or a list of them; by default the embedded corpus of synthetic digits.
        task: `ctc`, `transducer` or `hmm` for a recogniser, or `enhance`.
        lexicon: Pronunciations; by default the corpus's own.
        lm: An ARPA model; by default the corpus's own, or one of the training transcripts.
        noise: A folder of noise recordings; by default synthetic noise.
        config: All settings, or changes to `recipe_defaults` by the names of their flags, which
            include `preset`.
        lm_text: In place of `lm`: plain text, a sentence on each line, to make one from.
        init_model: For `ctc`: a model directory, or a name on the Hub, to fine-tune. With 0 epochs,
            its weights stay, and only its language model, search and confidences are fitted.
    """
    recipe_defaults(task)  # It refuses an unknown task.
    if is_remote(workdir):
        raise InputError("A recipe needs a local workdir. The separate commands also take URLs.")
    if task == "enhance" and (lexicon or lm or lm_text):
        raise InputError("A lexicon or a language model does not go with the task enhance.")
    if init_model and task != "ctc":
        raise InputError(
            f"--init_model does not go with --task={task}. Leave --task out or, to train an HMM "
            "further, use tfasr_train_sequence."
        )
    if lm and lm_text:
        raise InputError("Give --lm or --lm_text, not both.")
    if noise and not Path(noise).is_dir():
        raise InputError(f"There is no folder of noise at {noise}.")
    arguments = {
        "workdir": workdir,
        "corpus": corpus and listed_locations(corpus),
        "task": None if task == "ctc" else task,
        "init_model": init_model,
        "lexicon": lexicon,
        "lm": lm,
        "lm_text": lm_text,
        "noise": noise if task == "enhance" else None,  # For a recogniser, it sets noise_dir.
    }
    config = _checked(config or {}, task, noise)
    if init_model and isinstance(config, Mapping) and config.get("preset"):
        raise InputError(PRESET_WITH_A_MODEL)
    check_teacher_suits(config, task)
    init_model = init_model and locate_model(init_model, trainable=True)
    settings = Settings(
        Path(workdir), task, config, demo=corpus is None, init_model=init_model, arguments=arguments
    )
    if not (settings.trains or init_model):
        raise InputError(NO_EPOCHS)
    check_settings_agree(settings.before_preparing(), task, has_begun=has_begun(Path(workdir)))
    distribute = settings.before_preparing().run.distribute
    if os.environ.get("TF_CONFIG") and distribute in ("auto", "multi_worker"):
        raise InputError(
            "A recipe runs on one machine, but TF_CONFIG is set. Unset it, or run tfasr_prepare "
            "once and then tfasr_adapt or one of the tfasr_train commands on each worker."
        )
    if settings.before_preparing().neural_lm.neural_lm_epochs and not lm_text:
        raise InputError("--neural_lm_epochs needs --lm_text, which that model learns from.")
    is_adapted = init_model and can_adapt(init_model)
    if not is_adapted and settings.before_preparing().adaptation != AdaptationConfig():
        raise InputError(
            "--new_units, --lora_rank, --varied_copies and --update_share need a Parakeet model "
            "as --init_model."
        )
    if init_model:
        check_is_not_replaced(init_model, Path(workdir))
        if not settings.trains:
            check_can_fit_search(init_model, corpus, lexicon)
    corpus = DEMO_CORPUS if corpus is None else corpus
    with working_in(Path(workdir)), protecting_inputs():
        if task == "enhance":
            results = enhancement_recipe(Path(workdir), corpus, noise, settings)
        else:
            results = recognition_recipe(
                Path(workdir), corpus, task, lexicon, lm, lm_text, settings
            )
    _LOG.info("The report is %s.", Path(workdir, "report.html"))
    return results


def _checked(
    config: RecipeConfig | Mapping[str, Any], task: str, noise: PathLike | None
) -> RecipeConfig | Mapping[str, Any]:
    """The user's settings, with any folder of noise among them."""
    given = settings_of(config, task) if isinstance(config, RecipeConfig) else config
    if unknown := sorted(set(given) - {"preset", *fields_of(task)}):
        raise InputError(f"The task {task} has no setting {unknown[0]}.")
    if not noise or task == "enhance":
        return config
    if given.get("noise_dir") and Path(given["noise_dir"]) != Path(noise):
        raise InputError("--noise and --noise_dir name different folders. Give one of them.")
    if isinstance(config, RecipeConfig):
        return with_changes(config, task, {"noise_dir": str(noise)})
    return {**config, "noise_dir": str(noise)}
