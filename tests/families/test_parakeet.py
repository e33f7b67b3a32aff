"""Tiny random Parakeet models, under both engines and beside transformers."""

import dataclasses
import shutil

import numpy as np
import pytest
import tensorflow as tf

import tfasr
from tests.support.commands import run
from tests.support.tiny_transformers import PARAKEET_LENGTHS, PARAKEETS, TOKEN_HISTORY, WAVEFORM
from tests.support.tone_corpus import NO_AUGMENTATION
from tfasr import InputError
from tfasr.compiling.compiler import compile_model
from tfasr.config import FineTuneConfig, TrainConfig
from tfasr.inference import Recognizer
from tfasr.inference.loading import load_network
from tfasr.inference.searchers import greedy_text
from tfasr.model_store.credit import keep_credit
from tfasr.models import load_model, save_model
from tfasr.models.directory import load_in_precision
from tfasr.models.weight_names import named_weights
from tfasr.pretrained import import_model

LICENCE = "CC BY 4.0, https://creativecommons.org/licenses/by/4.0/"


@pytest.fixture(scope="module")
def imported(sources, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parakeets")
    for name in PARAKEETS:
        import_model(sources / name, folder / name, weights="float32")
    return folder


def without_repairs(network):
    """They would drop the unsure words that a random model writes for noise."""
    network.rules = dataclasses.replace(network.rules, run_window=None)
    return network


def joiner_logits(transducer, frames):
    """`[time, tokens + 1, outputs]`: for each frame, after each prefix of the token history."""
    state, logits = np.zeros((1, transducer.state_width), np.float32), []
    for token in [0, *(token + 1 for token in TOKEN_HISTORY)]:
        prediction, state = transducer.predict(np.array([token]), state)
        logits.append(transducer.join(frames + prediction))
    return np.stack(logits, axis=1)


@pytest.mark.parametrize("engine", ["litert", "keras"])
@pytest.mark.parametrize("name", PARAKEETS)
def test_both_engines_give_the_outputs_and_text_of_transformers(name, engine, sources, imported):
    network = without_repairs(load_network(imported / name, engine=engine))
    wanted = np.load(sources / name / "outputs.npz")
    for length in PARAKEET_LENGTHS:
        frames = network.run(WAVEFORM[:length])["text"]
        np.testing.assert_allclose(frames, wanted[f"frames_{length}"], atol=1e-3)
        assert greedy_text(network, WAVEFORM[:length]) == wanted[f"text_{length}"]
    assert len(set(str(wanted[f"text_{len(WAVEFORM)}"]))) > 1  # The model is not stuck.
    if name != "parakeet_ctc":
        logits = joiner_logits(network.engine.transducer("text"), frames)
        np.testing.assert_allclose(logits, wanted["logits"], atol=1e-3)
    for length in (0, 3, min(PARAKEET_LENGTHS) - 1):
        assert network.run(WAVEFORM[:length])["text"].shape == (0, frames.shape[1])
        assert greedy_text(network, WAVEFORM[:length]) == ""


def test_padding_does_not_reach_the_frames_of_a_batch(sources, imported):
    lengths = np.array([*PARAKEET_LENGTHS, 3], np.int32)
    padded = np.append(WAVEFORM, np.zeros(999, np.float32))
    batch = np.where(np.arange(len(padded)) < lengths[:, None], padded, np.float32("nan"))
    outputs, counts = load_model(imported / "parakeet_tdt")((batch, lengths))
    wanted = np.load(sources / "parakeet_tdt/outputs.npz")
    for frames, count, length in zip(outputs["text"], counts, PARAKEET_LENGTHS, strict=False):
        np.testing.assert_allclose(frames[:count], wanted[f"frames_{length}"], atol=1e-3)
    assert counts[-1] == 0 and np.isfinite(outputs["text"]).all()


def test_mixed_precision_is_close_to_float32(sources, imported):
    model = load_in_precision(imported / "parakeet_tdt", "mixed_float16")
    wanted = np.load(sources / "parakeet_tdt/outputs.npz")["frames_3200"]
    np.testing.assert_allclose(model.main_output(tf.constant(WAVEFORM[:3200])), wanted, atol=0.05)


@pytest.mark.parametrize("name", ["parakeet_ctc", "parakeet_tdt"])
def test_an_int8_bundle_is_close_to_float32_and_keeps_the_licence(
    name, sources, imported, tmp_path
):
    tfasr.export.export_bundle(imported / name, tmp_path, weights="int8")
    assert LICENCE in (tmp_path / "NOTICE.txt").read_text()
    network, outputs = load_network(tmp_path), np.load(sources / name / "outputs.npz")
    found, wanted = network.run(WAVEFORM)["text"], outputs[f"frames_{len(WAVEFORM)}"]
    if name == "parakeet_tdt":
        found, wanted = joiner_logits(network.engine.transducer("text"), found), outputs["logits"]
    assert 1e-4 < np.sqrt(np.mean(np.square(found - wanted))) / wanted.std() < 0.05


def test_a_transducer_that_keras_saved_compiles_again(sources, imported, tmp_path):
    save_model(load_model(imported / "parakeet_tdt"), tmp_path)
    compile_model(tmp_path, weights="float32")
    wanted = np.load(sources / "parakeet_tdt/outputs.npz")[f"text_{len(WAVEFORM)}"]
    assert greedy_text(without_repairs(load_network(tmp_path, engine="litert")), WAVEFORM) == wanted


def test_a_transducer_has_no_bare_litert_file(imported, tmp_path):
    flags = f"--model={imported / 'parakeet_rnnt'}", f"--output={tmp_path / 'export'}"
    assert "--format=bundle" in run("export", *flags, "--format=litert", status=1).stderr
    assert not list(tmp_path.iterdir())


def test_a_transducers_saved_model_gives_the_text_of_transformers(sources, imported, tmp_path):
    tfasr.export.export_saved_model(imported / "parakeet_tdt", tmp_path)
    serve = tf.saved_model.load(str(tmp_path)).signatures["serving_default"]
    lengths = [*PARAKEET_LENGTHS, 3, 0]
    outputs = serve(waveform=tf.constant([WAVEFORM] * len(lengths)), lengths=tf.constant(lengths))
    wanted = np.load(sources / "parakeet_tdt/outputs.npz")
    texts = [text.decode() for text in outputs["text"].numpy()]
    assert texts == [*(wanted[f"text_{length}"] for length in PARAKEET_LENGTHS), "", ""]
    assert LICENCE in (tmp_path / "assets.extra/NOTICE.txt").read_text()


def test_what_cannot_be_trained_says_what_to_do(imported, data, tmp_path):
    directory = imported / "parakeet_rnnt"
    with pytest.raises(InputError, match="Only tfasr_recipe adds --new_layers"):
        tfasr.training.train_ctc(
            data, tmp_path, init_model=directory, fine_tune=FineTuneConfig(new_layers=1)
        )


@pytest.mark.slow
def test_fine_tuning_gives_a_transducers_encoder_a_ctc_head(sources, imported, data, tmp_path):
    initial = imported / "parakeet_rnnt"
    config = TrainConfig(epochs=2, batch_size=8, learning_rate=0.01)
    tfasr.training.train_ctc(
        data, tmp_path, init_model=initial, config=config, augment=NO_AUGMENTATION
    )
    model = load_model(tmp_path)
    assert isinstance(model.heads["text"].units, tfasr.units.Subwords)
    old, new = named_weights(load_model(initial).encoder), named_weights(model.encoder)
    changed = {name for name in old if np.any(old[name].numpy() != new[name].numpy())}
    assert changed == {name for name in old if name.startswith("blocks/1/")}

    notice = (tmp_path / "NOTICE.txt").read_text()
    assert "fine-tuned" in notice and LICENCE in notice
    with pytest.raises(InputError, match=r"model\.json"):  # An import must not replace it.
        import_model(sources / "parakeet_rnnt", tmp_path)
    compile_model(tmp_path, weights="float32")
    texts = [Recognizer(tmp_path, engine=e).transcribe(WAVEFORM) for e in ("litert", "keras")]
    assert texts[0] == texts[1]


def test_every_weight_of_a_masked_encoder_gets_a_gradient(imported):
    old = load_model(imported / "parakeet_ctc").encoder
    encoder = old.for_fine_tuning(num_layers=2, new_layers=0, mask_share=0.4)
    encoder.set_weights(old.get_weights())
    batch = tf.constant(np.stack([WAVEFORM, WAVEFORM])), tf.constant([len(WAVEFORM), 3])
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(encoder(batch, training=True).frames[0] ** 3)
    for gradient in tape.gradient(total, encoder.trainable_weights):
        assert np.isfinite(gradient).all() and np.any(gradient)


def test_the_credit_is_added_once_to_a_users_own_notice(imported, tmp_path):
    trained = shutil.copytree(imported / "parakeet_ctc", tmp_path / "trained")
    (trained / "NOTICE.txt").write_text("Trained on our calls.\n")
    for _ in range(2):
        keep_credit(imported / "parakeet_ctc", trained)
    notice = (trained / "NOTICE.txt").read_text()
    assert notice.startswith("Trained on our calls.\n") and notice.count(LICENCE) == 1
