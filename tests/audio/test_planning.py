"""The windows of a long recording, and the pauses that are left out of them."""

import numpy as np
import pytest

from tests.support.stand_in_parakeet import HOP, RATE, random_words, silence, speech, with_hiss
from tfasr.audio.planning import Plan, plan_windows

AT_EACH_PAUSE = Plan(4, pause_seconds=0.6, ending_pause_seconds=0.6)


def windows_of(samples, plan, block=10**7):
    return list(plan_windows(np.split(samples, range(block, len(samples), block)), RATE, HOP, plan))


def kept_samples(windows, count):
    """Whether each sample of the recording lies in a frame that a window keeps."""
    frames = np.concatenate([window.positions[window.kept] for window in windows])
    assert (np.diff(frames) > 0).all()
    return np.isin(np.arange(count) // HOP, frames)


@pytest.mark.parametrize("plan", [Plan(8), Plan(8, 0.32, 3, 4), AT_EACH_PAUSE])
@pytest.mark.parametrize("seed", range(2))
def test_windows_hold_all_speech_once_and_do_not_depend_on_the_blocks(plan, seed):
    random, parts = np.random.default_rng(seed), []
    for count in random.integers(1, 40, 7):
        parts += [speech(random_words(count)), silence(random.uniform(0.1, 5))]
    samples = with_hiss(*parts)
    windows = windows_of(samples, plan)
    assert kept_samples(windows, len(samples))[np.abs(samples) > 0.01].all()
    for window, other in zip(windows, windows_of(samples, plan, 7777), strict=True):
        frames = [samples[position * HOP :][:HOP] for position in window.positions]
        assert np.array_equal(window.signal, np.concatenate(frames))
        assert np.array_equal(window.signal, other.signal) and window.kept == other.kept
        assert len(window.signal) <= 1.5 * plan.window_seconds * RATE


def test_a_cut_inside_speech_is_quiet_and_has_context_on_both_sides():
    windows = windows_of(with_hiss(speech(random_words(150), 0.16)), Plan(24, 0.32, 3, 10))
    assert len(windows) > 2 and windows[0].kept.start == 0 and windows[-1].kept.stop is None
    for window, following in zip(windows, windows[1:], strict=False):  # noqa: RUF007
        assert len(window.positions) - window.kept.stop >= 30 and following.kept.start >= 30
        assert window.signal[window.kept.stop * HOP :][:HOP].std() < 0.001


def test_a_short_recording_stays_as_it_is():
    samples = with_hiss(silence(2), speech(["do"]), silence(3))[:-5]
    (window,) = windows_of(samples, AT_EACH_PAUSE)
    assert np.array_equal(window.signal, samples) and window.kept == slice(0, None)


@pytest.mark.parametrize("gain", [1, 0.03])
def test_a_long_pause_ends_a_window_at_any_level(gain):
    samples = gain * with_hiss(*[silence(2), speech(random_words(5))] * 4)
    spans = [
        window.positions[[0, -1]] * HOP / RATE for window in windows_of(samples, AT_EACH_PAUSE)
    ]
    np.testing.assert_allclose(spans, [(4 * n + 1.7, 4 * n + 4.1) for n in range(4)], atol=0.25)


@pytest.mark.parametrize("decibels", [30, 45])
def test_faint_speech_just_after_loud_speech_is_kept(decibels):
    loud = 5 * speech(random_words(6))
    clean = np.concatenate([loud, loud * 10 ** (-decibels / 20), silence(4)])
    is_kept = kept_samples(windows_of(with_hiss(clean), AT_EACH_PAUSE), len(clean))
    assert is_kept[clean != 0].all() and not is_kept[-3 * RATE :].any()


def test_speech_under_a_loud_steady_tone_is_kept():
    clean = np.concatenate([silence(3), speech(random_words(5))] * 2)
    tone = np.sin(2 * np.pi * 1000 * np.arange(len(clean)) / RATE).astype("f")
    is_kept = kept_samples(windows_of(with_hiss(tone + 0.1 * clean), AT_EACH_PAUSE), len(clean))
    assert is_kept[clean != 0].all() and is_kept.mean() < 0.7


def test_silence_steady_noise_and_a_lone_click_give_no_window():
    click = np.concatenate([silence(5), np.ones(20, "f"), silence(5)])
    for samples in (silence(10), 1000 * with_hiss(silence(10)), with_hiss(click)):
        assert windows_of(samples, AT_EACH_PAUSE) == []


def test_features_are_planned_like_samples():
    features = np.random.default_rng(0).normal(size=(1001, 13))
    windows = list(plan_windows([features], 100, 3, Plan(2)))
    kept = [window.signal[::3][window.kept] for window in windows]
    assert len(windows) > 3 and np.array_equal(np.concatenate(kept), features[::3])
