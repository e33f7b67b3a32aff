"""Long recordings under a stand-in for Parakeet that passes over speech, or invents words."""

import dataclasses

import numpy as np
import pytest

from tests.support.stand_in_parakeet import RATE, StandIn, random_words, silence, speech, with_hiss
from tfasr.inference.network import Network
from tfasr.inference.searchers import greedy_text
from tfasr.model_store.info import Inputs


def texts(words):
    return [word.word for word in words]


@pytest.mark.parametrize("search", ["greedy", "beam"])
@pytest.mark.parametrize("seed", range(3))
def test_no_word_is_lost_or_doubled_where_windows_place_it_differently(seed, search):
    random, words = np.random.default_rng(seed), random_words(200, seed)

    def shifted(classes, run):
        step = random.integers(-1, 2)
        return np.roll(np.pad(classes, 1), step)[1:-1] if run else classes

    engine = StandIn(shifted)
    assert texts(engine.words(with_hiss(speech(words)), search)) == words
    assert 3 <= len(engine.seconds) <= 4 and max(engine.seconds) <= 36


def test_pauses_cost_nothing_and_words_keep_their_times():
    sentences = [random_words(5, seed) for seed in range(12)]
    samples = with_hiss(*(part for words in sentences for part in (speech(words), silence(8))))
    found = (engine := StandIn()).words(samples)
    assert texts(found) == [word for words in sentences for word in words]
    middles = [10 * sentence + 0.4 * word + 0.16 for sentence in range(12) for word in range(5)]
    assert [(word.start + word.end) / 2 for word in found] == pytest.approx(middles, abs=0.081)
    assert sum(engine.seconds) < 0.3 * len(samples) / RATE


@pytest.mark.parametrize("lost", [slice(0, None), slice(50, None), slice(20, 70)])
@pytest.mark.parametrize("most_frames", [250, 75])
def test_speech_that_is_passed_over_comes_back_at_its_own_times(lost, most_frames):
    def passing_over(classes, run):
        if not run:
            classes[lost] = 0
        return classes * (not run or len(classes) <= most_frames)

    samples = with_hiss(speech(random_words(20)))
    assert StandIn(passing_over).words(samples) == StandIn().words(samples)


def test_a_clean_recording_is_run_once_as_it_is():
    samples = with_hiss(silence(2), speech(["do", "re"]), silence(6), speech(["mi"]), silence(2))
    assert texts((engine := StandIn()).words(samples)) == ["do", "re", "mi"]
    assert engine.seconds == [len(samples) / RATE]


def test_uncertain_words_are_not_taken_and_the_cost_is_bounded():
    engine = StandIn(lambda classes, run: classes * bool(run), certainty=0.5)
    assert engine.words(with_hiss(speech(random_words(20)))) == []
    assert 8 < sum(engine.seconds) < 4.5 * 8


def test_a_word_that_is_cut_tightly_is_run_again_between_silences():
    engine = StandIn(lambda classes, run: classes * (len(classes) > 5))
    assert texts(engine.words(with_hiss(speech(["fa"], 0)))) == ["fa"]


@pytest.mark.parametrize("is_found_again", [False, True])
def test_unsure_words_stay_only_if_a_second_run_finds_something(is_found_again):
    engine = StandIn(lambda classes, run: classes * (is_found_again or not run), certainty=0.5)
    assert texts(engine.words(with_hiss(speech(["do", "re"])))) == ["do", "re"] * is_found_again


@pytest.mark.parametrize(("certainty", "wanted"), [(4, ["do", "re"]), (10, ["do", "re", "so"])])
def test_a_word_in_the_silence_after_the_speech_stays_only_if_it_is_certain(certainty, wanted):
    def going_on(classes, run):
        classes[13] = 5
        return classes

    samples = with_hiss(speech(["do", "re"]), silence(1))
    assert texts(StandIn(going_on, certainty).words(samples)) == wanted


def test_a_transducer_of_features_writes_the_words_around_a_long_gap():
    engine = StandIn()
    engine.encode = lambda signals, mean: [{"text": features[::3]} for features in signals]
    inputs = Inputs(rate=100, hop=3, span=1, feature_width=1)
    network = Network(dataclasses.replace(engine.network().model, inputs=inputs), engine)
    features = np.zeros((300, 1), "f")
    features[[0, 240], 0] = 1, 2
    assert greedy_text(network, features) == "do re"
