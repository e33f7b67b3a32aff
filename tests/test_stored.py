"""What earlier releases wrote must still open. `stored/README.md` says how examples are added."""

import json
import shutil

import keras
import numpy as np
import pytest

from tests.support.paths import STORED
from tests.support.tone_corpus import speak
from tfasr import config
from tfasr._storage import FORMAT_VERSIONS
from tfasr.data import label_counts
from tfasr.data.dataset import Dataset, read_waveform
from tfasr.inference import Aligner, Enhancer, Recognizer, forward
from tfasr.model_store import graphs as stored_graphs
from tfasr.recipes._settings import Settings
from tfasr.training import checkpoints, fine_tuning_defaults, train_ctc, train_dnn, train_sequence


@pytest.fixture(params=sorted(path.parent.name for path in STORED.glob("*/settings.json")))
def stored(request, tmp_path):
    return shutil.copytree(STORED / request.param, tmp_path / "stored")


def settings(stored, name):
    """The keyword arguments that the run was started with."""
    described = json.loads((stored / "settings.json").read_text())[name]
    configs = {key: getattr(config, kind)(**fields) for key, (kind, fields) in described.items()}
    return configs | ({"encoder": keras_encoder} if name == "keras_encoder" else {})


def keras_encoder():
    features, lengths = keras.Input((None, 8)), keras.Input((), dtype="int32")
    frames = keras.layers.Conv1D(4, 2, strides=2, activation="tanh")(features)
    frames = keras.layers.BatchNormalization()(frames)
    return keras.Model((features, lengths), (keras.layers.Dense(4)(frames), lengths // 2))


def test_fine_tuning_goes_on_with_the_criterion_of_a_stored_model(stored):
    assert fine_tuning_defaults(stored / "ctc").ctc.mmi == settings(stored, "ctc")["ctc"].mmi


def test_each_current_format_has_an_example():
    documents = [json.loads(path.read_text()) for path in STORED.rglob("*.json")]
    documents += [json.loads(np.load(p)["state"].tobytes()) for p in STORED.rglob("step-*.npz")]
    found = {(document.get("format"), document.get("version")) for document in documents}
    assert found >= {(f"tfasr {kind}", version) for kind, version in FORMAT_VERSIONS.items()}


@pytest.mark.parametrize("bundle", sorted(STORED.glob("*/bundle")), ids=lambda p: p.parent.name)
def test_a_bundle_decodes_and_aligns_as_it_did(bundle, tmp_path, monkeypatch):
    wanted = json.loads(bundle.with_name("outputs.json").read_text())
    bundle = shutil.copytree(bundle, tmp_path / "bundle")
    monkeypatch.setattr(stored_graphs, "search_graph", None)
    recognized = Recognizer(bundle).recognize(speak("bad ab cd"))
    aligned = Aligner(bundle).align(speak("bad ab cd"), "bad ab cd")
    assert recognized.text == "bad ab cd"
    for words in (recognized.words, aligned.words):
        np.testing.assert_allclose([word.start for word in words], wanted["starts"], atol=0.05)


def test_a_model_with_speaker_vectors_and_word_ends_gives_the_outputs_that_it_gave(tmp_path):
    model = shutil.copytree(STORED / "3/word_ends", tmp_path / "model")
    wanted = json.loads((STORED / "3/outputs.json").read_text())["word_ends"]
    found = next(forward(model, {"a": STORED / "2/ab.wav"}))[1]
    np.testing.assert_allclose(found[::4], wanted, atol=1e-3)
    assert Recognizer(model).transcribe(speak("bad ab cd")) == "bad ab cd"


def test_shards_and_statistics_open(stored):
    dataset = Dataset(stored / "audio")
    assert [row.text for row in dataset.train.rows] == ["ab", "cd", "bad"]
    for row in dataset.train.rows:
        np.testing.assert_allclose(read_waveform(row), speak(row.text), atol=1e-4)
    frames = np.concatenate([dataset.frontend.features(speak(w)) for w in ("ab", "cd", "bad")])
    np.testing.assert_allclose(dataset.frontend.mean, frames.mean(axis=0), atol=0.01)
    assert dataset.lexicon["bad"] == (("B", "A", "D"),)
    assert label_counts(stored / "frames").tolist() == [8, 4]


def test_models_give_the_outputs_that_they_gave(stored, monkeypatch):
    wanted = json.loads((stored / "outputs.json").read_text())
    monkeypatch.setattr(stored_graphs, "search_graph", None)
    assert Recognizer(stored / "recognizer").transcribe(speak("bad ab cd")) == "bad ab cd"
    found = {
        "conv": next(forward(stored / "recognizer", {"a": stored / "ab.wav"}))[1][-2:],
        "gru": next(forward(stored / "ctc", {"a": stored / "ab.wav"}))[1][-2:],
        "dnn": next(forward(stored / "dnn", [("a", np.eye(2))], priors="model"))[1],
        "enhancer": Enhancer(stored / "enhancer").enhance(speak("ab"), sample_rate=8000)[1500:1505],
    }
    for name, priors in (("sequence", None), ("keras_encoder", None), ("hmm", "model")):
        found[name] = next(forward(stored / name, {"a": stored / "ab.wav"}, priors=priors))[1][-2:]
    assert Recognizer(stored / "hmm").transcribe(speak("bad ab cd")) == "bad ab cd"
    words = Aligner(stored / "hmm").align(speak("bad ab cd"), "bad ab cd").words
    found["hmm starts"] = [word.start for word in words]
    for name, values in found.items():
        np.testing.assert_allclose(values, wanted[name], atol=1e-3, err_msg=name)


@pytest.mark.parametrize(
    ("train", "data", "name"),
    [
        (train_ctc, "audio", "ctc"),
        (train_ctc, "audio", "keras_encoder"),
        (train_sequence, "audio", "sequence"),
        (train_dnn, "frames", "dnn"),
    ],
)
def test_training_continues_from_a_checkpoint_as_it_did(stored, train, data, name):
    before = checkpoints.read_newest(str(stored / name / "checkpoints")).progress.history
    *earlier, last = train(stored / data, stored / name, **settings(stored, name)).history
    wanted = json.loads((stored / "outputs.json").read_text())[f"{name} cost"]
    assert earlier == before and last["train"]["cost"] == pytest.approx(wanted, rel=1e-3)


def test_a_recipe_keeps_the_defaults_that_its_run_began_with(stored):
    """A run of the first release stored none, and began with each stage's own."""
    shutil.copytree(stored / "ctc", stored / "recipe/ctc")
    kept = Settings(stored / "recipe", "ctc", {"epochs": 3}, demo=False).for_training(500, 200_000)
    has_presets = (stored / "recipe/ctc_defaults.json").exists()
    assert (kept.train.epochs, kept.encoder.encoder) == (3, "conv")
    assert kept.train.optimizer == ("muon" if has_presets else "adamw")
