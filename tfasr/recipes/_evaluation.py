"""Chooses a trained recogniser's search on the dev set, and then scores it."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tfasr.config import DecodeConfig
from tfasr.config._base import PathLike
from tfasr.data._dataset import Dataset, Row, Split, read_waveform
from tfasr.decoding import Score, score
from tfasr.inference._graphs import GraphStore, write_decoder
from tfasr.inference._network import LogProbs, Network
from tfasr.inference._recognizer import search
from tfasr.models._directory import load_acoustic_model
from tfasr.recipes._tuning import choose_search

_LOG = logging.getLogger(__name__)
_MOST_TUNING_SECONDS = 900


@dataclass(frozen=True)
class Evaluation:
    """`results` is what `results.json` says of accuracy."""

    network: Network
    hypotheses: dict[str, str]
    score: Score
    results: dict[str, Any]


def evaluate(directory: PathLike, dataset: Dataset, test: Split, lm: PathLike | None) -> Evaluation:
    """Stores the chosen search in the model directory, and decodes `test` with it."""
    model = load_acoustic_model(directory)
    network, store = Network(model), GraphStore(directory, model)
    texts = [] if lm else [row.text for row in dataset.train.rows]
    usable = {"phones": model.lexicon, "text": model.lexicon or lm}
    heads = [head for head, words in usable.items() if words and head in model.heads]
    built = {head: store.graph(head, model.lexicon, lm, texts) for head in heads}
    graphs = {head: graph for head, (_, graph) in built.items()}

    dev = []
    if dataset.dev:
        seconds = dataset.dev.lengths.sum() / model.frontend.config.sample_rate
        dev = list(_outputs(network, dataset.dev, every=int(seconds / _MOST_TUNING_SECONDS) + 1))
    config = choose_search(model, graphs, dev)
    graph = graphs.get(config.head)
    write_decoder(directory, config, {head: key for head, (key, _) in built.items()})

    hypotheses, greedy = {}, {}
    for row, log_probs in _outputs(network, test):
        hypotheses[row.id] = search(model, log_probs, config, graph)
        greedy[row.id] = search(model, log_probs, DecodeConfig(search="greedy"), None)
    references = {row.id: row.text for row in test.rows}
    result = score(references, hypotheses)
    results = {
        "wer": result.wer,
        "errors": result.errors,
        "words": result.words,
        "wer_interval": result.interval,
        "cer": result.cer,
        "search": config.search,
        "head": config.head,
    }
    if config.search == "graph":
        results |= {"lm_weight": config.lm_weight, "word_penalty": config.word_penalty}
    if "text" in model.heads:
        results["greedy_wer"] = score(references, greedy).wer
    if dev:
        found = {row.id: search(model, log_probs, config, graph) for row, log_probs in dev}
        results["dev_wer"] = score({row.id: row.text for row, _ in dev}, found).wer
    return Evaluation(network, hypotheses, result, results)


def _outputs(network: Network, split: Split, every: int = 1) -> Iterator[tuple[Row, LogProbs]]:
    for row in split.rows[::every]:
        yield row, network.log_probs(read_waveform(row), split.speaker_means.get(row.speaker, ()))
