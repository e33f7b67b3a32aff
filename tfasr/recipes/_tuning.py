"""Chooses the search, and calibrates its confidences, on the dev set.

Each pass decodes dev once, and tries a whole grid of weights on the lattices.
"""

import dataclasses
import itertools
import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from tfasr.automata.search_graph import SearchGraph
from tfasr.config import DecodeConfig
from tfasr.decoding.frames.word_search import WordSearch
from tfasr.decoding.scoring import edit_distance
from tfasr.formats.words import caseless, without_punctuation
from tfasr.inference.frame_searcher import FrameSearcher, graph_scores
from tfasr.inference.hotwords import extended
from tfasr.inference.running_search import text_of
from tfasr.model_store.info import ModelInfo
from tfasr.ops.library import threads
from tfasr.recipes._network_outputs import Encoded

_LOG = logging.getLogger(__name__)
_LATTICE_BEAM = 8.0
_WEIGHT_FACTORS = 1.25 ** np.arange(-4, 5)
_PENALTY_STEPS = np.arange(-3.0, 4.0)
_SPELLING_COSTS = (2.5, 1.0)
_WORTH_A_SECOND_PASS = 1.15  # Times the fewest errors so far.


class _Trial(NamedTuple):
    errors: float
    config: DecodeConfig


def choose_search(
    model: ModelInfo, graphs: Mapping[str, SearchGraph], dev: Encoded
) -> DecodeConfig:
    """The settings with the fewest errors. Without dev utterances, those that are usually right."""
    starts = [DecodeConfig(search="graph", head=head) for head in graphs]
    starts += [
        dataclasses.replace(start, open_vocabulary=True, spelling_cost=cost, lm_weight=0.7)
        for start in starts
        if model.heads[start.head].units.writes_words and model.heads[start.head].units.spaced
        for cost in _SPELLING_COSTS
    ]
    greedy = DecodeConfig(search="greedy", head=model.main_head)
    writes_words = model.heads[model.main_head].units.writes_words
    if not dev:
        return starts[0] if starts and (model.lexicon or not writes_words) else greedy
    tuner = _Tuner(model, graphs, dev)
    trials = list(map(tuner.around, starts))
    least = min((trial.errors for trial in trials), default=0)
    trials = [tuner.refined(t) if t.errors <= _WORTH_A_SECOND_PASS * least else t for t in trials]
    if writes_words:
        trials.append(tuner.greedy(greedy))
    best = min(trials, key=lambda trial: trial.errors).config
    _LOG.info("Chose %s.", _described(best))
    return best


class _Tuner:
    def __init__(self, model: ModelInfo, graphs: Mapping[str, SearchGraph], dev: Encoded) -> None:
        self._model, self._graphs, self._dev = model, graphs, dev
        self._spaced = model.heads[model.main_head].units.spaced
        self._references = [self._tokens(row.text) for row, _ in dev]

    def greedy(self, config: DecodeConfig) -> _Trial:
        found = (text_of(FrameSearcher(self._model, config), pieces) for _, pieces in self._dev)
        errors = sum(map(edit_distance, self._references, map(self._tokens, found)))
        return self._reported(_Trial(errors, config))

    def around(self, config: DecodeConfig) -> _Trial:
        """The best weights near those of `config`."""
        grid = list(
            itertools.product(
                config.lm_weight * _WEIGHT_FACTORS, config.word_penalty + _PENALTY_STEPS
            )
        )
        graph = extended(self._graphs[config.head], self._model.heads[config.head].units, config)
        assert isinstance(graph, SearchGraph)
        with ThreadPoolExecutor(threads()) as pool:
            rows = pool.map(
                lambda number: self._errors(number, graph, config, grid), range(len(self._dev))
            )
            errors = np.sum(list(rows), axis=0).reshape(len(_WEIGHT_FACTORS), -1)
        # A small dev set has lucky points, so neighbours count too. Ties go to the middle.
        padded = np.pad(errors, 1, "edge")
        neighbours = np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).mean(axis=(2, 3))
        distances = np.add.outer(np.abs(np.log(_WEIGHT_FACTORS)) * 4, np.abs(_PENALTY_STEPS))
        best = int(np.argmin(errors + neighbours + 1e-3 * distances))
        weight, penalty = (round(float(value), 2) for value in grid[best])
        chosen = dataclasses.replace(config, lm_weight=weight, word_penalty=penalty)
        return self._reported(_Trial(errors.flat[best], chosen))

    def refined(self, trial: _Trial) -> _Trial:
        """Decodes again with the chosen weights, and with other scales of any prior."""
        has_prior = np.ptp(self._model.heads[trial.config.head].log_prior) > 0
        scales = (trial.config.prior_scale, 0.2, 0.8) if has_prior else (trial.config.prior_scale,)
        trials = (
            self.around(dataclasses.replace(trial.config, prior_scale=scale)) for scale in scales
        )
        return min(trials, key=lambda other: other.errors)

    def _errors(
        self, number: int, graph: SearchGraph, config: DecodeConfig, grid: list[tuple[float, float]]
    ) -> list[int]:
        search = WordSearch(graph, config, _LATTICE_BEAM)
        for piece in self._dev[number][1]:
            log_probs = piece.outputs[config.head]
            search.advance(
                graph_scores(self._model.heads[config.head], log_probs, config.prior_scale)
            )
        results = list(map(tuple, search.rescored(grid)))
        texts = {labels: " ".join(graph.spell(labels)) for labels in set(results)}
        errors = {
            k: edit_distance(self._references[number], self._tokens(v)) for k, v in texts.items()
        }
        return [errors[labels] for labels in results]

    def _tokens(self, text: str) -> list[str]:
        words = list(map(caseless, without_punctuation(text).split()))
        return words if self._spaced else list("".join(words))

    def _reported(self, trial: _Trial) -> _Trial:
        rate = 100 * trial.errors / max(sum(map(len, self._references)), 1)
        _LOG.info(
            "Dev %s %.1f%% with %s.",
            "WER" if self._spaced else "CER",
            rate,
            _described(trial.config),
        )
        return trial


def _described(config: DecodeConfig) -> str:
    if config.search != "graph":
        return f"the {config.search} search"
    spelling = f" and spelling at {config.spelling_cost:g} a letter" * config.open_vocabulary
    return (
        f"the {config.head} graph{spelling}, LM weight {config.lm_weight:g}, word penalty "
        f"{config.word_penalty:g} and prior scale {config.prior_scale:g}"
    )
