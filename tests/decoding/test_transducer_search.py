"""The greedy and beam searches of a transducer, against every path spelled out."""

import math
from collections import defaultdict

import numpy as np
import pytest

from tests.support.random_transducer import Pieces, RandomTransducer, ScriptedTransducer
from tfasr.decoding.transducer.beam import BeamOptions, TransducerBeamSearch
from tfasr.decoding.transducer.greedy import TransducerGreedySearch
from tfasr.decoding.transducer.hotword_scorer import HotwordScorer

EXHAUSTIVE = BeamOptions(size=10**6, width=math.inf, departure_cost=0, straying_cost=0)
KINDS = pytest.mark.parametrize("durations", [(0, 1, 2), (0, 2, 3), ()])


def all_paths(model, frames):
    """The tokens and the probability of every path, and whether all its choices were the best."""

    def paths(frame, symbols, tokens, prediction, state, chance, is_greedy):
        if frame >= len(frames):
            yield tokens, chance, is_greedy
            return
        factors = np.exp(model.join(frames[frame] + prediction)[0])
        of_class = factors[: model.num_classes] / factors[: model.num_classes].sum()
        of_duration = factors[model.num_classes :] if model.durations else np.ones(1)
        for token in range(model.num_classes):
            network = model.predict(np.array([token]), state) if token else (prediction, state)
            for duration, factor in zip(model.durations or [0], of_duration, strict=True):
                stays = token and not duration and symbols + 1 < model.max_symbols_per_frame
                yield from paths(
                    frame if stays else frame + max(duration, 1),
                    symbols + 1 if stays else 0,
                    (*tokens, token) if token else tokens,
                    *network,
                    chance * of_class[token] * factor / of_duration.sum(),
                    is_greedy and token == of_class.argmax() and factor == of_duration.max(),
                )

    start = model.predict(np.array([0]), np.zeros((1, model.state_width)))
    return list(paths(0, 0, (), *start, 1.0, True))


def searched(search, *pieces):
    for frames in pieces:
        search.advance(frames)
    return search


@KINDS
@pytest.mark.parametrize("seed", range(3))
def test_greedy_takes_the_best_choice_at_every_step(seed, durations):
    model = RandomTransducer(seed, 3, durations)
    frames = model.frames(3)
    (wanted,) = [tokens for tokens, _, is_greedy in all_paths(model, frames) if is_greedy]
    assert tuple(searched(TransducerGreedySearch(model), frames).best().tokens) == wanted


@KINDS
@pytest.mark.parametrize("hotwords", [[], ["ab", "a a"]])
def test_an_unpruned_beam_sums_the_paths_of_each_string(durations, hotwords):
    model = RandomTransducer(5, 3, durations)
    frames, spellings = model.frames(3), ["", " A", "b"]
    wanted = defaultdict(float)
    for tokens, chance, _ in all_paths(model, frames):
        words = "".join(spellings[token] for token in tokens).split()
        around = ["", *words, ""]
        letters = 2 * words.count("Ab")
        letters += sum(w == "A" and "A" in (around[n], around[n + 2]) for n, w in enumerate(words))
        wanted[tokens] += chance * math.exp(0.5 * letters if hotwords else 0)
    scorers = [HotwordScorer(hotwords, spellings, 0.5)] if hotwords else []
    ranked = searched(TransducerBeamSearch(model, EXHAUSTIVE, scorers), frames).ranked()
    assert {tuple(h.tokens): math.exp(score) for h, score in ranked} == pytest.approx(wanted)
    assert tuple(ranked[0][0].tokens) == max(wanted, key=wanted.get)


@KINDS
@pytest.mark.parametrize("beam", [False, True])
def test_frames_may_come_in_any_pieces(durations, beam):
    model = RandomTransducer(1, 6, durations)
    frames = model.frames(30)
    whole, pieces = (
        TransducerBeamSearch(model, BeamOptions()) if beam else TransducerGreedySearch(model)
        for _ in range(2)
    )
    assert pieces.best() == ([], [], [])
    for piece in np.split(frames, [0, 1, 2, 2, 9, 29]):
        pieces.advance(piece)
        pieces.best()
    found = searched(whole, frames).best()
    assert pieces.best() == found and len(found.tokens) > 5
    assert all(0 <= start < end <= 30 for start, end in found.frames)


@KINDS
def test_the_greedy_result_stays_in_the_narrowest_beam(durations):
    for seed in range(5):
        model = RandomTransducer(seed, 6, durations)
        frames = model.frames(20)
        ranked = searched(TransducerBeamSearch(model, BeamOptions(1, 0.1)), frames).ranked()
        greedy = searched(TransducerGreedySearch(model), frames).best()
        assert greedy.tokens in [hypothesis.tokens for hypothesis, _ in ranked]


@KINDS
def test_a_model_that_never_advances_is_moved_on(durations):
    model = RandomTransducer(0, 3, durations, max_symbols_per_frame=4)
    model.bias[1] = 100
    if durations:
        model.bias[3] = 100
    frames = model.frames(5)
    for search in TransducerGreedySearch(model), TransducerBeamSearch(model, BeamOptions()):
        starts = [start for start, _ in searched(search, frames).best().frames]
        assert starts == np.repeat(range(5), 4).tolist()


def test_tokens_have_their_frames_and_log_probabilities():
    model = ScriptedTransducer(Pieces([" a", "b"]))
    frames = model.frames("", {" a": 0.8, "b": 0.2}, "", "", "b")
    frames[[1, 4], -1] = 20  # These last two frames.
    for search in TransducerGreedySearch(model), TransducerBeamSearch(model, BeamOptions()):
        tokens, spans, scores = searched(search, frames).best()
        assert tokens == [1, 2] and spans == [(1, 3), (4, 5)]
        assert np.exp(scores) == pytest.approx([0.8, 1])


class Lapsing:
    """An RNN-T that doubts each word, but that has no doubts once it has missed the first."""

    durations = ()
    max_symbols_per_frame = 1
    state_width = 1

    def predict(self, tokens, states):
        return tokens[:, None].astype(float), states

    def join(self, sums):
        missed_first, first, later = [1, 1e-9, 1e-9], [0.3, 0.4, 0.3], [1e-9, 0.55, 0.45]
        return np.log([{100: first, 0: missed_first}.get(own, later) for own in sums[:, 0]])


@pytest.mark.parametrize("length", [2, 40])
def test_speech_is_kept_where_silence_is_the_likeliest_string(length):
    frames = np.zeros((length, 1))
    frames[0] = 100
    plain = TransducerBeamSearch(Lapsing(), BeamOptions(straying_cost=0, departure_cost=0))
    assert searched(plain, frames).best().tokens == []
    guided = TransducerBeamSearch(Lapsing(), BeamOptions(departure_cost=0))
    assert searched(guided, frames).best().tokens == [1] * length


def test_a_hotword_is_not_repeated_through_a_silence():
    units = Pieces([" Kaliko"])
    model = ScriptedTransducer(units)
    frames = model.frames(*[{"": 0.98, " Kaliko": 0.02}] * 40)
    scorers = [HotwordScorer(["kaliko"], units.spellings, 1.5)]
    unguided, guided = (
        searched(TransducerBeamSearch(model, options, scorers), frames).best().tokens
        for options in (BeamOptions(straying_cost=0), BeamOptions())
    )
    assert len(guided) <= 5 and len(unguided) > 30
