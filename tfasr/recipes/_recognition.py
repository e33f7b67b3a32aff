"""From a corpus to a scored and exported recogniser."""

import functools
import gc
import logging
from collections import deque
from pathlib import Path
from typing import Any

from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.config import DecodeConfig, RecipeConfig
from tfasr.decoding import Score
from tfasr.decoding.scoring import main_rate
from tfasr.formats.arpa import ArpaFile, read_arpa
from tfasr.formats.corpora import Locations, own_language_model, read_corpora
from tfasr.lm.sentences import read_sentences
from tfasr.model_store.copying import copy_model
from tfasr.model_store.graphs import read_decoder
from tfasr.recipes import _initial_model as initial_model
from tfasr.recipes._comparison import is_worse
from tfasr.recipes._dev_sample import dev_sample
from tfasr.recipes._evaluation import Evaluator
from tfasr.recipes._language_model import lm_and_its_text, recipe_lm
from tfasr.recipes._model_labels import NOT_JUDGED, dev_favours
from tfasr.recipes._network_outputs import remove_other_outputs
from tfasr.recipes._recognition_results import Outcome, write_outcome
from tfasr.recipes._rescoring import trained_neural_lm
from tfasr.recipes._run_report import run_parts
from tfasr.recipes._scoring_rule import scoring_rule
from tfasr.recipes._settings import Settings
from tfasr.recipes._shipping import export
from tfasr.recipes._stages import train_stages
from tfasr.recipes._unspelled import initial_model_on_test
from tfasr.recipes._workdir import corpus_title, note_search_only, prepared, withdraw_results
from tfasr.training.initial_lexicon import use_initial_lexicon

_LOG = logging.getLogger(__name__)
_NEEDS_LEXICON = "A model of phones alone needs --lexicon to recognise words."


def recognition_recipe(
    workdir: Path,
    corpus: Locations,
    task: str,
    lexicon: PathLike | None,
    lm_path: PathLike | None,
    lm_text: PathLike | None,
    settings: Settings,
) -> dict[str, Any]:
    """Prepares, trains, tunes the search, scores and exports.

    With 0 epochs, the initial model keeps its weights, and only gets a new search.
    """
    has_users_text = bool(lm_path or lm_text)
    lm = ArpaFile.load(lm_path) if lm_path else None
    if not has_users_text and (own_lm := own_language_model(corpus)):
        lm = ArpaFile.load(own_lm)
    if lm:
        deque(read_arpa(lm), maxlen=0)  # A fault in it should show before preparing.
    sentences = read_sentences(lm_text) if lm_text else ()
    if not (lexicon or settings.init_model):
        _check_needs_no_lexicon(corpus, task, settings.before_preparing())
    dataset, config, scored_set, test = prepared(workdir, corpus, lexicon, settings)
    if settings.init_model and settings.trains:
        use_initial_lexicon(dataset, settings.init_model, workdir / "ctc")
    train_neural_lm = None
    if config.neural_lm.neural_lm_epochs:
        if not dataset.dev:
            raise InputError(
                "--neural_lm_epochs needs a dev set. Add one, or raise --dev_fraction."
            )
        lm, text = lm_and_its_text(dataset, sentences)
        if text:
            train_neural_lm = functools.partial(trained_neural_lm, workdir, text, config)
    else:
        lm = recipe_lm(dataset, lm, sentences, is_users_lm=bool(lm_path))
    initial, model = settings.init_model, workdir / "model"
    if settings.trains:
        if not dataset.lexicon and _has_only_phones(task, config):
            raise InputError(_NEEDS_LEXICON)
        stages = train_stages(workdir, dataset, task, config, initial)
        gc.collect()  # Keras's models are in reference cycles, and may hold gigabytes.
        withdraw_results(workdir)
        candidate, usual = workdir / list(stages)[-1], DecodeConfig()
        if (
            initial
            and not has_users_text
            and initial_model.keeps_pretrained_tokens(initial, candidate)
        ):
            _LOG.info(
                "The model gets no language model, since one of this corpus alone would harm other "
                "speech. --lm_text or --lm gives it one."
            )
            lm = None
    else:
        assert initial
        initial_model.check_data_suits(initial, dataset)
        _LOG.info("With --epochs=0, the weights stay as they are.")
        withdraw_results(workdir)
        note_search_only(workdir)
        copy_model(initial, model)
        stages, candidate, usual = {}, model, read_decoder(initial).config

    rule = scoring_rule(dataset, initial_model.main_units(initial) if initial else None)
    evaluator = Evaluator(workdir, dataset, dev_sample(dataset), test, rule)
    evaluator.compile(candidate, lm, initial)
    on_dev = evaluator.tune(candidate, lm, usual, train_neural_lm)
    outcome = _outcome(evaluator, candidate, on_dev, initial)
    more_results: dict[str, Any] = {"scored_set": scored_set}
    if "mmi" in stages:
        evaluator.tune(workdir / "full_sum", lm, usual, train_neural_lm)
        more_results["wer_before_mmi"] = evaluator.on_test(workdir / "full_sum").score.wer
    export(model, workdir / "saved_model", has_trained=settings.trains)
    remove_other_outputs(workdir, [candidate, initial] if initial else [candidate])
    return write_outcome(
        evaluator, outcome, stages, corpus_title(corpus), more_results, run_parts(settings, config)
    )


def _has_only_phones(task: str, config: RecipeConfig) -> bool:
    return task == "hmm" or config.ctc.heads == ("phones",)


def _check_needs_no_lexicon(corpus: Locations, task: str, config: RecipeConfig) -> None:
    """Refuses a model of phones before the corpus is prepared, unless that has its own lexicon."""
    if _has_only_phones(task, config):
        preparing = config.prepare
        corpora = read_corpora(
            corpus,
            allow_pipes=preparing.allow_pipes,
            sets=preparing.sets,
            needs_text=not preparing.teacher,
        )
        if not all(own.lexicon for own in corpora.values()):
            raise InputError(_NEEDS_LEXICON)


def _outcome(
    evaluator: Evaluator, candidate: Path, on_dev: Score | None, initial: PathLike | None
) -> Outcome:
    """Puts the better model on dev into `model/`. Only then is the test set decoded."""
    model = evaluator.workdir / "model"
    if initial and not initial_model.recognises_words(initial):
        initial = None
    try:
        dev_before = evaluator.on_dev(initial) if initial else None
    except InputError as error:  # Its weights served for training, so the fault is in its search.
        _LOG.warning("%s The result cannot be compared with %s.", error, initial)
        initial = dev_before = None
    if initial and dev_before and on_dev:
        name, rate = main_rate(on_dev)
        _LOG.info("Dev %s %.2f%% before, and %.2f%% after.", name, main_rate(dev_before)[1], rate)
        if is_worse(dev_before, on_dev) and dev_favours(initial, evaluator.dataset):
            _LOG.warning(NOT_JUDGED)
        elif is_worse(dev_before, on_dev):
            copy_model(initial, model)
            test = evaluator.on_test(model, with_simpler=True)
            return Outcome(test, dev_before, test, dev_before, dev_rejected=on_dev)
    if candidate != model:
        copy_model(candidate, model)
    _LOG.info("%s is ready.", model)
    test = evaluator.on_test(model, with_simpler=True)
    if not initial:
        return Outcome(test, on_dev, None, None)
    test_before, num_not_run = initial_model_on_test(evaluator, initial)
    return Outcome(test, on_dev, test_before, dev_before, num_not_run=num_not_run)
