"""Recognises one live stream of 16-bit samples, at any rate and in messages of any size."""

import io
import time
import wave
from dataclasses import dataclass, replace

import numpy as np
import soxr

from tfasr.config.serving import LEAST_RATE_HZ, MOST_RATE_HZ
from tfasr.formats.transcripts.results import Transcript, joined
from tfasr.inference import Listener, Recognizer
from tfasr.serving._errors import invalid
from tfasr.serving._hotwords import favouring

_BYTES_PER_SAMPLE = 2
_FULL_SCALE = 32768
# Each step has a cost that does not depend on its length, so short messages are gathered.
_SHORTEST_STEP_SECONDS = 0.1
_LONGEST_STEP_SECONDS = 10.0
# A model that is not causal runs again on all of the open segment for each partial result.
_LEAST_SECONDS_BETWEEN_RERUNS = 0.5
_REST_PER_SECOND_OF_A_RERUN = 3


@dataclass(frozen=True)
class Settings:
    """What a client may choose about the recognition of its stream."""

    sample_rate: float
    hotwords: tuple[str, ...] = ()
    nbest: int = 1

    def __post_init__(self) -> None:
        if not LEAST_RATE_HZ <= self.sample_rate <= MOST_RATE_HZ:
            message = f"The sample rate must be from {LEAST_RATE_HZ} to {MOST_RATE_HZ} Hz."
            raise invalid("sample_rate", message)


class LiveStream:
    """One thread at a time may call it. `change`, `step` and `finish` may take long.

    Attributes:
        partial: The text since the last final result, as of a recent step.
        seconds: The length of the audio that has been recognised.
        warnings: For the client, which has not been told of them yet.
    """

    def __init__(self, recognizer: Recognizer, settings: Settings) -> None:
        self.settings = settings
        self.partial = ""
        self.seconds = 0.0
        self.warnings: list[str] = []
        self._recognizer = recognizer
        self._waiting = bytearray()
        self._has_begun = False
        self._listener: Listener | None = None
        self._listener_start_seconds = 0.0
        self._resampler: soxr.ResampleStream | None = None
        self._finals: list[Transcript] = []
        self._next_rerun_seconds = 0.0
        self._next_rerun_at = 0.0

    def add(self, message: bytes) -> bool:
        """Keeps the next bytes, and says whether there are enough for a step."""
        if not self._has_begun and message.startswith(b"RIFF") and message[8:12] == b"WAVE":
            message = self._after_wav_header(message)
        self._has_begun = True
        self._waiting += message
        return len(self._waiting) >= self._bytes_in(_SHORTEST_STEP_SECONDS)

    def step(self) -> Transcript | None:
        """Recognises what was added. If any text has become final, returns all of that."""
        listener = self._accept_waiting()
        if self._finals:
            self.partial = ""
            return self._take_finals()
        if self._recognizer.is_causal:
            self.partial = listener.partial()
        else:
            self._rerun_if_due(listener)
        return None

    def finish(self) -> Transcript:
        """Makes all text so far final, and returns it. More audio may follow."""
        self._end_utterance()
        return self._take_finals()

    def change(self, settings: Settings) -> None:
        """The audio so far keeps the old settings, and its text comes with the next result."""
        if settings != self.settings:
            self._end_utterance()
            self._listener = None
            self.settings = settings

    def _after_wav_header(self, message: bytes) -> bytes:
        """Some of Vosk's example clients send a whole WAV file, and no sample rate."""
        file = io.BytesIO(message)
        try:
            with wave.open(file) as header:
                is_usable = (header.getnchannels(), header.getsampwidth()) == (1, _BYTES_PER_SAMPLE)
                rate = header.getframerate()
        except (wave.Error, EOFError, RuntimeError):
            return message  # Such as a header that is spread over several messages.
        if not is_usable:
            raise invalid(None, "Live audio must be 16-bit PCM with one channel.")
        self.settings = replace(self.settings, sample_rate=rate)
        return file.read()

    def _accept_waiting(self) -> Listener:
        listener = self._listener or self._new_listener()
        rate, model_rate = self.settings.sample_rate, self._recognizer.sample_rate
        if rate != model_rate and self._resampler is None:
            self._resampler = soxr.ResampleStream(rate, model_rate, 1)
        while len(self._waiting) >= _BYTES_PER_SAMPLE:  # A message may end inside a sample.
            whole_bytes = len(self._waiting) - len(self._waiting) % _BYTES_PER_SAMPLE
            size = min(whole_bytes, self._bytes_in(_LONGEST_STEP_SECONDS))
            samples = np.frombuffer(self._waiting[:size], "<i2").astype(np.float32) / _FULL_SCALE
            del self._waiting[:size]
            self.seconds += len(samples) / rate
            if self._resampler:
                samples = self._resampler.resample_chunk(samples)
            self._keep(listener.accept(samples))
        return listener

    def _new_listener(self) -> Listener:
        recognizer = favouring(self._recognizer, self.settings.hotwords, self.warnings)
        self._listener = recognizer.listen(nbest=self.settings.nbest)
        self._listener_start_seconds = self.seconds
        return self._listener

    def _end_utterance(self) -> None:
        if not (self._listener or self._waiting):
            return
        listener = self._accept_waiting()
        if self._resampler:
            last_samples = self._resampler.resample_chunk(np.zeros(0, np.float32), last=True)
            self._keep(listener.accept(last_samples))
            self._resampler = None
        self._keep(listener.finish())
        self.partial = ""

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

    def _take_finals(self) -> Transcript:
        finals, self._finals = self._finals, []
        return joined(finals, self._recognizer.space, self.settings.nbest)

    def _bytes_in(self, seconds: float) -> int:
        return _BYTES_PER_SAMPLE * round(seconds * self.settings.sample_rate)
