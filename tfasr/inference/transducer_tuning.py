"""The search settings that are tried for a transducer.

Its search leaves no lattice, so each trial takes a pass, and one setting is varied at a time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tfasr.automata.search_graph import SearchGraph
from tfasr.config import DecodeConfig
from tfasr.inference.tuning import Trial, Tuner, best_trial
from tfasr.model_store.info import ModelInfo
from tfasr.units import Tokens

_USUAL_LM_WEIGHT = 0.3
_HIGHER_LM_WEIGHTS = (0.5, 0.8, 1.2)
_LOWER_LM_WEIGHTS = (0.15,)
# What each word gets back of the language model's cost, in natural logs before its weight.
_USUAL_WORD_REFUND = 2.5
_OTHER_WORD_REFUNDS = (0.0, 5.0)
_SPELLING_COSTS = (1.0, 2.5)


class TransducerTuning:
    """The `Tuning` of a transducer. Any other heads only help it to learn, and are not searched.

    The chosen settings have weights that suit a language model even if the search uses none, since
    a user may give one later.
    """

    can_rescore = False

    def __init__(self, model: ModelInfo) -> None:
        self._head = model.main_head
        self._is_pretrained = isinstance(model.heads[self._head].units, Tokens)
        self.graph_heads: Sequence[str] = [self._head]

    def usual_search(self, graphs: Mapping[str, SearchGraph], given: DecodeConfig) -> DecodeConfig:
        config = DecodeConfig(
            search="greedy", head=self._head, open_vocabulary=True, spelling_cost=_SPELLING_COSTS[0]
        )
        return _weighted(config, _USUAL_LM_WEIGHT, _USUAL_WORD_REFUND)

    def best_search(self, tuner: Tuner, given: DecodeConfig) -> DecodeConfig:
        usual = self.usual_search(tuner.graphs, given)
        without_lm = best_trial(tuner.trial(usual), tuner.trial(replace(usual, search="beam")))
        if not tuner.graphs:
            return without_lm.config
        # A pretrained model knows far more words than a language model, and so wins a tie.
        if self._is_pretrained:
            with_lm = _best_with_lm(tuner, usual, _SPELLING_COSTS)
            best = best_trial(without_lm, with_lm)
        else:
            with_lm = _best_with_lm(tuner, usual, _SPELLING_COSTS[::-1])
            best = best_trial(with_lm, without_lm)
        return replace(with_lm.config, search=best.config.search)

    def describe(self, config: DecodeConfig) -> str:
        if config.search != "graph":
            return f"the {config.search} search"
        return (
            f"the beam search, LM weight {config.lm_weight:g}, word penalty "
            f"{config.word_penalty:g} and spelling at {config.spelling_cost:g} a letter"
        )


def _best_with_lm(tuner: Tuner, usual: DecodeConfig, spelling_costs: Sequence[float]) -> Trial:
    """Varies the weight of the language model, then the word penalty, then the spelling cost."""
    start = replace(usual, search="graph", spelling_cost=spelling_costs[0])
    best = tuner.trial(start)
    for weights in (_HIGHER_LM_WEIGHTS, _LOWER_LM_WEIGHTS):
        for weight in weights:
            trial = tuner.trial(_weighted(start, weight, _USUAL_WORD_REFUND))
            if trial.errors > best.errors:
                break
            best = best_trial(best, trial)
        if best.config != start:
            break
    for refund in _OTHER_WORD_REFUNDS:
        best = best_trial(best, tuner.trial(_weighted(best.config, best.config.lm_weight, refund)))
    for cost in spelling_costs[1:]:
        best = best_trial(best, tuner.trial(replace(best.config, spelling_cost=cost)))
    return best


def _weighted(config: DecodeConfig, lm_weight: float, refund: float) -> DecodeConfig:
    # Subtracting from 0.0 avoids a penalty of -0.0 in the log and in the stored settings.
    return replace(config, lm_weight=lm_weight, word_penalty=round(0.0 - lm_weight * refund, 2))
