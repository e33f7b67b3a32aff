"""Live audio under a stand-in for Parakeet."""

import itertools

import numpy as np
import pytest

from tests.support.stand_in_parakeet import RATE, StandIn, random_words, silence, speech, with_hiss
from tfasr.inference._windowed_listener import WindowedListener
from tfasr.inference.searcher import Detail


def listener_of(engine, end_silence=None):
    network, searcher = engine.network(), engine.searcher()
    return WindowedListener(network, searcher, Detail(True), lambda result: result, end_silence)


def finals(listener, samples, size=1600, on_piece=lambda: None):
    """Each final result's words, and the seconds of audio after which it came."""
    found = []
    for end in range(size, len(samples) + size, size):
        results = listener.accept(samples[end - size : end])
        found += [(result.text.split(), min(end, len(samples)) / RATE) for result in results]
        on_piece()
    return found + [(result.text.split(), len(samples) / RATE) for result in listener.finish()]


def rattle(seconds):
    """Bursts of noise, 20 dB below the speech."""
    times = np.arange(round(seconds * RATE)) / RATE
    return (np.random.default_rng(1).normal(0, 0.008, len(times)) * np.sin(9 * times) ** 2).astype(
        "f"
    )


@pytest.mark.parametrize(("end_silence", "delay"), [(None, 0.7), (0.3, 0.3), (2.0, 2.0)])
def test_turns_end_after_the_pause_also_in_noise(end_silence, delay):
    turns = [random_words(5, seed) for seed in range(3)]
    samples = with_hiss(*(part for turn in turns for part in (speech(turn), silence(3))))
    found = finals(listener_of(StandIn(), end_silence), samples + rattle(15))
    assert [words for words, _ in found] == turns
    ends = [5 * number + 1.92 + delay for number in range(3)]
    assert [seconds for _, seconds in found] == pytest.approx(ends, abs=0.2)


def test_an_unsure_word_far_below_the_earlier_speech_is_taken_for_noise():
    def words_after_speech(gain):
        listener = listener_of(engine := StandIn())
        listener.accept(with_hiss(8 * speech(["do", "re"]), silence(2)))
        listener._network.head()._transducer.certainty = engine.certainty = 1.5
        return [own for own, _ in finals(listener, with_hiss(gain * speech(["mi"]), silence(2)))]

    assert words_after_speech(8) == [["mi"]] and words_after_speech(1) == []


def test_a_shorter_pause_ends_nothing():
    samples = with_hiss(speech(["do", "re"]), silence(1.5), speech(["mi"]), silence(3))
    assert [words for words, _ in finals(listener_of(StandIn(), 2.0), samples)] == [
        ["do", "re", "mi"]
    ]


@pytest.mark.parametrize("seed", range(2))
def test_committed_words_never_change_and_the_cost_is_bounded(seed):
    random, words = np.random.default_rng(seed), random_words(60, seed)
    engine = StandIn(lambda classes, run: np.roll(np.pad(classes, 1), random.integers(2))[1:-1])
    listener, samples, seen = listener_of(engine), with_hiss(speech(words, 0.16)), []

    def look():
        seen.append((listener.committed(), listener.partial()))

    ((final, _),) = finals(listener, samples, 8000, look)
    assert final == words and len(seen[-1][0].split()) >= 50
    for (committed, partial), (later, _) in itertools.pairwise([*seen, (" ".join(final), "")]):
        assert partial.startswith(committed) and later.startswith(committed)
    assert seen[-1][1].split()[:58] == words[:58]
    assert max(engine.seconds) < 10 and sum(engine.seconds) < 11 * len(samples) / RATE


def test_the_results_depend_neither_on_the_pieces_nor_on_partial_results():
    samples = with_hiss(speech(random_words(25)), silence(2), speech(random_words(4, 1)))
    asked = listener_of(StandIn())
    sessions = (
        finals(asked, samples, 777, asked.partial),
        finals(listener_of(StandIn()), samples, 10**6),
    )
    assert [words for words, _ in sessions[0]] == [words for words, _ in sessions[1]]


def test_speech_without_a_pause_is_divided_and_loses_no_word():
    words = random_words(130)
    found = finals(listener_of(StandIn()), with_hiss(speech(words, 0)), 16000)
    assert len(found) > 1 and [word for own, _ in found for word in own] == words


def test_silence_costs_no_run_and_no_memory():
    listener = listener_of(engine := StandIn())
    assert listener.accept(with_hiss(silence(30))) == [] and listener.partial() == ""
    assert engine.seconds == [] and len(listener._samples) < 2 * RATE


def test_speech_that_one_window_passes_over_is_not_committed_as_silence():
    words = random_words(25)
    engine = StandIn(lambda classes, run: classes * (not 0 < sum(engine.seconds) < 25))
    assert [own for own, _ in finals(listener_of(engine), with_hiss(speech(words)))] == [words]
