"""Audio in, words out."""

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from tfasr._errors import Failures, InputError, some_of
from tfasr._storage import PathLike
from tfasr.audio.sources import Audio, AudioSource, array_source, as_source
from tfasr.config import DecodeConfig
from tfasr.decoding.languages import checked_language, language_of
from tfasr.decoding.pieces import Piece
from tfasr.formats.kaldi.tables import Table
from tfasr.formats.transcripts.channel_results import merged
from tfasr.formats.transcripts.results import Transcript, joined
from tfasr.inference._channels import ChannelListener, Channels, CrosstalkTest, split_channels
from tfasr.inference._listener import CausalListener, Listener
from tfasr.inference._parallel import ordered_map
from tfasr.inference._stream import Stream
from tfasr.inference._turns import Turn, TurnTakingEngine
from tfasr.inference._windowed_listener import WindowedListener
from tfasr.inference.hotwords import Hotwords, read_hotwords
from tfasr.inference.litert_engine import LiteRtEngine
from tfasr.inference.loading import load_network
from tfasr.inference.running_search import results_of
from tfasr.inference.searcher import TEXT_ONLY, Detail, Searcher
from tfasr.inference.searchers import Searchers
from tfasr.model_store.files import StoredModel
from tfasr.model_store.graphs import read_decoder
from tfasr.model_store.locating import locate_model

Recordings = Mapping[str, Audio | np.ndarray]

_END_SILENCE_RANGE = (0.1, 10.0)


@dataclass(frozen=True)
class EncodedAudio:
    """The network's outputs for a recording. Get one from `Recognizer.encode`."""

    _model_digest: str
    _language: str | None
    _channels: Mapping[int, Iterable[Piece]]
    _is_crosstalk: CrosstalkTest | None


class Recognizer:
    """Transcribes with the model in a directory. Any number of threads may use one recogniser.

    Args:
        model: A model directory, a bundle, or a name on the Hugging Face Hub.
        config: The search. By default, `stored_decode_config(model)`.
        lexicon: Pronunciations, in place of those that the model was trained with. The
            model's language model stays, and learns the new words.
        lm: An ARPA language model, in place of the one in the model's stored graph.
        extra_lexicon: More words and variants, beside those of the lexicon.
        hotwords: Names and phrases to favour: a list, or a file. Line ends, commas and
            semicolons separate phrases.
        language: The ISO 639-1 code of the language that is spoken, such as `en`. A model of
            several languages is then held to it. By default, the model tells it from the speech.
        end_silence: The seconds without a word that end a live utterance. By default 0.8 for a
            causal model, and 0.6 for any other.
        engine: `litert` or `keras`. `auto` is LiteRT if the model has a compiled network.
        threads: The cores to use; 0 is all of them.

    Attributes:
        config: The search of a call that names none.
        hotwords: The phrases of a call that names none.
        language: That of a call that names none.
        languages: Those that the model knows. It is empty if the model does not state them.
        runs_at_once: How many pieces of audio the network can work on at the same time.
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
        language: str | None = None,
        end_silence: float | None = None,
        engine: str = "auto",
        threads: int = 0,
    ) -> None:
        self.hotwords = tuple(read_hotwords(hotwords or ()))
        self._end_silence = _checked_end_silence(end_silence)
        model = locate_model(model, trainable=engine == "keras")
        self._network = load_network(model, engine=engine, threads=threads)
        self._model = self._network.model
        self._model_digest = StoredModel(model).digest
        self.languages = self._network.rules.languages
        self.language = checked_language(language, self.languages)
        self._searchers = Searchers(
            model, self._network, lexicon=lexicon, extra_lexicon=extra_lexicon, lm=lm
        )
        self.config = config or self._searchers.config
        self._own_searcher = self._searchers.get(self.config, self.hotwords, self.language)
        self.runs_at_once = self._network.threads
        if isinstance(self._network.engine, LiteRtEngine):
            self.runs_at_once = self._network.engine.runs_at_once

    @property
    def sample_rate(self) -> int:
        """The model's own rate, which arrays are taken to have unless another is given."""
        return self._model.inputs.rate

    @property
    def is_causal(self) -> bool:
        """Whether a listener takes each frame once, so that its partial results cost nothing."""
        return self._model.can_stream

    @property
    def search(self) -> str:
        """The search that `config` comes to for this model: `greedy`, `beam` or `graph`."""
        return self._own_searcher.config.search

    @property
    def space(self) -> str:
        """What stands between two words. It is empty for a language such as Chinese."""
        return self._own_searcher.space

    def with_hotwords(self, hotwords: Hotwords) -> "Recognizer":
        """A recogniser that shares this one's model, and has these hotwords in place of its own."""
        other = copy.copy(self)
        other.hotwords = tuple(read_hotwords(hotwords))
        other._own_searcher = self._searchers.get(self.config, other.hotwords, self.language)
        return other

    def taking_turns(self, turn: Turn) -> "Recognizer":
        """A recogniser that shares this one's model, and asks before each run of the network.

        `turn` is called, from any thread, with the seconds of audio in a piece. The network runs
        inside the context that it returns. It may wait, or raise an error that ends the call.
        """
        other = copy.copy(self)
        engine = TurnTakingEngine(self._network.engine, self.sample_rate, turn)
        other._network = self._network.with_engine(engine)
        return other

    def transcribe(
        self,
        audio: Audio | np.ndarray | EncodedAudio,
        *,
        sample_rate: int | None = None,
        hotwords: Hotwords | None = None,
        config: DecodeConfig | None = None,
        language: str | None = None,
    ) -> str:
        """The text of a recording. Channels that hold different speech are recognised apart.

        Args:
            audio: A path, the bytes of a file, an open binary file, an array, or what `encode`
                returned. An array is `[samples]` or `[samples, channels]`, of floats in -1..1 or
                of integers that span their type.
            sample_rate: That of an array. By default it is the model's.
            hotwords: For this call, in place of the recogniser's own.
            config: For this call, in place of the recogniser's own.
            language: For this call, in place of the recogniser's own.
        """
        encoded = self._encoded(audio, config, language, sample_rate)
        searcher = self._searcher(config, hotwords, encoded._language)
        return _search(encoded, searcher, TEXT_ONLY).text

    def recognize(
        self,
        audio: Audio | np.ndarray | EncodedAudio,
        *,
        sample_rate: int | None = None,
        hotwords: Hotwords | None = None,
        config: DecodeConfig | None = None,
        language: str | None = None,
        nbest: int = 1,
    ) -> Transcript:
        """As `transcribe`, with the words' times and confidences, the language and alternatives."""
        detail = Detail.checked(with_words=True, nbest=nbest)
        encoded = self._encoded(audio, config, language, sample_rate)
        searcher = self._searcher(config, hotwords, encoded._language)
        return self._labelled(_search(encoded, searcher, detail), encoded._language)

    def recognize_in_parts(
        self,
        audio: Audio | np.ndarray,
        *,
        sample_rate: int | None = None,
        language: str | None = None,
        with_words: bool = True,
    ) -> Iterator[Transcript]:
        """Yields the consecutive parts of what `recognize` returns, each as soon as it is known.

        Channels that are recognised apart come as one part. Without `with_words`, times,
        confidences and the language may be left out, which is faster.
        """
        encoded, detail = self._encoded(audio, None, language, sample_rate), Detail(with_words)
        searcher = self._searcher(None, None, encoded._language)
        if encoded._is_crosstalk:
            parts = iter([_search(encoded, searcher, detail)])
        else:
            parts = results_of(searcher, encoded._channels[0], detail)
        for part in parts:
            yield self._labelled(part, encoded._language) if with_words else part

    def encode(
        self,
        audio: Audio | np.ndarray,
        *,
        sample_rate: int | None = None,
        language: str | None = None,
    ) -> EncodedAudio:
        """Runs the network and keeps its outputs, for other searches with the same model.

        The outputs depend on the language, so those searches cannot name another.
        """
        lazy = self._encoded(audio, None, language, sample_rate)
        return replace(lazy, _channels={k: list(pieces) for k, pieces in lazy._channels.items()})

    def transcribe_all(
        self,
        recordings: Recordings,
        *,
        speakers: Mapping[str, str] | None = None,
        language: str | None = None,
    ) -> Iterator[tuple[str, str]]:
        """Yields each id with its text, in order. `speakers` serves models that normalise by them.

        Raises:
            InputError: after all the others are done, if some recordings cannot be read.
        """
        results = self.recognize_all(
            recordings, speakers=speakers, language=language, with_words=False
        )
        return ((key, result.text) for key, result in results)

    def recognize_all(
        self,
        recordings: Recordings,
        *,
        speakers: Mapping[str, str] | None = None,
        language: str | None = None,
        nbest: int = 1,
        with_words: bool = True,
        progress: Callable[[str, float], object] = lambda key, seconds: None,
    ) -> Iterator[tuple[str, Transcript]]:
        """As `transcribe_all`, with the results of `recognize`.

        Without `with_words`, times, confidences and the language may be left out, which is faster.
        `progress` is told, from any thread, how many seconds of which recording are done.
        """
        if isinstance(recordings, Table) and self._model.takes_audio:
            raise InputError("This model takes audio, not Kaldi's features.")
        detail = Detail.checked(with_words=with_words, nbest=nbest)
        language = self._language(language)
        means, searcher = self._means(recordings, speakers), self._searcher(None, None, language)

        def attempt(item: tuple[str, Audio | np.ndarray]) -> tuple[str, Transcript | InputError]:
            key, audio = item
            try:
                on_progress = functools.partial(progress, key)
                on_progress(0.0)
                encoded = self._encoded(
                    audio, None, language, None, means.get(key, ()), on_progress
                )
                result = _search(encoded, searcher, detail)
                return key, self._labelled(result, language) if detail.with_words else result
            except InputError as error:
                return key, error

        failures = Failures()
        for key, outcome in ordered_map(attempt, recordings.items(), self._network.threads):
            with failures.attempt(key):
                if isinstance(outcome, InputError):
                    raise outcome
                yield key, outcome
        failures.check()

    def listen(
        self,
        *,
        nbest: int = 1,
        hotwords: Hotwords | None = None,
        language: str | None = None,
        end_silence: float | None = None,
    ) -> Listener:
        """Begins a live recording. Any model serves, but a causal one costs least.

        `hotwords`, `language` and `end_silence` take the place of the recogniser's own.
        """
        if not self._model.takes_audio:
            raise InputError("This model takes Kaldi's features, not audio.")
        language = self._language(language)
        searcher = self._searcher(None, hotwords, language)
        listen = functools.partial(
            CausalListener if self._model.can_stream else WindowedListener,
            self._network.in_language(language),
            searcher,
            Detail.checked(with_words=True, nbest=nbest),
            functools.partial(self._labelled, language=language),
            _checked_end_silence(end_silence) or self._end_silence,
        )
        return ChannelListener(
            listen, sample_rate=self.sample_rate, space=searcher.space, nbest=nbest
        )

    def stream(self) -> Stream:
        """Begins a recording whose greedy text is wanted at once. The model must be causal."""
        if reason := self._model.inputs.why_no_streaming:
            raise InputError(f"This model cannot stream: {reason}.")
        return Stream(self._network.in_language(self.language), self._own_searcher)

    def _language(self, named: str | None) -> str | None:
        return checked_language(named, self.languages) or self.language

    def _labelled(self, result: Transcript, language: str | None) -> Transcript:
        return replace(result, language=language_of(result, self.languages, language))

    def _searcher(
        self, config: DecodeConfig | None, hotwords: Hotwords | None, language: str | None
    ) -> Searcher:
        if config is None and hotwords is None and language == self.language:
            return self._own_searcher
        phrases = self.hotwords if hotwords is None else tuple(read_hotwords(hotwords))
        return self._searchers.get(config or self.config, phrases, language)

    def _encoded(
        self,
        audio: Audio | np.ndarray | EncodedAudio,
        config: DecodeConfig | None,
        language: str | None,
        sample_rate: int | None,
        mean: Sequence[float] = (),
        on_progress: Callable[[float], object] = lambda seconds: None,
    ) -> EncodedAudio:
        """Unless `audio` is encoded already, the network runs only as the result is read."""
        if isinstance(audio, EncodedAudio):
            if audio._model_digest != self._model_digest:
                raise InputError("This audio was encoded by another model.")
            if language and self._language(language) != audio._language:
                raise InputError(f"Give language={language!r} to `encode`, which depends on it.")
            return audio
        language = self._language(language)
        source = self._source(audio, sample_rate)
        if isinstance(source, AudioSource) and self._model.takes_audio:
            channels = split_channels(source, self.sample_rate)
        else:
            channels = Channels({0: self._network.blocks(source)})

        network, find_speech = (
            self._network.in_language(language),
            (config or self.config).find_speech,
        )
        done = dict.fromkeys(channels.blocks, 0.0)

        def pieces_of(channel: int) -> Iterator[Piece]:
            for piece in network.pieces(channels.blocks[channel], mean, find_speech=find_speech):
                done[channel] = self._model.frame_seconds * piece.positions.max(initial=0)
                on_progress(sum(done.values()) / len(done))
                yield piece

        pieces = {channel: pieces_of(channel) for channel in channels.blocks}
        return EncodedAudio(self._model_digest, language, pieces, channels.is_crosstalk)

    def _source(
        self, audio: Audio | np.ndarray, sample_rate: int | None = None
    ) -> AudioSource | np.ndarray:
        """An array stays one only for a model that takes features."""
        if not isinstance(audio, np.ndarray):
            if sample_rate is not None:
                raise InputError("sample_rate goes with an array. A file states its own rate.")
            return as_source(audio)
        if not self._model.takes_audio:
            return audio
        return array_source(audio, self.sample_rate if sample_rate is None else sample_rate)

    def _means(
        self, recordings: Recordings, speakers: Mapping[str, str] | None
    ) -> dict[str, list[float]]:
        if speakers is None or self._model.inputs.normalization != "speaker":
            return {}
        if missing := [key for key in recordings if key not in speakers]:
            raise InputError(f"No speaker is given for {some_of(missing)}.")
        spoken = defaultdict(list)
        for key in recordings:
            with suppress(InputError):  # It is reported when it is transcribed.
                spoken[speakers[key]].append(self._source(recordings[key]))
        by_speaker = {name: self._network.mean_of(signals) for name, signals in spoken.items()}
        return {key: by_speaker.get(speakers[key], []) for key in recordings}


def stored_decode_config(model: PathLike) -> DecodeConfig:
    """The search that a recipe chose for this model directory, or else the defaults."""
    return read_decoder(locate_model(model)).config


def _search(audio: EncodedAudio, searcher: Searcher, detail: Detail) -> Transcript:
    if audio._is_crosstalk:  # Merging the channels needs the words' times.
        detail = detail._replace(with_words=True)
    results = {
        channel: joined(results_of(searcher, pieces, detail), searcher.space, detail.nbest)
        for channel, pieces in audio._channels.items()
    }
    if audio._is_crosstalk:
        return merged(results, searcher.space, detail.nbest, audio._is_crosstalk)
    return results[0]


def _checked_end_silence(seconds: float | None) -> float | None:
    least, most = _END_SILENCE_RANGE
    if seconds is not None and not least <= seconds <= most:
        raise InputError(f"end_silence must be from {least:g} to {most:g} seconds; got {seconds}.")
    return seconds
