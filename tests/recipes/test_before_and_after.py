"""A recipe that begins from a model: what it compares, what it keeps, and what it spends."""

import json
import shutil
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import soundfile

from tests.support import tiny_transformers
from tests.support.commands import run
from tests.support.files import read_manifest, write_manifest
from tests.support.paths import STORED
from tests.support.tone_corpus import RATE, speak
from tfasr.data import progress
from tfasr.data.description import Row
from tfasr.decoding import score
from tfasr.decoding.scoring.comparison import changed_words, compare
from tfasr.formats.text import read_keyed
from tfasr.inference import Recognizer
from tfasr.inference.litert_engine import LiteRtEngine
from tfasr.model_store.files import WEIGHTS, StoredModel
from tfasr.model_store.graphs import read_decoder, write_decoder
from tfasr.model_store.writing import write_model
from tfasr.models import load_model, save_model
from tfasr.pretrained import import_model
from tfasr.recipes import _recognition
from tfasr.training import TrainResult


def rows_of(*texts):
    return [Row(f"u{number}", "", text, None, 0, 1, "") for number, text in enumerate(texts)]


def test_the_paired_interval_is_that_of_the_differences_of_the_utterances():
    random = np.random.default_rng(0)
    old_errors = random.integers(1, 10, 400)
    new_errors = old_errors - random.binomial(1, 0.3, 400)
    references = {str(number): "a " * 10 for number in range(400)}
    before, after = (
        score(references, {str(k): "b " * n + "a " * (10 - n) for k, n in enumerate(errors)})
        for errors in (old_errors, new_errors)
    )
    differences = 10 * (new_errors - old_errors)
    margin = 1.96 * differences.std() / 20
    change, _ = compare(before, after)
    assert change.points == pytest.approx(differences.mean())
    assert change.interval == pytest.approx(change.points + np.array([-margin, margin]), abs=0.06)
    assert np.ptp(change.interval) < np.ptp(after.interval) / 3


def test_the_words_that_changed_are_counted_with_their_insertions():
    references = {"1": "red fox red hen", "2": "old hen"}
    before = score(references, {"1": "bed fox bed hen", "2": "old hen um"})
    after = score(references, {"1": "red box red hen", "2": "old hen"})
    improved, worsened = changed_words(before, after)
    assert improved == [("red", 2, 2, 0), ("um", 0, 1, 0)] and worsened == [("fox", 1, 0, 1)]


def test_a_long_pass_shows_its_progress(caplog):
    caplog.set_level("INFO", "tfasr")
    clock = SimpleNamespace(seconds=0)
    with mock.patch.object(progress, "time", SimpleNamespace(monotonic=lambda: clock.seconds)):
        for _ in progress.with_progress(rows_of(*"abcdefgh"), "Scoring"):
            clock.seconds += 20
    assert caplog.messages[0] == "Scoring: 2 of 8 utterances, 2 min left."
    assert len(caplog.messages) == 3


@pytest.fixture(scope="module")
def parakeet(tmp_path_factory):
    sources = tiny_transformers.saved(tmp_path_factory)
    folder = tmp_path_factory.mktemp("parakeet")
    import_model(sources / "parakeet_tdt", folder, weights="float32")
    return folder


def results_in(workdir):
    return json.loads((workdir / "results.json").read_text())


def run_recipe_and_list_signals(*flags):
    """Returns the recipe's log, and the bytes of each signal that the network was run on."""
    with mock.patch.object(
        LiteRtEngine, "encode", autospec=True, side_effect=LiteRtEngine.encode
    ) as spy:
        log = run("recipe", *flags).stderr
    return log, [signal.tobytes() for call in spy.call_args_list for signal in call.args[1]]


def test_without_epochs_a_transducer_gets_a_search_and_runs_once(parakeet, corpus, tmp_path):
    flags = f"--workdir={tmp_path}", f"--corpus={corpus}", f"--init_model={parakeet}", "--epochs=0"
    log, signals = run_recipe_and_list_signals(*flags)
    results, model = results_in(tmp_path), tmp_path / "model"
    rates = [
        float(line.split("WER ")[1].split("%")[0]) for line in log.splitlines() if "% with" in line
    ]
    assert "LM weight" in log and results["dev_wer"] == pytest.approx(min(rates), abs=0.05)
    assert results["dev_wer"] <= results["dev_wer_before"] and results["train_seconds"] == 0
    assert (model / StoredModel(parakeet).description["files"][WEIGHTS]).stat().st_nlink == 2
    assert "fine-tuned" not in (model / "NOTICE.txt").read_text()
    assert not (tmp_path / "saved_model").exists() and not read_decoder(parakeet).graphs
    for directory, name in ((model, "hyp.txt"), (parakeet, "hyp_before.txt")):
        text = Recognizer(directory).transcribe(corpus / "wav/test0.wav")
        assert text == read_keyed(tmp_path / name)["test0"]

    # Nearly all that a random model writes is wrong, and its confidences have learnt that.
    uncalibrated = shutil.copytree(model, tmp_path / "uncalibrated")
    write_decoder(uncalibrated, read_decoder(model)._replace(calibration=[5.0, 0.0, 0.0]))
    fitted, sure = (
        [word.confidence for word in Recognizer(directory).recognize(speak("ab cd", 1, RATE)).words]
        for directory in (model, uncalibrated)
    )
    assert max(fitted) < 0.3 and min(sure) > 0.99

    stored = sorted((tmp_path / "network_outputs").iterdir())
    # Each dev and test utterance is run, and an unsure one again with other context.
    assert len(stored) == len(signals) == len(set(signals)) >= 5 + 6
    stored[0].write_bytes(stored[0].read_bytes()[:-40])
    _, signals_again = run_recipe_and_list_signals(*flags)
    assert len(signals_again) == 1 and results_in(tmp_path) == results


def test_an_adapted_transducer_is_not_loaded_in_keras_nor_narrowed_by_the_transcripts(
    parakeet, corpus, tmp_path
):
    def train(workdir, *_):
        stored = StoredModel(parakeet)
        with stored.weights() as arrays:
            write_model(workdir / "adapted", stored.description, dict(arrays), {})
        return {"adapted": TrainResult([], 1.0)}

    flags = f"--workdir={tmp_path}", f"--corpus={corpus}", f"--init_model={parakeet}"
    with (
        mock.patch.object(_recognition, "train_stages", train),
        mock.patch("tfasr.models.directory.load_in_precision", side_effect=AssertionError),
    ):
        log = run("recipe", *flags).stderr
    results = results_in(tmp_path)
    assert results["weights"] == "float32" and not results["kept_initial_model"]
    assert "gets no language model" in log and not read_decoder(tmp_path / "model").lm
    assert "tfasr_export" in log and not (tmp_path / "saved_model").exists()


@pytest.mark.slow
@pytest.mark.parametrize("has_true_dev", [False, True])
def test_only_true_transcripts_can_reject_what_parakeet_learnt_from_a_teacher(
    has_true_dev, parakeet, tmp_path
):
    for number, folder in enumerate(["train", "train", "train", "dev"]):
        path = tmp_path / f"raw/{folder}/{number}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, speak("ab cd bad ab", number, RATE), RATE)
    if has_true_dev:
        path.with_suffix(".txt").write_text("ab cd bad ab")
    flags = f"--workdir={tmp_path}/work", f"--corpus={tmp_path}/raw", f"--init_model={parakeet}"
    flags += f"--teacher={STORED}/4/bundle", "--epochs=1", "--new_units=no"
    with mock.patch.object(_recognition, "is_worse", return_value=True):
        log = run("recipe", *flags).stderr
    results = results_in(tmp_path / "work")
    assert results["kept_initial_model"] == has_true_dev
    assert ("no true transcript has shown" in log) != has_true_dev
    is_initial = StoredModel(tmp_path / "work/model").digest == StoredModel(parakeet).digest
    assert is_initial == has_true_dev


@pytest.mark.slow
def test_a_result_that_is_worse_on_dev_is_not_kept(trained, corpus, tmp_path):
    spoiled = load_model(trained)
    for head in spoiled.heads.values():
        head.projection.kernel.assign(0 * head.projection.kernel)

    def train(workdir, *_):
        save_model(spoiled, workdir / "ctc")
        return {"ctc": TrainResult([], 1.0)}

    flags = f"--workdir={tmp_path}", f"--corpus={corpus}", f"--init_model={trained}"
    with (
        mock.patch.object(_recognition, "train_stages", train),
        mock.patch("tfasr.recipes._shipping.compile_own"),
    ):
        log = run("recipe", *flags).stderr
    results = results_in(tmp_path)
    assert results["kept_initial_model"] and results["wer"] == results["wer_before"] < 25
    assert results["dev_wer_rejected"] > results["dev_wer"] == results["dev_wer_before"]
    assert StoredModel(tmp_path / "model").digest == StoredModel(trained).digest
    assert "worse on dev" in log and "worse on dev" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_a_result_that_is_worse_only_on_test_is_kept_and_shown(trained, corpus, tmp_path):
    """In dev and the text, what sounds like "cd" is written "seedy", but in test it is not."""
    initial = load_model(trained)
    initial.lexicon["seedy"] = initial.lexicon["cd"]
    save_model(initial, tmp_path / "initial")
    for name in ("train", "dev", "test"):
        entries = read_manifest(corpus / f"{name}.jsonl")
        for entry in entries:
            entry["key"] = str(corpus / entry["key"])
            if name != "test":
                entry["text"] = entry["text"].replace("cd", "seedy")
        write_manifest(tmp_path / f"{name}.jsonl", entries)
    flags = f"--workdir={tmp_path}/run", f"--corpus={tmp_path}", f"--init_model={tmp_path}/initial"
    with mock.patch("tfasr.recipes._shipping.compile_own"):
        run("recipe", *flags, "--epochs=0")
    results = results_in(tmp_path / "run")
    assert not results["kept_initial_model"] and results["dev_wer_change"] < 0
    low, high = results["wer_change_interval"]
    assert low <= results["wer_change"] == results["wer"] - results["wer_before"] <= high
    assert results["wer_change"] > 0 and results["worsened_words"][0]["word"] == "cd"
    assert "Words that worsened" in (tmp_path / "run/report.html").read_text()


def test_what_cannot_be_done_without_epochs_says_what_to_do(parakeet, corpus, tmp_path):
    def refusal(*flags):
        return run("recipe", f"--workdir={tmp_path}", "--epochs=0", *flags, status=1).stderr

    assert "tfasr_lm" in refusal(f"--init_model={parakeet}")
    flags = f"--corpus={corpus}", f"--init_model={parakeet}"
    assert "own lexicon" in refusal(*flags, f"--lexicon={corpus}/lexicon.txt")
    shutil.copytree(parakeet, tmp_path / "model")
    assert "another --workdir" in refusal(flags[0], f"--init_model={tmp_path}/model")
    assert "did not write" in refusal(*flags)
