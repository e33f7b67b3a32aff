"""Tiny random Nemotron models, under both engines and beside transformers."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

import tfasr
from tests.support import mock_hub
from tests.support.paths import STORED
from tests.support.tiny_transformers import NEMOTRON_CASES, NEMOTRONS, WAVEFORM
from tfasr import InputError
from tfasr.config import DecodeConfig
from tfasr.inference import Aligner, Recognizer
from tfasr.inference.litert_engine import LiteRtTransducer
from tfasr.inference.loading import load_network
from tfasr.inference.network import CausalRun
from tfasr.inference.searchers import greedy_text
from tfasr.models import load_model
from tfasr.pretrained import import_model

FRAME_SECONDS = 0.08


@pytest.fixture(scope="module")
def imported(sources, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nemotrons")
    for name in NEMOTRONS:
        import_model(sources / name, folder / name, weights="float32")
    return folder


def in_pieces(samples, seed):
    """Some of the pieces are empty, and some have one sample."""
    cuts = np.random.default_rng(seed).integers(len(samples), size=3**seed)
    return np.split(samples, np.sort(np.concatenate([cuts, cuts[:1], cuts[:2] + 1])))


def letters(text):
    return "".join(filter(str.isalpha, text))


@pytest.mark.parametrize(
    ("name", "engine", "look_aheads"),
    [*((name, "litert", (13, 6, 1, 0)) for name in NEMOTRONS), ("nemotron_prompted", "keras", [6])],
)
def test_the_frames_and_the_text_are_those_of_transformers(
    name, engine, look_aheads, sources, imported
):
    wanted = np.load(sources / name / "outputs.npz")
    networks = {
        frames: load_network(imported / name, engine=engine, look_ahead=frames * FRAME_SECONDS)
        for frames in look_aheads
    }
    for number, (length, look_ahead, language) in enumerate(NEMOTRON_CASES):
        if look_ahead in networks:
            network, samples = networks[look_ahead].in_language(language), WAVEFORM[:length]
            frames = network.run(samples)["text"]
            np.testing.assert_allclose(frames, wanted[f"frames_{number}"], atol=1e-3)
            assert greedy_text(network, samples) == wanted[f"text_{number}"]
    assert letters(str(wanted["text_1"]))  # The model is not stuck.
    for length in (0, 79):
        assert network.run(WAVEFORM[:length])["text"].shape == (0, frames.shape[1])


@pytest.mark.parametrize("look_ahead", [0, 0.5, None])
def test_the_frames_do_not_depend_on_the_pieces_to_the_last_bit(look_ahead, imported, tmp_path):
    tfasr.export.export_bundle(imported / "nemotron_prompted", tmp_path, weights="int8")
    network, samples = load_network(tmp_path, look_ahead=look_ahead), np.tile(WAVEFORM, 3)
    whole = network.run(samples)["text"]
    for seed in range(5):
        run = CausalRun(network)
        pieces = [*map(run.advance, in_pieces(samples, seed)), run.finish(), run.finish()]
        np.testing.assert_array_equal(np.concatenate([p.outputs["text"] for p in pieces]), whole)
    exact = load_network(imported / "nemotron_prompted", look_ahead=look_ahead).run(samples)["text"]
    assert 1e-4 < np.std(whole - exact) / exact.std() < 0.1


@pytest.mark.parametrize("engine", ["litert", pytest.param("keras", marks=pytest.mark.slow)])
def test_a_stored_model_gives_the_frames_that_it_gave(engine):
    network = load_network(STORED / "5/nemotron", engine=engine, look_ahead=0.48)
    frames = network.in_language("zh").run(WAVEFORM)["text"][::8, ::3]
    wanted = json.loads((STORED / "5/outputs.json").read_text())["nemotron"]
    np.testing.assert_allclose(frames, wanted, atol=0.3 if engine == "litert" else 0.002)


def test_a_name_on_the_hub_serves_as_the_model(sources, tmp_path, monkeypatch):
    with mock_hub.serving(tmp_path / "cache", monkeypatch) as hub:
        files = {path.name: path.read_bytes() for path in (sources / "nemotron").iterdir()}
        hub.commit("main", files)
        recognizer = Recognizer(mock_hub.NAME)
    assert recognizer.is_causal and letters(recognizer.transcribe(WAVEFORM))


def test_a_chunk_runs_as_soon_as_its_last_frame_is_complete(imported):
    run = CausalRun(load_network(imported / "nemotron", look_ahead=0.5))
    needed = 6 * 8 * 80 + 100  # The look-ahead, and half a frame of the features.
    assert len(run.advance(WAVEFORM[: needed - 1])) == 0
    assert len(run.advance(WAVEFORM[:1])) == 7


@pytest.mark.parametrize("name", NEMOTRONS)
def test_live_audio_gives_the_text_of_transformers(name, sources, imported):
    recognizer = Recognizer(imported / name)
    wanted = str(np.load(sources / name / "outputs.npz")["text_0"])
    assert recognizer.transcribe(WAVEFORM) == wanted
    for seed in range(4):
        stream, listener, text, finals, count = recognizer.stream(), recognizer.listen(), "", [], 0
        for samples in in_pieces(WAVEFORM, seed):
            text += stream.accept(samples)
            finals += listener.accept(samples)
            count += len(samples)
            if seed == 1:
                assert stream.text() == recognizer.transcribe(WAVEFORM[:count])
        assert stream.text() == wanted
        assert " ".join((text + stream.finish()).split()) == stream.text() == wanted
        finals += listener.finish()
        assert " ".join(result.text for result in finals) == wanted.lstrip(". ")
        assert listener.finish() == []


def test_the_search_runs_once_and_goes_on_through_pauses(imported, monkeypatch):
    recognizer, samples = Recognizer(imported / "nemotron_prompted"), np.tile(WAVEFORM, 6)
    join, joined = LiteRtTransducer.join, []

    def noting_join(transducer, sums):
        joined.append(sums)
        return join(transducer, sums)

    monkeypatch.setattr(LiteRtTransducer, "join", noting_join)
    stream = recognizer.stream()
    text = stream.accept(samples) + stream.finish()
    of_one_search, joined = np.concatenate(joined), []
    listener = recognizer.listen(end_silence=0.2)
    finals = listener.accept(samples) + listener.finish()
    np.testing.assert_array_equal(np.concatenate(joined), of_one_search)
    assert len(finals) > 2 and letters("".join(result.text for result in finals)) == letters(text)
    starts = [word.start for result in finals for word in result.words]
    assert starts == sorted(starts) and starts[-1] > 10
    assert recognizer.transcribe(samples) == " ".join(text.split())


def test_the_language_sets_the_prompt(sources, imported):
    recognizer = Recognizer(imported / "nemotron_prompted")
    assert {"en", "zh", "ja", "yo"} < set(recognizer.languages)
    texts = {code: recognizer.transcribe(WAVEFORM, language=code) for code in (None, "de", "zh")}
    assert len(set(texts.values())) == 3
    listener = recognizer.listen(language="zh")
    finals = listener.accept(WAVEFORM) + listener.finish()
    assert letters("".join(result.text for result in finals)) == letters(texts["zh"])
    with pytest.raises(InputError, match="does not know the language cy"):
        recognizer.transcribe(WAVEFORM, language="cy")


def test_without_a_processor_the_prompts_are_those_of_transformers(sources, imported, tmp_path):
    source = shutil.copytree(sources / "nemotron_prompted", tmp_path / "source")
    processor = json.loads((source / "processor_config.json").read_text())
    (source / "preprocessor_config.json").write_text(json.dumps(processor["feature_extractor"]))
    (source / "processor_config.json").unlink()
    import_model(source, tmp_path / "model", weights="float32")
    found, wanted = (
        json.loads((folder / "model.json").read_text())["encoder"]
        for folder in (tmp_path / "model", imported / "nemotron_prompted")
    )
    assert found == wanted


@pytest.mark.parametrize(
    "change",
    [
        {"supported_num_lookahead_tokens": [6, -1]},
        {"default_num_lookahead_tokens": "6"},
        {"prompt_dictionary": {"en": 128}},
        {"prompt_dictionary": ["en"]},
    ],
)
def test_a_damaged_processor_is_refused(change, sources, tmp_path):
    source = shutil.copytree(sources / "nemotron_prompted", tmp_path / "source")
    path = source / "processor_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=f"damaged: {next(iter(change))}"):
        import_model(source, tmp_path / "model")


def test_other_searches_and_the_aligner_take_its_frames(imported):
    recognizer = Recognizer(imported / "nemotron")
    for options in ({"hotwords": ["bad"]}, {"nbest": 3}):
        whole, listener = recognizer.recognize(WAVEFORM, **options), recognizer.listen(**options)
        finals = [r for samples in in_pieces(WAVEFORM, 2) for r in listener.accept(samples)]
        finals += listener.finish()
        assert letters("".join(result.text for result in finals)) == letters(whole.text) != ""
    assert recognizer.transcribe(WAVEFORM, config=DecodeConfig(search="beam"))
    words = Aligner(imported / "nemotron", tolerant=False).align(WAVEFORM, "B B Bccc").words
    assert [word.label for word in words] == ["B", "B", "Bccc"]


def test_the_keras_model_takes_a_padded_batch_of_whole_recordings(sources, imported):
    lengths = np.array([len(WAVEFORM), 759, 3], np.int32)
    batch = np.where(np.arange(len(WAVEFORM)) < lengths[:, None], WAVEFORM, np.float32("nan"))
    outputs, counts = load_model(imported / "nemotron_prompted")((batch, lengths))
    network = load_network(imported / "nemotron_prompted")
    for frames, count, length in zip(outputs["text"], counts, lengths, strict=True):
        wanted = network.run(WAVEFORM[:length])["text"]
        np.testing.assert_allclose(frames[:count], wanted, atol=1e-3)


@pytest.mark.slow
def test_a_saved_model_takes_whole_recordings(sources, imported, tmp_path):
    tfasr.export.export_saved_model(imported / "nemotron", tmp_path)
    signatures = tf.saved_model.load(str(tmp_path)).signatures
    batch = {"waveform": tf.constant([WAVEFORM]), "lengths": tf.constant([len(WAVEFORM)])}
    text = signatures["serving_default"](**batch)["text"][0].numpy().decode()
    assert text == np.load(sources / "nemotron/outputs.npz")["text_0"]
    assert "stream" not in signatures


def test_what_cannot_be_done_is_refused_with_the_reason(sources, imported, data, tmp_path):
    with pytest.raises(InputError, match="cannot train a Nemotron model"):
        tfasr.training.train_ctc(data, tmp_path / "run", init_model=imported / "nemotron")
    for seconds in (-1, float("nan")):
        with pytest.raises(InputError, match=r"look_ahead of 0, 0\.08, 0\.48, 1\.04 seconds"):
            load_network(imported / "nemotron", look_ahead=seconds)
    import_model(sources / "parakeet_ctc", tmp_path / "parakeet", weights="float32")
    with pytest.raises(InputError, match="no look_ahead to choose"):
        load_network(tmp_path / "parakeet", look_ahead=0.5)
