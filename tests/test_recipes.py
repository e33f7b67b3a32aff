import json
import shutil

import pytest

from tests.support import read_manifest, run, write_manifest
from tfasr.decoding import score
from tfasr.formats._corpora import read_corpus
from tfasr.formats._text import read_keyed
from tfasr.inference import Recognizer
from tfasr.recipes._workdir import DEMO_CORPUS

SMALL = (
    "--num_layers=2",
    "--num_units=32",
    "--epochs=20",
    "--batch_size=4",
    "--learning_rate=0.01",
)


def test_the_demo_corpus_is_small_and_its_test_voices_are_unseen():
    splits = read_corpus(DEMO_CORPUS).splits
    voices = [{utterance.speaker for utterance in own} for own in splits.values()]
    assert len(set.union(*voices)) == sum(map(len, voices)) > 50
    assert sum(path.stat().st_size for path in DEMO_CORPUS.rglob("*.*")) < 3_000_000


@pytest.mark.parametrize("task", ["ctc", "hmm"])
def test_a_recipe_leaves_a_scored_model_and_resumes(corpus, tmp_path, task):
    corpus = shutil.copytree(corpus, tmp_path / "<b>corpus")
    tests = read_manifest(corpus / "test.jsonl")
    write_manifest(corpus / "easy.jsonl", tests[:5])
    write_manifest(corpus / "hard.jsonl", [{**tests[5], "text": tests[5]["text"] + " zork"}])
    workdir = tmp_path / "work dir"
    arguments = (f"--corpus={corpus}", f"--workdir={workdir}", f"--task={task}", *SMALL)
    arguments += ("--test_sets=easy,hard",)
    run("recipe", *arguments)
    results = json.loads((workdir / "results.json").read_text())
    hypotheses = read_keyed(workdir / "hyp.txt")
    assert results["wer"] == score(read_keyed(workdir / "ref.txt"), hypotheses).wer < 25
    assert results["words"] > 6 and results["train_seconds"] > 0
    easy, hard = results["test_sets"].values()
    assert easy["errors"] + hard["errors"] == results["errors"] and easy["wer"] < hard["wer"]
    assert hard["wer_interval"] is None
    assert (workdir / "saved_model/saved_model.pb").exists()
    report = (workdir / "report.html").read_text()
    assert (
        "&lt;b&gt;corpus" in report and "data:image/png" in report and "http" not in report[:2000]
    )
    moved = shutil.move(workdir / "model", tmp_path / "moved")
    assert Recognizer(moved).transcribe(corpus / "wav/test0.wav") == hypotheses["test0"]
    if task == "ctc":
        assert "Resuming" in run("recipe", *arguments).stderr
        assert json.loads((workdir / "results.json").read_text()) == results


def test_a_recipe_under_tf_config_says_what_to_run(tmp_path, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", "{}")
    assert "tfasr_train_ctc" in run("recipe", f"--workdir={tmp_path}", status=1).stderr
