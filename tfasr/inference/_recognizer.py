"""Audio in, words out."""

import dataclasses
import functools
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import cast

import numpy as np

from tfasr._errors import Failures, InputError, some_of
from tfasr._storage import PathLike
from tfasr.config import DecodeConfig
from tfasr.config._decoding import changed_search
from tfasr.formats._arpa import ArpaFile
from tfasr.formats._audio import Audio, AudioSource, array_source, as_source
from tfasr.formats._kaldi_tables import Table
from tfasr.formats._lexicon import chosen_lexicon
from tfasr.formats._results import Transcript, joined
from tfasr.inference._channels import ChannelListener, recognize_channels
from tfasr.inference._graphs import Decoder, Graph, GraphStore, read_decoder
from tfasr.inference._hotwords import Hotwords, extended, read_hotwords
from tfasr.inference._listener import (
    CausalListener,
    Listener,
    SegmentingListener,
    recording_results,
)
from tfasr.inference._network import Network
from tfasr.inference._searcher import Searcher, head_for_words
from tfasr.models import SpeechModel
from tfasr.models import _streaming as streaming
from tfasr.models._directory import load_speech_model

_LOG = logging.getLogger(__name__)

_LONGEST_NBEST = 1000

Listener.register(ChannelListener)


class Recognizer:
    """Transcribes with the model in a directory.

    Args:
        model: A model directory.
        config: The search. By default, `stored_decode_config(model)`.
        lexicon: Pronunciations, in place of those that the model was trained with. The
            model's language model stays, and learns the new words.
        lm: An ARPA language model, in place of the one in the model's stored graph.
        extra_lexicon: More words and variants, beside those of the lexicon.
        hotwords: Names and phrases to favour: a list, or a file with one on each line.
    """

    def __init__(
        self,
        model: PathLike,
        *,
        config: DecodeConfig | None = None,
        lexicon: PathLike | None = None,
        lm: PathLike | None = None,
        extra_lexicon: PathLike | None = None,
        hotwords: Hotwords | None = None,
    ) -> None:
        phrases = read_hotwords(hotwords or ())
        self._model = load_speech_model(model)
        self._network = Network(self._model)
        stored = read_decoder(model)
        words = chosen_lexicon(self._model.lexicon, lexicon, extra_lexicon)
        lexicon = lexicon or extra_lexicon
        config = config or changed_search(stored.config, {}, has_new_words=bool(lexicon or lm))
        config = _resolved(config, self._model, bool(words), bool(lm))
        if config.search != "graph" and (lexicon or lm):
            raise InputError(
                f"A {config.search} search uses no lexicon or LM. Pass --search=graph."
            )

        graph: Graph | None = None
        head, store = config.head, GraphStore(model)
        units = self._model.heads[head].units.with_lexicon(words)
        if config.search == "graph" and head in stored.graphs and not (lexicon or lm):
            graph = store.load(stored.graphs[head])
        elif config.search == "graph":
            arpa = ArpaFile.load(lm) if lm else _stored_lm(store, stored, model)
            new_words = [] if lm else sorted(set(words or ()) - set(self._model.lexicon or ()))
            _, graph = store.graph(head, units, words, arpa, new_words)
        if not graph:  # Hotwords then make one, to which no weights apply.
            config = dataclasses.replace(config, lm_weight=1.0, word_penalty=0.0)
        is_as_stored = (config.search, head) == (stored.config.search, stored.config.head)
        calibration = stored.calibration if is_as_stored else None
        graph = extended(graph, units, config, phrases)
        self._searcher = Searcher(self._model, config, graph, words, calibration)

    @property
    def sample_rate(self) -> int:
        """The model's own rate, which arrays are taken to have unless another is given."""
        return self._model.frontend.config.sample_rate

    def transcribe(self, audio: Audio | np.ndarray, *, sample_rate: int | None = None) -> str:
        """The text of a recording. Channels that hold different speech are recognised apart.

        Args:
            audio: A path, the bytes of a file, an open binary file, or an array. An array is
                `[samples]` or `[samples, channels]`, of floats in -1..1 or of integers that span
                their type.
            sample_rate: That of an array. By default it is the model's.
        """
        return self._recognize(audio, 0, sample_rate=sample_rate).text

    def recognize(
        self, audio: Audio | np.ndarray, *, sample_rate: int | None = None, nbest: int = 1
    ) -> Transcript:
        """The same text, with its words' times and confidences, and an n-best list."""
        return self._recognize(audio, _checked(nbest), sample_rate=sample_rate)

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
        results = self.recognize_all(recordings, speakers=speakers, with_words=False)
        return ((key, result.text) for key, result in results)

    def recognize_all(
        self,
        recordings: Mapping[str, Audio | np.ndarray],
        *,
        speakers: Mapping[str, str] | None = None,
        nbest: int = 1,
        with_words: bool = True,
        progress: Callable[[str, float], object] = lambda key, seconds: None,
    ) -> Iterator[tuple[str, Transcript]]:
        """As `transcribe_all`, with the results of `recognize`.

        Without `with_words`, times and confidences may be left out, which is faster. `progress` is
        told how many seconds of which recording have been read.
        """
        if isinstance(recordings, Table) and not self._model.frontend.signal_shape:
            raise InputError("This model takes audio, not Kaldi's features.")
        nbest = _checked(nbest) if with_words or nbest > 1 else 0
        means, failures = self._means(recordings, speakers), Failures()
        for key, audio in recordings.items():
            with failures.attempt(key):
                on_read = functools.partial(progress, key)
                yield key, self._recognize(audio, nbest, means.get(key, ()), on_read)
        failures.check()

    def listen(self, *, nbest: int = 1) -> Listener:
        """Begins a live recording. Any model serves, but a causal one answers sooner."""
        if self._model.frontend.signal_shape:
            raise InputError("This model takes Kaldi's features, not audio.")
        kind = CausalListener if self._network.can_stream else SegmentingListener
        listen = functools.partial(kind, self._network, self._searcher, _checked(nbest))
        space = self._searcher.space
        listener = ChannelListener(listen, sample_rate=self.sample_rate, space=space, nbest=nbest)
        return cast(Listener, listener)

    def stream(self) -> "Stream":
        """Begins a recording whose greedy text is wanted at once. The model must be causal."""
        if reason := streaming.why_no_streaming(self._model):
            raise InputError(f"This model cannot stream: {reason}.")
        return Stream(self)

    def _recognize(
        self,
        audio: Audio | np.ndarray,
        nbest: int,
        mean: Sequence[float] = (),
        on_read: Callable[[float], object] = lambda seconds: None,
        sample_rate: int | None = None,
    ) -> Transcript:
        rate, space = self._model.frontend.rate, self._searcher.space

        def recognize(blocks: Iterator[np.ndarray], nbest: int) -> Transcript:
            blocks = _reported(blocks, rate, on_read)
            results = recording_results(self._network, self._searcher, blocks, nbest, mean)
            return joined(results, space, nbest)

        source = self._input(audio, sample_rate)
        if isinstance(source, np.ndarray) or self._model.frontend.signal_shape:
            return recognize(self._network.blocks(source), nbest)
        return recognize_channels(source, recognize, sample_rate=rate, space=space, nbest=nbest)

    def _input(
        self, audio: Audio | np.ndarray, sample_rate: int | None = None
    ) -> AudioSource | np.ndarray:
        """An array stays one only for a model that takes features."""
        if not isinstance(audio, np.ndarray):
            if sample_rate is not None:
                raise InputError("sample_rate goes with an array. A file states its own rate.")
            return as_source(audio)
        if self._model.frontend.signal_shape:
            return audio
        return array_source(audio, self.sample_rate if sample_rate is None else sample_rate)

    def _means(
        self, recordings: Mapping[str, Audio | np.ndarray], speakers: Mapping[str, str] | None
    ) -> dict[str, list[float]]:
        if speakers is None or self._model.frontend.config.normalization != "speaker":
            return {}
        if missing := [key for key in recordings if key not in speakers]:
            raise InputError(f"No speaker is given for {some_of(missing)}.")
        spoken = defaultdict(list)
        for key in recordings:
            with suppress(InputError):  # It is reported when it is transcribed.
                spoken[speakers[key]].append(self._input(recordings[key]))
        by_speaker = {name: self._network.mean_of(signals) for name, signals in spoken.items()}
        return {key: by_speaker.get(speakers[key], []) for key in recordings}


class Stream:
    """One recording, fed in pieces of any size. Get one from `Recognizer.stream`."""

    def __init__(self, recognizer: Recognizer) -> None:
        self._model, self._space = recognizer._model, recognizer._searcher.space
        self._listener = CausalListener(recognizer._network, recognizer._searcher, 0)
        self._final, self._last_class = "", 0

    def accept(self, samples: np.ndarray) -> str:
        """Takes the next `[samples]`, and returns what they add to the greedy text."""
        for result in self._listener.accept(samples):
            self._final += result.text + self._space
        head = self._model.main_head
        path = np.concatenate([[self._last_class], self._listener.newest[head].argmax(axis=1)])
        self._last_class = path[-1]
        return "".join(self._model.spellings(head)[path[1:][np.diff(path) != 0]])

    def text(self) -> str:
        """What `transcribe` would return for all samples so far."""
        return (self._final + self._listener.partial()).rstrip()


def _checked(nbest: int) -> int:
    if not 1 <= nbest <= _LONGEST_NBEST:
        raise InputError(f"nbest must be from 1 to {_LONGEST_NBEST}; got {nbest}.")
    return nbest


def _reported(
    blocks: Iterator[np.ndarray], rate: int, on_read: Callable[[float], object]
) -> Iterator[np.ndarray]:
    count = 0
    for block in blocks:
        on_read(count / rate)
        count += len(block)
        yield block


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
