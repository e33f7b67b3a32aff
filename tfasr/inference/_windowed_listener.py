"""Live recognition with a model that looks ahead."""

import numpy as np

from tfasr.audio.analysis import Analysis
from tfasr.audio.planning import Window, quietest_frame
from tfasr.decoding.endpoints import at_each_pause, ends_utterance
from tfasr.decoding.pieces import Piece, continuation
from tfasr.formats.transcripts.results import Transcript, joined
from tfasr.inference._listener import Labelling, Listener
from tfasr.inference.network import Network, checked_samples
from tfasr.inference.running_search import RunningSearch, text_of
from tfasr.inference.searcher import Detail, Searcher

_END_SILENCE = 0.6
_OPEN_SENTENCE_FACTOR = 2.5  # A sentence that the model has not closed needs a longer pause.

_STEP_SECONDS = 0.08  # How often the listener decides whether to run the network.
_FRESH_SECONDS = 0.4  # A run serves for partial results so long.
_LONGEST_WAIT_SECONDS = 2.0  # Between two runs.
_LOOKAHEAD_SECONDS = 1.2  # A word is committed once there is so much audio after it.
_CONTEXT_SECONDS = 2.5  # Of committed audio, which stays in the window.
_MARGIN_SECONDS = 0.4  # Of the pause before an utterance. Cuts move by as much to a quiet place.
_LOUD_RANGE_DB = 12.0


class WindowedListener(Listener):
    """Runs the network on a window of the latest audio, whose length is bounded.

    When the window is full, the words with enough audio after them are committed, and the window
    moves on. An utterance ends when the model has written no word for a while. Loudness only spares
    the network the runs that could not show an ending.

    Positions and lengths count the network's frames.
    """

    def __init__(
        self,
        network: Network,
        searcher: Searcher,
        detail: Detail,
        label: Labelling,
        end_silence: float | None,
    ) -> None:
        self._network = network
        self._searcher = searcher
        self._detail = detail
        self._label = label
        self._end_silence = end_silence or _END_SILENCE
        self._hop, self._frame_seconds = network.model.inputs.hop, network.model.frame_seconds
        self._writes_sentences = "." in network.model.heads[searcher.head].units.spellings
        self._search = RunningSearch(searcher, detail)

        self._samples = np.zeros(0, np.float32)
        self._first = 0  # The position of the first sample that is still held.
        self._now = 0  # How far the listener has decided.
        self._last_run = 0
        self._next_ending = 0  # No utterance can end before this position.
        self._cached: tuple[int, list[Piece]] | None = None  # A run's end, and its open pieces.

        self._last_committed: Piece | None = None
        self._parts: list[Transcript] = []  # The finished searches of the utterance.
        self._speech: tuple[int, int] | None = None  # Where its committed words begin and end.

    def accept(self, samples: np.ndarray) -> list[Transcript]:
        self._samples = np.concatenate([self._samples, checked_samples(samples)])
        step, results = max(self._frames(_STEP_SECONDS), 1), []
        while (self._now + step - self._first) * self._hop <= len(self._samples):
            self._now += step
            if self._is_full() or self._may_have_ended():
                results += self._run()
        return results

    def partial(self) -> str:
        if not self._cached or self._now - self._cached[0] > self._frames(_FRESH_SECONDS):
            self._open_pieces(self._samples_until(self._now))
        assert self._cached
        texts = (
            self._finished_text(),
            self._search.partial(),
            text_of(self._searcher, self._cached[1]),
        )
        return self._searcher.space.join(filter(None, texts))

    def committed(self) -> str:
        texts = self._finished_text(), self._search.settled()
        return self._searcher.space.join(filter(None, texts))

    def finish(self) -> list[Transcript]:
        self._commit(self._open_pieces(self._samples), None)
        self._now = self._first - (-len(self._samples) // self._hop)
        results = self._end_utterance()
        self._begin_at(self._now)
        return results

    def _finished_text(self) -> str:
        return self._searcher.space.join(part.text for part in self._parts)

    def _is_full(self) -> bool:
        return self._now - self._first >= self._frames(self._network.rules.live_seconds)

    def _may_have_ended(self) -> bool:
        """False if the last run showed a recent word, or the latest audio is clearly speech."""
        if self._now < self._next_ending:
            return False
        if self._now - self._last_run >= self._frames(_LONGEST_WAIT_SECONDS):
            return True
        powers = self._samples_until(self._now).reshape(-1, self._hop).var(axis=1) + 1e-12
        latest = powers[-max(self._frames(self._end_silence - _STEP_SECONDS), 1) :].max()
        ratio = 10 ** (_LOUD_RANGE_DB / 10)
        return not (powers.max() / ratio < latest and powers.min() * ratio < latest)

    def _run(self) -> list[Transcript]:
        """Runs the network, and ends the utterance or moves the window if it is time to."""
        now, margin = self._now, self._frames(_MARGIN_SECONDS)
        pieces = self._open_pieces(self._samples_until(now))
        speech = self._speech_with(pieces)
        self._last_run, self._next_ending = now, now + self._frames(self._end_silence)
        if not (speech or pieces):
            self._begin_at(max(now - margin, self._first))
            return []
        has_ended = False
        if speech:
            pause, needed = now - speech[1], self._needed_pause(pieces)
            seconds = (now - speech[0]) * self._frame_seconds
            has_ended = ends_utterance(at_each_pause(needed), seconds, pause * self._frame_seconds)
            self._next_ending = speech[1] + self._frames(self._end_silence)
            if pause >= self._frames(self._end_silence):
                self._next_ending = min(speech[1] + self._frames(needed), now + margin)
            if has_ended and pause:
                self._commit(pieces, None)
                results = self._end_utterance()
                self._begin_at(max(now - min(pause // 2, margin), self._first))
                return results
        if self._is_full() or has_ended:
            self._move_window(pieces)
        return self._end_utterance() if has_ended else []

    def _needed_pause(self, pieces: list[Piece]) -> float:
        """Returns the seconds without a word that end the utterance as it stands."""
        if not self._writes_sentences:
            return self._end_silence
        text = self._finished_text() + self._search.partial() + text_of(self._searcher, pieces)
        return self._end_silence * (1 if text.endswith((".", "?", "!")) else _OPEN_SENTENCE_FACTOR)

    def _open_pieces(self, samples: np.ndarray) -> list[Piece]:
        """Returns the pieces after the committed ones, for a window of these samples."""
        positions = self._first + np.arange(-(-len(samples) // self._hop))
        pieces, previous = [], self._last_committed
        if self._speech or Analysis(samples, self._network.model.inputs.rate).is_sound.any():
            lead = 0 if previous is None else max(int(previous.positions[-1]) - self._first, 0)
            window = Window(samples, positions, slice(lead, None))
            pieces = continuation(self._network.run_window(window), previous, None)
        self._cached = self._now, pieces
        return pieces

    def _speech_with(self, pieces: list[Piece]) -> tuple[int, int] | None:
        """Returns where the utterance's words begin and end, with those of these pieces."""
        head = self._network.head()
        spoken = [piece.positions[head.speech_frames(piece)] for piece in pieces]
        edges = [
            *(self._speech or ()),
            *(p for own in spoken if len(own) for p in (own[0], own[-1] + 1)),
        ]
        return (int(min(edges)), int(max(edges))) if edges else None

    def _move_window(self, pieces: list[Piece]) -> None:
        cut = self._quietest_before(self._now - self._frames(_LOOKAHEAD_SECONDS))
        self._commit(pieces, cut)
        self._cached = self._now, continuation(pieces, self._last_committed, None)
        self._drop_before(self._quietest_before(cut - self._frames(_CONTEXT_SECONDS)))

    def _commit(self, pieces: list[Piece], end: int | None) -> None:
        committed = continuation(pieces, None, end)
        self._speech = self._speech_with(committed)
        for piece in committed:
            self._parts += self._search.advance(piece)
            self._last_committed = piece

    def _end_utterance(self) -> list[Transcript]:
        parts, self._parts, self._speech = self._parts + self._search.finish(), [], None
        if not parts:
            return []
        return [self._label(joined(parts, self._searcher.space, self._detail.nbest))]

    def _begin_at(self, position: int) -> None:
        """Begins a window without context."""
        self._drop_before(position)
        self._last_committed, self._cached = None, (self._now, [])
        self._next_ending = self._now + self._frames(self._end_silence)

    def _drop_before(self, position: int) -> None:
        self._samples = self._samples[(position - self._first) * self._hop :]
        self._first = position

    def _quietest_before(self, position: int) -> int:
        start = max(position - self._frames(_MARGIN_SECONDS), self._first)
        frames = self._samples_until(max(position, start) + 1).reshape(-1, self._hop)
        return start + quietest_frame(frames[start - self._first :], 1 / self._frame_seconds)

    def _samples_until(self, position: int) -> np.ndarray:
        return self._samples[: (position - self._first) * self._hop]

    def _frames(self, seconds: float) -> int:
        return round(seconds / self._frame_seconds)
