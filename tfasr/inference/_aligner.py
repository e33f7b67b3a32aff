"""Forced alignment."""

import itertools
import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfasr._errors import Failures, InputError, some_of
from tfasr._storage import PathLike
from tfasr.automata._phone_graph import PhoneGraph
from tfasr.automata._topology import expand, graph_for
from tfasr.formats import read_audio
from tfasr.formats._alignments import Alignment, writing_alignments
from tfasr.formats._audio import Audio, TooLong
from tfasr.formats._lexicon import chosen_lexicon
from tfasr.formats._times import Interval
from tfasr.formats._words import bare, without_markers
from tfasr.frontend._features import frame_geometry
from tfasr.inference._graphs import read_decoder
from tfasr.inference._network import Network
from tfasr.inference._transcriber import graph_scores, head_for_words
from tfasr.models._directory import load_speech_model
from tfasr.ops._paths import best_edges

_LOG = logging.getLogger(__name__)


_MAX_ACTIVE_STATES = 2000  # About a minute of speech. Shorter transcripts are searched exactly.


class _NoAlignment(InputError):
    """The audio was read, but the transcript cannot be laid on it."""


class Aligner:
    """Aligns transcripts by the phone head of a model or, if it has none, by its letters.

    Args:
        model: A model directory.
        lexicon: Pronunciations, in place of those that the model was trained with.
        max_seconds: Longer recordings are refused.
        extra_lexicon: More words and variants, beside those of the lexicon.
    """

    def __init__(
        self,
        model: PathLike,
        *,
        lexicon: PathLike | None = None,
        max_seconds: float = 600.0,
        extra_lexicon: PathLike | None = None,
    ) -> None:
        self._model = load_speech_model(model)
        self._network, self._max_seconds = Network(self._model), max_seconds
        words = self._lexicon = chosen_lexicon(self._model.lexicon, lexicon, extra_lexicon)
        self._head = head_for_words(self._model, uses_lexicon=bool(words))
        self._units = self._model.heads[self._head].units.with_lexicon(words)
        if self._units.topology is None or not (words or self._units.writes_words):
            raise InputError(f"Aligning with {model} needs a text head, or phones and a --lexicon.")
        if self._model.frontend.signal_shape:
            raise InputError(
                f"{model} takes Kaldi's features, but the aligner needs a model of audio."
            )
        self._topology = self._units.topology
        is_hmm = self._topology.kind == "hmm"
        self._prior_scale = read_decoder(model).config.prior_scale if is_hmm else 0.0

    def align(self, audio: Audio | np.ndarray, text: str) -> Alignment:
        """The best path of `text` through a file, or through samples at the model's rate."""
        frontend, (graph, transcript) = self._model.frontend, self._graph(text)
        rate, hop = frontend.config.sample_rate, self._model.hop
        size, shift = frontend.geometry if frontend.frame_shape else frame_geometry(rate)
        if not isinstance(audio, np.ndarray):
            try:
                audio = read_audio(audio, sample_rate=rate, max_seconds=self._max_seconds)
            except TooLong as error:
                raise _NoAlignment(str(error)) from None
        log_probs = self._network.log_probs(audio)[self._head]
        scores = graph_scores(self._model, self._head, log_probs, self._prior_scale)
        automaton, nodes = expand(graph, self._topology)
        try:
            edges = best_edges(
                scores[None], [len(scores)], automaton, max_active=_MAX_ACTIVE_STATES
            )[0].numpy()
        except tf.errors.InvalidArgumentError:
            raise _NoAlignment(
                "It is too long. Split it, or raise TFASR_MAX_TRELLIS_CELLS."
            ) from None
        if not len(edges) or edges[0] < 0:
            raise _NoAlignment("The audio is too short for the transcript.")
        # An output frame is centred on every stride-th input frame.
        starts = shift * np.arange(max(1 + (len(audio) - size) // shift, 1))
        edges = edges[np.minimum((starts + hop // 2) // hop, len(edges) - 1)]
        words, phones = _intervals(graph, nodes[edges], transcript, shift / rate)
        return Alignment(words, phones, automaton.edges[2, edges], len(audio) / rate)

    def write(
        self, utterances: Iterable[tuple[str, Audio, str]], output_dir: PathLike
    ) -> list[str]:
        """Aligns each `(id, audio, text)`, and writes all forms. Returns the ids that failed."""
        return self._write(utterances, Path(output_dir))[0]

    def _write(
        self, utterances: Iterable[tuple[str, Audio, str]], folder: Path
    ) -> tuple[list[str], Failures]:
        """The ids that failed, and among them the failures to read or write a file."""
        failures, misfits, count = Failures(), {}, 0
        with writing_alignments(folder) as writer:
            for key, audio, text in utterances:
                with failures.attempt(key):
                    try:
                        writer.add(key, audio, self.align(audio, text))
                        count += 1
                    except _NoAlignment as error:
                        misfits[key] = str(error)
            reasons = misfits | failures.reasons
            if not count:
                first = next((f" {key}: {reason}" for key, reason in reasons.items()), "")
                raise InputError(f"Nothing could be aligned.{first}")
            writer.finish(self._class_names(), reasons)
        _LOG.info("Aligned %d utterances.", count)
        if self._lexicon:
            self._lexicon.log_guesses()
        if reasons:
            _LOG.warning("Not aligned, as %s says: %s.", folder / "failed.txt", some_of(reasons))
        return list(reasons), failures

    def _graph(self, text: str) -> tuple[PhoneGraph, list[str]]:
        """The graph, and the words of `text` that are in it."""
        said = [(word, self._units.pronunciations(word)) for word in without_markers(text).split()]
        if missing := [word for word, variants in said if not variants and bare(word)]:
            lacks = "The model cannot spell" if self._units.writes_words else "The lexicon lacks"
            raise _NoAlignment(f"{lacks} {some_of(missing)}.")
        parts, separator = [variants for _, variants in said if variants], self._units.separator
        if separator:
            parts = [part for variants in parts for part in (((separator,),), variants)][1:]
        graph = graph_for(parts, self._topology)
        if separator:  # Every other part is a word.
            graph.words = [-1 if position % 2 else position // 2 for position in graph.words]
        return graph, [word for word, variants in said if variants]

    def _class_names(self) -> list[str]:
        topology = self._topology
        names = ["<blank>" if topology.kind == "ctc" else "<sil>"]
        for symbol in topology.symbols:
            states = range(topology.num_states)
            names += [(symbol.strip() or "<space>") + f"_{n}" * (len(states) > 1) for n in states]
        return names


def align_all(aligner: Aligner, utterances: Iterable[tuple[str, Audio, str]], folder: Path) -> None:
    """As `Aligner.write`, but a file that cannot be read is an error once the others are done."""
    aligner._write(utterances, folder)[1].check()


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
        nodes_of_word, starts, ends = zip(*group, strict=True)
        words.append(Interval(transcript[position], starts[0], ends[-1]))
        phones += map(
            Interval, [graph.phones[n] for n in nodes_of_word], starts, [*starts[1:], ends[-1]]
        )
    return words, phones
