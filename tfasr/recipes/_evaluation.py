"""Chooses a trained recogniser's search on the dev set, and then scores it."""

import functools
import itertools
import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tfasr._storage import PathLike
from tfasr.config import DecodeConfig
from tfasr.data._dataset import Dataset, Split, read_waveform
from tfasr.data._description import Row
from tfasr.decoding import Score, score
from tfasr.formats._arpa import ArpaFile
from tfasr.inference._graphs import Decoder, GraphStore, write_decoder
from tfasr.inference._hotwords import extended
from tfasr.inference._network import LogProbs, Network
from tfasr.inference._searcher import Searcher
from tfasr.inference._transcriber import text_of
from tfasr.models._directory import load_speech_model
from tfasr.recipes._tuning import calibrate, choose_search

_LOG = logging.getLogger(__name__)
_MOST_TUNING_SECONDS = 900


@dataclass(frozen=True)
class Evaluation:
    """`results` is what `results.json` says of accuracy."""

    network: Network
    hypotheses: dict[str, str]
    score: Score
    results: dict[str, Any]


def evaluate(directory: PathLike, dataset: Dataset, test: Split, lm: ArpaFile | None) -> Evaluation:
    """Stores the chosen search in the model directory, and decodes `test` with it."""
    model = load_speech_model(directory)
    network, store = Network(model), GraphStore(directory)
    heads = [k for k, v in model.heads.items() if lm and (model.lexicon or v.units.writes_words)]
    heads.sort(key=lambda name: name == model.main_head)  # The heads for graphs win a tie.
    built = {h: store.graph(h, model.heads[h].units, model.lexicon, lm) for h in heads}
    graphs = {head: graph for head, (_, graph) in built.items()}
    dev = []
    if dataset.dev:
        seconds = dataset.dev.lengths.sum() / model.frontend.rate
        dev = list(_outputs(network, dataset.dev, every=int(seconds / _MOST_TUNING_SECONDS) + 1))
    config = choose_search(model, graphs, dev)
    graph = graphs[config.head] if config.search == "graph" else None
    searcher = Searcher(model, config, extended(graph, model.heads[config.head].units, config))
    keys = {head: key for head, (key, _) in built.items()}
    write_decoder(
        directory,
        Decoder(config, keys, store.keep_lm(lm) if lm else None, calibrate(searcher, dev)),
    )

    hypotheses, greedy = {}, {}
    for row, log_probs in _outputs(network, test):
        hypotheses[row.id] = text_of(searcher, log_probs)
        greedy[row.id] = text_of(Searcher(model, DecodeConfig(search="greedy")), log_probs)
    scored = functools.partial(_score_rows, dataset.description.punctuation)
    result = scored(test.rows, hypotheses)
    results = {**_figures(result), "search": config.search, "head": config.head}
    if config.search == "graph":
        results |= {"lm_weight": config.lm_weight, "word_penalty": config.word_penalty}
    if model.heads[model.main_head].units.writes_words:
        plain = scored(test.rows, greedy)
        results |= {"greedy_wer": plain.wer, "greedy_cer": plain.cer}
    if dev:
        found = {row.id: text_of(searcher, log_probs) for row, log_probs in dev}
        on_dev = scored([row for row, _ in dev], found)
        results |= {"dev_wer": on_dev.wer, "dev_cer": on_dev.cer}
    rows = iter(test.rows)
    results["test_sets"] = {
        name: _figures(scored(list(itertools.islice(rows, size)), hypotheses))
        for name, size in dataset.description.test_sets.items()
    }
    return Evaluation(network, hypotheses, result, results)


def _score_rows(punctuation: str, rows: list[Row], hypotheses: dict[str, str]) -> Score:
    found = {row.id: hypotheses[row.id] for row in rows}
    rule = "drop" if punctuation == "drop" else "auto"
    return score({row.id: row.text for row in rows}, found, punctuation=rule)


def _figures(result: Score) -> dict[str, Any]:
    return {
        "wer": result.wer,
        "errors": result.errors,
        "words": result.words,
        "wer_interval": None if math.isnan(result.interval[0]) else result.interval,
        "cer": result.cer,
    }


def _outputs(network: Network, split: Split, every: int = 1) -> Iterator[tuple[Row, LogProbs]]:
    for row in split.rows[::every]:
        yield (
            row,
            network.log_probs(
                read_waveform(row, network.model.frontend.signal_shape),
                split.speaker_means.get(row.speaker, ()),
            ),
        )
