"""Runs Parakeet on a window, and again on each stretch that it got wrong in one of its usual ways.

- Where voices or recordings change, it often passes over whole sentences. The fault lies in the
  encoder's frames, so no search can mend it. It recognises the same speech by itself.
- In noise it sometimes writes a few unsure words, which it drops when silence is put around them.
- It takes a short stretch for another language. A primer holds it to the right one.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from tfasr.audio.analysis import Analysis
from tfasr.audio.planning import Window, quietest_frame
from tfasr.decoding.languages import is_in_another_language, likeliest_language
from tfasr.decoding.pieces import Piece, PieceWord, TransducerPiece
from tfasr.families.parakeet.languages import PRIMER_TEXTS, primer_samples, primer_tokens
from tfasr.families.window_rules import WindowNetwork

_SILENCE_SECONDS = 0.24  # On each side of a stretch that is run by itself.
# Speech has been passed over where there is no word for so long, but so much of vowels.
_LEAST_GAP_SECONDS = 0.8
_LEAST_VOWEL_SECONDS = 0.3
_LEAST_WORTH = 1.5  # What is found there must be worth this much, or it may be invented.
_MOST_ROUNDS = 3
_LEAST_SECONDS_TO_HALVE = 2.4
_MOST_REPEATS_OF_A_WINDOW = 2  # This bounds the cost of music and other voiced sound.
# So few words, with a mean confidence below this, may be invented.
_MOST_INVENTED_WORDS = 12
_UNSURE_CONFIDENCE = 0.7
_SILENT_BELOW_PEAK_DB = 25.0
_SURE_CONFIDENCE = 0.7
_MOST_VOWEL_SECONDS_TO_PRIME = 2.0  # More speech shows its language by itself.


def run_window(network: WindowNetwork, window: Window) -> list[Piece]:
    """Returns the pieces of a window, whose positions count its frames."""
    return list(_WindowRuns(network, window).pieces())


class _WindowRuns:
    """The runs of the network for one window. A span is a range of the window's frames."""

    def __init__(self, network: WindowNetwork, window: Window) -> None:
        self._network = network
        self._samples = window.signal
        self._rate, self._hop = network.model.inputs.rate, network.model.inputs.hop
        self._whole = range(len(window.positions))
        self._kept = self._whole[window.kept]
        self._frames_left = _MOST_REPEATS_OF_A_WINDOW * len(self._whole)

    def pieces(self) -> list[TransducerPiece]:
        whole = self._whole
        first = self._run(self._samples, whole, 0)
        if self._needs_primer(first, whole):
            first = self._better_of(first, self._primed(whole))
        words = first.words
        if 0 < len(words) <= _MOST_INVENTED_WORDS and _confidence(words) < _UNSURE_CONFIDENCE:
            if not self._vowel_seconds(whole):
                return [first.before(0)]
            again = self._between_silences(whole)
            if not (again.words or first.begins_sentence):
                return [again]
        if not words and self._vowel_seconds(whole):  # A word that is cut tightly needs silence.
            again = self._between_silences(whole)
            first = again if _worth([again]) > 0 else first
        pieces = self._with_gaps_filled(first, _MOST_ROUNDS)
        return [part for piece in pieces for part in self._in_named_language(piece)]

    def _with_gaps_filled(self, piece: TransducerPiece, rounds: int) -> list[TransducerPiece]:
        pieces, rest = [], piece
        for gap in self._gaps(piece) if rounds else ():
            found = self._recognized_alone(gap, piece, rounds - 1)
            if _worth(found) > _LEAST_WORTH:
                pieces += [rest.before(gap.start), *found]
                rest = rest.after(gap.stop)
        return [*pieces, rest]

    def _gaps(self, piece: TransducerPiece) -> Iterator[range]:
        """Yields each span that has vowels but no word, from pause to pause."""
        if not len(piece):
            return
        positions = np.append(piece.positions, piece.positions[-1] + 1).tolist()
        edges = [0, *itertools.chain.from_iterable((w.start, w.end) for w in piece.words), -1]
        margin = self._frames(_SILENCE_SECONDS)
        for left, right in zip(edges[::2], edges[1::2], strict=True):
            start, end = positions[left], positions[right]
            is_kept = start < self._kept.stop and end > self._kept.start
            if not is_kept or end - start < self._frames(_LEAST_GAP_SECONDS):
                continue
            # A word's last token may come before its sound is over.
            if self._vowel_seconds(range(start + margin * (left > 0), end)) >= _LEAST_VOWEL_SECONDS:
                start = self._quietest(start, start + 2 * margin) if left else start
                yield range(start, self._quietest(end - 2 * margin, end) if right >= 0 else end)

    def _recognized_alone(
        self, gap: range, piece: TransducerPiece, rounds: int
    ) -> list[TransducerPiece]:
        """Runs a gap of `piece` by itself or, if that would repeat the run, in two halves."""
        spans = [gap]
        if not piece.words:
            if len(gap) < self._frames(_LEAST_SECONDS_TO_HALVE):
                return []
            middle = self._quietest(gap.start + len(gap) // 4, gap.stop - len(gap) // 4)
            spans = [range(gap.start, middle), range(middle, gap.stop)]
        self._frames_left -= len(gap)
        if self._frames_left < 0:
            return []
        runs = map(self._between_silences, spans)
        return [piece for run in runs for piece in self._with_gaps_filled(run, rounds)]

    def _in_named_language(self, piece: TransducerPiece) -> list[TransducerPiece]:
        """Runs each sentence that is clearly in another language again, after the primer."""
        language, rest = self._network.language, piece
        pieces: list[TransducerPiece] = []
        if not language or piece.begins_sentence:
            return [piece]
        margin = self._frames(_SILENCE_SECONDS)
        for words in piece.sentences():
            if is_in_another_language(" ".join(word.text for word in words), language):
                start, last = piece.positions[[words[0].start, words[-1].end - 1]].tolist()
                earlier, later = rest.before(start), rest.after(last + 1)
                span = range(max(start - margin, 0), min(last + 1, self._whole.stop))
                if (again := self._primed(span)).words:
                    pieces, rest = [*pieces, earlier, again], later
        return [*pieces, rest]

    def _needs_primer(self, piece: TransducerPiece, span: range) -> bool:
        """Whether a language is named, and a short stretch has not surely come out in it."""
        if not self._network.language or self._kept.start:  # Context does the same.
            return False
        if self._is_in_named_language(piece) and _least_confidence(piece.words) > _SURE_CONFIDENCE:
            return False
        return 0 < self._vowel_seconds(span) <= _MOST_VOWEL_SECONDS_TO_PRIME

    def _better_of(self, plain: TransducerPiece, primed: TransducerPiece) -> TransducerPiece:
        # After the primer, the model may finish the primer's sentence with words of its own.
        has_same_length = 0 < len(primed.words) <= len(plain.words) + 1
        if has_same_length and not self._is_in_named_language(plain):
            return primed
        return primed if _worth([primed]) > _worth([plain]) else plain

    def _is_in_named_language(self, piece: TransducerPiece) -> bool:
        """A word or two may belong to several languages, and so never count."""
        text = " ".join(word.text for word in piece.words)
        is_likeliest = likeliest_language(text, PRIMER_TEXTS) == self._network.language
        return len(piece.words) > 2 and is_likeliest

    def _primed(self, span: range) -> TransducerPiece:
        language, model = self._network.language, self._network.model
        assert language
        samples, primer = self._samples_of(span), primer_samples(language, self._rate)
        primer = primer * (self._peak_level(samples) / self._peak_level(primer))
        skipped = -(-len(primer) // self._hop) + 2
        primer = np.pad(primer, (0, skipped * self._hop - len(primer)))
        history = primer_tokens(language, model.heads[model.main_head].units)
        piece = self._run(np.concatenate([primer, samples]), span, 0, skipped, history)
        return replace(piece, begins_sentence=True)

    def _between_silences(self, span: range) -> TransducerPiece:
        silence = self._frames(_SILENCE_SECONDS)
        return self._run(np.pad(self._samples_of(span), silence * self._hop), span, silence)

    def _run(
        self,
        samples: np.ndarray,
        span: range,
        padding: int,
        skipped: int = 0,
        history: tuple[int, ...] = (),
    ) -> TransducerPiece:
        """Runs `samples`: `skipped` frames to throw away, `padding` frames, and then the span."""
        outputs = {name: f[skipped:] for name, f in self._network.encode(samples).items()}
        frames = np.arange(len(outputs[self._network.model.main_head]))
        positions = np.clip(span.start - padding + frames, span.start, span.stop - 1)
        piece = self._network.piece(outputs, positions, history)
        assert isinstance(piece, TransducerPiece)
        return self._without_words_after_the_sound(piece, span)

    def _without_words_after_the_sound(
        self, piece: TransducerPiece, span: range
    ) -> TransducerPiece:
        """The model may go on with a list, such as of digits, in the silence after it."""
        if not piece.words:
            return piece
        analysis = Analysis(self._samples_of(span), self._rate)
        is_loud = analysis.levels_db > analysis.levels_db.max() - _SILENT_BELOW_PEAK_DB
        sound = np.flatnonzero(analysis.in_frames(analysis.is_sound | is_loud, self._hop) >= 0.5)
        end = span.start + int(sound.max(initial=0)) + 1
        return piece.before(end) if piece.positions[piece.words[-1].start] >= end else piece

    def _vowel_seconds(self, span: range) -> float:
        if not span:
            return 0.0
        # The analysis needs the sound around a syllable, to see that it stands out.
        around = range(max(span.start - self._frames(0.5), 0), span.stop + self._frames(0.5))
        analysis = Analysis(self._samples_of(around), self._rate)
        shares = analysis.in_frames(analysis.is_vowel, self._hop)[span.start - around.start :]
        return float(shares[: len(span)].sum()) * self._hop / self._rate

    def _quietest(self, start: int, end: int) -> int:
        frames = self._samples_of(range(start, end))
        frames = frames[: len(frames) // self._hop * self._hop].reshape(-1, self._hop)
        return start + quietest_frame(frames, self._rate / self._hop)

    def _peak_level(self, samples: np.ndarray) -> float:
        """The standard deviation of the loudest frame."""
        frames = np.pad(samples, (0, -len(samples) % self._hop)).reshape(-1, self._hop)
        return float(frames.std(axis=1).max())

    def _samples_of(self, span: range) -> np.ndarray:
        return self._samples[span.start * self._hop : span.stop * self._hop]

    def _frames(self, seconds: float) -> int:
        return round(seconds * self._rate / self._hop)


def _confidence(words: list[PieceWord]) -> float:
    return float(np.mean([word.confidence for word in words]))


def _least_confidence(words: list[PieceWord]) -> float:
    return min(word.confidence for word in words)


def _worth(pieces: Iterable[TransducerPiece]) -> float:
    """The words that are expected to be right, less those that are expected to be wrong."""
    return sum(2 * word.confidence - 1 for piece in pieces for word in piece.words)
