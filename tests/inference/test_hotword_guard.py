"""Hotwords replace words, and never add them."""

import numpy as np
import pytest

from tests.support.stand_in_parakeet import WORDS, StandIn, random_words, silence, speech, with_hiss
from tfasr.config import DecodeConfig
from tfasr.formats.transcripts.results import Word
from tfasr.inference._hotword_guard import HotwordGuard
from tfasr.inference.running_search import text_of
from tfasr.inference.searchers import new_searcher


def timed(text):
    """Words of a second each. `_` is a second of silence."""
    return [Word(word, n, n + 1, 1) for n, word in enumerate(text.split()) if word != "_"]


@pytest.mark.parametrize(
    ("plain", "favoured", "wanted"),
    [
        ("Nine.", "Nine three three three.", "Nine."),
        ("_ _ Nine.", "Three three nine.", "Nine."),
        ("", "three", ""),
        ("_ Bueno.", "three one", "one"),
        ("Ask calico now.", "Ask Kaliko now.", "Ask Kaliko now."),
        ("To Sanfran.", "To San Francisco.", "To San Francisco."),
        ("To Francisco.", "To San Francisco.", "To San Francisco."),
        ("Go.", "Go San Francisco.", "Go."),
        ("Cal eco left.", "Kaliko _ left.", "Kaliko left."),
    ],
)
def test_only_the_words_that_replace_others_stay(plain, favoured, wanted):
    searcher = StandIn().searcher()
    guard = HotwordGuard(searcher, searcher, ["three", "one", "kaliko", "san francisco"])
    assert " ".join(word.word for word in guard.guarded(timed(favoured), timed(plain))) == wanted


@pytest.mark.parametrize("seed", range(3))
def test_the_greatest_weight_adds_no_word_for_an_unsure_model(seed):
    network, words = StandIn(certainty=3).network(), random_words(6, seed)
    pieces = list(network.pieces([with_hiss(silence(1), speech(words, 0.4))]))
    config = DecodeConfig(search="greedy", head="text", hotword_weight=3)
    hotwords = np.random.default_rng(seed).choice(WORDS, 2).tolist()
    guard = new_searcher(network, config, hotwords=hotwords)
    assert len(text_of(guard._favouring, pieces).split()) > len(words)
    assert len(text_of(guard, pieces).split()) == len(words)
