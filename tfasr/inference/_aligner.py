"""Forced alignment."""

import itertools
import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfasr._errors import Failures, InputError, some_of
from tfasr._storage import PathLike
from tfasr.automata._phone_graph import PhoneGraph, pronounce, transcript_graph, words_to_say
from tfasr.automata._topology import expand, graph_for
from tfasr.formats import read_audio, read_lexicon
from tfasr.formats._alignments import Alignment, writing_alignments
from tfasr.formats._audio import Audio, TooLong
from tfasr.formats._times import Interval
from tfasr.formats._words import Alphabet, without_markers
from tfasr.inference._graphs import read_decoder
from tfasr.inference._network import Network
from tfasr.models._directory import load_acoustic_model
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
        self._prior_scale = read_decoder(model).config.prior_scale

    def align(self, audio: Audio | np.ndarray, text: str) -> Alignment:
        """The best path of `text` through a file, or through samples at the model's rate."""
        frontend, (graph, transcript) = self._model.frontend, self._graph(text)
        rate, (size, shift) = frontend.config.sample_rate, frontend.geometry
        if not isinstance(audio, np.ndarray):
            try:
                audio = read_audio(audio, sample_rate=rate, max_seconds=self._max_seconds)
            except TooLong as error:
                raise _NoAlignment(str(error)) from None
        log_probs = self._network.log_probs(audio)[self._head]
        scores = self._model.scaled(self._head, log_probs, self._prior_scale)
        try:
            automaton, nodes = expand(graph, self._topology)
        except InputError as error:
            raise _NoAlignment(str(error)) from None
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
        frames, stride = np.arange(1 + (len(audio) - size) // shift), self._model.stride
        edges = edges[np.minimum((frames + stride // 2) // stride, len(edges) - 1)]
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
        if reasons:
            _LOG.warning("Not aligned, as %s says: %s.", folder / "failed.txt", some_of(reasons))
        return list(reasons), failures

    def _graph(self, text: str) -> tuple[PhoneGraph, list[str]]:
        """The graph, and the words of `text` that are in it."""
        if self._lexicon and self._head == "phones":
            try:
                graph = graph_for(pronounce(text, self._lexicon), self._topology)
            except InputError as error:
                raise _NoAlignment(str(error)) from None
            return graph, [word for word, _ in words_to_say(text, self._lexicon)]
        alphabet = Alphabet(self._topology.symbols)
        words = [word for word in without_markers(text).split() if alphabet.spell(word)]
        spelled = " ".join(map(alphabet.spell, words))
        graph = transcript_graph([[tuple(spelled)]], silence_probability=0)
        spaces = itertools.accumulate(letter == " " for letter in spelled)
        graph.words[1:] = [
            -1 if letter == " " else n for letter, n in zip(spelled, spaces, strict=True)
        ]
        return graph, words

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
        own, starts, ends = zip(*group, strict=True)
        words.append(Interval(transcript[position], starts[0], ends[-1]))
        phones += map(Interval, [graph.phones[n] for n in own], starts, [*starts[1:], ends[-1]])
    return words, phones
