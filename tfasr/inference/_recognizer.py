"""Audio in, words out."""

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tfasr import _storage as storage
from tfasr._errors import Failures, InputError, some_of
from tfasr._storage import PathLike
from tfasr.config import DecodeConfig
from tfasr.formats.audio.reading import Audio, AudioSource, array_source, as_source
from tfasr.formats.kaldi.tables import Table
from tfasr.formats.transcripts.channel_results import merged
from tfasr.formats.transcripts.results import Transcript, joined
from tfasr.inference._channels import ChannelListener, Channels, CrosstalkTest, split_channels
from tfasr.inference._listener import CausalListener, Listener, SegmentingListener
from tfasr.inference._parallel import ordered_map
from tfasr.inference._segments import EncodedSegment, encoded_segments
from tfasr.inference._stream import Stream
from tfasr.inference._turns import Turn, TurnTakingEngine
from tfasr.inference.endpointing import results_of
from tfasr.inference.hotwords import Hotwords, read_hotwords
from tfasr.inference.litert_engine import LiteRtEngine
from tfasr.inference.loading import load_network
from tfasr.inference.network import Network
from tfasr.inference.searcher import TEXT_ONLY, Detail, Searcher
from tfasr.inference.searchers import Searchers
from tfasr.model_store.graphs import read_decoder

Recordings = Mapping[str, Audio | np.ndarray]


@dataclass(frozen=True)
class EncodedAudio:
    """The network's outputs for a recording. Get one from `Recognizer.encode`."""

    _model_digest: str
    _channels: Mapping[int, Iterable[EncodedSegment]]
    _is_crosstalk: CrosstalkTest | None


class Recognizer:
    """Transcribes with the model in a directory. Any number of threads may use one recogniser.

    Args:
        model: A model directory or a bundle.
        config: The search. By default, `stored_decode_config(model)`.
        lexicon: Pronunciations, in place of those that the model was trained with. The
            model's language model stays, and learns the new words.
        lm: An ARPA language model, in place of the one in the model's stored graph.
        extra_lexicon: More words and variants, beside those of the lexicon.
        hotwords: Names and phrases to favour: a list, or a file. Line ends, commas and
            semicolons separate phrases.
        engine: `litert` or `keras`. `auto` is LiteRT if the model has a compiled network.
        threads: The cores to use; 0 is all of them.

    Attributes:
        config: The search of a call that names none.
        hotwords: The phrases of a call that names none.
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
        engine: str = "auto",
        threads: int = 0,
    ) -> None:
        self.hotwords = tuple(read_hotwords(hotwords or ()))
        self._network = load_network(model, engine=engine, threads=threads)
        self._model = self._network.model
        self._model_digest = storage.digest(storage.find_model(model))
        self._searchers = Searchers(
            model, self._network, lexicon=lexicon, extra_lexicon=extra_lexicon, lm=lm
        )
        self.config = config or self._searchers.config
        self._own_searcher = self._searchers.get(self.config, self.hotwords)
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
    def space(self) -> str:
        """What stands between two words. It is empty for a language such as Chinese."""
        return self._own_searcher.space

    def with_hotwords(self, hotwords: Hotwords) -> "Recognizer":
        """A recogniser that shares this one's model, and has these hotwords in place of its own."""
        other = copy.copy(self)
        other.hotwords = tuple(read_hotwords(hotwords))
        other._own_searcher = self._searchers.get(self.config, other.hotwords)
        return other

    def taking_turns(self, turn: Turn) -> "Recognizer":
        """A recogniser that shares this one's model, and asks before each run of the network.

        `turn` is called, from any thread, with the seconds of audio in a piece. The network runs
        inside the context that it returns. It may wait, or raise an error that ends the call.
        """
        other = copy.copy(self)
        engine = TurnTakingEngine(self._network.engine, self.sample_rate, turn)
        other._network = Network(self._model, engine, self._network.threads)
        return other

    def transcribe(
        self,
        audio: Audio | np.ndarray | EncodedAudio,
        *,
        sample_rate: int | None = None,
        hotwords: Hotwords | None = None,
        config: DecodeConfig | None = None,
    ) -> str:
        """The text of a recording. Channels that hold different speech are recognised apart.

        Args:
            audio: A path, the bytes of a file, an open binary file, an array, or what `encode`
                returned. An array is `[samples]` or `[samples, channels]`, of floats in -1..1 or
                of integers that span their type.
            sample_rate: That of an array. By default it is the model's.
            hotwords: For this call, in place of the recogniser's own.
            config: For this call, in place of the recogniser's own.
        """
        searcher = self._searcher(config, hotwords)
        return _search(self._encoded(audio, searcher, sample_rate), searcher, TEXT_ONLY).text

    def recognize(
        self,
        audio: Audio | np.ndarray | EncodedAudio,
        *,
        sample_rate: int | None = None,
        hotwords: Hotwords | None = None,
        config: DecodeConfig | None = None,
        nbest: int = 1,
    ) -> Transcript:
        """The same text, with its words' times and confidences, and an n-best list."""
        detail = Detail.checked(with_words=True, nbest=nbest)
        searcher = self._searcher(config, hotwords)
        return _search(self._encoded(audio, searcher, sample_rate), searcher, detail)

    def recognize_in_parts(
        self,
        audio: Audio | np.ndarray,
        *,
        sample_rate: int | None = None,
        with_words: bool = True,
    ) -> Iterator[Transcript]:
        """Yields the consecutive parts of what `recognize` returns, each as soon as it is known.

        Channels that are recognised apart come as one part. Without `with_words`, times and
        confidences may be left out, which is faster.
        """
        searcher, detail = self._own_searcher, Detail(with_words)
        encoded = self._encoded(audio, searcher, sample_rate)
        if encoded._is_crosstalk:
            yield _search(encoded, searcher, detail)
        else:
            yield from _parts(encoded._channels[0], searcher, detail)

    def encode(self, audio: Audio | np.ndarray, *, sample_rate: int | None = None) -> EncodedAudio:
        """Runs the network and keeps its outputs, for other searches with the same model."""
        lazy = self._encoded(audio, self._own_searcher, sample_rate)
        channels = {
            channel: [EncodedSegment(start, list(pieces)) for start, pieces in segments]
            for channel, segments in lazy._channels.items()
        }
        return EncodedAudio(self._model_digest, channels, lazy._is_crosstalk)

    def transcribe_all(
        self, recordings: Recordings, *, speakers: Mapping[str, str] | None = None
    ) -> Iterator[tuple[str, str]]:
        """Yields each id with its text, in order. `speakers` serves models that normalise by them.

        Raises:
            InputError: after all the others are done, if some recordings cannot be read.
        """
        results = self.recognize_all(recordings, speakers=speakers, with_words=False)
        return ((key, result.text) for key, result in results)

    def recognize_all(
        self,
        recordings: Recordings,
        *,
        speakers: Mapping[str, str] | None = None,
        nbest: int = 1,
        with_words: bool = True,
        progress: Callable[[str, float], object] = lambda key, seconds: None,
    ) -> Iterator[tuple[str, Transcript]]:
        """As `transcribe_all`, with the results of `recognize`.

        Without `with_words`, times and confidences may be left out, which is faster. `progress` is
        told, from any thread, how many seconds of which recording have been read.
        """
        if isinstance(recordings, Table) and self._model.takes_audio:
            raise InputError("This model takes audio, not Kaldi's features.")
        detail = Detail.checked(with_words=with_words, nbest=nbest)
        means, searcher = self._means(recordings, speakers), self._own_searcher

        def attempt(item: tuple[str, Audio | np.ndarray]) -> tuple[str, Transcript | InputError]:
            key, audio = item
            try:
                on_read = functools.partial(progress, key)
                encoded = self._encoded(audio, searcher, None, means.get(key, ()), on_read)
                return key, _search(encoded, searcher, detail)
            except InputError as error:
                return key, error

        failures = Failures()
        for key, outcome in ordered_map(attempt, recordings.items(), self._network.threads):
            with failures.attempt(key):
                if isinstance(outcome, InputError):
                    raise outcome
                yield key, outcome
        failures.check()

    def listen(self, *, nbest: int = 1, hotwords: Hotwords | None = None) -> Listener:
        """Begins a live recording. Any model serves, but a causal one answers sooner."""
        if not self._model.takes_audio:
            raise InputError("This model takes Kaldi's features, not audio.")
        searcher = self._searcher(None, hotwords)
        kind = CausalListener if self._model.can_stream else SegmentingListener
        detail = Detail.checked(with_words=True, nbest=nbest)
        listen = functools.partial(kind, self._network, searcher, detail)
        return ChannelListener(
            listen, sample_rate=self.sample_rate, space=searcher.space, nbest=nbest
        )

    def stream(self) -> Stream:
        """Begins a recording whose greedy text is wanted at once. The model must be causal."""
        if reason := self._model.inputs.why_no_streaming:
            raise InputError(f"This model cannot stream: {reason}.")
        return Stream(self._network, self._own_searcher)

    def _searcher(self, config: DecodeConfig | None, hotwords: Hotwords | None) -> Searcher:
        if config is None and hotwords is None:
            return self._own_searcher
        phrases = self.hotwords if hotwords is None else tuple(read_hotwords(hotwords))
        return self._searchers.get(config or self.config, phrases)

    def _encoded(
        self,
        audio: Audio | np.ndarray | EncodedAudio,
        searcher: Searcher,
        sample_rate: int | None,
        mean: Sequence[float] = (),
        on_read: Callable[[float], object] = lambda seconds: None,
    ) -> EncodedAudio:
        """Unless `audio` is encoded already, the network runs only as the result is read."""
        if isinstance(audio, EncodedAudio):
            if audio._model_digest != self._model_digest:
                raise InputError("This audio was encoded by another model.")
            return audio
        source = self._source(audio, sample_rate)
        if isinstance(source, AudioSource) and self._model.takes_audio:
            channels = split_channels(source, self.sample_rate)
        else:
            channels = Channels({0: self._network.blocks(source)})

        def segments(blocks: Iterator[np.ndarray]) -> Iterator[EncodedSegment]:
            blocks = _reported(blocks, self.sample_rate, on_read)
            find_speech = searcher.config.find_speech
            yield from encoded_segments(self._network, blocks, mean, find_speech=find_speech)

        encoded = {channel: segments(blocks) for channel, blocks in channels.blocks.items()}
        return EncodedAudio(self._model_digest, encoded, channels.is_crosstalk)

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
    return read_decoder(model).config


def _search(audio: EncodedAudio, searcher: Searcher, detail: Detail) -> Transcript:
    if audio._is_crosstalk:  # Merging the channels needs the words' times.
        detail = detail._replace(with_words=True)
    results = {
        channel: joined(_parts(segments, searcher, detail), searcher.space, detail.nbest)
        for channel, segments in audio._channels.items()
    }
    if audio._is_crosstalk:
        return merged(results, searcher.space, detail.nbest, audio._is_crosstalk)
    return results[0]


def _parts(
    segments: Iterable[EncodedSegment], searcher: Searcher, detail: Detail
) -> Iterator[Transcript]:
    for start_seconds, pieces in segments:
        yield from results_of(searcher, pieces, detail, start_seconds)


def _reported(
    blocks: Iterator[np.ndarray], rate: int, on_read: Callable[[float], object]
) -> Iterator[np.ndarray]:
    count = 0
    for block in blocks:
        on_read(count / rate)
        count += len(block)
        yield block
