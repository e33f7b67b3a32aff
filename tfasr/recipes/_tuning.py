"""Chooses the search on the dev set."""

import itertools
import logging
from collections.abc import Mapping

from tfasr.automata._search_graph import SearchGraph
from tfasr.config import DecodeConfig
from tfasr.data._description import Row
from tfasr.decoding._scoring import edit_distance
from tfasr.formats._words import fold
from tfasr.inference._network import LogProbs
from tfasr.inference._transcriber import transcribe
from tfasr.models._speech_model import SpeechModel

_LOG = logging.getLogger(__name__)
# In order of preference, which settles ties.
_LM_WEIGHTS = (1.0, 0.6, 1.6, 0.3)
_WORD_PENALTIES = (0.0, -2.0, 2.0, -4.0, 4.0)


def choose_search(
    model: SpeechModel,
    graphs: Mapping[str, SearchGraph],
    dev: list[tuple[Row, LogProbs]],
) -> DecodeConfig:
    """The settings with the fewest errors. With no dev utterances, those most often right."""
    candidates = [
        DecodeConfig(search="graph", head=head, lm_weight=weight, word_penalty=penalty)
        for head, weight, penalty in itertools.product(graphs, _LM_WEIGHTS, _WORD_PENALTIES)
    ]
    if model.heads[model.main_head].units.writes_words:
        candidates.append(DecodeConfig(search="greedy", head=model.main_head))

    def errors(config: DecodeConfig) -> int:
        texts = (
            (row.text, transcribe(model, own, config, graphs.get(config.head))) for row, own in dev
        )
        return sum(edit_distance(fold(ref).split(), fold(hyp).split()) for ref, hyp in texts)

    best = min(candidates, key=errors)
    if best.search == "graph":
        _LOG.info(
            "Chose the %s graph, with LM weight %g and word penalty %g.",
            best.head,
            best.lm_weight,
            best.word_penalty,
        )
    return best
