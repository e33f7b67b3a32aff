"""What the searches under a grammar share, whatever the kind of head.

The head's own best path, which knows no grammar, is the guide. A path through the grammar is scored
against it: the path loses what it is less likely than the guide, and gets an allowance for each
letter that both write. Its strain is the running sum of the two, which never falls below zero (the
CUSUM test of Page, 1954). A path with too much strain is dropped. So one stretch that does not fit
rejects a long utterance as surely as a short one.

Inside `[unk]` a path follows the guide, and neither loses nor gains. So a keyword is found where it
loses less than its allowance.
"""

import abc
import copy
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from tfasr.decoding.grammars.spelling import Place, SpelledGrammar
from tfasr.decoding.grammars.word_automaton import State
from tfasr.formats.jsgf import UNKNOWN

_PAUSE_SECONDS = 0.8  # After so long without a word, a new phrase may begin.
_REJECTION_COST = 1000.0  # Any path that is not dropped wins over a rejection.
_UNREAD_NUMERAL_HANDICAP = 3.0  # The grammar has not yet checked the digits of such a path.
_BEAM_BEYOND_STRAIN = 10.0  # Inside a word, a path has not yet had its allowance.
_CLEAR_LEAD = 1.0
_MOST_LETTERS_AHEAD = 4  # A path may write the start of a word just before the guide does.


class Tolerance(NamedTuple):
    """How far a path may stray from the guide, in natural logs.

    Attributes:
        strain: The most that a path may have at the end of one of the guide's words.
        allowance: For each letter or phone that both write.
        omission_cost: For each letter or phone that only the guide writes.
    """

    strain: float
    allowance: float
    omission_cost: float


class FoundWord(NamedTuple):
    """The last word of a path, which shares its earlier ones with other paths.

    Attributes:
        start, end: Its first frame in the recording, and the frame after its last.
        loss: The negative log probability of its classes.
        key: A hash of all words so far.
    """

    previous: "FoundWord | None"
    word: str
    start: int
    end: int
    loss: float
    key: int


class Ending(NamedTuple):
    """The words of a path that stands between words, and its score."""

    last: FoundWord | None
    score: float

    def words(self) -> list[FoundWord]:
        """Returns all of them, in order."""
        words, last = [], self.last
        while last:
            words.append(last)
            last = last.previous
        return words[::-1]

    def with_unknown(self, start: int, end: int) -> "Ending":
        """Returns this ending with other speech after it. Neighbouring stretches count as one."""
        last = self.last
        if last and last.word == UNKNOWN:
            return Ending(last._replace(end=end), self.score)
        return Ending(_appended(last, UNKNOWN, start, end, 0.0), self.score)


@dataclass(slots=True)
class Path:
    """A way through the grammar.

    Attributes:
        context: What the head's next scores depend on.
        written: Its letters that have not yet been set against the guide's.
        owed: The letters of the guide's latest word.
        word_start: The first frame of its unfinished word, if it has one.
        word_loss: The negative log probability of that word's classes.
    """

    place: Place
    context: Any
    last: FoundWord | None
    score: float
    strain: float = 0.0
    written: float = 0.0
    owed: float = 0.0
    word_start: int | None = None
    word_loss: float = 0.0

    def after(self, loss: float) -> "Path":
        """Returns a copy that has lost so much more."""
        return Path(
            self.place,
            self.context,
            self.last,
            self.score - loss,
            self.strain + loss,
            self.written,
            self.owed,
            self.word_start,
            self.word_loss,
        )


Paths = dict[Any, Path]  # By what two paths must share to be merged.


class GrammarSearch(abc.ABC):
    """Searches one utterance after another. Each may hold several phrases, with pauses between.

    Args:
        tolerance: A factor for the strain and the allowance of `usual_tolerance`.
        nbest: If it is over 1, paths with different words are kept apart.

    Attributes:
        speech: The frames of the recording in which the guide's words begin and end, if any.
    """

    usual_tolerance: ClassVar[Tolerance]

    def __init__(
        self, grammar: SpelledGrammar, tolerance: float, frame_seconds: float, nbest: int
    ) -> None:
        self.speech: tuple[int, int] | None = None
        self._grammar = grammar
        strain, allowance, omission_cost = self.usual_tolerance
        self._tolerance = Tolerance(tolerance * strain, tolerance * allowance, omission_cost)
        self._beam = self._tolerance.strain + _BEAM_BEYOND_STRAIN
        self._pause_frames = round(_PAUSE_SECONDS / frame_seconds)
        self._nbest = nbest
        self._waiting: dict[int, Paths] = {}  # By the frame of the search that they take next.
        self._in_unknown: dict[State, Ending] = {}
        self._before_pause = Ending(None, 0.0)
        self._phrase_start: int | None = None  # Where the guide's speech since the pause begins.
        self._guide_after_space = True

    @abc.abstractmethod
    def advance(
        self, frames: np.ndarray, positions: np.ndarray, history: tuple[int, ...] | None
    ) -> None:
        """Takes a head's next frames. The other arguments are as in a `Piece`."""

    @abc.abstractmethod
    def _begin_phrase(self) -> None:
        """Adds `_first_path` at the guide's next frame."""

    def fork(self) -> Self:
        """Returns a search that goes on from here, and leaves this one as it is."""
        other = copy.copy(self)
        other._waiting = {
            frame: {key: path.after(0.0) for key, path in paths.items()}
            for frame, paths in self._waiting.items()
        }
        other._in_unknown = dict(self._in_unknown)
        return other

    def endings(self) -> list[Ending]:
        """Returns the results if the utterance ends here, the best first. There is at least one."""
        fits = self._fitting_endings()
        return sorted(fits, key=lambda ending: -ending.score) or [self._rejection()]

    def end_utterance(self) -> list[Ending]:
        """Returns the results that reject no more than the best, and begins the next utterance."""
        endings = self.endings()
        self.speech, self._phrase_start, self._before_pause = None, None, Ending(None, 0.0)
        self._waiting, self._in_unknown = {}, {}
        self._begin_phrase()
        return [own for own in endings if own.score > endings[0].score - _REJECTION_COST / 2]

    def so_far(self) -> Ending:
        """Returns the best words so far, which may be only the start of a phrase."""
        begun = (Ending(path.last, path.score) for path in self._settled_paths())
        return max([self.endings()[0], *begun], key=lambda ending: ending.score)

    def is_inside_phrase(self) -> bool:
        """Whether the speech so far fits the start of a phrase better than any whole one."""
        last, score = self.so_far()
        return bool(last and last.word != UNKNOWN and score > self.endings()[0].score + _CLEAR_LEAD)

    def _fitting_endings(self) -> list[Ending]:
        ends = list(self._in_unknown.items()) + [
            (path.place.state, Ending(path.last, path.score))
            for path in self._settled_paths()
            if path.place.is_between_words
        ]
        fits = [self._before_pause] if self._phrase_start is None else []  # Silence needs no word.
        for state, ending in ends:
            cost = self._grammar.automaton.options(state).final_cost
            is_new = ending.last is not self._before_pause.last
            if cost < math.inf and is_new:
                fits.append(ending._replace(score=ending.score - cost))
        return fits

    def _rejection(self) -> Ending:
        assert self.speech and self._phrase_start is not None
        last, score = self._before_pause.with_unknown(self._phrase_start, self.speech[1])
        return Ending(last, score - _REJECTION_COST)

    def _paths(self) -> Iterator[Path]:
        return (path for paths in self._waiting.values() for path in paths.values())

    def _settled_paths(self) -> list[Path]:
        """Returns copies of the paths that would stay if the guide's word ended here."""
        return list(filter(self._settle, (path.after(0.0) for path in self._paths())))

    def _settle(self, path: Path) -> bool:
        """Sets a path's letters against the guide's last word, and says whether the path stays."""
        shared = min(path.written, path.owed)
        gain = self._tolerance.allowance * shared
        gain -= self._tolerance.omission_cost * (path.owed - shared)
        path.score += gain
        path.strain = max(path.strain - gain, 0.0)
        path.written, path.owed = min(path.written - shared, _MOST_LETTERS_AHEAD), 0.0
        return path.strain <= self._tolerance.strain

    def _first_path(self, context: Any) -> Path:
        return Path(Place(self._grammar.automaton.start), context, *self._before_pause)

    def _allow_new_phrase(self, position: int) -> None:
        """After a pause, a phrase may begin, and the paths inside one may also go on."""
        if self._phrase_start is None or not self.speech:
            return
        if position - self.speech[1] >= self._pause_frames:
            self._before_pause, self._phrase_start = self.endings()[0], None
            self._begin_phrase()

    def _follow_guide(
        self, token: int, letters: float, loss: float, span: tuple[int, int], context: Any
    ) -> list[Path]:
        """Takes the guide's step, before the other paths take theirs.

        Args:
            token: The class that it writes, or 0.
            letters: How many letters that stands for.
            loss: The negative log probability of the step.
            span: The step's first frame in the recording, and the frame after its last.
            context: The guide's, before the step.

        Returns:
            The paths that may leave `[unk]` at this step.
        """
        symbols = self._grammar.symbols
        text = symbols.texts[token]
        is_free = self._guide_after_space or not symbols.has_spaces
        begins_word = bool(text and letters) and (is_free or text.startswith(" "))
        leaving = []
        if begins_word or not letters:
            for state, (last, score) in self._in_unknown.items():
                place = Place(state, after_space=is_free, needs_space=not is_free)
                leaving.append(Path(place, context, last, score))
        if begins_word:
            self._end_guide_word(span[0])
        if text:
            self._guide_after_space = text.endswith(" ")
        if letters:
            self.speech = (self.speech or span)[0], span[1]
            self._phrase_start = span[0] if self._phrase_start is None else self._phrase_start
            self._in_unknown = {s: own.with_unknown(*span) for s, own in self._in_unknown.items()}
        for path in (*self._paths(), *leaving):
            path.score += loss
            path.strain -= loss
            path.owed += letters
        return leaving

    def _end_guide_word(self, position: int) -> None:
        """Drops the paths that have strayed too far, and lets the others enter `[unk]`."""
        for frame, paths in self._waiting.items():
            self._waiting[frame] = {key: path for key, path in paths.items() if self._settle(path)}
        automaton = self._grammar.automaton
        for path in self._paths():
            if path.place.is_between_words and UNKNOWN in automaton.options(path.place.state).words:
                state, cost = automaton.after(path.place.state, UNKNOWN)
                ending = Ending(path.last, path.score - cost).with_unknown(position, position)
                if state not in self._in_unknown or ending.score > self._in_unknown[state].score:
                    self._in_unknown[state] = ending

    def _after_token(
        self, path: Path, token: int, letters: float, loss: float, span: tuple[int, int]
    ) -> Iterator[Path]:
        """Yields a path for each way in which the grammar takes a class."""
        for place, words, cost in self._grammar.moves(path.place, token):
            longer = path.after(loss)
            longer.place = place
            longer.score -= cost
            longer.written += letters
            if letters:
                start = span[0] if path.word_start is None else path.word_start
                longer.word_start, longer.word_loss = start, path.word_loss + loss
                for word in words:
                    longer.last = _appended(longer.last, word, start, span[1], longer.word_loss)
                if words:
                    longer.word_start = None if place.is_between_words else span[0]
                    longer.word_loss = 0.0
            yield longer

    def _add(self, frame: int, path: Path, context_key: int = 0) -> None:
        """Of two paths that wait at one frame in the same place, the better one stays."""
        words_key = path.last.key if path.last and self._nbest > 1 else 0
        key, paths = (path.place, context_key, words_key), self._waiting.setdefault(frame, {})
        if key not in paths or path.score > paths[key].score:
            paths[key] = path

    def _survivors(self, paths: Iterable[Path], beam: float, most: int) -> list[Path]:
        """Returns the paths with the least strain, and the one with the best score."""
        ranked = sorted((path for path in paths if path.strain <= beam), key=_rank)
        best = max(ranked[most:], key=lambda path: path.score, default=None)
        return [*ranked[:most], best] if best else ranked


def _rank(path: Path) -> float:
    return path.strain + _UNREAD_NUMERAL_HANDICAP * bool(path.place.numeral)


def _appended(last: FoundWord | None, word: str, start: int, end: int, loss: float) -> FoundWord:
    return FoundWord(last, word, start, end, loss, hash((last.key if last else 0, word)))
