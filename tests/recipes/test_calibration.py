"""The one calibrator of confidences."""

from types import SimpleNamespace

import pytest

from tests.support.random_transducer import Pieces
from tests.support.stand_in_parakeet import WORDS, StandIn, random_words, speech, with_hiss
from tfasr.config import DecodeConfig
from tfasr.inference.running_search import results_of
from tfasr.inference.searcher import Detail
from tfasr.inference.searchers import new_searcher
from tfasr.recipes._calibration import calibrate


@pytest.mark.parametrize("symbols", ["一二三四五", [f" {word}" for word in WORDS]])
def test_a_transducer_stays_sure_of_right_results_with_or_without_spaces(symbols):
    units = Pieces(symbols)
    units.spaced = symbols[0].startswith(" ")
    network, config = StandIn().network(units), DecodeConfig(search="greedy", head="text")
    dev = []
    for seed in range(20):
        words = random_words(5, seed)
        text = "".join(symbols[WORDS.index(word)] for word in words)
        dev.append((SimpleNamespace(text=text), list(network.pieces([with_hiss(speech(words))]))))
    weights = calibrate(new_searcher(network, config), dev)
    (result,) = results_of(
        new_searcher(network, config, calibration=weights), dev[0][1], Detail(True)
    )
    assert len(result.words) == 5 and min(word.confidence for word in result.words) > 0.98
