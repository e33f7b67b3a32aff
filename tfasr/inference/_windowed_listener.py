"""Live recognition with a model that looks ahead."""

import numpy as np

from tfasr.audio.analysis import Analysis, runs_of
from tfasr.audio.planning import Window, quietest_frame
from tfasr.decoding.endpoints import Rule, at_each_pause, shortest_pause
from tfasr.decoding.pieces import Piece, continuation
from tfasr.formats.transcripts.results import Transcript, joined
from tfasr.inference._listener import Labelling, Listener
from tfasr.inference.grammar_searcher import OPEN_PHRASE_FACTOR
from tfasr.inference.network import Network, checked_samples
from tfasr.inference.running_search import AnySearcher, running_search
from tfasr.inference.searcher import Detail

# A short utterance is usually a turn or a command. Longer speech also has longer pauses.
_USUAL_ENDINGS = Rule((4.2, 5.0, 12.0, 30.0, 120.0), (0.7, 1.1, 1.1, 0.25, 0.0))

_STEP_SECONDS = 0.08  # How often the listener decides whether to run the network.
_LOOKAHEAD_SECONDS = 2.0  # A word is committed once there is so much audio after it.
_COMMIT_SECONDS = 2.4  # So much is committed at a time.
_PARTIAL_CONTEXT_SECONDS = 1.2  # A partial result runs only this and the lookahead again.
_FRESH_SECONDS = 0.4  # A run serves for partial results so long.
# So much loud sound without a word may be speech that the model has passed over. Later windows get
# so long to recognise it.
_UNWRITTEN_SECONDS = 0.6
_LONGEST_WAIT_SECONDS = 5.0
_MARGIN_SECONDS = 0.4  # How far a cut or the end of a word may move to a quiet place.
# Sound within so many dB of a window's peak may be speech, and may be the end of a word.
_SPEECH_RANGE_DB = 12.0
_WORD_END_RANGE_DB = 20.0
_SURE_CONFIDENCE = 0.6


class WindowedListener(Listener):
    """Runs the network on a window of the latest audio, whose length is bounded.

    Every few seconds, the words with enough audio after them are committed, and the window moves
    on. An utterance ends when the model has written no word for a while. While the audio is as loud
    as the speech, the network is spared the runs that would look for an ending.

    Positions and lengths count the network's frames.
    """

    def __init__(
        self,
        network: Network,
        searcher: AnySearcher,
        detail: Detail,
        label: Labelling,
        end_silence: float | None,
    ) -> None:
        self._network = network
        self._searcher = searcher
        self._nbest = detail.nbest
        self._label = label
        self._rule = at_each_pause(end_silence) if end_silence else _USUAL_ENDINGS
        self._hop, self._frame_seconds = network.model.inputs.hop, network.model.frame_seconds
        self._search = running_search(searcher, detail)

        self._samples = np.zeros(0, np.float32)
        self._first = 0  # The position of the first sample that is still held.
        self._now = 0  # How far the listener has decided.
        self._next_ending = 0  # No utterance can end before this position.
        self._speech_peak_db = -np.inf  # Of the last utterance that the model was sure of.

        self._committed_until = 0
        self._last_cut = 0  # Up to here, words have had one chance to be committed.
        self._last_committed: Piece | None = None
        self._parts: list[Transcript] = []  # The finished searches of the utterance.
        self._speech: tuple[int, int] | None = None  # Where its committed words begin and end.
        self._tentative: list[Piece] = []  # What follows them, for partial results alone.
        self._tentative_until = 0

    def accept(self, samples: np.ndarray) -> list[Transcript]:
        self._samples = np.concatenate([self._samples, checked_samples(samples)])
        step, results = max(self._frames(_STEP_SECONDS), 1), []
        while (self._now + step - self._first) * self._hop <= len(self._samples):
            self._now += step
            if self._is_commit_due() or self._may_have_ended():
                results += self._run()
        return results

    def partial(self) -> str:
        if self._now - self._tentative_until > self._frames(_FRESH_SECONDS):
            cut = min(self._now - self._frames(_LOOKAHEAD_SECONDS), self._tentative_until)
            kept = continuation(self._tentative, None, cut)
            first = self._quietest_before(cut - self._frames(_PARTIAL_CONTEXT_SECONDS))
            previous = kept[-1] if kept else self._last_committed
            self._tentative = kept + self._pieces(first, self._now, previous)
            self._tentative_until = self._now
        return self._joined(self._search.partial(self._tentative))

    def committed(self) -> str:
        return self._joined(self._search.settled())

    def finish(self) -> list[Transcript]:
        self._now = self._first + -(-len(self._samples) // self._hop)
        self._commit(self._pieces(self._first, self._now, self._last_committed), None)
        self._begin_at(self._now)
        return self._end_utterance()

    def _is_commit_due(self) -> bool:
        return self._now - self._last_cut >= self._frames(_LOOKAHEAD_SECONDS + _COMMIT_SECONDS)

    def _may_have_ended(self) -> bool:
        if self._now < self._next_ending:
            return False
        is_loud = self._loud_frames(_SPEECH_RANGE_DB)
        return not is_loud[-self._frames(self._rule.pause_seconds[0]) :].any()

    def _run(self) -> list[Transcript]:
        """Runs the whole window, and ends the utterance or commits words if it is time to."""
        now, margin = self._now, self._frames(_MARGIN_SECONDS)
        pieces = self._pieces(self._first, now, self._last_committed)
        self._tentative, self._tentative_until = pieces, now
        self._next_ending = now + self._frames(self._rule.pause_seconds[0])
        speech = self._speech_with(pieces)
        if not (speech or pieces):
            self._begin_at(max(now - margin, self._first))
            return []
        needed = None
        if speech:
            end = self._end_of_speech(speech[1])
            needed = shortest_pause(self._rule, (end - speech[0]) * self._frame_seconds)
            if self._search.is_inside_phrase(pieces):
                needed *= OPEN_PHRASE_FACTOR
            self._next_ending = end + max(self._frames(needed), 1)
            if now >= self._next_ending:
                return self._end_at_pause(pieces, speech[0], min(max(end, speech[1]), now))
        if not self._is_commit_due():
            return []
        cut = self._quietest_before(now - self._frames(_LOOKAHEAD_SECONDS))
        unwritten, self._last_cut = self._unwritten_speech(pieces, cut), cut
        cut = cut if unwritten is None else unwritten
        self._commit(pieces, cut)
        self._tentative = continuation(pieces, self._last_committed, None)
        context = self._frames(self._network.rules.live_context_seconds)
        self._drop_before(self._quietest_before(cut - context))
        # Speech without any pause is divided where it has been committed.
        return self._end_utterance() if needed is not None and needed < _STEP_SECONDS else []

    def _end_at_pause(self, pieces: list[Piece], start: int, end: int) -> list[Transcript]:
        """Ends the utterance whose words lie between two positions, unless it was only noise.

        A window without speech is normalised as if its noise were as loud as speech, and the model
        may write an unsure word for that. The utterances before show how loud speech really is.
        """
        peak_db = float(self._levels_db()[max(start - self._first, 0) :].max())
        is_faint = not self._speech and peak_db < self._speech_peak_db - _SPEECH_RANGE_DB
        self._commit(pieces, None)
        self._begin_at(max(self._now - self._frames(_MARGIN_SECONDS), end, self._first))
        results = self._end_utterance()
        confidences = [word.confidence for result in results for word in result.words]
        if confidences and np.mean(confidences) >= _SURE_CONFIDENCE:
            self._speech_peak_db = peak_db
            return results
        return [] if is_faint else results

    def _pieces(self, first: int, end: int, previous: Piece | None) -> list[Piece]:
        """Runs the window between two positions, and returns the pieces after `previous`."""
        samples = self._samples_between(first, end)
        if not (self._speech or Analysis(samples, self._network.model.inputs.rate).is_sound.any()):
            return []
        lead = 0 if previous is None else max(int(previous.positions[-1]) - first, 0)
        window = Window(samples, np.arange(first, end), slice(lead, None))
        return continuation(self._network.run_window(window), previous, None)

    def _speech_with(self, pieces: list[Piece]) -> tuple[int, int] | None:
        """Returns where the utterance's words begin and end, with those of these pieces."""
        edges = list(self._speech or ())
        for piece in pieces:
            spoken = piece.positions[self._network.head().speech_frames(piece)].tolist()
            edges += [spoken[0], spoken[-1] + 1] if spoken else []
        return (min(edges), max(edges)) if edges else None

    def _end_of_speech(self, last_word_end: int) -> int:
        """A model's times are rough, and it may not have written the word that is being spoken."""
        margin, wait = self._frames(_MARGIN_SECONDS), self._frames(_LONGEST_WAIT_SECONDS)
        ends = self._first + 1 + np.arange(self._now - self._first)
        in_word = ends[self._loud_frames(_WORD_END_RANGE_DB) & (ends <= last_word_end)]
        after = ends[self._loud_frames(_SPEECH_RANGE_DB) & (ends <= last_word_end + wait)]
        return int(max([last_word_end - margin, *in_word[-1:], *after[-1:]]))

    def _unwritten_speech(self, pieces: list[Piece], end: int) -> int | None:
        """Returns where loud sound without a word begins, if it may yet get one."""
        has_word = np.zeros(self._now - self._first, bool)
        for piece in pieces:
            has_word[piece.positions[self._network.head().speech_frames(piece)] - self._first] = (
                True
            )
        is_loud = self._loud_frames(_SPEECH_RANGE_DB)
        first = max(self._committed_until, end - self._frames(_LONGEST_WAIT_SECONDS)) - self._first
        for start, stop in runs_of(~has_word):
            start = max(start, first)
            is_long = is_loud[start:stop].sum() >= self._frames(_UNWRITTEN_SECONDS)
            if is_long and self._first + start < end:
                return self._first + start
        return None

    def _loud_frames(self, range_db: float) -> np.ndarray:
        """Returns whether each frame of the window is near its peak, and far above its floor."""
        levels_db = self._levels_db()
        return levels_db > max(levels_db.max() - range_db, levels_db.min() + _SPEECH_RANGE_DB)

    def _levels_db(self) -> np.ndarray:
        frames = self._samples_between(self._first, self._now).reshape(-1, self._hop)
        return np.asarray(10 * np.log10(frames.var(axis=1) + 1e-12))

    def _commit(self, pieces: list[Piece], end: int | None) -> None:
        committed = continuation(pieces, None, end)
        self._speech = self._speech_with(committed)
        self._committed_until = self._now if end is None else end
        for piece in committed:
            self._parts += self._search.advance(piece)
            self._last_committed = piece

    def _end_utterance(self) -> list[Transcript]:
        parts, self._parts, self._speech = self._parts + self._search.finish(), [], None
        return [self._label(joined(parts, self._searcher.space, self._nbest))] if parts else []

    def _begin_at(self, position: int) -> None:
        """Begins a window without context."""
        self._drop_before(position)
        self._committed_until = self._last_cut = position
        self._last_committed = None
        self._tentative, self._tentative_until = [], self._now
        self._next_ending = self._now + self._frames(self._rule.pause_seconds[0])

    def _joined(self, *later_texts: str) -> str:
        texts = *(part.text for part in self._parts), *later_texts
        return self._searcher.space.join(filter(None, texts))

    def _drop_before(self, position: int) -> None:
        self._samples = self._samples[(position - self._first) * self._hop :]
        self._first = position

    def _quietest_before(self, position: int) -> int:
        start = position - self._frames(_MARGIN_SECONDS)
        if start <= self._first:
            return self._first
        frames = self._samples_between(start, position + 1).reshape(-1, self._hop)
        return start + quietest_frame(frames, 1 / self._frame_seconds)

    def _samples_between(self, start: int, end: int) -> np.ndarray:
        return self._samples[(start - self._first) * self._hop : (end - self._first) * self._hop]

    def _frames(self, seconds: float) -> int:
        return round(seconds / self._frame_seconds)
