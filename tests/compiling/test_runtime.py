"""Compiled networks and bundles, beside the Keras engine."""

import dataclasses
import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
import soxr

from tests.support.commands import run
from tests.support.small_models import ENCODERS, FRONTEND, new_model
from tests.support.tone_corpus import RATE, speak
from tfasr import InputError
from tfasr.compiling.compiler import compile_model
from tfasr.config import DecodeConfig
from tfasr.inference import Aligner, Recognizer
from tfasr.inference.litert_engine import LiteRtEngine
from tfasr.inference.loading import load_network
from tfasr.models import SpeechModel, load_model, save_model

TEXTS = ["bad ab cd", "cd", "ab ab bad", "cd bad"]


@pytest.fixture(scope="module")
def compiled(trained, tmp_path_factory):
    """A whole model directory with a float32 network."""
    folder = tmp_path_factory.mktemp("compiled")
    save_model(load_model(trained), folder)
    compile_model(folder, weights="float32")
    return folder


@pytest.fixture(scope="module")
def bundle(compiled, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    run("export", f"--model={compiled}", "--format=bundle", f"--output={folder}")
    return folder


def test_a_bundle_gives_the_words_times_and_alignments_of_keras(bundle, trained):
    assert not list(bundle.glob("*weights*"))
    samples = speak(TEXTS[0])
    for search in ("greedy", "beam", "graph"):
        config = DecodeConfig(search=search)
        found = Recognizer(bundle, config=config).recognize(samples)
        wanted = Recognizer(trained, config=config).recognize(samples)
        assert found.text == TEXTS[0]
        assert [word[:3] for word in found.words] == [word[:3] for word in wanted.words]
    aligned = [Aligner(model).align(samples, TEXTS[0]).words for model in (bundle, trained)]
    assert list(map(tuple, aligned[0])) == list(map(tuple, aligned[1]))


def test_a_bundle_listens_in_pieces_of_any_size(bundle):
    listener, samples = Recognizer(bundle).listen(), speak(TEXTS[0])
    pieces = np.split(samples, [0, 1, 50, 51, 3000])
    results = [result for piece in pieces for result in listener.accept(piece)]
    assert [result.text for result in results + listener.finish()] == TEXTS[:1]


def test_litert_equals_keras_with_and_without_a_speakers_mean(tmp_path):
    model = new_model(ENCODERS[0])
    config = dataclasses.replace(FRONTEND.config, normalization="speaker")
    frontend = dataclasses.replace(FRONTEND, config=config)
    save_model(SpeechModel(frontend, model.encoder, model.heads), tmp_path)
    compile_model(tmp_path, weights="float32")
    litert, keras = (load_network(tmp_path, engine=name) for name in ("litert", "keras"))
    samples = speak(TEXTS[0])
    mean = litert.mean_of([samples, samples[:7], 2 * samples])
    np.testing.assert_allclose(mean, keras.mean_of([samples, 2 * samples]), atol=1e-3)
    for length in (0, 199, 200, 281, len(samples)):
        for speaker in ((), mean):
            found, wanted = (net.run(samples[:length], speaker) for net in (litert, keras))
            np.testing.assert_allclose(found["text"], wanted["text"], atol=2e-3)


def test_threads_share_one_recogniser_and_each_has_its_own_hotwords(bundle):
    recognizer = Recognizer(bundle, config=DecodeConfig(search="graph", head="text"), threads=3)
    calls = [(TEXTS[n % 4], ["dab"] if n % 3 else None, n) for n in range(24)]

    def call(arguments):
        text, hotwords, seed = arguments
        return recognizer.recognize(speak(text, seed), hotwords=hotwords)

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(call, calls))
    assert results == list(map(call, calls))
    assert [result.text for result in results] == [text for text, _, _ in calls]
    recordings = {str(seed): speak(text, seed) for text, _, seed in calls}
    wanted = [(str(seed), text) for text, _, seed in calls]
    assert list(recognizer.transcribe_all(recordings)) == wanted


def test_audio_may_be_bytes_a_file_or_integers_at_any_rate(bundle):
    recognizer, samples = Recognizer(bundle), soxr.resample(speak(TEXTS[0]), RATE, 22050)
    soundfile.write(file := io.BytesIO(), samples, 22050, format="FLAC")
    assert recognizer.transcribe(file.getvalue()) == TEXTS[0]
    assert recognizer.transcribe(io.BytesIO(file.getvalue())) == TEXTS[0]
    assert recognizer.transcribe((samples * 32767).astype("int16"), sample_rate=22050) == TEXTS[0]


def test_encoded_audio_is_searched_again_without_the_network(bundle, monkeypatch):
    recognizer = Recognizer(bundle, config=DecodeConfig(search="graph"))
    encoded = recognizer.encode(speak(TEXTS[0]))
    monkeypatch.setattr(LiteRtEngine, "advance", None)
    assert recognizer.transcribe(encoded) == recognizer.transcribe(encoded) == TEXTS[0]
    silencing = dataclasses.replace(recognizer.config, word_penalty=1000.0)
    assert recognizer.transcribe(encoded, config=silencing) != TEXTS[0]
    phones = DecodeConfig(search="greedy", head="phones")
    assert recognizer.transcribe(encoded, config=phones) == "B A D A B C D"


def test_a_network_of_other_weights_is_never_used(compiled, tmp_path):
    folder = shutil.copytree(compiled, tmp_path / "model")
    kept = {
        path: path.read_bytes() for path in (folder / "compiled.json", *folder.glob("*.tflite"))
    }
    model = load_model(folder)
    model.heads["text"].projection.bias.assign(np.eye(model.heads["text"].num_classes)[0] * 1e3)
    save_model(model, folder)
    assert not any(path.exists() for path in kept)
    for path, content in kept.items():  # As an earlier release would have left them.
        path.write_bytes(content)
    assert Recognizer(folder, config=DecodeConfig(search="greedy")).transcribe(speak("ab")) == ""


def test_a_damaged_network_gives_way_to_keras_or_to_a_message(compiled, bundle, tmp_path, caplog):
    whole, small = (shutil.copytree(f, tmp_path / f.name) for f in (compiled, bundle))
    for path in tmp_path.glob("*/*.tflite"):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)
    assert Recognizer(whole).transcribe(speak("ab")) == "ab"
    assert "Keras runs the model in its place" in caplog.text
    with pytest.raises(InputError, match="does not match its checksum"):
        Recognizer(small)


def test_a_bundle_names_no_file_outside_itself(bundle, tmp_path):
    folder = shutil.copytree(bundle, tmp_path / "bundle")
    described = json.loads((folder / "compiled.json").read_text())
    described["files"]["encoder"] = str(next(bundle.glob("*.tflite")))
    (folder / "compiled.json").write_text(json.dumps(described))
    with pytest.raises(InputError, match=r"compiled\.json is damaged"):
        Recognizer(folder)


def test_a_bundle_replaces_only_a_bundle_and_cannot_be_trained(compiled, bundle, tmp_path):
    export = "export", f"--model={bundle}", "--format=bundle"
    assert "can be trained" in run(*export, f"--output={compiled}", status=1).stderr
    assert load_model(compiled).heads
    for _ in range(2):
        run(*export, f"--output={tmp_path}")
    assert Recognizer(tmp_path).transcribe(speak("ab")) == "ab"
    with pytest.raises(InputError, match="is a bundle"):
        load_model(bundle)


@pytest.mark.slow
def test_int8_is_kept_only_if_the_judge_accepts_it(compiled, tmp_path):
    folder = shutil.copytree(compiled, tmp_path / "model")
    assert compile_model(folder, judge=lambda quantised, exact: "It is worse.") == "float32"
    soundfile.write(tmp_path / "a.wav", np.concatenate(list(map(speak, TEXTS))), RATE)
    assert compile_model(folder, check_audio=tmp_path / "a.wav") == "int8"
    assert len(list(folder.glob("*.tflite"))) == 1
    assert Recognizer(folder, engine="litert").transcribe(speak(TEXTS[0])) == TEXTS[0]
