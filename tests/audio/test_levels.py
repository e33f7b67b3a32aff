"""A quiet speaker is heard beside a loud one, and after a beep or a sudden noise."""

import numpy as np
import pytest

from tests.support.tone_corpus import RATE
from tfasr.audio.analysis import Analysis
from tfasr.audio.levels import level_changes
from tfasr.config import EncoderConfig, FrontendConfig
from tfasr.frontend.frontend import Frontend
from tfasr.inference.loading import keras_network
from tfasr.models import SpeechModel
from tfasr.models.directory import load_speech_model

TOLERANCE_DB = 1.0


def talk(syllables, seed=0, pause_seconds=0.2):
    """Vowels with gliding pitch, whose levels vary by 4 dB, between two pauses."""
    random, times = np.random.default_rng(seed), np.arange(RATE // 4) / RATE
    pause = np.zeros(int(pause_seconds * RATE))
    parts = [pause]
    for _ in range(syllables):
        phase = 2 * np.pi * np.cumsum(random.uniform(110, 160) - 80 * times) / RATE
        vowel = sum(np.sin(number * phase) / number for number in range(1, 20))
        parts.append(random.uniform(0.063, 0.1) * vowel * np.hanning(len(times)) ** 0.5)
    samples = np.concatenate([*parts, pause])
    return (samples + random.normal(0, 3e-4, len(samples))).astype(np.float32)


def beep(amplitude, hertz=1000):
    return (amplitude * np.sin(2 * np.pi * hertz * np.arange(RATE // 2) / RATE)).astype("f")


def cut_seconds(*parts):
    return np.array(level_changes(Analysis(np.concatenate(parts), RATE), TOLERANCE_DB)) / RATE


@pytest.mark.parametrize("pause_seconds", [0.2, 0.0])
@pytest.mark.parametrize("decibels", [-30, -10, 10, 30])
def test_a_step_in_level_is_cut_between_the_speakers(decibels, pause_seconds):
    first, second = (talk(6, seed, pause_seconds) for seed in (1, 2))
    cuts = cut_seconds(first, second * 10 ** (decibels / 20))
    assert cuts == pytest.approx([len(first) / RATE], abs=pause_seconds + 0.05)


def test_one_quiet_word_between_loud_sentences_gets_its_own_part():
    assert cut_seconds(talk(8), 0.1 * talk(2), talk(8)) == pytest.approx([2.4, 3.3], abs=0.2)


@pytest.mark.parametrize(
    "sound",
    [beep(0.9), beep(0.05), beep(0.5, 3000), np.random.default_rng(0).normal(0, 0.5, RATE // 2)],
    ids=["loud beep", "beep as loud as the speech", "high beep", "bang"],
)
def test_a_sound_before_the_speech_is_cut_off(sound):
    assert cut_seconds(sound, talk(6)) == pytest.approx([0.6], abs=0.1)


def test_a_blip_is_cut_off_without_the_silence_after_it():
    blip, speech = beep(0.9)[: RATE // 10], talk(6, pause_seconds=1.0)
    assert cut_seconds(blip, speech) == pytest.approx([0.15], abs=0.04)


def test_one_speaker_stays_whole_whatever_is_in_the_pauses():
    hiss = np.random.default_rng(0).normal(0, 0.003, RATE)
    breath = hiss * np.hanning(RATE)
    for pause in (np.zeros(RATE), hiss, breath, beep(0.001, 200)):
        assert not len(cut_seconds(pause, talk(8), pause, talk(8, 1), pause))
    for samples in (np.zeros(0), np.zeros(100), np.zeros(3 * RATE), np.ones(RATE), hiss):
        assert not len(cut_seconds(samples))


def test_a_model_gives_a_quiet_speaker_the_outputs_that_it_gives_them_alone(trained):
    causal = load_speech_model(trained)
    frontend = Frontend(FrontendConfig(sample_rate=RATE), causal.frontend.mean, (3.0,) * 40)
    encoder = EncoderConfig(num_layers=1, num_units=32, kernel_size=3)
    network = keras_network(SpeechModel(frontend, encoder, causal.heads))
    loud, quiet = talk(8), 0.1 * talk(8, 1)
    alone = network.run(quiet)["text"]
    for before in (loud, np.resize(beep(0.9), len(loud)), np.tile(loud, 20)):
        after = network.run(np.concatenate([before, quiet]))["text"][-len(alone) :]
        np.testing.assert_allclose(after[12:], alone[12:], atol=0.02)
