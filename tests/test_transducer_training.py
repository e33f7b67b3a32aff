"""A causal transducer that is trained from nothing on the tone corpus, and all its uses."""

import json
import shutil

import pytest

from tests.support import NO_AUGMENTATION, TINY, run, speak
from tfasr import InputError
from tfasr.compiling.compiler import compile_model
from tfasr.config import CtcConfig, DecodeConfig, EncoderConfig, TrainConfig, TransducerConfig
from tfasr.inference import Aligner, Recognizer
from tfasr.models import build_model
from tfasr.training import train_transducer

TEXT = "cd bad ab"


@pytest.fixture(scope="module")
def transducer(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("transducer")
    train_transducer(
        data,
        folder,
        encoder=EncoderConfig(
            num_layers=2, num_units=32, input_channels=16, dropout=0, causal=True
        ),
        transducer=TransducerConfig(joiner_units=32),
        config=TrainConfig(epochs=25, batch_size=4, learning_rate=0.01),
        augment=NO_AUGMENTATION,
    )
    compile_model(folder, weights="float32")
    return folder


def test_validation_reports_the_transducer_beside_its_auxiliary_heads(transducer):
    history = list(map(json.loads, (transducer / "metrics.jsonl").read_text().splitlines()))
    assert history[0]["dev"]["wer"] > 50 and history[-1]["dev"]["wer"] == 0
    assert {"ctc_wer", "per"} <= set(history[-1]["train"]) & set(history[-1]["dev"])


@pytest.mark.parametrize("search", ["greedy", "beam"])
def test_both_engines_give_the_same_words_times_and_confidences(transducer, search):
    config = DecodeConfig(search=search)
    litert, keras = (
        Recognizer(transducer, engine=engine, config=config).recognize(speak(TEXT))
        for engine in ("litert", "keras")
    )
    assert litert.text == keras.text == TEXT
    for ours, theirs, spoken_start in zip(
        litert.words, keras.words, (0.15, 0.54, 1.05), strict=True
    ):
        assert ours.start == theirs.start == pytest.approx(spoken_start, abs=0.2)
        assert ours.confidence == pytest.approx(theirs.confidence, abs=0.01)


def test_a_language_model_is_searched_by_the_transducer_and_not_the_phones(transducer, tmp_path):
    directory = shutil.copytree(transducer, tmp_path / "model")
    unigrams = "-99 <s>\n-0.5 </s>\n-0.5 ab\n-0.5 bad\n-0.5 cd\n"
    (tmp_path / "lm.arpa").write_text(f"\\data\\\nngram 1=5\n\n\\1-grams:\n{unigrams}\n\\end\\\n")
    recognizer = Recognizer(directory, lm=tmp_path / "lm.arpa", hotwords=["bad"])
    assert recognizer._own_searcher.head == "text"
    assert recognizer.transcribe(speak(TEXT)) == TEXT


def test_the_aligner_uses_an_auxiliary_head(transducer):
    alignment = Aligner(transducer).align(speak(TEXT), TEXT)
    assert not alignment.unmatched and len(alignment.words) == 3


def test_an_lstm_with_subwords_and_no_auxiliary_head_trains_and_compiles(data, tmp_path):
    result = train_transducer(
        data,
        tmp_path,
        encoder=TINY,
        transducer=TransducerConfig(
            prediction_context=0, joiner_units=8, durations=(0,), ctc_weight=0
        ),
        ctc=CtcConfig(heads=("text",), units="subwords"),
        config=TrainConfig(epochs=2),
    )
    first, last = (entry["train"]["cost"] for entry in result.history)
    assert last < first
    compile_model(tmp_path, weights="float32")
    texts = {Recognizer(tmp_path, engine=e).transcribe(speak(TEXT)) for e in ("litert", "keras")}
    assert len(texts) == 1


def test_settings_that_no_transducer_can_have_are_refused(data, tmp_path):
    with pytest.raises(InputError, match="A transducer writes text"):
        build_model(data, transducer=TransducerConfig(), ctc=CtcConfig(heads=("phones",)))
    flags = f"--data={data}", f"--save_dir={tmp_path}", "--durations=2,4"
    assert "include 1" in run("train_transducer", *flags, status=1).stderr
