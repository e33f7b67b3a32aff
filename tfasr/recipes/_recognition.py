"""From a corpus to a scored and exported recogniser."""

import logging
from collections import deque
from pathlib import Path
from typing import Any

from tfasr._errors import InputError
from tfasr._storage import PathLike, write_file
from tfasr.decoding.scoring import aligned_errors, summary
from tfasr.export import export_saved_model
from tfasr.formats.arpa import ArpaFile, read_arpa
from tfasr.formats.corpora import read_corpus
from tfasr.lm.sentences import read_sentences
from tfasr.model_store.credit import keep_credit
from tfasr.models import load_model, save_model
from tfasr.recipes._evaluation import evaluate
from tfasr.recipes._language_model import recipe_lm
from tfasr.recipes._recognition_report import recognition_report
from tfasr.recipes._settings import Settings
from tfasr.recipes._stages import train_stages
from tfasr.recipes._workdir import corpus_title, prepared, withdraw_results, write_results

_LOG = logging.getLogger(__name__)


def recognition_recipe(
    workdir: Path,
    corpus: PathLike,
    task: str,
    lexicon: PathLike | None,
    lm_path: PathLike | None,
    lm_text: PathLike | None,
    settings: Settings,
) -> dict[str, Any]:
    """Prepares, trains, tunes the search, scores and exports."""
    is_users_lm = bool(lm_path)
    if not (lm_path or lm_text):
        preparing = settings.before_preparing().prepare
        source = read_corpus(corpus, allow_pipes=preparing.allow_pipes, sets=preparing.sets)
        lm_path = source.language_model
    if lm := ArpaFile.load(lm_path) if lm_path else None:
        deque(read_arpa(lm), maxlen=0)  # A fault in it should show before preparing.
    sentences = read_sentences(lm_text) if lm_text else ()
    dataset, config, scored_set, test = prepared(workdir, corpus, lexicon, settings)
    lm = recipe_lm(dataset, lm, sentences, is_users_lm=is_users_lm)
    if not dataset.lexicon and (task == "hmm" or config.ctc.heads == ("phones",)):
        raise InputError("A model of phones alone needs --lexicon to recognise words.")
    stages = train_stages(workdir, dataset, task, config, settings.init_model)
    model = workdir / "model"
    withdraw_results(workdir)
    save_model(load_model(workdir / list(stages)[-1]), model)
    keep_credit(workdir / list(stages)[-1], model)
    evaluation = evaluate(model, dataset, test, lm)
    results = {
        **evaluation.results,
        "scored_set": scored_set,
        "train_seconds": sum(stage.seconds for stage in stages.values()),
    }
    if "mmi" in stages:
        before = evaluate(workdir / "full_sum", dataset, test, lm, ships=False)
        results["wer_before_mmi"] = before.score.wer
    export_saved_model(model, workdir / "saved_model")
    for name, texts in (
        ("ref.txt", {row.id: row.text for row in test.rows}),
        ("hyp.txt", evaluation.hypotheses),
    ):
        write_file(workdir / name, "".join(f"{k} {v}".strip() + "\n" for k, v in texts.items()))
    write_file(workdir / "errors.txt", aligned_errors(evaluation.score))
    histories = {name: stage.history for name, stage in stages.items()}
    report = recognition_report(
        corpus_title(corpus), results, evaluation.score, histories, evaluation.network, test
    )
    write_results(workdir, results, report)
    for name, figures in results["test_sets"].items() if len(results["test_sets"]) > 1 else ():
        _LOG.info("%s: WER %.2f%%, CER %.2f%%", name, figures["wer"], figures["cer"])
    _LOG.info("%s set: %s", scored_set, summary(evaluation.score))
    return results
