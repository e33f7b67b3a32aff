import dataclasses

import keras
import numpy as np
import pytest
import soundfile
import tensorflow as tf

from tests.support.files import read_manifest, write_manifest
from tests.support.tone_corpus import RATE, TINY, speak, write_tone_corpus
from tfasr import InputError
from tfasr.config import CtcConfig, RunConfig, TrainConfig
from tfasr.data import prepare_corpus
from tfasr.data.dataset import Dataset, read_waveform
from tfasr.export import export_saved_model
from tfasr.inference import Recognizer
from tfasr.models import load_model
from tfasr.ops import ctc_loss
from tfasr.training import checkpoints, train_ctc
from tfasr.training._optimizer import AdamW
from tfasr.training.schedules import WarmupDecay

ONE_EPOCH = TrainConfig(epochs=1)


def test_both_heads_learn_and_everything_is_logged(trained):
    history = read_manifest(trained / "metrics.jsonl")
    for name in ("train", "dev"):
        assert set(history[-1][name]) == {"cost", "text_loss", "phones_loss", "wer", "per"}
        assert history[-1][name]["wer"] < 10 < history[0][name]["wer"]
    assert len((trained / "log.txt").read_text().splitlines()) == 30
    assert any((trained / "tensorboard").iterdir())
    assert len(list((trained / "checkpoints").iterdir())) <= 4


def test_the_saved_model_is_the_best_and_the_dev_cost_is_a_mean_over_utterances(data, tmp_path):
    run = RunConfig(validate_every=4, keep_best_by_training_cost=True)
    config = TrainConfig(epochs=2, batch_size=4, learning_rate=0.3, averaging=0)
    result = train_ctc(
        data, tmp_path, encoder=TINY, ctc=CtcConfig(heads=("text",)), config=config, run=run
    )
    assert [entry["step"] for entry in result.history] == [4, 8, 10, 12, 16, 20]
    model, losses = load_model(tmp_path), []
    for row in Dataset(data).dev.rows:
        frames = model.frontend(read_waveform(row))
        logits, lengths = model((frames[None], tf.shape(frames)[:1]))
        labels = [model.heads["text"].topology.classes(letter)[0] for letter in row.text]
        losses.append(ctc_loss(logits["text"], lengths, [labels], [len(labels)]))
    best = min(entry["dev"]["cost"] for entry in result.history)
    assert np.mean(losses) == pytest.approx(best, rel=1e-4)
    assert load_model(tmp_path / "best_train").describe() == model.describe()


def test_utterances_that_do_not_fit_or_lack_pronunciations_are_named(tmp_path, caplog):
    corpus = write_tone_corpus(tmp_path / "corpus", sizes=(6, 2))
    soundfile.write(
        corpus / "hurried.wav", speak("ab"), RATE
    )  # 52 frames, but 18 after the stride.
    entries = read_manifest(corpus / "train.jsonl")
    entries[0]["text"] += " dab"
    entries[1]["arpabet"] = "A X"
    write_manifest(corpus / "train.jsonl", [*entries, {"key": "hurried.wav", "text": "ab " * 9}])
    prepare_corpus(corpus, tmp_path / "data")
    encoder = dataclasses.replace(TINY, encoder="gru")
    (entry,) = train_ctc(
        tmp_path / "data", tmp_path / "run", encoder=encoder, config=ONE_EPOCH
    ).history
    assert entry["left_out"] == 1 and np.isfinite(entry["train"]["cost"])
    assert "do not fit the frames: hurried." in caplog.text
    assert "phones head cannot learn from train0," in caplog.text
    assert "X" in load_model(tmp_path / "run").heads["phones"].topology.symbols


def test_a_model_needs_a_head():
    with pytest.raises(InputError, match="heads must be"):
        CtcConfig(heads=())


@pytest.mark.slow
def test_a_users_keras_encoder_trains_loads_and_exports(data, tmp_path):
    features, lengths = keras.Input((None, 40)), keras.Input((), dtype="int32")
    frames = keras.layers.Dropout(0.1)(keras.layers.Conv1D(8, 2, strides=2)(features))
    encoder = keras.Model((features, lengths), (frames, lengths // 2))
    train_ctc(data, tmp_path, encoder=encoder, config=ONE_EPOCH)
    model, waveform = load_model(tmp_path), speak("ab cd")
    frames = model.frontend(waveform)[None]
    wanted = tf.nn.log_softmax(model((frames, tf.shape(frames)[1:2]))[0]["text"])
    assert model.stride == 2
    assert Recognizer(tmp_path).transcribe(np.zeros(10)) == ""
    export_saved_model(tmp_path, tmp_path / "saved")
    serve = tf.saved_model.load(str(tmp_path / "saved")).signatures["serving_default"]
    served = serve(waveform=tf.constant([waveform]), lengths=tf.constant([len(waveform)]))
    np.testing.assert_allclose(served["log_probs"], wanted, atol=1e-3)


class FailsOnce(keras.layers.Layer):
    """Its second training step is NaN, before a layer that keeps statistics."""

    def __init__(self, **options):
        super().__init__(**options)
        self.calls = self.add_weight(shape=(), initializer="zeros", dtype="int32", trainable=False)
        self.norm = keras.layers.BatchNormalization()

    def call(self, inputs, training=False):
        frames, lengths = inputs
        if training:
            self.calls.assign_add(1)
            frames *= tf.where(self.calls.value == 2, np.nan, 1.0)
        return self.norm(frames, training=training), lengths


def test_a_step_that_is_not_finite_reaches_no_variable(data, tmp_path):
    (entry,) = train_ctc(data, tmp_path, encoder=FailsOnce, config=ONE_EPOCH).history
    assert entry["skipped_steps"] == 1 and np.isfinite(entry["dev"]["cost"])
    values = checkpoints.read_newest(str(tmp_path / "checkpoints")).values.values()
    assert all(np.isfinite(value).all() for value in values)


def test_the_optimiser_equals_kerass_and_ignores_bad_gradients():
    random = np.random.default_rng(0)
    ours, theirs = tf.Variable(tf.ones([3, 2])), keras.Variable(tf.ones([3, 2]))
    optimizer = AdamW({"kernel": ours}, weight_decay=0.1, clip_norm=2.0)
    peer = keras.optimizers.AdamW(0.05, weight_decay=0.1, global_clipnorm=2.0, epsilon=1e-8)
    for _ in range(10):
        gradient = tf.constant(random.normal(size=(3, 2)), tf.float32)
        assert optimizer.apply([gradient], 0.05, tf.constant(True))
        assert not optimizer.apply([gradient * np.inf], 0.05, tf.constant(True))
        peer.apply([gradient], [theirs])
    np.testing.assert_allclose(ours, theirs.numpy(), atol=1e-5)


def test_the_rate_warms_up_and_decays():
    rates = [WarmupDecay(9, 2.0, 0.2).rate(progress, 0) for progress in (0.1, 0.2, 0.6, 1.0)]
    assert rates == pytest.approx([1.0, 2.0, 1.01, 0.02])


def test_muon_steps_along_the_gradients_singular_vectors_and_adam_takes_the_rest():
    gradient = np.random.default_rng(0).normal(size=(96, 32)).astype("f") * np.linspace(
        0.1, 1, 32, dtype="f"
    )
    weights = {name: tf.Variable(tf.zeros([96, 32])) for name in ("encoder/kernel", "heads/kernel")}
    AdamW(weights, muon=True).apply(
        [tf.constant(gradient)] * 2, tf.constant(1.0), tf.constant(True)
    )
    left, _, right = np.linalg.svd(gradient, full_matrices=False)
    scales = -left.T @ weights["encoder/kernel"].numpy() @ right.T / (0.2 * 96**0.5)
    np.testing.assert_allclose(scales, np.diag(np.diag(scales)), atol=1e-3)
    np.testing.assert_allclose(np.diag(scales), 1, atol=0.6)
    np.testing.assert_allclose(weights["heads/kernel"], -np.sign(gradient), atol=0.01)
