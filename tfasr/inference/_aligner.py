"""Forced alignment."""

import itertools
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np
import tensorflow as tf

from tfasr._errors import InputError, some_of
from tfasr.automata._phone_graph import PhoneGraph, pronounce, transcript_graph
from tfasr.automata._topology import expand, graph_for
from tfasr.config._base import PathLike
from tfasr.formats import read_audio, read_lexicon
from tfasr.formats._audio import Audio
from tfasr.formats._output import open_output, write_file
from tfasr.formats._text import fold
from tfasr.formats._times import Interval, ctm, textgrid
from tfasr.inference._graphs import read_decoder
from tfasr.inference._network import Network
from tfasr.models._directory import load_acoustic_model
from tfasr.ops._paths import best_edges

_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Alignment:
    """`words` and `phones` hold `(label, start, end)` in seconds. `labels` is one per 10 ms."""

    words: list[Interval]
    phones: list[Interval]
    labels: np.ndarray
    seconds: float


class Aligner:
    """Aligns transcripts by the phone head of a model or, if it has none, by its letters.

    Args:
        model: A model directory.
        lexicon: Pronunciations, in place of those that the model was trained with.
        max_seconds: Longer recordings are refused.
    """

    def __init__(
        self, model: PathLike, *, lexicon: PathLike | None = None, max_seconds: float = 600.0
    ) -> None:
        self._model = load_acoustic_model(model)
        self._network, self._max_seconds = Network(self._model), max_seconds
        self._lexicon = read_lexicon(lexicon) if lexicon else self._model.lexicon
        self._head = "phones" if self._lexicon and "phones" in self._model.heads else "text"
        head = self._model.heads.get(self._head)
        if head is None or head.topology is None:
            raise InputError(f"Aligning with {model} needs a text head, or phones and a --lexicon.")
        self._topology = head.topology
        self._prior_scale = read_decoder(model)[0].prior_scale

    def align(self, audio: Audio | np.ndarray, text: str) -> Alignment:
        """The best path of `text` through a file, or through samples at the model's rate."""
        frontend, graph = self._model.frontend, self._graph(text)
        rate, (size, shift) = frontend.config.sample_rate, frontend.geometry
        if not isinstance(audio, np.ndarray):
            audio = read_audio(audio, sample_rate=rate, max_seconds=self._max_seconds)
        log_probs = self._network.log_probs(audio)[self._head]
        scores = self._model.scaled(self._head, log_probs, self._prior_scale)
        automaton, nodes = expand(graph, self._topology)
        try:
            edges = best_edges(scores[None], [len(scores)], automaton)[0].numpy()
        except tf.errors.InvalidArgumentError:
            raise InputError(
                "It is too long. Split it, or raise TFASR_MAX_TRELLIS_CELLS."
            ) from None
        if not len(edges) or edges[0] < 0:
            raise InputError("The audio is too short for the transcript.")
        # An output frame is centred on every stride-th input frame.
        frames, stride = np.arange(1 + (len(audio) - size) // shift), self._model.stride
        edges = edges[np.minimum((frames + stride // 2) // stride, len(edges) - 1)]
        words, phones = _intervals(graph, nodes[edges], text.split(), shift / rate)
        return Alignment(words, phones, automaton.edges[2, edges], len(audio) / rate)

    def write(
        self, utterances: Iterable[tuple[str, Audio, str]], output_dir: PathLike
    ) -> list[str]:
        """Aligns each `(id, audio, text)`, and writes all forms. Returns the ids that failed."""
        folder, failures, count = Path(output_dir), {}, 0
        with (
            open_output(folder / "words.ctm") as words,
            open_output(folder / "phones.ctm") as phones,
            open_output(folder / "labels.ark") as labels,
        ):
            for key, audio, text in utterances:
                try:
                    found = self.align(audio, text)
                except InputError as error:
                    failures[key] = f"{key}: {error}"
                    continue
                count += 1
                words.write(ctm(key, found.words).encode())
                phones.write(ctm(key, found.phones).encode())
                labels.write(f"{key} {' '.join(map(str, found.labels))} \n".encode())
                grid = textgrid({"words": found.words, "phones": found.phones}, found.seconds)
                write_file(folder / "textgrids" / f"{_file_name(key)}.TextGrid", grid)
            if not count:
                raise InputError(f"Nothing could be aligned. {next(iter(failures.values()), '')}")
        write_file(folder / "classes.txt", self._class_names())
        write_file(folder / "failed.txt", "".join(line + "\n" for line in failures.values()))
        _LOG.info("Aligned %d utterances.", count)
        if failures:
            _LOG.warning("Not aligned, as %s says: %s.", folder / "failed.txt", some_of(failures))
        return list(failures)

    def _graph(self, text: str) -> PhoneGraph:
        if self._head == "phones":
            return graph_for(pronounce(text, self._lexicon or {}), self._topology)
        spelled = fold(text).upper() if self._model.uppercase else fold(text)
        graph = transcript_graph([[tuple(spelled)]], silence_probability=0)
        spaces = itertools.accumulate(letter == " " for letter in spelled)
        graph.words[1:] = [
            -1 if letter == " " else n for letter, n in zip(spelled, spaces, strict=True)
        ]
        return graph

    def _class_names(self) -> str:
        topology = self._topology
        names = ["<blank>" if topology.kind == "ctc" else "<sil>"]
        for symbol in topology.symbols:
            states = range(topology.num_states)
            names += [(symbol.strip() or "<space>") + f"_{n}" * (len(states) > 1) for n in states]
        return "".join(f"{name} {k}\n" for k, name in enumerate(names))


def _intervals(
    graph: PhoneGraph, nodes: np.ndarray, transcript: list[str], frame_seconds: float
) -> tuple[list[Interval], list[Interval]]:
    """Within a word, CTC's blanks belong to the phone before them."""
    runs, frame = [], 0
    for node, run in itertools.groupby(nodes.tolist()):
        start, frame = frame, frame + len(list(run))
        if node >= 0 and graph.words[node] >= 0:
            runs.append((node, start * frame_seconds, frame * frame_seconds))
    words, phones = list[Interval](), list[Interval]()
    for position, group in itertools.groupby(runs, lambda run: graph.words[run[0]]):
        own, starts, ends = zip(*group, strict=True)
        words.append(Interval(transcript[position], starts[0], ends[-1]))
        phones += map(Interval, [graph.phones[n] for n in own], starts, [*starts[1:], ends[-1]])
    return words, phones


def _file_name(key: str) -> str:
    """Escapes what would let an id name another folder, or a hidden file."""
    return "".join(c if c.isalnum() or (i and c == ".") else _escaped(c) for i, c in enumerate(key))


def _escaped(character: str) -> str:
    return "%2E" if character == "." else quote(character, safe="")
