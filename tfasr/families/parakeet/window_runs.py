"""The ways to run Parakeet on a part of a window, and what the window's sound says of that part."""

import functools
from dataclasses import replace

import numpy as np

from tfasr.audio.analysis import Analysis
from tfasr.audio.planning import quietest_frame
from tfasr.decoding.pieces import TransducerPiece
from tfasr.families.parakeet.languages import primer_samples, primer_tokens
from tfasr.families.window_rules import WindowNetwork

SURE_CONFIDENCE = 0.7
SILENCE_SECONDS = 0.24  # On each side of a span that is run by itself.

_CERTAIN_CONFIDENCE = 0.95
_SILENT_BELOW_PEAK_DB = 25.0
_LEAST_SECONDS_TO_SHOW_A_VOICE = 0.8


class WindowRuns:
    """Runs spans of one window. A span is a range of its frames, and so are a piece's positions.

    Attributes:
        whole: The span of all frames.
    """

    def __init__(self, network: WindowNetwork, samples: np.ndarray) -> None:
        self._network = network
        self._samples = samples
        self._rate, self._hop = network.model.inputs.rate, network.model.inputs.hop
        self.whole = range(-(-len(samples) // self._hop))

    def plain(self) -> TransducerPiece:
        """Runs the window as it is."""
        return self._run(self._samples, self.whole)

    def between_silences(self, span: range) -> TransducerPiece:
        """Runs a span by itself."""
        silence = self.frames(SILENCE_SECONDS)
        return self._run(np.pad(self._samples_of(span), silence * self._hop), span, padding=silence)

    def primed(self, span: range, language: str) -> TransducerPiece:
        """Runs a span after a language's primer, which is made as loud as the span."""
        samples, primer = self._samples_of(span), primer_samples(language, self._rate)
        primer = primer * (self._peak_level(samples) / self._peak_level(primer))
        skipped = -(-len(primer) // self._hop) + 2  # A short pause follows the primer.
        primer = np.pad(primer, (0, skipped * self._hop - len(primer)))
        model = self._network.model
        history = primer_tokens(language, model.heads[model.main_head].units)
        piece = self._run(np.concatenate([primer, samples]), span, skipped=skipped, history=history)
        return replace(piece, begins_sentence=True)

    def may_be_speech(self) -> bool:
        """False without a voice, unless the window is too short to show that one stands out."""
        if len(self.whole) < self.frames(_LEAST_SECONDS_TO_SHOW_A_VOICE):
            return bool(self._analysis.is_sound.any())
        return bool(self._analysis.is_voiced.any())

    def vowel_seconds(self, span: range) -> float:
        """Returns how long the vowels in a span last."""
        shares = self._analysis.in_frames(self._analysis.is_vowel, self._hop)
        return float(shares[span.start : span.stop].sum()) * self._hop / self._rate

    def quietest(self, first: int, last: int) -> int:
        """Returns the quietest frame from `first` to `last`, or `first` if there is none."""
        samples = self._samples_of(range(first, last + 1))
        frames = samples[: len(samples) // self._hop * self._hop].reshape(-1, self._hop)
        return first + (quietest_frame(frames, self._rate / self._hop) if len(frames) else 0)

    def frames(self, seconds: float) -> int:
        """Returns the number of frames in so many seconds."""
        return round(seconds * self._rate / self._hop)

    def _run(
        self,
        samples: np.ndarray,
        span: range,
        *,
        skipped: int = 0,
        padding: int = 0,
        history: tuple[int, ...] = (),
    ) -> TransducerPiece:
        """Runs `samples`: `skipped` frames to throw away, `padding` frames, and then the span."""
        outputs = {name: f[skipped:] for name, f in self._network.encode(samples).items()}
        frames = np.arange(len(outputs[self._network.model.main_head]))
        positions = np.clip(span.start - padding + frames, span.start, span.stop - 1)
        piece = self._network.piece(outputs, positions, history)
        assert isinstance(piece, TransducerPiece)
        return self._without_word_after_sound(piece, span) if piece.words else piece

    def _without_word_after_sound(self, piece: TransducerPiece, span: range) -> TransducerPiece:
        """The model may go on with a list, such as of digits, in the silence after it."""
        if piece.words[-1].confidence >= _CERTAIN_CONFIDENCE:  # It is only written late.
            return piece
        analysis, own = self._analysis, slice(span.start, span.stop)
        levels_db = analysis.in_frames(analysis.levels_db, self._hop)[own]
        is_sound = analysis.in_frames(analysis.is_sound, self._hop)[own] >= 0.5
        sound = np.flatnonzero(is_sound | (levels_db > levels_db.max() - _SILENT_BELOW_PEAK_DB))
        end, last = span.start + int(sound[-1]) + 1, piece.words[-1]
        start, middle = piece.positions[[last.start, (last.start + last.end - 1) // 2]].tolist()
        is_after = (start if last.confidence >= SURE_CONFIDENCE else middle) >= end
        return piece.before(min(start, end)) if is_after else piece

    @functools.cached_property
    def _analysis(self) -> Analysis:
        return Analysis(self._samples, self._rate)

    def _peak_level(self, samples: np.ndarray) -> float:
        """Returns the standard deviation of the loudest frame."""
        frames = np.pad(samples, (0, -len(samples) % self._hop)).reshape(-1, self._hop)
        return float(frames.std(axis=1).max())

    def _samples_of(self, span: range) -> np.ndarray:
        return self._samples[span.start * self._hop : span.stop * self._hop]
