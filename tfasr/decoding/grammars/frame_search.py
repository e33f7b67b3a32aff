"""The searches of a CTC head and of an HMM head under a grammar."""

import numpy as np

from tfasr.decoding.grammars.search import GrammarSearch, Path, Tolerance
from tfasr.decoding.grammars.spelling import SpelledGrammar

_MOST_PATHS = 64
_MOST_CLASSES = 16  # That are tried after a path.
_SECONDS_FOR_A_PHONE = 0.08  # An HMM's guide changes its mind too often to count its phones.


class CtcGrammarSearch(GrammarSearch):
    """A Viterbi beam search of `[time, classes]` log probabilities.

    The guide takes the best class of each frame. A path's context is the class of its last frame.
    """

    usual_tolerance = Tolerance(strain=8.0, allowance=0.5, omission_cost=0.0)

    def __init__(
        self, grammar: SpelledGrammar, tolerance: float, frame_seconds: float, nbest: int
    ) -> None:
        super().__init__(grammar, tolerance, frame_seconds, nbest)
        self._guide_class = 0
        self._begin_phrase()

    def advance(
        self, frames: np.ndarray, positions: np.ndarray, history: tuple[int, ...] | None
    ) -> None:
        for scores, position in zip(frames, positions.tolist(), strict=True):
            self._allow_new_phrase(position)
            losses, span = scores.max() - scores, (position, position + 1)
            best, guide_loss = self._guide_step(losses)
            token = 0 if best == self._guide_class else best
            letters = self._letters(best, is_repeat=not token)
            leaving = self._follow_guide(token, letters, guide_loss, span, self._guide_class)
            self._guide_class = best
            for path in self._survivors(self._waiting.pop(0, {}).values(), self._beam, _MOST_PATHS):
                self._stay(path, losses, span)
                self._write(path, losses, span)
            for path in leaving:
                self._write(path, losses, span)

    def _begin_phrase(self) -> None:
        self._add(0, self._first_path(self._guide_class), self._guide_class)

    def _guide_step(self, losses: np.ndarray) -> tuple[int, float]:
        """Returns the guide's class in the next frame, and its loss."""
        return int(losses.argmin()), 0.0

    def _letters(self, own_class: int, *, is_repeat: bool) -> float:
        """Returns how many letters or phones a frame of this class stands for."""
        return 0.0 if is_repeat else self._grammar.symbols.lengths[own_class]

    def _may_pause(self, path: Path) -> bool:
        return True

    def _may_write(self, path: Path, token: int) -> bool:
        return token != path.context

    def _stay(self, path: Path, losses: np.ndarray, span: tuple[int, int]) -> None:
        """Repeats the last class, or takes class 0."""
        for own_class in {path.context, 0} if self._may_pause(path) else {path.context}:
            if path.strain + losses[own_class] <= self._beam:
                longer = path.after(float(losses[own_class]))
                longer.context = own_class
                longer.written += self._letters(own_class, is_repeat=True)
                ends_word = self._grammar.symbols.lengths[own_class] and path.word_start is None
                if ends_word and path.last:
                    longer.last = path.last._replace(end=span[1])
                self._add(0, longer, own_class)

    def _write(self, path: Path, losses: np.ndarray, span: tuple[int, int]) -> None:
        classes = self._grammar.classes(path.place.state, path.place.begun)
        classes = classes[losses[classes] <= self._beam - path.strain]
        if len(classes) > _MOST_CLASSES:
            classes = classes[np.argpartition(losses[classes], _MOST_CLASSES)[:_MOST_CLASSES]]
        for token in classes.tolist():
            if self._may_write(path, token):
                letters = self._letters(token, is_repeat=False)
                for longer in self._after_token(path, token, letters, float(losses[token]), span):
                    longer.context = token
                    self._add(0, longer, token)


class HmmGrammarSearch(CtcGrammarSearch):
    """The same search of scaled log-likelihoods, with silence only between words.

    The best class of each frame could skip states, as no word may. So the guide is the best path
    so far through a loop of all phones.
    """

    usual_tolerance = Tolerance(strain=24.0, allowance=1.0, omission_cost=0.0)

    def __init__(
        self, grammar: SpelledGrammar, tolerance: float, frame_seconds: float, nbest: int
    ) -> None:
        super().__init__(grammar, tolerance, frame_seconds, nbest)
        topology = grammar.symbols.units.topology
        assert topology
        self._num_states = topology.num_states
        self._phones_in_a_frame = frame_seconds / _SECONDS_FOR_A_PHONE
        # For each class, what the loop's best path to it has lost more than the guide.
        self._loop_losses = np.where(np.arange(topology.num_classes), np.inf, 0.0)

    def _guide_step(self, losses: np.ndarray) -> tuple[int, float]:
        entering = np.roll(self._loop_losses, 1)
        entering[0] = entering[1 :: self._num_states] = self._loop_losses[:: self._num_states].min()
        totals = np.minimum(self._loop_losses, entering) + losses
        self._loop_losses = totals - totals.min()
        return int(totals.argmin()), float(totals.min())

    def _letters(self, own_class: int, *, is_repeat: bool) -> float:
        return self._phones_in_a_frame if own_class else 0.0

    def _may_pause(self, path: Path) -> bool:
        return path.place.is_between_words

    def _may_write(self, path: Path, token: int) -> bool:
        return True
