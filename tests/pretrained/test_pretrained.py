"""Import and fine-tuning. Needs transformers and PyTorch, which the bench extra has."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import soundfile
import tensorflow as tf

import tfasr
from tests.support import mock_hub
from tests.support.commands import run
from tests.support.tiny_transformers import VARIANTS, WAVEFORM
from tests.support.tone_corpus import NO_AUGMENTATION, speak
from tfasr import InputError
from tfasr.compiling.compiler import compile_model
from tfasr.config import DecodeConfig, FineTuneConfig, TrainConfig
from tfasr.formats.corpora import read_corpus
from tfasr.inference import Aligner, Recognizer
from tfasr.inference.frame_searcher import FrameSearcher, graph_scores
from tfasr.inference.loading import load_network
from tfasr.models import SpeechModel, load_model, load_weights, save_model
from tfasr.models.weight_names import named_weights
from tfasr.pretrained import import_model
from tfasr.recipes._workdir import DEMO_CORPUS


@pytest.fixture(scope="module")
def imported(sources):
    run("import", sources / "xls_r", f"--output={sources / 'imported'}", "--weights=float32")
    return sources / "imported"


def outputs(model, waveforms, lengths):
    inputs = tf.constant(waveforms), tf.constant(lengths)
    if model.heads:
        logits, lengths = model(inputs)
        return tf.nn.log_softmax(logits["text"])[0, : lengths[0]]
    encoded = model.encoder(inputs)
    return encoded.frames[0, : encoded.lengths[0]]


@pytest.mark.parametrize("name", VARIANTS)
def test_each_variant_gives_the_outputs_of_transformers_in_any_batch(name, sources, tmp_path):
    import_model(sources / name, tmp_path, weights="float32")
    model, wanted = load_model(tmp_path), np.load(sources / name / "outputs.npy")
    np.testing.assert_allclose(outputs(model, WAVEFORM[None], [len(WAVEFORM)]), wanted, atol=1e-4)
    batch = np.stack([np.append(WAVEFORM, np.full(999, np.nan, "f")), np.ones(21010, "f")])
    np.testing.assert_allclose(outputs(model, batch, [len(WAVEFORM), 21010]), wanted, atol=1e-4)
    if model.heads:
        compiled = load_network(tmp_path, engine="litert").run(WAVEFORM)["text"]
        np.testing.assert_allclose(compiled, wanted, atol=1e-4)


@pytest.mark.parametrize("name", ["base", "xls_r"])
@pytest.mark.parametrize("has_vnni", [False, True])
def test_int8_is_close_to_transformers_on_any_processor(
    name, has_vnni, sources, tmp_path, monkeypatch
):
    monkeypatch.setattr("tfasr.litert.processor.has_int8_dot_products", lambda: has_vnni)
    soundfile.write(tmp_path / "a.wav", WAVEFORM, 8000)
    import_model(sources / name, tmp_path / "model", weights="int8", check_audio=tmp_path / "a.wav")
    network, wanted = load_network(tmp_path / "model"), np.load(sources / name / "outputs.npy")
    assert np.std(network.run(WAVEFORM)["text"] - wanted) < 0.05 * np.std(wanted)
    assert [len(network.run(WAVEFORM[:count])["text"]) for count in (0, 174, 175, 335)] == [
        0,
        0,
        1,
        2,
    ]


@pytest.mark.parametrize("name", ["base", "xls_r"])
def test_the_compiled_network_has_the_layers_that_fine_tuning_adds(name, sources, tmp_path):
    import_model(sources / name, tmp_path, weights="float32")
    old = load_model(tmp_path)
    encoder = old.encoder.for_fine_tuning(num_layers=1, new_layers=2, mask_share=0.0)
    model = SpeechModel(old.frontend, encoder, old.heads)
    load_weights(model, tmp_path)
    without_new_layers = outputs(model, WAVEFORM[None], [len(WAVEFORM)])
    random = np.random.default_rng(0)
    for weight in encoder.new_layers.weights:
        weight.assign(random.normal(0, 0.05, weight.shape))
    wanted = outputs(model, WAVEFORM[None], [len(WAVEFORM)])
    assert np.abs(wanted - without_new_layers).max() > 0.1
    save_model(model, tmp_path)
    compile_model(tmp_path, weights="float32")
    compiled = load_network(tmp_path, engine="litert").run(WAVEFORM)["text"]
    np.testing.assert_allclose(compiled, wanted, atol=1e-4)


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))


def edit_weights(folder, edit):
    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    edit(weights)
    safetensors.numpy.save_file(weights, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: edit_config(f, model_type="whisper"), "model_type whisper"),
        (lambda f: edit_config(f, num_hidden_layers=3), "lacks the weight encoder.layers.2"),
        (lambda f: edit_config(f, num_hidden_layers=1), "would not use: encoder.layers.1"),
        (lambda f: edit_weights(f, lambda w: w.pop("lm_head.bias")), "lm_head.bias"),
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "save_pretrained"),
        (lambda f: (f / "model.safetensors").write_bytes(b"cut"), "model.safetensors"),
    ],
)
def test_a_source_that_cannot_be_imported_says_why(damage, message, sources, tmp_path):
    damage(shutil.copytree(sources / "base", tmp_path / "source"))
    with pytest.raises(InputError, match=message):
        import_model(tmp_path / "source", tmp_path / "model")
    assert not (tmp_path / "model").exists()


def with_vocabulary(sources, tmp_path, tokens, *, pad, favoured):
    """Imports the tiny base model with other tokens, and with one class that fills its frames."""
    source = shutil.copytree(sources / "base", tmp_path / "source")
    (source / "vocab.json").write_text(json.dumps({token: k for k, token in enumerate(tokens)}))
    edit_config(source, pad_token_id=pad)
    bias = 8 * np.eye(len(tokens), dtype="f")[favoured]
    edit_weights(source, lambda weights: weights.update({"lm_head.bias": bias}))
    import_model(source, tmp_path / "model", weights="float32")
    return load_model(tmp_path / "model")


@pytest.mark.parametrize(
    ("tokens", "pad", "favoured", "blank"),
    [
        (["<s>", "<pad>", "|", "a", "b", "c"], 1, 0, 0),  # From fairseq.
        (["a", "b", "c", "|", "[UNK]", "[PAD]"], 0, 5, 5),  # The config was left at its default.
        (["a", "b", "c", "|", "<pad>", "_"], 4, 5, 5),
        (["<pad>", "<s>", "|", "a", "b", "c"], 0, 2, 0),  # Pauses are filled with the delimiter.
    ],
)
def test_the_blank_is_what_the_network_emits(tokens, pad, favoured, blank, sources, tmp_path):
    head = with_vocabulary(sources, tmp_path, tokens, pad=pad, favoured=favoured).heads["text"]
    others = [token.replace("|", " ") for token in tokens if token != tokens[blank]]
    assert list(head.units.symbols) == others
    assert head.projection.bias.numpy()[0] == (8 if favoured == blank else 0)


def test_a_space_and_the_delimiter_both_separate_words(sources, tmp_path):
    tokens = ["<pad>", " ", "|", "a", "b", "é"]
    model = with_vocabulary(sources, tmp_path, tokens, pad=0, favoured=0)
    log_probs = np.log(np.eye(6, dtype="f")[[tokens.index(token) for token in "ab|é a"]] + 1e-9)
    search = FrameSearcher(model.info(), DecodeConfig(search="greedy")).begin(
        with_words=True, nbest=1
    )
    search.advance(log_probs)
    assert [word.word for word in search.transcript().words] == ["ab", "é", "a"]
    separator = model.heads["text"].units.topology.classes(" ")[0]
    assert graph_scores(model.info().heads["text"], log_probs, 0)[
        [2, 4], separator
    ] == pytest.approx(0, abs=1e-6)


def test_the_commit_is_stored_with_the_model(sources, tmp_path, monkeypatch):
    with mock_hub.serving(tmp_path / "cache", monkeypatch) as hub:
        files = {path.name: path.read_bytes() for path in (sources / "base").iterdir()}
        commit = hub.commit("refs/pr/1", files)
        run(
            "import",
            f"{mock_hub.NAME}@refs/pr/1",
            f"--output={tmp_path / 'model'}",
            "--weights=float32",
        )
    assert (tmp_path / "model/imported_from.txt").read_text() == f"{mock_hub.NAME}@{commit}\n"
    assert load_model(tmp_path / "model").frontend.rate == 8000


def test_an_import_does_not_replace_a_trained_model(sources, trained):
    with pytest.raises(InputError, match=r"model\.json"):
        import_model(sources / "base", trained)


def test_an_imported_model_transcribes_aligns_and_exports(imported, tmp_path):
    recognizer = Recognizer(imported, engine="keras")
    assert recognizer.transcribe(np.zeros(3, "f")) == ""
    words = Aligner(imported).align(WAVEFORM, "Abe, a cab!").words
    assert [word.label for word in words] == ["Abe,", "a", "cab!"]
    tfasr.export.export_saved_model(imported, tmp_path)
    serve = tf.saved_model.load(str(tmp_path)).signatures["serving_default"]
    served = serve(waveform=tf.constant(WAVEFORM[None]), lengths=tf.constant([len(WAVEFORM)]))
    assert served["text"].numpy()[0].decode() == recognizer.transcribe(WAVEFORM) != ""


def changed_weights(before, after):
    old, new = (named_weights(load_model(folder).encoder) for folder in (before, after))
    return {name for name in old.keys() & new.keys() if np.any(old[name].numpy() != new[name])}


@pytest.mark.slow
def test_a_recipe_learns_a_new_letter_on_frozen_layers(imported, corpus, tmp_path):
    flags = (f"--corpus={corpus}", f"--workdir={tmp_path}", f"--init_model={imported}")
    more = ("--epochs=8", "--new_layers=1", "--batch_seconds=3", "--heads=text", "--speed_range=0")
    log = run("recipe", *flags, *more, "--time_masks_per_second=0", "--frequency_masks=0").stderr
    assert "will take about" in log and "4 of the text head's 5 symbols keep their weights" in log
    assert list((tmp_path / "ctc/frozen").glob("train-*.tfrecord"))
    assert changed_weights(imported, tmp_path / "model") == {"norm/scale", "norm/shift"}  # On top.
    assert Recognizer(tmp_path / "model").transcribe(speak("bad cd", 5)) == "bad cd"


@pytest.mark.slow
def test_the_full_recipe_trains_the_blocks_but_not_the_convolutions(imported, data, tmp_path):
    tfasr.training.train_ctc(
        data,
        tmp_path,
        init_model=imported,
        fine_tune=FineTuneConfig(keep_layers=1),
        config=TrainConfig(epochs=2, batch_size=4, accumulate=2),
        augment=NO_AUGMENTATION,
    )
    changed = changed_weights(imported, tmp_path)
    assert "blocks/0/expand/kernel" in changed and not [n for n in changed if "convolutions" in n]
    assert len(load_model(tmp_path).encoder.blocks) == 1


@pytest.mark.slow
def test_one_of_our_models_keeps_its_frozen_layer_and_what_it_knew(trained, data, tmp_path):
    flags = (f"--data={data}", f"--save_dir={tmp_path}", f"--init_model={trained}")
    run("train_ctc", *flags, "--epochs=1", "--frozen_layers=1", "--learning_rate=0.0005")
    assert {name.split("/")[1] for name in changed_weights(trained, tmp_path)} == {"1"}
    assert Recognizer(tmp_path).transcribe(speak("bad cd", 5)) == "bad cd"


BASE = "facebook/wav2vec2-base-960h"
IN_TRANSFORMERS = f"""
import sys, numpy, transformers
recognize = transformers.pipeline("automatic-speech-recognition", "{BASE}")
for samples in numpy.load(sys.argv[1]).values():
    print(recognize(samples)["text"])
"""


@pytest.mark.skipif(not os.environ.get("TFASR_TEST_HUB"), reason="TFASR_TEST_HUB is not set")
def test_the_real_base_model_hears_what_it_hears_in_transformers(tmp_path):
    try:
        import_model(BASE, tmp_path / "model", weights="float32")
    except InputError as error:
        if "cannot be downloaded" not in str(error):
            raise
        pytest.skip(str(error))
    utterances = read_corpus(DEMO_CORPUS).splits["test"][:8]
    waveforms = [tfasr.formats.read_audio(u.audio, sample_rate=16000) for u in utterances]
    np.savez(tmp_path / "audio.npz", *waveforms)
    command = [sys.executable, "-c", IN_TRANSFORMERS, tmp_path / "audio.npz"]
    wanted = subprocess.check_output(command, text=True).splitlines()
    assert list(map(Recognizer(tmp_path / "model").transcribe, waveforms)) == wanted
