"""Chooses a trained recogniser's search on the dev set, and then scores it."""

import functools
import itertools
import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tfasr._errors import NotCompilable
from tfasr._storage import PathLike
from tfasr.compiling.compiler import compile_model
from tfasr.config import DecodeConfig
from tfasr.data.dataset import Dataset, Split, read_waveform
from tfasr.data.description import Row
from tfasr.decoding import Score, score
from tfasr.formats.arpa import ArpaFile
from tfasr.inference.endpointing import text_of
from tfasr.inference.engine import Outputs
from tfasr.inference.frame_searcher import FrameSearcher
from tfasr.inference.hotwords import extended
from tfasr.inference.loading import load_network
from tfasr.inference.network import Network
from tfasr.model_store.graphs import Decoder, GraphStore, write_decoder
from tfasr.recipes._tuning import calibrate, choose_search

_LOG = logging.getLogger(__name__)
_MOST_TUNING_SECONDS = 900
_MOST_INT8_COST_POINTS = 0.2


@dataclass(frozen=True)
class Evaluation:
    """`results` is what `results.json` says of accuracy."""

    network: Network
    hypotheses: dict[str, str]
    score: Score
    results: dict[str, Any]


def evaluate(
    directory: PathLike, dataset: Dataset, test: Split, lm: ArpaFile | None, *, ships: bool = True
) -> Evaluation:
    """Stores the chosen search in the model directory, and decodes `test` with it.

    A model that `ships` first gets its compiled network, so that the score is that of its bundle.
    """
    network, store = load_network(directory, engine="keras"), GraphStore(directory)
    model = network.model
    heads = [k for k, v in model.heads.items() if lm and (model.lexicon or v.units.writes_words)]
    heads.sort(key=lambda name: name == model.main_head)  # The heads for graphs win a tie.
    built = {h: store.graph(h, model.heads[h].units, model.lexicon, lm) for h in heads}
    graphs = {head: graph for head, (_, graph) in built.items()}
    dev = []
    if dataset.dev:
        seconds = dataset.dev.lengths.sum() / model.inputs.rate
        dev = list(_outputs(network, dataset.dev, every=int(seconds / _MOST_TUNING_SECONDS) + 1))
    config = choose_search(model, graphs, dev)
    graph = graphs[config.head] if config.search == "graph" else None
    searcher = FrameSearcher(model, config, extended(graph, model.heads[config.head].units, config))
    keys = {head: key for head, (key, _) in built.items()}
    write_decoder(
        directory,
        Decoder(config, keys, store.keep_lm(lm) if lm else None, calibrate(searcher, dev)),
    )

    scored = functools.partial(_score_rows, dataset.description.punctuation)
    dev_rows = [row for row, _ in dev]

    def dev_score(network: Network) -> Score:
        assert dataset.dev
        texts = {u.id: text_of(searcher, _run(network, dataset.dev, u)) for u in dev_rows}
        return scored(dev_rows, texts)

    on_dev = None
    if dev:
        on_dev = scored(dev_rows, {row.id: text_of(searcher, outputs) for row, outputs in dev})
    weights = _compile(directory, on_dev, dev_score) if ships else None
    if weights:
        network = load_network(directory)
    if weights == "int8" and dev:
        on_dev = dev_score(network)

    hypotheses, greedy = {}, {}
    greedy_searcher = FrameSearcher(model, DecodeConfig(search="greedy"))
    for row, log_probs in _outputs(network, test):
        hypotheses[row.id] = text_of(searcher, log_probs)
        greedy[row.id] = text_of(greedy_searcher, log_probs)
    result = scored(test.rows, hypotheses)
    results = {**_figures(result), "search": config.search, "head": config.head, "weights": weights}
    if config.search == "graph":
        results |= {"lm_weight": config.lm_weight, "word_penalty": config.word_penalty}
    if model.heads[model.main_head].units.writes_words:
        plain = scored(test.rows, greedy)
        results |= {"greedy_wer": plain.wer, "greedy_cer": plain.cer}
    if on_dev:
        results |= {"dev_wer": on_dev.wer, "dev_cer": on_dev.cer}
    rows = iter(test.rows)
    results["test_sets"] = {
        name: _figures(scored(list(itertools.islice(rows, size)), hypotheses))
        for name, size in dataset.description.test_sets.items()
    }
    return Evaluation(network, hypotheses, result, results)


def _compile(
    directory: PathLike, exact: Score | None, dev_score: Callable[[Network], Score]
) -> str | None:
    """Returns the network's kind of weights, if LiteRT can run it. `exact` is Keras's dev score."""

    def judge(quantised: Network, _: object) -> str:
        assert exact
        found = dev_score(quantised)
        cost = found.cer - exact.cer if exact.unspaced else found.wer - exact.wer
        if cost > _MOST_INT8_COST_POINTS:
            return f"int8 would cost {cost:.2f} points on the dev set."
        _LOG.info("int8 changes the dev set's error rate by %+.2f points.", cost)
        return ""

    try:
        if exact:
            return compile_model(directory, judge=judge)
        return compile_model(directory, weights="float32")
    except NotCompilable as error:
        _LOG.warning("%s Recognition with this model will need TensorFlow.", error)
        return None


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


def _outputs(network: Network, split: Split, every: int = 1) -> Iterator[tuple[Row, Outputs]]:
    return ((row, _run(network, split, row)) for row in split.rows[::every])


def _run(network: Network, split: Split, row: Row) -> Outputs:
    width = network.model.inputs.feature_width
    signal = read_waveform(row, (width,) if width else ())
    return network.run(signal, split.speaker_means.get(row.speaker, ()))
