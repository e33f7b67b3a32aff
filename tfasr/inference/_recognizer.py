"""Audio in, words out."""

import dataclasses
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from tfasr._errors import Failures, InputError, some_of
from tfasr._storage import PathLike
from tfasr.config import DecodeConfig
from tfasr.config._decoding import changed_search
from tfasr.formats._arpa import ArpaFile
from tfasr.formats._audio import Audio
from tfasr.formats._lexicon import chosen_lexicon
from tfasr.inference._graphs import Decoder, Graph, GraphStore, read_decoder
from tfasr.inference._network import LogProbs, Network
from tfasr.inference._transcriber import Transcriber, head_for_words, transcribe
from tfasr.models import SpeechModel
from tfasr.models import _streaming as streaming
from tfasr.models._directory import load_speech_model

_LOG = logging.getLogger(__name__)


class Recognizer:
    """Transcribes with the model in a directory.

    Args:
        model: A model directory.
        config: The search. By default, `stored_decode_config(model)`.
        lexicon: Pronunciations, in place of those that the model was trained with. The
            model's language model stays, and learns the new words.
        lm: An ARPA language model, in place of the one in the model's stored graph.
        extra_lexicon: More words and variants, beside those of the lexicon.
    """

    def __init__(
        self,
        model: PathLike,
        *,
        config: DecodeConfig | None = None,
        lexicon: PathLike | None = None,
        lm: PathLike | None = None,
        extra_lexicon: PathLike | None = None,
    ) -> None:
        self._model = load_speech_model(model)
        self._network = Network(self._model)
        stored = read_decoder(model)
        words = chosen_lexicon(self._model.lexicon, lexicon, extra_lexicon)
        lexicon = lexicon or extra_lexicon
        config = config or changed_search(stored.config, {}, has_new_words=bool(lexicon or lm))
        self._config = _resolved(config, self._model, bool(words), bool(lm))
        if self._config.search != "graph" and (lexicon or lm):
            raise InputError(
                f"A {self._config.search} search uses no lexicon or LM. Pass --search=graph."
            )
        self._graph: Graph | None = None
        head, store = self._config.head, GraphStore(model)
        if self._config.search == "graph" and head in stored.graphs and not (lexicon or lm):
            self._graph = store.load(stored.graphs[head])
        elif self._config.search == "graph":
            arpa = ArpaFile.load(lm) if lm else _stored_lm(store, stored, model)
            new_words = [] if lm else sorted(set(words or ()) - set(self._model.lexicon or ()))
            self._graph = store.graph(head, self._model.heads[head].units, words, arpa, new_words)[
                1
            ]

    @property
    def sample_rate(self) -> int:
        """The rate that arrays of samples must have. Files may have any."""
        return self._model.frontend.config.sample_rate

    def transcribe(self, audio: Audio | np.ndarray) -> str:
        """The text of an audio file, or of `[samples]` floats in -1..1."""
        return self._text(self._network.log_probs(audio))

    def transcribe_all(
        self,
        recordings: Mapping[str, Audio | np.ndarray],
        *,
        speakers: Mapping[str, str] | None = None,
    ) -> Iterator[tuple[str, str]]:
        """Yields each id with its text. `speakers` serves models that normalise by speaker.

        Raises:
            InputError: after all the others are done, if some recordings cannot be read.
        """
        means = {}
        if speakers is not None and self._model.frontend.config.normalization == "speaker":
            if missing := [key for key in recordings if key not in speakers]:
                raise InputError(f"No speaker is given for {some_of(missing)}.")
            spoken = defaultdict(list)
            for key, audio in recordings.items():
                spoken[speakers[key]].append(audio)
            by_speaker = {name: self._network.mean_of(signals) for name, signals in spoken.items()}
            means = {key: by_speaker[speakers[key]] for key in recordings}
        failures = Failures()
        for key, audio in recordings.items():
            with failures.attempt(key):
                yield key, self._text(self._network.log_probs(audio, means.get(key, ())))
        failures.check()

    def stream(self) -> "Stream":
        """Begins a recording that arrives in pieces. The model must be causal."""
        if reason := streaming.why_no_streaming(self._model):
            raise InputError(f"This model cannot stream: {reason}.")
        return Stream(self)

    def _text(self, log_probs: LogProbs) -> str:
        return transcribe(self._model, log_probs, self._config, self._graph)


class Stream:
    """One recording, fed in pieces of any size. Get one from `Recognizer.stream`."""

    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer = recognizer
        self._transcriber = Transcriber(recognizer._model, recognizer._config, recognizer._graph)
        self._state, self._last_class = streaming.initial_state(recognizer._model), 0
        self.accept(np.zeros(0))

    def accept(self, samples: np.ndarray) -> str:
        """Takes the next `[samples]`, and returns what they add to the greedy text."""
        model = self._recognizer._model
        log_probs, self._state = self._recognizer._network.advance(samples, self._state)
        self._transcriber.advance(log_probs)
        path = np.concatenate([[self._last_class], log_probs[model.main_head].argmax(axis=1)])
        self._last_class = path[-1]
        return "".join(model.spellings(model.main_head)[path[1:][np.diff(path) != 0]])

    def text(self) -> str:
        """What `transcribe` would return for all samples so far."""
        return self._transcriber.text()


def _resolved(
    config: DecodeConfig, model: SpeechModel, has_lexicon: bool, has_lm: bool
) -> DecodeConfig:
    """Names the search and the head, in place of `auto`."""
    search, head, heads = config.search, config.head, model.heads
    if head not in (*heads, "auto"):
        raise InputError(f"The model has no {head} head, only {' and '.join(heads)}.")
    if search == "auto":
        can_search = (has_lexicon or has_lm) and all(part.topology for part in heads.values())
        search = "graph" if can_search else "greedy"
    if head == "auto":
        head = head_for_words(model, has_lexicon and search == "graph")
    topology = heads[head].topology
    if search == "beam" and not (topology and topology.kind == "ctc"):
        raise InputError("The prefix beam search needs a CTC head. Pass --search=graph.")
    return dataclasses.replace(config, search=search, head=head)


def _stored_lm(store: GraphStore, decoder: Decoder, model: PathLike) -> ArpaFile | None:
    if decoder.graphs and not decoder.lm:
        _LOG.warning(
            "%s holds its language model only inside its graph, so all words are now equally "
            "likely. Give --lm too, or run its recipe again to store it.",
            model,
        )
    return store.load_lm(decoder.lm) if decoder.lm else None


def stored_decode_config(model: PathLike) -> DecodeConfig:
    """The search that a recipe chose for this model directory, or else the defaults."""
    return read_decoder(model).config
