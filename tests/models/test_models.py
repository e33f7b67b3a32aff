import dataclasses
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.small_models import ENCODERS, FRONTEND, SMALL, new_model
from tfasr import InputError
from tfasr.config import EncoderConfig, FrontendConfig
from tfasr.data import read_utterances
from tfasr.models import Head, build_model, load_model, load_weights, streaming
from tfasr.models._speech_model import SpeechModel
from tfasr.models.directory import save_model
from tfasr.ops import layers as arithmetic
from tfasr.units import Characters

HEADS = ("text", "phones")
ENCODERS.append(EncoderConfig(encoder="conformer", **SMALL | {"num_units": 16, "num_layers": 2}))
ADAPTING = EncoderConfig(speaker_units=4, **SMALL)


def noise(*shape):
    return tf.constant(np.random.default_rng(shape).normal(size=shape), tf.float32)


@pytest.mark.parametrize("config", ENCODERS)
@pytest.mark.parametrize("training", [False, True])
def test_padding_has_no_effect(config, training):
    model, features = new_model(config), noise(1, 31, 6)
    padded = tf.pad(features, [[0, 0], [0, 40], [0, 0]], constant_values=np.nan)
    (plain, lengths), (other, _) = (
        model((x, tf.constant([31])), training=training) for x in (features, padded)
    )
    assert lengths.numpy().tolist() == [6]
    for name in HEADS:
        np.testing.assert_allclose(other[name][:, :6], plain[name], atol=1e-4)


@pytest.mark.parametrize("config", [*ENCODERS[::2], ADAPTING])
@pytest.mark.parametrize("frames", [0, 1])
def test_clips_shorter_than_a_kernel_give_finite_output(config, frames):
    model = new_model(config)
    for training in (False, True):
        logits, _ = model((tf.zeros([1, frames, 6]), tf.constant([frames])), training=training)
        assert logits["text"].shape == [1, frames, 3] and np.isfinite(logits["text"]).all()


@pytest.mark.parametrize("config", ENCODERS[1::2])
def test_a_causal_model_gives_the_same_output_on_pieces_of_any_size(config):
    model, waveform = new_model(config), 0.1 * noise(4000)
    frames = FRONTEND(waveform)
    whole, _ = model((frames[None], tf.shape(frames)[:1]))
    state, parts = streaming.initial_state(model), []
    for piece in np.split(waveform.numpy(), [0, 1, 150, 700, 790, 2500]):
        log_probs, state = streaming.advance(model, piece, state)
        parts.append(log_probs)
    for name in HEADS:
        streamed = np.concatenate([part[name] for part in parts])
        np.testing.assert_allclose(streamed, tf.nn.log_softmax(whole[name][0]), atol=1e-4)


def adapting_model():
    """The changes that its speaker vectors make start at zero, so it gets random ones."""
    model = new_model(ADAPTING)
    for block in model.encoder.blocks[::2]:
        block.adapter.changes.kernel.assign(noise(*block.adapter.changes.kernel.shape))
    return model


def test_a_speaker_vector_draws_on_the_whole_utterance_but_not_on_padding_or_the_batch():
    model, features = adapting_model(), noise(1, 400, 6)
    alone = model((features, tf.constant([400])))[0]["text"][0]
    other_end = tf.concat([features[:, :300], features[:, 300:] + 2], axis=1)
    batch = tf.concat([features, other_end], axis=0)
    padded = tf.pad(batch, [[0, 0], [0, 50], [0, 0]], constant_values=np.nan)
    same, other = model((padded, tf.constant([400, 400])))[0]["text"]
    np.testing.assert_allclose(same[: len(alone)], alone, atol=1e-4)
    assert np.abs(other[:10] - alone[:10]).max() > 0.01


def test_a_speaker_vector_is_trained_on_spans_of_any_length_within_the_utterance():
    adapter, lengths = adapting_model().encoder.blocks[0].adapter, np.int32([0, 40, *[300] * 400])
    counted = adapter._counted(320, lengths, training=True).numpy()
    assert counted[:2].sum(axis=1).tolist() == [0, 40] and not counted[:, 300:].any()
    sizes = counted[2:].sum(axis=1)
    assert 60 <= sizes.min() < 80 and sizes.max() == 300
    assert (np.diff(counted[2:], axis=1, prepend=False).sum(axis=1) == 2).all()


def test_a_causal_model_goes_without_speaker_vectors():
    model = new_model(dataclasses.replace(ADAPTING, causal=True))
    assert not model.why_no_streaming()
    assert model.count_params() == new_model(ENCODERS[1]).count_params()


@pytest.mark.parametrize("isolate", [False, True])
def test_the_text_loss_can_be_kept_from_the_layers_under_the_phone_head(isolate):
    config = dataclasses.replace(ENCODERS[0], phone_layer=2, isolate_phone_layers=isolate)
    model = new_model(config)
    with tf.GradientTape(persistent=True) as tape:
        logits, _ = model((noise(1, 30, 6), tf.constant([30])), training=True)
    taps = [block.taps.value for block in model.encoder.blocks]
    reached = {k: [g is not None for g in tape.gradient(v, taps)] for k, v in logits.items()}
    assert reached == {"text": [not isolate, not isolate, True], "phones": [True, True, False]}


LENGTHS = tf.constant([7, 0, 3, 1, 6])
VALID = tf.sequence_mask(LENGTHS, 7, tf.float32)[..., None]
STEPS = {
    "depthwise": (
        lambda x, taps, fused: arithmetic.without_padding(
            arithmetic.depthwise_conv(x, LENGTHS, taps, left=1, fused=fused), LENGTHS
        ),
        [(5, 7, 11), (4, 11)],
    ),
    "wide depthwise": (
        lambda x, taps, fused: arithmetic.without_padding(
            arithmetic.depthwise_conv(x, LENGTHS, taps, left=8, fused=fused), LENGTHS
        ),
        [(5, 7, 75), (9, 75)],
    ),
    "long plane": (
        lambda x, w, b, fused: arithmetic.plane_conv(
            x, [30], w / 17, b, time_stride=1, band_stride=1, left=1, fused=fused
        ),
        [(1, 30, 10 * 32), (3, 3, 32, 32), (32,)],
    ),
    "plane": (
        lambda x, w, b, fused: (
            VALID[:, ::2]
            * arithmetic.plane_conv(
                x, LENGTHS, w / 9, b, time_stride=2, band_stride=2, left=1, fused=fused
            )
        ),
        [(5, 7, 5 * 16), (4, 3, 16, 32), (32,)],
    ),
    "layer norm": (arithmetic.layer_norm, [(9, 21)]),
    "swish": (
        lambda x, b, fused: arithmetic.activate(9 * x, b, "swish", fused=fused),
        [(9, 21), (21,)],
    ),
    "relu": (lambda x, b, fused: arithmetic.activate(x, b, "relu", fused=fused), [(9, 21), (21,)]),
    **{
        f"gru, reverse {reverse}": (
            lambda x, k, b, fused, r=reverse: arithmetic.gru(
                x, LENGTHS, k / 3, b, reverse=r, fused=fused
            ),
            [(5, 7, 39), (13, 39), (13,)],
        )
        for reverse in (False, True)
    },
}


@pytest.mark.parametrize("step", STEPS)
def test_fused_ops_equal_tensorflows_own_in_value_and_gradient(simd, step):
    function, shapes = STEPS[step]
    inputs, results = [noise(*shape) for shape in shapes], []
    for fused in (False, True):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = function(*inputs, fused=fused)
        results.append([outputs, *tape.gradient(outputs, inputs, noise(*outputs.shape))])
    for plain, native in zip(*results, strict=True):
        np.testing.assert_allclose(native, plain, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("step", [name for name in STEPS if "plane" not in name])
def test_fused_ops_in_bfloat16_round_only_their_results(simd, step):
    function, shapes = STEPS[step]
    results = []
    for dtype in (tf.float32, tf.bfloat16):
        inputs = [tf.cast(tf.cast(noise(*shape), tf.bfloat16), dtype) for shape in shapes]
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = function(*inputs, fused=True)
        assert outputs.dtype == dtype
        upstream = tf.cast(noise(*outputs.shape)[::-1], dtype)
        tensors = outputs, *tape.gradient(outputs, inputs, upstream)
        results.append([tf.cast(tensor, tf.float32).numpy() for tensor in tensors])
    for exact, rounded in zip(*results, strict=True):
        assert np.linalg.norm(rounded - exact) < 0.01 * np.linalg.norm(exact)


def test_the_gru_equals_kerass():
    terms, kernel, bias = noise(2, 7, 12), noise(4, 12), noise(4)
    peer = keras.layers.GRU(4, return_sequences=True)
    peer.build(terms.shape)
    peer.set_weights([np.eye(12), kernel, np.stack([np.zeros(12), np.pad(bias, (8, 0))])])
    got = arithmetic.gru(terms, [7, 7], kernel, bias, reverse=False, fused=True)
    np.testing.assert_allclose(got, peer(terms), atol=1e-5)


def test_fused_dropout_keeps_the_mean_and_is_independent_between_seeds_and_neighbours():
    first, second = (
        arithmetic.activate(
            tf.ones([300, 200]), tf.zeros(200), "linear", dropout=0.25, seed=s, fused=True
        ).numpy()
        for s in (1, 2)
    )
    assert abs(first.mean() - 1) < 0.01 and abs((first == 0).mean() - 0.25) < 0.01
    for other in (second, np.roll(first, 1, axis=0), np.roll(first, 1, axis=1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.02


def test_a_model_directory_can_be_moved_and_its_damage_is_named(tmp_path):
    model = new_model(ENCODERS[2], lexicon={"#": (("A", "B"),)})
    save_model(model, tmp_path / "old")
    moved = shutil.move(tmp_path / "old", tmp_path / "new place")
    loaded, inputs = load_model(moved), (noise(1, 20, 6), tf.constant([20]))
    assert loaded.describe() == model.describe()
    np.testing.assert_array_equal(loaded(inputs)[0]["text"], model(inputs)[0]["text"])
    next(moved.glob("*.npz")).write_bytes(b"cut")
    with pytest.raises(InputError, match=r"weights\.npz is damaged"):
        load_model(moved)
    with pytest.raises(InputError, match="not a model directory"):
        load_model(tmp_path)


def test_the_stride_is_declared_or_measured_exactly():
    assert (
        new_model(dataclasses.replace(ENCODERS[0], strides=(5, 5), input_kernel_size=5)).stride
        == 25
    )
    features, lengths = keras.Input((None, 6)), keras.Input((), dtype="int32")
    frames = keras.layers.Conv1D(2, 40, strides=25)(features)
    encoder = keras.Model((features, lengths), (frames, (lengths - 15) // 25))
    assert SpeechModel(FRONTEND, encoder, {"x": Head(Characters("a"))}).stride == 25


@keras.saving.register_keras_serializable("tests")
class TwoLayers(keras.layers.Layer):
    order = ("first", "second")

    def build(self, _):
        for name in self.order:
            setattr(self, name, keras.layers.Dense(6))
            getattr(self, name).build((None, 6))

    def call(self, inputs):
        return self.second(tf.tanh(self.first(inputs[0]))), inputs[1]


def test_layers_in_another_order_load_rightly_and_renamed_ones_not_at_all(tmp_path, monkeypatch):
    model = SpeechModel(FRONTEND, TwoLayers(), {"x": Head(Characters("a"))})
    save_model(model, tmp_path)
    inputs = noise(1, 5, 6), tf.constant([5])
    monkeypatch.setattr(TwoLayers, "order", ("second", "first"))
    np.testing.assert_array_equal(load_model(tmp_path)(inputs)[0]["x"], model(inputs)[0]["x"])
    monkeypatch.setattr(TwoLayers, "order", ("first", "second", "third"))
    with pytest.raises(InputError, match="lacks encoder/third/kernel, encoder/third/bias"):
        load_model(tmp_path)


def test_a_model_loads_in_part(tmp_path):
    save_model(deep := new_model(ENCODERS[0]), tmp_path)
    shallow = SpeechModel(
        FRONTEND, dataclasses.replace(ENCODERS[0], num_layers=2), {"text": Head(Characters("abc"))}
    )
    names = load_weights(shallow, tmp_path)
    assert "encoder/blocks/1/expand/kernel" in names and not any("heads" in name for name in names)
    np.testing.assert_array_equal(shallow.encoder.blocks[1].taps, deep.encoder.blocks[1].taps)
    assert len(load_weights(shallow, tmp_path, prefix="encoder/entry/")) == 2


def test_a_model_brings_its_own_features(data):
    model = build_model(data, frontend=FrontendConfig(feature_type="mfcc", normalization="global"))
    frames = np.concatenate([model.frontend(u["waveform"]) for u in read_utterances(data)])
    assert frames.shape[1] == 13
    np.testing.assert_allclose([frames.mean(axis=0), frames.std(axis=0) - 1], 0, atol=1e-3)
