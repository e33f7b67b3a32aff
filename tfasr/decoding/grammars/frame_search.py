"""The search of a CTC or HMM head under a grammar."""

import numpy as np

from tfasr.decoding.grammars.search import GrammarSearch, Path, Tolerance
from tfasr.decoding.grammars.spelling import SpelledGrammar

TOLERANCE = Tolerance(strain=10.0, allowance=1.0, omission_cost=0.0)

_MOST_PATHS = 64
_MOST_CLASSES = 16  # That are tried after a path.
_SECONDS_FOR_A_PHONE = 0.08  # An HMM's guide changes its state too often to count its phones.


class FrameGrammarSearch(GrammarSearch):
    """A Viterbi beam search, whose guide takes the best class of each frame.

    A path's context is the class of its last frame.
    """

    def __init__(
        self, grammar: SpelledGrammar, tolerance: Tolerance, frame_seconds: float, nbest: int
    ) -> None:
        super().__init__(grammar, tolerance, frame_seconds, nbest)
        topology = grammar.symbols.units.topology
        assert topology
        self._is_hmm = topology.kind == "hmm"
        self._phones_in_a_frame = frame_seconds / _SECONDS_FOR_A_PHONE
        self._guide_class = 0
        self._begin_phrase()

    def advance(
        self, frames: np.ndarray, positions: np.ndarray, history: tuple[int, ...] | None
    ) -> None:
        """Takes `[time, classes]` log probabilities, or an HMM's scaled log-likelihoods."""
        for scores, position in zip(frames, positions.tolist(), strict=True):
            best, span = int(scores.argmax()), (position, position + 1)
            self._allow_new_phrase(position)
            token = 0 if best == self._guide_class else best
            letters = self._letters(best, is_repeat=not token)
            leaving = self._follow_guide(token, letters, 0.0, span, self._guide_class)
            self._guide_class = best
            paths = self._survivors(self._waiting.pop(0, {}).values(), self._beam, _MOST_PATHS)
            losses = scores[best] - scores
            for path in paths:
                self._stay(path, losses, span)
                self._write(path, losses, span)
            for path in leaving:
                self._write(path, losses, span)

    def _begin_phrase(self) -> None:
        self._add(0, self._first_path(self._guide_class), self._guide_class)

    def _letters(self, own_class: int, *, is_repeat: bool) -> float:
        if self._is_hmm:
            return self._phones_in_a_frame if own_class else 0.0
        return 0.0 if is_repeat else self._grammar.symbols.lengths[own_class]

    def _stay(self, path: Path, losses: np.ndarray, span: tuple[int, int]) -> None:
        """Repeats the last class, or takes the blank. An HMM is silent only between words."""
        may_pause = not self._is_hmm or path.place.is_between_words
        for own_class in {path.context, 0} if may_pause else {path.context}:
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
            if token != path.context or self._is_hmm:
                letters = self._letters(token, is_repeat=False)
                for longer in self._after_token(path, token, letters, float(losses[token]), span):
                    longer.context = token
                    self._add(0, longer, token)
