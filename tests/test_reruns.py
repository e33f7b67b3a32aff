"""A stand-in for Parakeet that passes over speech or invents words, and how that is mended."""

import numpy as np
import pytest

from tfasr.inference._reruns import Reruns

RATE, HOP = 16000, 1280


class Echo:
    """A transducer that emits each frame's one value, and moves on."""

    durations, max_symbols_per_frame, state_width = (1,), 10, 1

    def __init__(self, certainty):
        self.certainty = certainty

    def predict(self, tokens, states):
        return np.zeros((len(tokens), 1), "f"), states

    def join(self, sums):
        return np.hstack([self.certainty * np.eye(2)[sums[:, 0].astype(int)], np.zeros((1, 1))])


def syllables(seconds):
    times = np.arange(round(seconds * RATE)) / RATE
    buzz = np.cumsum(140 + 30 * np.sin(9 * times)) / RATE % 1 - 0.5
    return (0.3 * buzz * np.sin(10 * times) ** 2).astype("f")


def heard(samples):
    """A token in each loud frame."""
    frames = samples[: len(samples) // HOP * HOP].reshape(-1, HOP)
    return (frames.std(axis=1, keepdims=True) > 0.04).astype("f")


def recovered(samples, first_run, encode, certainty=10):
    noise = np.random.default_rng(0).normal(0, 1e-4, len(samples)).astype("f")
    reruns = Reruns(encode, Echo(certainty), samples + noise, RATE, HOP)
    return np.concatenate(reruns.corrected(first_run))


@pytest.mark.parametrize("lost", [slice(0, None), slice(50, None), slice(20, 70)])
@pytest.mark.parametrize("longest_heard_seconds", [20, 6])
def test_lost_speech_comes_back_at_its_own_times(lost, longest_heard_seconds):
    samples = syllables(8)
    first_run = heard(samples)
    first_run[lost] = 0

    def encode(samples):
        return heard(samples) * (len(samples) <= longest_heard_seconds * RATE)

    np.testing.assert_array_equal(recovered(samples, first_run, encode), heard(samples))


def test_a_pause_is_not_run_again():
    samples = np.concatenate([syllables(2), np.zeros(6 * RATE, "f"), syllables(2)])
    np.testing.assert_array_equal(recovered(samples, heard(samples), None), heard(samples))


def test_uncertain_words_are_not_taken_and_the_cost_is_bounded():
    samples, lengths = syllables(8), []

    def encode(samples):
        lengths.append(len(samples))
        return heard(samples)

    assert not recovered(samples, 0 * heard(samples), encode, certainty=0.5).any()
    assert 0 < sum(lengths) < 2.5 * len(samples)


@pytest.mark.parametrize("is_heard_again", [False, True])
def test_unsure_words_stay_only_if_a_second_run_hears_something(is_heard_again):
    samples = syllables(1)
    frames = recovered(samples, heard(samples), lambda x: heard(x) * is_heard_again, certainty=0.5)
    np.testing.assert_array_equal(frames, heard(samples) * is_heard_again)
