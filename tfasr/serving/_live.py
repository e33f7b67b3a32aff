"""Recognises one live stream, at any rate and in messages of any size."""

import time
from dataclasses import dataclass, replace

import numpy as np
import soxr

from tfasr.formats.transcripts.results import Transcript
from tfasr.inference import Grammar, Listener, Recognizer
from tfasr.serving._grammars import held_to
from tfasr.serving._hotwords import favouring
from tfasr.serving._live_audio import AudioFormat, LiveAudio
from tfasr.serving._options import check_language

# Each step has a cost that does not depend on its length, so short messages are gathered.
_SHORTEST_STEP_SECONDS = 0.1
_LONGEST_STEP_SECONDS = 10.0
# A model that is not causal runs again on recent audio for each partial result.
_LEAST_SECONDS_BETWEEN_RERUNS = 0.5
_REST_PER_SECOND_OF_A_RERUN = 3


@dataclass(frozen=True)
class Settings:
    """What a client may choose about the recognition of its stream.

    Attributes:
        language: An ISO 639-1 code. None leaves it to the server.
        end_silence: The pause that ends an utterance, in seconds. None leaves it to the server.
    """

    hotwords: tuple[str, ...] = ()
    grammar: Grammar | None = None
    nbest: int = 1
    language: str | None = None
    end_silence: float | None = None


class LiveStream:
    """One thread at a time may call it. `change`, `step` and `finish` may take long.

    The times of all results count from the first sample of the stream.

    Attributes:
        partial: The text since the last final result, as of a recent step.
        committed: The start of `partial` that will not change.
        seconds: The length of the audio that has been recognised or discarded.
        space: What stands between two words.
        warnings: For the client, which has not been told of them yet.
    """

    def __init__(self, recognizer: Recognizer, format: AudioFormat) -> None:
        self.settings = Settings()
        self.partial = ""
        self.committed = ""
        self.seconds = 0.0
        self.space = recognizer.space
        self.warnings: list[str] = []
        self._recognizer = recognizer
        self._recognizer_with_words = recognizer
        self._audio = LiveAudio(format)
        self._listener: Listener | None = None
        self._listener_start_seconds = 0.0
        self._resampler: soxr.ResampleStream | None = None
        self._finals: list[Transcript] = []
        self._next_rerun_seconds = 0.0
        self._next_rerun_at = 0.0

    @property
    def format(self) -> AudioFormat:
        """The format of the next samples."""
        return self._audio.format

    def add(self, message: bytes) -> bool:
        """Keeps the next bytes, and says whether there are enough for a step."""
        self._audio.add(message)
        return self._audio.seconds >= _SHORTEST_STEP_SECONDS

    def step(self) -> list[Transcript]:
        """Recognises what was added, and returns any results that have become final."""
        listener = self._accept_waiting()
        if self._finals:
            self.partial = ""
        elif self._recognizer.is_causal:
            self.partial = listener.partial()
        else:
            self._rerun_if_due(listener)
        self.committed = listener.committed()
        return self._take_finals()

    def finish(self) -> list[Transcript]:
        """Makes all text so far final, and returns it. More audio may follow."""
        self._end_utterance()
        return self._take_finals()

    def discard(self) -> None:
        """Forgets all audio and text that no call has returned as final."""
        self.seconds += self._audio.seconds
        self._audio = LiveAudio(self.format)
        self._finals = []
        self._forget_listener()

    def change(self, settings: Settings, format: AudioFormat) -> None:
        """The audio so far keeps the old settings, and its text comes with the next results."""
        if (settings, format) == (self.settings, self.format):
            return
        check_language(self._recognizer, settings.language)
        self._end_utterance()
        if format != self.format:
            self._audio.change_format(format)
        if (settings.hotwords, settings.grammar) != (self.settings.hotwords, self.settings.grammar):
            held = held_to(self._recognizer, settings.grammar)
            self._recognizer_with_words = favouring(held, settings.hotwords, self.warnings)
        self.settings = settings

    def _accept_waiting(self) -> Listener:
        listener = self._listener or self._new_listener()
        rate, model_rate = self.format.rate, self._recognizer.sample_rate
        if rate != model_rate and self._resampler is None:
            self._resampler = soxr.ResampleStream(rate, model_rate, 1)
        while self._audio.seconds:
            samples = self._audio.take(_LONGEST_STEP_SECONDS)
            self.seconds += len(samples) / rate
            if self._resampler:
                samples = self._resampler.resample_chunk(samples)
            self._keep(listener.accept(samples))
        return listener

    def _new_listener(self) -> Listener:
        settings = self.settings
        self._listener = self._recognizer_with_words.listen(
            nbest=settings.nbest, language=settings.language, end_silence=settings.end_silence
        )
        self._listener_start_seconds = self.seconds
        return self._listener

    def _end_utterance(self) -> None:
        self._audio.end_recording()
        if not (self._listener or self._audio.seconds):
            return
        listener = self._accept_waiting()
        if self._resampler:
            last_samples = self._resampler.resample_chunk(np.zeros(0, np.float32), last=True)
            self._keep(listener.accept(last_samples))
        self._keep(listener.finish())
        self._forget_listener()

    def _forget_listener(self) -> None:
        self._listener = None
        self._resampler = None
        self.partial = ""
        self.committed = ""

    def _rerun_if_due(self, listener: Listener) -> None:
        """The time of a rerun includes its wait for the network, so a busy server makes fewer."""
        started_at = time.monotonic()
        if self.seconds >= self._next_rerun_seconds and started_at >= self._next_rerun_at:
            self.partial = listener.partial()
            ended_at = time.monotonic()
            self._next_rerun_seconds = self.seconds + _LEAST_SECONDS_BETWEEN_RERUNS
            self._next_rerun_at = ended_at + _REST_PER_SECOND_OF_A_RERUN * (ended_at - started_at)

    def _keep(self, results: list[Transcript]) -> None:
        """Their times then count from the first sample of the stream."""
        offset = self._listener_start_seconds
        for result in results:
            words = [
                word._replace(start=round(word.start + offset, 3), end=round(word.end + offset, 3))
                for word in result.words
            ]
            self._finals.append(replace(result, words=words))

    def _take_finals(self) -> list[Transcript]:
        finals, self._finals = self._finals, []
        return finals
