"""Plain Keras, XLA and mixed precision, and the code of docs/your_own_model.md."""

import dataclasses
import json
import os
import re
import subprocess
import sys

import keras
import numpy as np
import pytest
import soundfile
import tensorflow as tf

from tests.support.commands import run
from tests.support.paths import ROOT, STORED_1
from tests.support.tone_corpus import NO_AUGMENTATION, RATE, TINY, speak
from tfasr import InputError
from tfasr.config import (
    CtcConfig,
    DnnConfig,
    DnnTrainConfig,
    RunConfig,
    SequenceConfig,
    TrainConfig,
)
from tfasr.inference import Aligner, Recognizer
from tfasr.models import Encoded, Head, build_model, load_model, save_model
from tfasr.models.model import precision
from tfasr.training import batches, train_ctc, train_dnn, train_sequence
from tfasr.units import Characters

EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/your_own_model.md").read_text(), re.S)
SMALL = DnnConfig(
    num_layers=1, num_units=16, keep_prob=1, output_layer=("linear", "mask", "softmax")
)


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    (tmp_path / "exp").mkdir()
    soundfile.write(tmp_path / "speech.wav", speak("bad ab cd"), RATE)
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    keras.mixed_precision.set_global_policy("float32")


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
@pytest.mark.slow
def test_the_plain_keras_example_runs_as_written(workdir, policy, monkeypatch):
    if policy != "float32":  # XLA takes half a minute over the default network.
        monkeypatch.setattr(
            "tfasr.models.build_model", lambda data: build_model(data, encoder=TINY)
        )
    (workdir / "exp/data").symlink_to(STORED_1 / "audio")
    keras.mixed_precision.set_global_policy(policy)
    keras.utils.set_random_seed(0)
    exec(EXAMPLES[0], names := {})
    model, (first, second) = names["model"], names["model"].history.history["loss"]
    assert second < first and model.encoder.entry.compute_dtype == policy.removeprefix("mixed_")
    assert all(map(np.array_equal, load_model("exp/model").get_weights(), model.get_weights()))
    assert run("transcribe", "--model=exp/model", "speech.wav").stdout.startswith("speech")


@pytest.mark.slow
def test_new_units_and_an_encoder_of_waveforms_need_no_edit_of_tfasr(workdir, data, capsys):
    (workdir / "exp/data").symlink_to(data)
    keras.utils.set_random_seed(0)
    exec(EXAMPLES[0].partition("model =")[0] + "".join(EXAMPLES[1:]), names := {})
    assert capsys.readouterr().out.splitlines()[-1] == "bad ab cd"
    assert names["units"].split("add") == ["a", "dd"]
    assert Recognizer("exp/keras").transcribe("speech.wav") == "bad ab cd"
    words = Aligner("exp/ours").align("speech.wav", "bad ab cd").words
    np.testing.assert_allclose([word.start for word in words], [0.15, 0.66, 1.05], atol=0.2)
    names["model"].save("own.keras")
    waveform, length = tf.constant([speak("bad ab cd")]), tf.constant([len(speak("bad ab cd"))])
    logits = keras.saving.load_model("own.keras")((waveform, length))[0]["letters"]
    serve = tf.saved_model.load("exp/saved_model").signatures["serving_default"]
    served = serve(waveform=waveform, lengths=length)
    np.testing.assert_allclose(served["log_probs"], tf.nn.log_softmax(logits), atol=1e-3)


def test_evaluate_gives_the_dev_cost_of_our_loop(data, trained):
    model = load_model(trained)
    model.compile(jit_compile=False)
    best = min(float(line.split()[1]) for line in (trained / "log.txt").read_text().splitlines())
    assert model.evaluate(batches(model, data, "dev"), verbose=0) == pytest.approx(best, abs=1e-4)


def test_each_pass_over_the_training_set_is_a_new_epoch(data):
    dataset = batches(build_model(data, encoder=TINY), data, fixed_shapes=False)
    first, second = (np.concatenate([lengths for (_, lengths), _ in dataset]) for _ in range(2))
    assert len(dataset) == 5 and len(first) == len(second) == 40 and (first != second).any()


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.slow
def test_the_dnn_fits_with_callbacks_and_is_saved_whole(tables, tmp_path, jit_compile):
    data, config = tables[0] / "data", DnnTrainConfig(batch_size=50)
    model = build_model(data, network=SMALL)
    model.compile(keras.optimizers.Adam(0.03), jit_compile=jit_compile)
    train, dev = (batches(model, data, split, config=config) for split in ("train", "dev"))
    best = keras.callbacks.ModelCheckpoint(tmp_path / "best.keras", save_best_only=True)
    costs = model.fit(train, validation_data=dev, epochs=5, callbacks=[best], verbose=0).history[
        "val_loss"
    ]
    assert min(costs) < 1 and keras.saving.load_model(tmp_path / "best.keras").evaluate(
        dev, verbose=0
    ) == pytest.approx(min(costs), rel=1e-4)


def test_our_loop_minimises_a_heads_own_loss_and_a_layers_penalty(tmp_path):
    class Doubled(Head):
        def loss(self, *arguments, training):
            return 2 * super().loss(*arguments, training=training)

    def cost(kind, penalty):
        def model():
            features, lengths = keras.Input((None, 8)), keras.Input((), dtype="int32")
            layer = keras.layers.Dense(4, kernel_regularizer=lambda _: tf.constant(penalty))
            encoder = keras.Model((features, lengths), (layer(features), lengths + 0))
            return build_model(
                STORED_1 / "audio", encoder=encoder, heads={"x": kind(Characters("abcd"))}
            )

        folder, config = tmp_path / kind.__name__, TrainConfig(epochs=1)
        return train_ctc(STORED_1 / "audio", folder, model=model, config=config).history[0][
            "train"
        ]["cost"]

    assert cost(Doubled, 7.0) == pytest.approx(2 * cost(Head, 0.0) + 7)


def tapped_model(outputs):
    """`outputs` makes the encoder's result from its frames, its lengths and an inner layer."""
    features, lengths = keras.Input((None, 8)), keras.Input((), dtype="int32")
    inner = keras.layers.Dense(5)(features)
    frames = keras.layers.Dense(4)(inner)
    encoder = keras.Model((features, lengths), outputs(frames, lengths + 0, inner))
    return build_model(STORED_1 / "audio", encoder=encoder)


def test_an_inner_layer_needs_a_name_except_in_a_stored_model(tmp_path):
    with pytest.raises(InputError, match=r"Encoded\(frames, lengths"):
        tapped_model(lambda *outputs: outputs)
    model = tapped_model(lambda frames, lengths, inner: Encoded(frames, lengths, {"middle": inner}))
    inputs = tf.random.normal([1, 9, 8]), tf.constant([9])
    wanted = model(inputs)[0]["phones"]
    save_model(model, tmp_path)
    np.testing.assert_allclose(load_model(tmp_path)(inputs)[0]["phones"], wanted)

    described = json.loads((tmp_path / "model.json").read_text())
    config = described["encoder"]["keras"]["config"]
    frames, lengths, taps = config["output_layers"]
    config["output_layers"] = [frames, lengths, taps["middle"]]
    (tmp_path / "model.json").write_text(json.dumps(described))
    np.testing.assert_allclose(load_model(tmp_path)(inputs)[0]["phones"], wanted)


@pytest.mark.slow
def test_the_api_prints_no_cuda_error_and_loads_no_kaldi_decoder():
    code = "import sys, tfasr.inference.keras_engine, tensorflow as tf; tf.zeros(1) + 1\n"
    code += "assert not {'kaldi_decoder', 'kaldifst'} & set(sys.modules)"
    environment = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "0", "CUDA_VISIBLE_DEVICES": "-1"}
    command = [sys.executable, "-c", code]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0 and "cuInit" not in result.stderr, result.stderr


def test_sequence_training_refuses_encoder_flags_that_would_have_no_effect(tmp_path):
    flags = (
        f"--data={STORED_1 / 'audio'}",
        f"--save_dir={tmp_path}",
        f"--init_model={STORED_1 / 'hmm'}",
    )
    assert "--num_layers" in run("train_sequence", *flags, "--num_layers=3", status=2).stderr


def prefer_class_two(log_posteriors, lengths, tags):
    signal = np.zeros_like(log_posteriors)
    signal[np.arange(signal.shape[1]) < lengths[:, None], 2] = -1
    return np.sum(signal * log_posteriors, axis=(1, 2)), signal


@pytest.mark.parametrize("has_bfloat16", [False, True])
def test_automatic_precision_follows_the_processor(monkeypatch, has_bfloat16):
    monkeypatch.setattr("tfasr.models.model.has_bfloat16_products", lambda: has_bfloat16)
    with precision("auto"):
        assert keras.layers.Dense(1).compute_dtype == ("bfloat16" if has_bfloat16 else "float32")


def test_the_native_ops_and_muon_learn_in_bfloat16_as_in_float32(tmp_path):
    encoder = dataclasses.replace(TINY, num_units=32, input_channels=16, speaker_units=32)
    costs = {}
    for policy in ("float32", "mixed_bfloat16"):
        result = train_ctc(
            STORED_1 / "audio",
            tmp_path / policy,
            encoder=encoder,
            ctc=CtcConfig(mmi=True, denominator_order=4),
            config=TrainConfig(epochs=3, optimizer="muon"),
            augment=NO_AUGMENTATION,
            run=RunConfig(precision=policy),
        )
        costs[policy] = [entry["train"]["cost"] for entry in result.history]
    exact, rounded = costs.values()
    np.testing.assert_allclose(rounded, exact, rtol=0.02)
    assert rounded != exact and rounded[-1] < 0.9 * rounded[0]


@pytest.mark.parametrize(
    ("trainer", "precision"),
    [
        ("gru", "mixed_bfloat16"),
        ("full_sum", "mixed_float16"),
        ("mmi", "float32"),
        ("external", "float32"),
        ("dnn", "mixed_float16"),
    ],
)
@pytest.mark.slow
def test_every_trainer_takes_the_same_steps_under_xla_and_mixed_precision(
    tables, tmp_path, trainer, precision
):
    def costs(name, run):
        folder, encoder = tmp_path / name, dataclasses.replace(TINY, dropout=0, input_channels=4)
        shared = {"config": TrainConfig(epochs=3), "augment": NO_AUGMENTATION, "run": run}
        if trainer == "dnn":
            result = train_dnn(
                tables[0] / "data",
                folder,
                network=SMALL,
                config=DnnTrainConfig(num_iter=3),
                run=run,
            )
        elif trainer == "gru":
            result = train_ctc(
                STORED_1 / "audio",
                folder,
                encoder=dataclasses.replace(encoder, encoder="gru"),
                **shared,
            )
        else:
            loss = prefer_class_two if trainer == "external" else None
            sequence = SequenceConfig(criterion=trainer, ce_smoothing=0.1)
            result = train_sequence(
                STORED_1 / "audio", folder, sequence=sequence, loss=loss, encoder=encoder, **shared
            )
        assert not result.history[-1]["skipped_steps"]
        return [entry["train"]["cost"] for entry in result.history]

    plain, compiled = (
        costs("a", RunConfig()),
        costs("b", RunConfig(jit_compile=True, precision=precision)),
    )
    np.testing.assert_allclose(compiled, plain, rtol=1e-3 if precision == "float32" else 0.03)
    assert (compiled != plain or precision == "float32") and plain[-1] != plain[0]
