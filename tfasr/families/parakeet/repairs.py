"""Runs Parakeet on a window, and again on each stretch that it got wrong in one of its usual ways.

- Where voices or recordings change, it often passes over whole sentences. The fault lies in the
  encoder's frames, so no search can mend it. It recognises the same speech by itself.
- Beside another language, it may turn a sentence into unsure nonsense.
- It may go on with a list in the silence after it.
- In noise it sometimes writes a few unsure words, which it drops when silence is put around them.
- It takes a short stretch for another language. A primer holds it to the right one.
"""

import functools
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
        if self._needs_primer(first):
            first = self._better_of(first, self._primed(whole))
        words = first.words
        if 0 < len(words) <= _MOST_INVENTED_WORDS and _confidence(words) < _UNSURE_CONFIDENCE:
            if not self._may_be_speech():
                return [first.before(0)]
            again = self._between_silences(whole)
            if not (again.words or first.begins_sentence):
                return [again]
        if not words and self._may_be_speech():  # A word that is cut tightly needs silence.
            again = self._between_silences(whole)
            first = again if _worth([again]) > 0 else first
        pieces = self._with_gaps_filled(first, _MOST_ROUNDS)
        return [part for piece in pieces for part in self._with_sentences_redone(piece)]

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
        positions = np.append(piece.positions, piece.positions[-1:] + 1).tolist()
        edges = [0, *itertools.chain.from_iterable((w.start, w.end) for w in piece.words), -1]
        for count in range(len(piece.words) + 1 if positions else 0):
            start, end = positions[edges[2 * count]], positions[edges[2 * count + 1]]
            # A word's last token may come before its sound is over.
            unwritten = range(start + self._frames(_SILENCE_SECONDS) * (count > 0), end)
            is_long = end - start >= self._frames(_LEAST_GAP_SECONDS)
            is_wanted = is_long and self._is_kept(unwritten)
            if is_wanted and self._vowel_seconds(unwritten) >= _LEAST_VOWEL_SECONDS:
                yield self._span_between_words(piece, count, count)

    def _span_between_words(self, piece: TransducerPiece, first: int, end: int) -> range:
        """Returns the span from the pause after word `first - 1` to that before word `end`."""
        words, positions = piece.words, piece.positions.tolist()
        reach = 2 * self._frames(_SILENCE_SECONDS)
        start, stop = positions[0], positions[-1] + 1
        if first:
            start = positions[words[first - 1].end - 1]
            latest = positions[words[first].start] if first < len(words) else stop - 1
            start = self._quietest(start, min(start + reach, latest))
        if end < len(words):
            stop = positions[words[end].start]
            earliest = positions[words[end - 1].end - 1] if end > first else start
            stop = self._quietest(max(stop - reach, earliest), stop)
        return range(start, max(stop, start + 1))

    def _is_kept(self, span: range) -> bool:
        return span.start < self._kept.stop and span.stop > self._kept.start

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

    def _with_sentences_redone(self, piece: TransducerPiece) -> list[TransducerPiece]:
        """Replaces each sentence for which a run of its own gives a better one."""
        pieces: list[TransducerPiece] = []
        rest, count = piece, 0
        for words in [] if piece.begins_sentence else piece.sentences():
            span = self._span_between_words(piece, count, count + len(words))
            count += len(words)
            if self._is_kept(span) and (better := self._better_sentence(words, span)):
                pieces += [rest.before(span.start), better]
                rest = rest.after(span.stop)
        return [*pieces, rest]

    def _better_sentence(self, words: list[PieceWord], span: range) -> TransducerPiece | None:
        language = self._network.language
        if language and is_in_another_language(" ".join(word.text for word in words), language):
            again = self._primed(span)
            return again if _worth([again]) > 0 else None
        # Beside speech in another language, a sentence may come out as unsure nonsense.
        if _confidence(words) >= _UNSURE_CONFIDENCE or not self._has_speech_outside(span):
            return None
        self._frames_left -= len(span)
        if self._frames_left < 0:
            return None
        again = self._between_silences(span)
        least = max(sum(map(_worth_of_word, words)) + _LEAST_WORTH, 0)
        return again if _worth([again]) > least else None

    def _has_speech_outside(self, span: range) -> bool:
        return self._vowel_seconds(self._whole) - self._vowel_seconds(span) > _LEAST_VOWEL_SECONDS

    def _needs_primer(self, piece: TransducerPiece) -> bool:
        """Whether a language is named, and a short stretch has not surely come out in it."""
        if not self._network.language or self._kept.start:  # Context does the same.
            return False
        if self._is_in_named_language(piece) and _least_confidence(piece.words) > _SURE_CONFIDENCE:
            return False
        return (
            self._may_be_speech()
            and self._vowel_seconds(self._whole) <= _MOST_VOWEL_SECONDS_TO_PRIME
        )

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
        analysis, own = self._analysis, slice(span.start, span.stop)
        levels_db = analysis.in_frames(analysis.levels_db, self._hop)[own]
        is_sound = analysis.in_frames(analysis.is_sound, self._hop)[own] >= 0.5
        sound = np.flatnonzero(is_sound | (levels_db > levels_db.max() - _SILENT_BELOW_PEAK_DB))
        end, last = span.start + int(sound[-1]) + 1, piece.words[-1]
        start, middle = piece.positions[[last.start, (last.start + last.end - 1) // 2]].tolist()
        is_unsure = last.confidence < _UNSURE_CONFIDENCE
        return piece.before(min(start, end)) if (middle if is_unsure else start) >= end else piece

    def _may_be_speech(self) -> bool:
        """False without a voice, unless the window is too short to show that one stands out."""
        if len(self._whole) < self._frames(_LEAST_GAP_SECONDS):
            return bool(self._analysis.is_sound.any())
        return bool(self._analysis.is_voiced.any())

    def _vowel_seconds(self, span: range) -> float:
        return float(self._vowel_shares[span.start : span.stop].sum()) * self._hop / self._rate

    @functools.cached_property
    def _analysis(self) -> Analysis:
        return Analysis(self._samples, self._rate)

    @functools.cached_property
    def _vowel_shares(self) -> np.ndarray:
        """The share of each frame that is a vowel."""
        return self._analysis.in_frames(self._analysis.is_vowel, self._hop)

    def _quietest(self, first: int, last: int) -> int:
        """Returns the quietest frame from `first` to `last`, or `first` if there is none."""
        samples = self._samples_of(range(first, last + 1))
        frames = samples[: len(samples) // self._hop * self._hop].reshape(-1, self._hop)
        return first + (quietest_frame(frames, self._rate / self._hop) if len(frames) else 0)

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
    return sum(_worth_of_word(word) for piece in pieces for word in piece.words)


def _worth_of_word(word: PieceWord) -> float:
    return 2 * word.confidence - 1
