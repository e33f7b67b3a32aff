import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr
import tensorflow as tf

from tests.support.commands import run
from tests.support.files import read_manifest
from tests.support.small_models import ENCODERS, FRONTEND, new_model
from tests.support.tone_corpus import RATE, speak
from tfasr import InputError
from tfasr.config import DecodeConfig
from tfasr.decoding import score
from tfasr.export import export_saved_model
from tfasr.inference import Recognizer
from tfasr.inference.loading import keras_network
from tfasr.models.directory import save_model

WITHOUT_TFASR = """
import json, sys
sys.modules["tfasr"] = None
import soundfile, tensorflow as tf
serve = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
clips = tf.ragged.constant([soundfile.read(path)[0] for path in sys.argv[2:]], tf.float32)
outputs = serve(waveform=clips.to_tensor(), lengths=tf.cast(clips.row_lengths(), tf.int32))
print(json.dumps([text.decode() for text in outputs["text"].numpy()]))
"""


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    run("export", f"--model={trained}", f"--output={folder}")
    return folder


@pytest.mark.parametrize(
    ("search", "head", "wanted"),
    [
        ("greedy", "text", "bad ab cd"),
        ("beam", "text", "bad ab cd"),
        ("graph", "text", "bad ab cd"),
        ("graph", "phones", "bad ab cd"),
        ("greedy", "phones", "B A D A B C D"),
    ],
)
def test_every_search_finds_the_words_at_any_sample_rate(trained, tmp_path, search, head, wanted):
    soundfile.write(tmp_path / "a.flac", soxr.resample(speak("bad ab cd"), RATE, 44100), 44100)
    recognizer = Recognizer(trained, config=DecodeConfig(search=search, head=head))
    assert recognizer.transcribe(tmp_path / "a.flac") == wanted
    assert recognizer.transcribe(np.zeros(0)) == recognizer.transcribe(np.zeros(150)) == ""


@pytest.mark.slow
def test_a_process_without_tfasr_gets_the_text_of_the_command(corpus, trained, exported):
    entries = read_manifest(corpus / "test.jsonl")
    paths = [corpus / entry["key"] for entry in entries]
    result = run("transcribe", f"--model={trained}", "--search=greedy", *paths)
    assert result.stderr == ""
    command = [sys.executable, "-c", WITHOUT_TFASR, exported, *paths]
    texts = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert result.stdout.splitlines() == [f"test{i} {text}" for i, text in enumerate(texts)]
    assert texts == [entry["text"] for entry in entries]
    graph = (exported / "saved_model.pb").read_bytes()
    assert not any(op in graph for op in (b"Tfasr", b"PyFunc", b"Cudnn"))


@pytest.mark.parametrize("encoder", ENCODERS[::2])
@pytest.mark.slow
def test_the_export_equals_the_keras_model_for_any_batch_and_length(tmp_path, encoder):
    config = dataclasses.replace(FRONTEND.config, normalization="utterance")
    model = new_model(encoder, dataclasses.replace(FRONTEND, config=config))
    save_model(model, tmp_path / "model")
    export_saved_model(tmp_path / "model", tmp_path / "saved")
    serve = tf.saved_model.load(str(tmp_path / "saved")).signatures["serving_default"]
    for lengths in ([3000], [10], [5000, 0, 1234]):
        waveform = np.random.default_rng(0).normal(0, 0.1, (len(lengths), max(lengths)))
        outputs = serve(waveform=tf.constant(waveform, tf.float32), lengths=tf.constant(lengths))
        for row, length in enumerate(lengths):
            frames = model.frontend(waveform[row, :length])
            logits, (count,) = model((frames[None], tf.shape(frames)[:1]))
            assert outputs["lengths"][row] == count
            wanted = tf.nn.log_softmax(logits["text"][0])
            np.testing.assert_allclose(outputs["log_probs"][row, :count], wanted, atol=1e-4)
    with pytest.raises(tf.errors.InvalidArgumentError, match="lengths must lie"):
        serve(waveform=tf.zeros([1, 5]), lengths=tf.constant([6]))
    with pytest.raises(InputError, match="holds other files"):
        export_saved_model(tmp_path / "model", tmp_path)


def test_streams_give_the_text_of_the_whole_from_python_and_from_the_export(trained, exported):
    waveform, stream = speak("cd cd bad ab"), Recognizer(trained).stream()
    step = tf.saved_model.load(str(exported)).signatures["stream"]
    state, ours, theirs = tf.zeros([0]), "", ""
    for piece in np.array_split(waveform, 97):
        ours += stream.accept(piece)
        outputs = step(waveform=tf.constant(piece), state=state)
        state, theirs = outputs["state"], theirs + outputs["text"].numpy().decode()
    assert ours == theirs and " ".join(ours.split()) == stream.text() == "cd cd bad ab"


@pytest.mark.parametrize("search", ["greedy", "beam", "graph"])
def test_a_long_stream_gives_the_words_of_the_whole_recording(trained, search):
    text = " ".join(np.random.default_rng(0).choice(["ab", "cd", "bad"], 300))
    recognizer = Recognizer(trained, config=DecodeConfig(search=search))
    stream = recognizer.stream()
    for piece in np.array_split(speak(text), 23):
        stream.accept(piece)
        stream.text()
    assert stream.text() == recognizer.transcribe(speak(text))
    assert score({"a": text}, {"a": stream.text()}).wer < 10


def test_windows_over_a_long_recording_give_the_outputs_of_the_whole():
    model = new_model(ENCODERS[0])
    waveform = np.random.default_rng(0).normal(0, 0.1, 43 * RATE + 77)
    whole = keras_network(model).run(waveform)
    model.encoder.window_seconds = 12
    network = keras_network(model)
    np.testing.assert_allclose(network.run(waveform)["text"], whole["text"], atol=1e-4)
