"""A causal transducer that is trained from nothing on the tone corpus, and all its uses."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from tests.support.commands import run
from tests.support.tone_corpus import NO_AUGMENTATION, RATE, TINY, speak
from tfasr import InputError
from tfasr.config import (
    CtcConfig,
    DecodeConfig,
    EncoderConfig,
    FrontendConfig,
    RecipeConfig,
    TrainConfig,
    TransducerConfig,
)
from tfasr.inference import Aligner, Recognizer
from tfasr.models import build_model
from tfasr.recipes import run_recipe

TEXT = "cd bad ab"


@pytest.fixture(scope="module")
def workdir(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("transducer")
    config = RecipeConfig(
        frontend=FrontendConfig(normalization="global"),
        encoder=EncoderConfig(
            num_layers=2, num_units=32, input_channels=16, dropout=0, causal=True
        ),
        transducer=TransducerConfig(joiner_units=32),
        train=TrainConfig(epochs=25, batch_size=4, learning_rate=0.01),
        augment=NO_AUGMENTATION,
    )
    run_recipe(folder, corpus=corpus, task="transducer", config=config)
    return folder


@pytest.fixture
def transducer(workdir):
    return workdir / "model"


def test_the_recipe_scores_the_compiled_transducer(workdir):
    results = json.loads((workdir / "results.json").read_text())
    assert results["head"] == "text" and results["weights"] and results["wer"] == 0


def test_validation_reports_the_transducer_beside_its_auxiliary_heads(workdir):
    lines = (workdir / "transducer/metrics.jsonl").read_text().splitlines()
    history = list(map(json.loads, lines))
    assert history[0]["dev"]["wer"] > 50 and history[-1]["dev"]["wer"] == 0
    assert {"ctc_wer", "per"} <= set(history[-1]["train"]) & set(history[-1]["dev"])


def test_both_engines_give_the_same_words_times_and_confidences(transducer):
    config = DecodeConfig(search="beam")
    litert, keras = (
        Recognizer(transducer, engine=engine, config=config).recognize(speak(TEXT))
        for engine in ("litert", "keras")
    )
    assert litert.text == keras.text == TEXT
    for ours, theirs, spoken_start in zip(
        litert.words, keras.words, (0.15, 0.54, 1.05), strict=True
    ):
        assert ours.start == theirs.start == pytest.approx(spoken_start, abs=0.2)
        assert ours.confidence == pytest.approx(theirs.confidence, abs=0.05)


def test_a_language_model_is_searched_by_the_transducer_and_not_the_phones(transducer, tmp_path):
    directory = shutil.copytree(transducer, tmp_path / "model")
    unigrams = "-99 <s>\n-0.5 </s>\n-0.5 ab\n-0.5 bad\n-0.5 cd\n"
    (tmp_path / "lm.arpa").write_text(f"\\data\\\nngram 1=5\n\n\\1-grams:\n{unigrams}\n\\end\\\n")
    recognizer = Recognizer(directory, lm=tmp_path / "lm.arpa", hotwords=["bad"])
    assert recognizer._own_searcher.head == "text"
    assert recognizer.transcribe(speak(TEXT)) == TEXT


@pytest.mark.parametrize("size", [300, 5000])
def test_live_audio_has_a_result_at_each_pause_whatever_its_pieces(transducer, size):
    pause = np.random.default_rng(0).normal(0, 0.003, 3 * RATE // 2).astype("f")
    audio = np.concatenate([speak(TEXT), pause, speak("bad cd")])
    pieces = np.split(audio, range(size, len(audio), size))
    recognizer = Recognizer(transducer)
    listener, stream = recognizer.listen(), recognizer.stream()
    assert [result.text for piece in pieces for result in listener.accept(piece)] == [TEXT]
    assert [result.text for result in listener.finish()] == ["bad cd"]
    assert "".join(map(stream.accept, pieces)).split() == f"{TEXT} bad cd".split()
    assert stream.text() == f"{TEXT} bad cd"


def test_a_bundle_recognises_as_its_model_does(transducer, tmp_path):
    run("export", f"--model={transducer}", f"--output={tmp_path}/bundle", "--format=bundle")
    assert Recognizer(tmp_path / "bundle").transcribe(speak(TEXT)) == TEXT


def test_the_aligner_uses_an_auxiliary_head(transducer):
    alignment = Aligner(transducer).align(speak(TEXT), TEXT)
    assert not alignment.unmatched and len(alignment.words) == 3


def test_every_weight_of_an_lstm_over_subwords_gets_a_gradient_without_a_guide(data):
    config = TransducerConfig(prediction_context=0, joiner_units=8, durations=(0,), ctc_weight=0)
    ctc = CtcConfig(heads=("text",), units="subwords")
    (head,) = build_model(data, encoder=TINY, ctc=ctc, transducer=config).heads.values()
    targets = head.target_source.targets([SimpleNamespace(text=TEXT, phones=None)])
    with tf.GradientTape() as tape:
        frames = head(tf.ones([1, 2, TINY.num_units]))  # An RNN-T may emit all in one frame.
        loss = head.loss(frames, [2], targets, training=True)
    gradients = tape.gradient(loss, [weight.value for weight in head.trainable_weights])
    assert all(0 < tf.norm(gradient) < np.inf for gradient in gradients)


def test_settings_that_no_transducer_can_have_are_refused(data, tmp_path):
    with pytest.raises(InputError, match="A transducer writes text"):
        build_model(data, transducer=TransducerConfig(), ctc=CtcConfig(heads=("phones",)))
    flags = f"--data={data}", f"--save_dir={tmp_path}", "--durations=2,4"
    assert "include 1" in run("train_transducer", *flags, status=1).stderr
