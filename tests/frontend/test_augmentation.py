"""Silence, noise and rooms: normalisation ignores them, and training adds them."""

import numpy as np
import pytest
import soundfile
import tensorflow as tf

from tests.support.tone_corpus import RATE, speak
from tfasr import InputError
from tfasr.config import AugmentConfig, FrontendConfig
from tfasr.data.batches import Position, Replica
from tfasr.data.dataset import Dataset
from tfasr.data.sequences import SequenceBatches
from tfasr.data.surroundings import Effects, Surroundings, draw_effects
from tfasr.frontend.frontend import Frontend
from tfasr.models.heads.targets import LabelSource
from tfasr.units import Characters

NOTHING = Effects(
    before=0,
    after=0,
    no_speech=0,
    reverb=0,
    room_tone=0.0,
    noise=0.0,
    gain=1.0,
    sudden_sound=0.0,
    level_step=1.0,
)
SHARES = {"silence_share": 0.5, "noise_share": 0.5, "no_speech_share": 0.3, "reverb_share": 0.5}
SPEECH = speak("bad ab")


def changed(config, **effects):
    chosen = Effects(*map(tf.constant, NOTHING._replace(**effects)))
    return Surroundings(config, RATE)(tf.constant(SPEECH), chosen, [1, 2]).numpy()


def decibels(signal):
    return 10 * np.log10(np.mean(signal**2) / np.mean(SPEECH**2))


@pytest.mark.parametrize("kind", ["fbank", "mfcc"])
@pytest.mark.parametrize("hiss", [0, 0.002])
def test_neither_silence_nor_gain_moves_the_features_of_speech(kind, hiss):
    config = FrontendConfig(sample_rate=RATE, feature_type=kind, normalization="speech")
    dim = 40 if kind == "fbank" else 13
    frontend = Frontend(config, (0.0,) * dim, (1.0 if kind == "fbank" else 10.0,) * dim)
    pause = np.random.default_rng(0).normal(0, hiss, 5 * RATE)
    plain, padded = frontend(SPEECH), frontend(0.3 * np.concatenate([pause, SPEECH, pause]))
    np.testing.assert_allclose(padded[500 : 500 + len(plain)], plain, atol=0.1)
    assert np.isfinite(frontend(np.zeros(RATE))).all()


def test_hiss_that_pre_emphasis_makes_as_loud_as_a_vowel_is_still_a_pause():
    frontend = Frontend(FrontendConfig(sample_rate=RATE), (0.0,) * 40, (1.0,) * 40)
    hiss, vowels = np.random.default_rng(0).normal(0, 0.01, 5 * RATE), speak("ab ab")
    padded = frontend(np.concatenate([vowels, hiss]))
    np.testing.assert_allclose(padded[:50], frontend(vowels)[:50], atol=0.3)


def test_each_effect_has_its_level_and_length():
    config = AugmentConfig(**SHARES, gain_db=10)
    np.testing.assert_allclose(changed(config, gain=2.0), 2 * SPEECH)
    padded = changed(config, before=RATE, after=RATE, room_tone=0.01)
    np.testing.assert_array_equal(padded[RATE:-RATE], SPEECH)
    assert decibels(padded[:RATE]) == pytest.approx(-40, abs=2)
    assert decibels(changed(config, noise=0.1) - SPEECH) == pytest.approx(-20, abs=5)
    replaced = changed(config, no_speech=len(SPEECH))
    assert abs(np.corrcoef(replaced, SPEECH)[0, 1]) < 0.1


def test_the_level_steps_in_a_pause_in_either_direction():
    surroundings = Surroundings(AugmentConfig(gain_db=10), RATE)
    speech, first_gains = speak("ab cd ab cd"), set()
    for seed in range(8):
        gains = surroundings(speech, NOTHING._replace(level_step=0.1), [seed, 0]).numpy() / speech
        between = (gains > 0.101) & (gains < 0.999)
        assert sorted(gains[[0, -1]]) == pytest.approx([0.1, 1], abs=1e-4)
        assert 0 < between.sum() <= RATE // 100 and np.abs(speech[between]).max() < 0.02
        first_gains.add(round(float(gains[0]), 1))
    assert first_gains == {0.1, 1}


def test_a_sudden_sound_has_its_level_and_stays_in_the_padding():
    padded = changed(AugmentConfig(**SHARES), before=RATE, after=RATE, sudden_sound=10.0)
    np.testing.assert_array_equal(padded[RATE:-RATE], SPEECH)
    padding = np.concatenate([padded[:RATE], padded[-RATE:]])
    assert decibels(padding[padding != 0]) == pytest.approx(20, abs=0.1)


@pytest.mark.parametrize(("depends_on_level", "least_db"), [(False, -10), (True, -30)])
def test_a_model_that_does_not_normalise_the_level_trains_on_quiet_speech(
    depends_on_level, least_db
):
    config, random = AugmentConfig(gain_db=10), np.random.default_rng(0)
    effects = draw_effects(
        config, np.full(1000, RATE), RATE, random, depends_on_level=depends_on_level
    )
    gains_db = 20 * np.log10(effects.gain)
    assert [gains_db.min(), gains_db.max()] == pytest.approx([least_db, 10], abs=0.5)


def test_a_users_own_noise_and_impulse_response_are_used(tmp_path):
    for name in ("noise", "rooms"):
        (tmp_path / name).mkdir()
    soundfile.write(tmp_path / "rooms/a.wav", [0, 0, 0.8, 0, -0.6], RATE, "FLOAT")
    soundfile.write(tmp_path / "noise/a.wav", np.full(RATE, 0.5), RATE)
    folders = {"noise_dir": f"{tmp_path}/noise", "impulse_dir": f"{tmp_path}/rooms"}
    config = AugmentConfig(**SHARES, **folders)
    echoed = np.convolve(SPEECH, [0.8, 0, -0.6])[: len(SPEECH)]
    np.testing.assert_allclose(changed(config, reverb=1), echoed, atol=1e-5)
    surroundings, noisy = Surroundings(config, RATE), NOTHING._replace(noise=1.0)
    added = [surroundings(SPEECH, noisy, [seed, 0]) - SPEECH for seed in range(30)]
    assert 12 < sum(np.std(noise) < 1e-5 for noise in added) < 28
    with pytest.raises(InputError, match="needs --reverb_share"):
        Surroundings(AugmentConfig(impulse_dir=f"{tmp_path}/rooms"), RATE)


@pytest.mark.slow
def test_batches_are_the_same_on_any_number_of_threads_and_noise_has_no_words(data, monkeypatch):
    dataset, epochs = Dataset(data), []
    source = SequenceBatches(
        dataset.train,
        dataset.frontend,
        batch_seconds=6,
        targets={"text": LabelSource(Characters("abcd "))},
        augment=AugmentConfig(**SHARES, gain_db=10),
        seed=0,
    )
    for threads in ("1", "4"):
        monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", threads)
        batches = source.dataset(lambda: source.plans(Position(), Replica()))
        epochs.append(list(batches.as_numpy_iterator()))
    np.testing.assert_equal(*epochs)
    has_words = np.concatenate([batch.has_words for batch in epochs[0]])
    labels = np.concatenate([batch.targets["text"].values.lengths for batch in epochs[0]])
    assert len(labels) == 40 and 0 < has_words.sum() < 40 and (has_words == (labels > 0)).all()
