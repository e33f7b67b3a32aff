"""What depends on a change is done again, or the run is refused with the difference named."""

import dataclasses
import gzip
import json
import os
import shutil
import signal
import threading
from pathlib import Path

import keras
import numpy as np
import pytest
import soundfile

from tests.support.commands import run
from tests.support.files import write_manifest
from tests.support.graphs import ARPA
from tests.support.paths import STORED_1
from tests.support.tone_corpus import NO_AUGMENTATION, RATE, TINY, speak
from tfasr import InputError
from tfasr._errors import Interrupted
from tfasr.config import (
    AugmentConfig,
    DecodeConfig,
    DnnConfig,
    DnnTrainConfig,
    PrepareConfig,
    RecipeConfig,
    TrainConfig,
)
from tfasr.data import prepare_corpus
from tfasr.data.dataset import Dataset, read_waveform
from tfasr.inference import Recognizer
from tfasr.models import load_model
from tfasr.recipes._stages import train_stages
from tfasr.training import train_ctc, train_dnn, train_sequence
from tfasr.training._loop import Loop

ONE_EPOCH = TrainConfig(epochs=1, batch_size=20)
SMALL = DnnConfig(num_layers=1, num_units=4)


def test_a_finished_run_with_other_settings_is_refused_with_the_difference(data, tmp_path):
    settings = {"encoder": TINY, "config": dataclasses.replace(ONE_EPOCH, epochs=2)}
    history = train_ctc(data, tmp_path, **settings).history
    assert train_ctc(data, tmp_path, **settings).history == history
    faster = dataclasses.replace(settings["config"], learning_rate=0.1)
    for change, reason in (
        ({"config": faster}, "learning_rate was 0.003 and is now 0.1"),
        ({"config": ONE_EPOCH}, "epochs was 2 and is now 1"),
        ({"augment": AugmentConfig(speed_range=0)}, "speed_range was 0.15 and is now 0"),
    ):
        with pytest.raises(InputError, match=f"no steps left to take, but {reason}"):
            train_ctc(data, tmp_path, **settings | change)


def test_another_initial_model_is_refused(tmp_path):
    settings = {"network": SMALL, "config": DnnTrainConfig(num_iter=1)}
    train_dnn(STORED_1 / "frames", tmp_path / "a", init_model=STORED_1 / "dnn", **settings)
    train_dnn(STORED_1 / "frames", tmp_path / "b", **settings)
    for run_name, start in ("ab", "ba"):
        with pytest.raises(InputError, match="the initial model differs"):
            train_dnn(
                STORED_1 / "frames", tmp_path / run_name, init_model=tmp_path / start, **settings
            )


@pytest.mark.slow
def test_mmi_starts_again_when_the_stage_before_it_has_trained_on(tmp_path):
    def train(epochs):
        config = RecipeConfig(
            encoder=TINY, train=TrainConfig(epochs=epochs), augment=NO_AUGMENTATION
        )
        stages = train_stages(tmp_path, Dataset(STORED_1 / "audio"), "hmm", config, None)
        return stages["mmi"].history

    (before,), (first, _) = train(2), train(4)
    assert first["train"]["cost"] != before["train"]["cost"]
    assert json.loads((tmp_path / "mmi.1/metrics.jsonl").read_text()) == before


def test_a_signal_at_the_end_of_the_last_epoch_stops_the_job(tmp_path, monkeypatch):
    validate = Loop._validate
    monkeypatch.setattr(Loop, "_validate", lambda loop: signal.raise_signal(15) or validate(loop))
    with pytest.raises(Interrupted, match="Stopped and saved"):
        train_dnn(STORED_1 / "frames", tmp_path, network=SMALL)
    assert len(train_dnn(STORED_1 / "frames", tmp_path, network=SMALL).history) == 1


def test_a_lone_phone_head_trains_the_lowest_layers_in_spite_of_isolation(tmp_path):
    encoder = dataclasses.replace(TINY, num_layers=2, phone_layer=1, isolate_phone_layers=True)
    config = dataclasses.replace(ONE_EPOCH, batch_size=1)
    train_sequence(STORED_1 / "audio", tmp_path, encoder=encoder, config=config)
    assert load_model(tmp_path).encoder.convolutions[0].bias.numpy().any()


def test_a_trainable_weight_without_a_gradient_is_an_error(tmp_path):
    class Forgetful(keras.layers.Layer):
        def build(self, _):
            self.unused = self.add_weight(shape=(), name="unused")

        def call(self, inputs):
            return inputs

    with pytest.raises(InputError, match=r"No loss depends on .*unused"):
        train_ctc(STORED_1 / "audio", tmp_path, encoder=Forgetful, config=ONE_EPOCH)


def kaldi_directory(folder, commands, segments=None):
    folder.mkdir(parents=True)
    (folder / "wav.scp").write_text("".join(f"{k} {v} |\n" for k, v in commands.items()))
    (folder / "text").write_text("".join(f"{key} ab\n" for key in segments or commands))
    if segments:
        (folder / "segments").write_text("".join(f"{k} {v}\n" for k, v in segments.items()))
    return folder


@pytest.mark.parametrize("reader", ["cat a.wav", "dd status=none if=a.wav", "sh read.sh"])
def test_failed_commands_are_tried_again_and_changed_audio_is_noticed(
    tmp_path, monkeypatch, reader
):
    monkeypatch.chdir(tmp_path)
    soundfile.write("a.wav", speak("ab"), RATE)
    soundfile.write("b.wav", speak("ab"), RATE)
    Path("read.sh").write_text("cat a.wav")
    corpus = kaldi_directory(tmp_path / "train", {"a": reader, "b": "tool b.wav"})
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{tmp_path}/bin")

    def prepared():
        prepare_corpus(corpus, "data", config=PrepareConfig(dev_fraction=0, allow_pipes=True))
        return [len(read_waveform(row)) for row in Dataset("data").train.rows]

    assert prepared() == [4320]
    Path("bin").mkdir()
    Path("bin/tool").symlink_to(shutil.which("cat"))
    assert prepared() == [4320, 4320]
    soundfile.write("a.wav", speak("bad"), RATE)
    assert prepared() == [5280, 4320]


@pytest.mark.parametrize("swapped", ["{}/clip.wav", "{}"])
def test_clips_of_one_size_and_date_that_swap_names_are_read_again(tmp_path, swapped):
    for name, text in (("a", "ab"), ("b", "cd")):
        (tmp_path / name).mkdir()
        soundfile.write(tmp_path / name / "clip.wav", speak(text), RATE)
        os.utime(tmp_path / name / "clip.wav", (1e9, 1e9))
    write_manifest(tmp_path / "train.jsonl", [{"key": f"{n}/clip.wav", "text": "ab"} for n in "ab"])

    def prepared():
        config = PrepareConfig(dev_fraction=0)
        prepare_corpus(tmp_path / "train.jsonl", tmp_path / "data", config=config)
        return [read_waveform(row) for row in Dataset(tmp_path / "data").train.rows]

    before = prepared()
    first, second = (tmp_path / swapped.format(name) for name in "ab")
    first.rename(tmp_path / "aside")
    second.rename(first)
    (tmp_path / "aside").rename(second)
    np.testing.assert_array_equal(prepared(), before[::-1])


def test_each_piped_recording_runs_once_in_any_order_of_its_segments(tmp_path):
    soundfile.write(tmp_path / "a.wav", speak("ab " * 9), RATE)
    commands = {r: f"echo {r} >> {tmp_path}/log; cat {tmp_path}/a.wav" for r in "xyz"}
    segments = {f"u{n}": f"{'xyz'[n % 3]} {n / 10} {n / 10 + 0.5}" for n in range(20)}
    prepare_corpus(
        kaldi_directory(tmp_path / "train", commands, segments),
        tmp_path / "data",
        config=PrepareConfig(allow_pipes=True),
    )
    assert sorted((tmp_path / "log").read_text().split()) == list("xyz")


@pytest.mark.slow
def test_another_lexicon_keeps_the_language_model_which_may_come_from_a_pipe(
    corpus, trained, tmp_path, caplog
):
    os.mkfifo(lm := tmp_path / "lm")
    threading.Thread(target=lm.write_bytes, args=(gzip.compress(ARPA.encode()),)).start()
    inputs = f"--corpus={corpus}", f"--lm={lm}", f"--init_model={trained}"
    run("recipe", f"--workdir={tmp_path}/exp", *inputs, "--epochs=1", "--learning_rate=1e-5")
    (tmp_path / "more").write_text("ab A B\ncd C D\nseedy C D\ndab B A D\n")
    config = DecodeConfig(search="graph", head="phones")
    recognizer = Recognizer(tmp_path / "exp/model", lexicon=tmp_path / "more", config=config)
    assert recognizer.transcribe(speak("cd ab cd bad")) == "cd ab seedy dab"
    Recognizer(
        shutil.copytree(STORED_1 / "recognizer", tmp_path / "old"), lexicon=tmp_path / "more"
    )
    assert "only inside its graph" in caplog.text


def test_a_shard_that_is_cut_at_a_record_during_a_run_is_named(data, tmp_path):
    copy = shutil.copytree(data, tmp_path / "data")
    row, resume = Dataset(copy).train.rows[30], Loop._resume
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            Loop, "_resume", lambda loop: os.truncate(row.path, row.offset) or resume(loop)
        )
        with pytest.raises(InputError, match=r"00000\.tfrecord is damaged .it ends after"):
            train_ctc(copy, tmp_path / "run", encoder=TINY, config=ONE_EPOCH)


def test_compressed_record_files_train_as_plain_ones_and_damage_to_them_deletes_nothing(tmp_path):
    plain = (STORED_1 / "frames/train/00000.tfrecord").read_bytes()
    costs = []
    for name, content in (("plain", plain), ("packed", gzip.compress(plain)), ("cut", plain[:-9])):
        (tmp_path / f"{name}.tfrecord").write_bytes(content)
        (listing := tmp_path / "list").write_text(f"{name}.tfrecord\n")
        if name == "cut":
            with pytest.raises(InputError, match=r"cut\.tfrecord is damaged .* Copy it again"):
                train_dnn((listing, listing), tmp_path / name, network=SMALL)
        else:
            costs.append(
                train_dnn((listing, listing), tmp_path / name, network=SMALL).history[0]["dev"]
            )
    assert costs[0] == costs[1] and np.isfinite(costs[0]["cost"])
