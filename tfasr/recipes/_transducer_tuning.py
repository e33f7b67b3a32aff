"""Chooses a transducer's search, and calibrates its confidences, on the dev set.

Its search leaves no lattice, so each setting takes a pass, and one setting is varied at a time.
"""

import logging
from dataclasses import dataclass, replace
from typing import NamedTuple

from tfasr.automata.search_graph import SearchGraph
from tfasr.config import DecodeConfig
from tfasr.data.progress import with_progress
from tfasr.decoding.scoring import main_rate
from tfasr.inference.network import Network
from tfasr.inference.running_search import text_of
from tfasr.inference.searchers import new_searcher
from tfasr.recipes._network_outputs import Encoded
from tfasr.recipes._scoring_rule import ScoringRule
from tfasr.units import Tokens

_LOG = logging.getLogger(__name__)
_USUAL_LM_WEIGHT = 0.3
_HIGHER_LM_WEIGHTS = (0.5, 0.8, 1.2)
_LOWER_LM_WEIGHTS = (0.15,)
# What each word gets back of the language model's cost, in natural logs before its weight.
_USUAL_WORD_REFUND = 2.5
_OTHER_WORD_REFUNDS = (0.0, 5.0)
_SPELLING_COSTS = (1.0, 2.5)


class _Trial(NamedTuple):
    error_rate: float
    config: DecodeConfig


def usual_transducer_search(head: str) -> DecodeConfig:
    """The greedy search, with weights that suit a language model that is given later."""
    config = DecodeConfig(
        search="greedy", head=head, open_vocabulary=True, spelling_cost=_SPELLING_COSTS[0]
    )
    return _weighted(config, _USUAL_LM_WEIGHT, _USUAL_WORD_REFUND)


def choose_transducer_search(
    network: Network, graph: SearchGraph | None, dev: Encoded, rule: ScoringRule
) -> DecodeConfig:
    """The settings with the fewest errors. They have the best weights even if no graph is used."""
    model = network.model
    usual = usual_transducer_search(model.main_head)
    if not dev:
        return usual
    tuner = _Tuner(network, graph, dev, rule)
    best = _least(tuner.trial(usual), tuner.trial(replace(usual, search="beam")))
    if graph:
        # A pretrained model knows far more words than a language model, and so wins a tie.
        is_pretrained = isinstance(model.heads[model.main_head].units, Tokens)
        spelling_costs = _SPELLING_COSTS if is_pretrained else _SPELLING_COSTS[::-1]
        with_lm = tuner.with_lm(replace(usual, search="graph"), spelling_costs)
        search = _least(best, with_lm) if is_pretrained else _least(with_lm, best)
        best = _Trial(search.error_rate, replace(with_lm.config, search=search.config.search))
    _LOG.info("Chose %s.", _described(best.config))
    return best.config


@dataclass
class _Tuner:
    network: Network
    graph: SearchGraph | None
    dev: Encoded
    rule: ScoringRule

    def with_lm(self, start: DecodeConfig, spelling_costs: tuple[float, ...]) -> _Trial:
        """Varies the weight of the language model, the word penalty and the spelling cost."""
        start = replace(start, spelling_cost=spelling_costs[0])
        best = self.trial(start)
        for weights in (_HIGHER_LM_WEIGHTS, _LOWER_LM_WEIGHTS):
            for weight in weights:
                trial = self.trial(_weighted(start, weight, _USUAL_WORD_REFUND))
                if trial.error_rate > best.error_rate:
                    break
                best = _least(best, trial)
            if best.config != start:
                break
        for refund in _OTHER_WORD_REFUNDS:
            best = _least(best, self.trial(_weighted(best.config, best.config.lm_weight, refund)))
        for cost in spelling_costs[1:]:
            best = _least(best, self.trial(replace(best.config, spelling_cost=cost)))
        return best

    def trial(self, config: DecodeConfig) -> _Trial:
        searcher = new_searcher(self.network, config, self.graph)
        rows = [row for row, _ in self.dev]
        texts = {
            row.id: text_of(searcher, pieces)
            for row, (_, pieces) in zip(with_progress(rows, "Searching dev"), self.dev, strict=True)
        }
        name, rate = main_rate(self.rule.score(rows, texts))
        _LOG.info("Dev %s %.1f%% with %s.", name, rate, _described(config))
        return _Trial(rate, config)


def _least(first: _Trial, second: _Trial) -> _Trial:
    """The first wins a tie."""
    return second if second.error_rate < first.error_rate else first


def _weighted(config: DecodeConfig, lm_weight: float, refund: float) -> DecodeConfig:
    return replace(config, lm_weight=lm_weight, word_penalty=round(0.0 - lm_weight * refund, 2))


def _described(config: DecodeConfig) -> str:
    if config.search != "graph":
        return f"the {config.search} search"
    return (
        f"the beam search, LM weight {config.lm_weight:g}, word penalty {config.word_penalty:g} "
        f"and spelling at {config.spelling_cost:g} a letter"
    )
