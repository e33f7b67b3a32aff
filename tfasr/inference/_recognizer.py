"""Audio in, words out."""

import copy
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tfasr._errors import Failures, InputError
from tfasr._storage import PathLike
from tfasr.audio.sources import Audio
from tfasr.config import DecodeConfig
from tfasr.decoding.grammars.grammar import GrammarLike, as_grammar
from tfasr.decoding.languages import checked_language, language_of
from tfasr.formats.jsgf import UNKNOWN
from tfasr.formats.kaldi.tables import Table
from tfasr.formats.transcripts.results import Transcript
from tfasr.inference._channels import ChannelListener
from tfasr.inference._choices import Choices, check_words, checked_end_silence
from tfasr.inference._encoded_audio import (
    EncodedAudio,
    pieces_by_channel,
    result_in_parts,
    whole_result,
)
from tfasr.inference._listener import CausalListener, Listener
from tfasr.inference._recordings import Recordings, source_of, speaker_means
from tfasr.inference._stream import Stream
from tfasr.inference._turns import Turn, TurnTakingEngine
from tfasr.inference._windowed_listener import WindowedListener
from tfasr.inference.grammar_searcher import GrammarSearcher
from tfasr.inference.hotwords import Hotwords, read_hotwords
from tfasr.inference.litert_engine import LiteRtEngine
from tfasr.inference.loading import load_network
from tfasr.inference.many import OnRead, map_recordings
from tfasr.inference.running_search import AnySearcher
from tfasr.inference.searcher import TEXT_ONLY, Detail
from tfasr.inference.searchers import Searchers
from tfasr.model_store.files import StoredModel
from tfasr.model_store.graphs import read_decoder
from tfasr.model_store.locating import locate_model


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
        grammar: What may be said: a file of JSGF or of phrases, a list of phrases, or a `Grammar`.
            Other speech gives `[unk]`. It cannot be used with hotwords.
        language: The ISO 639-1 code of the language that is spoken, such as `en`. A model of
            several languages is then held to it. By default, the model tells it from the speech.
        end_silence: The seconds without a word that end a live utterance. By default 0.8 for a
            causal model. For any other it is 0.7, and 1.1 once the utterance has lasted 5 s.
        look_ahead: For a Nemotron model, the seconds of later speech that it may wait for. Less
            gives earlier words, and more gives better ones. By default, that of the model.
        engine: `litert` or `keras`. `auto` is LiteRT if the model has a compiled network.
        threads: The cores to use; 0 is all of them.

    Attributes:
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
        grammar: GrammarLike | None = None,
        language: str | None = None,
        end_silence: float | None = None,
        look_ahead: float | None = None,
        engine: str = "auto",
        threads: int = 0,
    ) -> None:
        phrases = read_hotwords(hotwords or ())
        grammar = None if grammar is None else as_grammar(grammar)
        check_words(phrases, grammar)
        self._end_silence = checked_end_silence(end_silence)
        model = locate_model(model, trainable=engine == "keras")
        self._network = load_network(model, engine=engine, threads=threads, look_ahead=look_ahead)
        self._model = self._network.model
        self._model_digest = StoredModel(model).digest
        self.languages = self._network.rules.languages
        self._searchers = Searchers(
            model, self._network, lexicon=lexicon, extra_lexicon=extra_lexicon, lm=lm
        )
        self._choices = Choices(
            config or self._searchers.config,
            self.languages,
            tuple(phrases),
            grammar,
            checked_language(language, self.languages),
        )
        self._own_searcher = self._new_searcher(self._choices, self._choices.language)
        self.runs_at_once = self._recordings_at_once = self._network.threads
        if isinstance(compiled := self._network.engine, LiteRtEngine):
            self.runs_at_once = compiled.runs_at_once
            if compiled.stacks_signals:
                self._recordings_at_once = max(self.runs_at_once, self._network.threads)

    @property
    def config(self) -> DecodeConfig:
        """The search of a call that names none."""
        return self._choices.config

    @property
    def hotwords(self) -> tuple[str, ...]:
        """The phrases of a call that names none."""
        return self._choices.hotwords

    @property
    def language(self) -> str | None:
        """The language of a call that names none."""
        return self._choices.named_language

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
        return self._with_choices(self._choices.changed(hotwords=hotwords))

    def with_grammar(self, grammar: GrammarLike) -> "Recognizer":
        """A recogniser that shares this one's model, and has this grammar and no hotwords."""
        return self._with_choices(self._choices.changed(grammar=grammar))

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
        grammar: GrammarLike | None = None,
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
            grammar: For this call, in place of the recogniser's own grammar or hotwords.
            config: For this call, in place of the recogniser's own.
            language: For this call, in place of the recogniser's own.
        """
        choices = self._choices.changed(
            config=config, hotwords=hotwords, grammar=grammar, language=language
        )
        encoded = self._encoded(audio, choices, sample_rate, names_language=bool(language))
        return whole_result(encoded, self._searcher(choices, encoded._language), TEXT_ONLY).text

    def recognize(
        self,
        audio: Audio | np.ndarray | EncodedAudio,
        *,
        sample_rate: int | None = None,
        hotwords: Hotwords | None = None,
        grammar: GrammarLike | None = None,
        config: DecodeConfig | None = None,
        language: str | None = None,
        nbest: int = 1,
        progress: Callable[[float], object] = lambda seconds: None,
    ) -> Transcript:
        """As `transcribe`, with the words' times and confidences, the language and alternatives.

        `progress` is told how many seconds are done. An error that it raises ends the call.
        """
        detail = Detail.checked(with_words=True, nbest=nbest)
        choices = self._choices.changed(
            config=config, hotwords=hotwords, grammar=grammar, language=language
        )
        encoded = self._encoded(
            audio, choices, sample_rate, on_progress=progress, names_language=bool(language)
        )
        result = whole_result(encoded, self._searcher(choices, encoded._language), detail)
        return self._labelled(result, encoded._language)

    def recognize_in_parts(
        self,
        audio: Audio | np.ndarray,
        *,
        sample_rate: int | None = None,
        grammar: GrammarLike | None = None,
        language: str | None = None,
        with_words: bool = True,
    ) -> Iterator[Transcript]:
        """Yields the consecutive parts of what `recognize` returns, each as soon as it is known.

        Channels that are recognised apart come as one part. Without `with_words`, times,
        confidences and the language may be left out, which is faster.
        """
        choices = self._choices.changed(grammar=grammar, language=language)
        encoded = self._encoded(audio, choices, sample_rate)
        searcher = self._searcher(choices, encoded._language)
        for part in result_in_parts(encoded, searcher, Detail(with_words)):
            yield self._labelled(part, encoded._language) if with_words else part

    def encode(
        self,
        audio: Audio | np.ndarray,
        *,
        sample_rate: int | None = None,
        grammar: GrammarLike | None = None,
        language: str | None = None,
    ) -> EncodedAudio:
        """Runs the network and keeps its outputs, for other searches with the same model.

        The outputs depend on the language, so those searches cannot name another. A grammar serves
        here only to show the language.
        """
        choices = self._choices.changed(grammar=grammar, language=language)
        lazy = self._encoded(audio, choices, sample_rate)
        return replace(lazy, _channels={k: list(pieces) for k, pieces in lazy._channels.items()})

    def transcribe_all(
        self,
        recordings: Recordings,
        *,
        speakers: Mapping[str, str] | None = None,
        grammar: GrammarLike | None = None,
        language: str | None = None,
    ) -> Iterator[tuple[str, str]]:
        """Yields each id with its text, in order. `speakers` serves models that normalise by them.

        Raises:
            InputError: after all the others are done, if some recordings cannot be read.
        """
        results = self.recognize_all(
            recordings, speakers=speakers, grammar=grammar, language=language, with_words=False
        )
        return ((key, result.text) for key, result in results)

    def recognize_all(
        self,
        recordings: Recordings,
        *,
        speakers: Mapping[str, str] | None = None,
        grammar: GrammarLike | None = None,
        language: str | None = None,
        nbest: int = 1,
        with_words: bool = True,
        with_language: bool = True,
        progress: Callable[[str, float], object] = lambda key, seconds: None,
    ) -> Iterator[tuple[str, Transcript]]:
        """As `transcribe_all`, with the results of `recognize`.

        Without `with_words`, times, confidences and the language may be left out, which is faster.
        Without `with_language`, the half second that its detector takes to load is saved.
        `progress` is told, from any thread, how many seconds of which recording are done.
        """
        if isinstance(recordings, Table) and self._model.takes_audio:
            raise InputError("This model takes audio, not Kaldi's features.")
        detail = Detail.checked(with_words=with_words, nbest=nbest)
        choices = self._choices.changed(grammar=grammar, language=language)
        language = choices.language
        means, searcher = (
            speaker_means(self._network, recordings, speakers),
            self._searcher(choices, language),
        )

        def attempt(
            item: tuple[str, Audio | np.ndarray], on_read: OnRead
        ) -> tuple[str, Transcript | InputError]:
            key, audio = item
            try:
                on_progress = functools.partial(progress, key)
                on_progress(0.0)
                mean = means.get(key, ())
                encoded = self._encoded(audio, choices, None, mean, on_progress, on_read)
                result = whole_result(encoded, searcher, detail)
                is_labelled = with_words and with_language
                return key, self._labelled(result, language) if is_labelled else result
            except InputError as error:
                return key, error

        failures, short, long = Failures(), self._recordings_at_once, self._network.threads
        for key, outcome in map_recordings(attempt, recordings.items(), short=short, long=long):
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
        grammar: GrammarLike | None = None,
        language: str | None = None,
        end_silence: float | None = None,
    ) -> Listener:
        """Begins a live recording. Any model serves, but a causal one costs least.

        `hotwords`, `grammar`, `language` and `end_silence` take the place of the recogniser's own.
        """
        if not self._model.takes_audio:
            raise InputError("This model takes Kaldi's features, not audio.")
        choices = self._choices.changed(hotwords=hotwords, grammar=grammar, language=language)
        language = choices.language
        searcher = self._searcher(choices, language)
        listen = functools.partial(
            CausalListener if self._model.can_stream else WindowedListener,
            self._network.in_language(language),
            searcher,
            Detail.checked(with_words=True, nbest=nbest),
            functools.partial(self._labelled, language=language),
            checked_end_silence(end_silence) or self._end_silence,
        )
        return ChannelListener(
            listen, sample_rate=self.sample_rate, space=searcher.space, nbest=nbest
        )

    def stream(self) -> Stream:
        """Begins a recording whose greedy text is wanted at once. The model must be causal."""
        if reason := self._model.inputs.why_no_streaming:
            raise InputError(f"This model cannot stream: {reason}.")
        if isinstance(self._own_searcher, GrammarSearcher):
            raise InputError("A stream's greedy text cannot follow a grammar. Use `listen`.")
        return Stream(self._network.in_language(self.language), self._own_searcher)

    def _with_choices(self, choices: Choices) -> "Recognizer":
        other = copy.copy(self)
        other._choices, other._own_searcher = choices, self._searcher(choices, choices.language)
        return other

    def _searcher(self, choices: Choices, language: str | None) -> AnySearcher:
        if (choices, language) == (self._choices, self._choices.language):
            return self._own_searcher
        return self._new_searcher(choices, language)

    def _new_searcher(self, choices: Choices, language: str | None) -> AnySearcher:
        return self._searchers.get(choices.config, choices.hotwords, language, choices.grammar)

    def _labelled(self, result: Transcript, language: str | None) -> Transcript:
        if result.words and all(word.word == UNKNOWN for word in result.words):
            return result
        return replace(result, language=language_of(result, self.languages, language))

    def _encoded(
        self,
        audio: Audio | np.ndarray | EncodedAudio,
        choices: Choices,
        sample_rate: int | None,
        mean: Sequence[float] = (),
        on_progress: Callable[[float], object] = lambda seconds: None,
        on_read: OnRead = lambda seconds: None,
        *,
        names_language: bool = False,
    ) -> EncodedAudio:
        """Unless `audio` is encoded already, the network runs only as the result is read."""
        if isinstance(audio, EncodedAudio):
            if audio._model_digest != self._model_digest:
                raise InputError("This audio was encoded by another model.")
            if names_language and (named := choices.language) != audio._language:
                raise InputError(f"Give language={named!r} to `encode`, which depends on it.")
            return audio
        network = self._network.in_language(choices.language)
        source = source_of(self._model, audio, sample_rate)
        pieces, is_crosstalk = pieces_by_channel(
            network, source, mean, on_progress, on_read, find_speech=choices.config.find_speech
        )
        return EncodedAudio(self._model_digest, choices.language, pieces, is_crosstalk)


def stored_decode_config(model: PathLike) -> DecodeConfig:
    """The search that a recipe chose for this model directory, or else the defaults."""
    return read_decoder(locate_model(model)).config
