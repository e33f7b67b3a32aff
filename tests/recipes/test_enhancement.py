import dataclasses
import json

import numpy as np
import pytest
import soundfile
import soxr
import tensorflow as tf

from tests.support.commands import run
from tests.support.tone_corpus import RATE, speak
from tfasr import InputError
from tfasr.config import MixingConfig
from tfasr.data.batches import Position, Replica
from tfasr.data.dataset import Dataset
from tfasr.data.frames import FrameBatches
from tfasr.data.mixtures import mixtures
from tfasr.data.noise import generate_noise, read_noise
from tfasr.frontend.masking import Stft
from tfasr.inference import Enhancer
from tfasr.recipes._signal_quality import si_sdr


@pytest.fixture(scope="module")
def workdir(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("enhance")
    small = ("--num_units=64", "--num_layers=1", "--num_iter=10", "--batch_size=64")
    run("recipe", "--task=enhance", f"--corpus={corpus}", f"--workdir={folder}", *small)
    return folder


def noisy(clean):
    return (clean + np.random.default_rng(0).normal(0, 0.1, len(clean))).astype(np.float32)


@pytest.mark.parametrize("samples", [0, 1, 256, 1000])
def test_the_transform_inverts_exactly(samples):
    stft, waveform = Stft(16000), np.random.default_rng(0).uniform(-1, 1, samples).astype("f")
    assert stft(waveform).shape == [stft.num_frames(samples), 257]
    np.testing.assert_allclose(stft.invert(stft(waveform), samples), waveform, atol=1e-5)


def test_si_sdr_ignores_the_scale():
    times = 2 * np.pi * np.arange(100) / 100
    assert si_sdr(np.sin(times), -3 * (np.sin(times) + 0.1 * np.cos(times))) == pytest.approx(20)


def test_training_mixtures_are_new_in_each_epoch_and_dev_mixtures_are_not(data):
    frames = mixtures(Dataset(data), generate_noise(RATE), MixingConfig())
    for source, seed in ((frames.train, 0), (frames.dev, None)):
        batches = FrameBatches(
            source, batch_size=10**6, left=0, right=0, chunk_frames=10**6, seed=seed
        )
        feed = batches.feed(Position(), Replica())
        first, second = (np.sort(feed.next().targets["speech"], axis=None) for _ in range(2))
        assert np.array_equal(first, second) == (seed is None)


def test_one_noise_file_is_split_in_time_and_silence_is_dropped(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.pad(np.linspace(0.1, 1, 8000), (0, 8000)), 8000)
    noise = read_noise(tmp_path, 8000, 60)
    assert [len(own[0]) for own in (noise.train, noise.dev, noise.test)] == [5120, 1280, 1600]
    with pytest.raises(InputError, match="no usable noise"):
        read_noise(tmp_path / "none", 8000, 60)


@pytest.mark.slow
def test_the_recipe_gains_and_reports(workdir):
    results = json.loads((workdir / "results.json").read_text())
    assert results["si_sdr_before"] == pytest.approx(5, abs=0.3) and results["si_sdr_gain"] > 4
    assert results["mixtures"] == 18
    assert (workdir / "report.html").read_text().count("<audio") == 9


@pytest.mark.slow
def test_the_command_keeps_stem_rate_and_length(workdir, tmp_path):
    clean = soxr.resample(speak("bad ab"), RATE, 22050)
    soundfile.write(tmp_path / "my take.flac", np.tile(noisy(clean)[:, None], 2), 22050)
    soundfile.write(tmp_path / "empty.wav", [], 44100)
    soundfile.write(tmp_path / "silent.wav", np.zeros(77), 11025)
    paths = sorted(tmp_path.iterdir())
    run("enhance", f"--model={workdir}/model", f"--output_dir={tmp_path}/out", *paths)
    for path in paths:
        before, after = soundfile.info(path), soundfile.info(tmp_path / f"out/{path.stem}.wav")
        assert (after.frames, after.samplerate) == (before.frames, before.samplerate)
    assert si_sdr(clean, soundfile.read(tmp_path / "out/my take.wav")[0]) > 4 + si_sdr(
        clean, noisy(clean)
    )
    with pytest.raises(InputError, match="its own input"):
        Enhancer(workdir / "model").enhance_file(paths[0], paths[0])


@pytest.mark.slow
def test_the_export_and_windows_agree_with_the_whole(workdir, monkeypatch):
    enhancer, waveform = Enhancer(workdir / "model"), noisy(speak("bad cd " * 30))
    whole = enhancer.enhance(waveform, sample_rate=RATE)
    serve = tf.saved_model.load(str(workdir / "saved_model")).signatures["serving_default"]
    served = serve(
        waveform=tf.pad([waveform], [[0, 1], [0, 9]]), lengths=tf.constant([len(whole), 0])
    )
    np.testing.assert_allclose(served["waveform"], np.pad([whole], [[0, 1], [0, 9]]), atol=1e-4)
    monkeypatch.setattr(
        enhancer, "_inputs", dataclasses.replace(enhancer._inputs, window_seconds=6)
    )
    assert si_sdr(whole, enhancer.enhance(waveform, sample_rate=RATE)) > 25
