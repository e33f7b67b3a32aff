"""The search of an RNN-T or a TDT under a grammar."""

import functools
from collections.abc import Sequence

import numpy as np

from tfasr.decoding.grammars.search import GrammarSearch, Path, Tolerance
from tfasr.decoding.grammars.spelling import SpelledGrammar
from tfasr.decoding.transducer import Transducer
from tfasr.decoding.transducer.greedy import log_softmax

_BEAM_BEHIND_BEST = 8.0
_DURATION_BEAM = 2.0
_MOST_PATHS = 8
_MOST_TOKENS = 6  # That are tried after a path.


class _Text:
    """A string of tokens. The prediction network reads its last one when that is first needed."""

    __slots__ = ("prediction", "state", "token")

    def __init__(self, token: int, state: np.ndarray) -> None:
        self.token = token
        self.state = state  # The network's: before `token`, until there is a prediction.
        self.prediction: np.ndarray | None = None


class TransducerGrammarSearch(GrammarSearch):
    """A beam search frame by frame, whose guide is the greedy search.

    A path's context is its `_Text`. A step loses its token's negative log probability, and what its
    duration is less likely than the best one.

    Args:
        forgets_at_pauses: Whether the prediction network begins anew after each pause, as that of
            a causal model must if it was trained on single utterances.
    """

    usual_tolerance = Tolerance(strain=5.0, allowance=0.7, omission_cost=1.0)

    def __init__(
        self,
        transducer: Transducer,
        grammar: SpelledGrammar,
        tolerance: float,
        frame_seconds: float,
        nbest: int,
        *,
        forgets_at_pauses: bool,
    ) -> None:
        super().__init__(grammar, tolerance, frame_seconds, nbest)
        self._transducer = transducer
        self._durations = transducer.durations or (0,)
        self._frame = 0
        self._forgets_at_pauses = forgets_at_pauses
        self._begin_run(())
        self._begin_phrase()

    def advance(
        self, frames: np.ndarray, positions: np.ndarray, history: tuple[int, ...] | None
    ) -> None:
        """Takes the encoder's next `[time, width]` frames."""
        if history is not None:
            self._begin_run(history)
        for frame, position in zip(frames, positions.tolist(), strict=True):
            if self._guide_frame == self._frame:
                self._allow_new_phrase(position)
            symbols_left = self._transducer.max_symbols_per_frame
            while self._guide_frame == self._frame or self._frame in self._waiting:
                symbols_left -= 1
                self._step(frame, position, must_advance=symbols_left <= 0)
            self._frame += 1

    def _begin_phrase(self) -> None:
        if self._forgets_at_pauses:
            self._begin_run(())
        self._add(self._guide_frame, self._first_path(self._guide))

    def _begin_run(self, history: tuple[int, ...]) -> None:
        """A run's frames make sense only after its own tokens, so all paths go on from those."""
        self._guide, self._guide_frame = _text_of(self._transducer, history), self._frame
        self._guide_after_space = True
        paths, self._waiting = list(self._paths()), {}
        for path in paths:
            path.context = self._guide
            self._add(self._frame, path)

    def _step(self, frame: np.ndarray, position: int, *, must_advance: bool) -> None:
        """Takes one step from the guide, if it is at this frame, and from each path that is."""
        guide = self._guide if self._guide_frame == self._frame else None
        least = min((p.strain for p in self._paths() if not p.place.numeral), default=self._beam)
        beam = min(self._beam, least + _BEAM_BEHIND_BEST)
        here = self._waiting.pop(self._frame, {})
        best = self._survivors(here.values(), beam, _MOST_PATHS * min(self._nbest, 4))
        texts = list(dict.fromkeys(filter(None, [guide, *(path.context for path in best)])))
        if not texts:
            return
        losses = dict(zip(texts, self._losses(texts, frame), strict=True))
        longer_texts = functools.cache(lambda text, token: _Text(token, text.state))
        leaving: list[Path] = []
        guide_writes = False
        if guide:
            token_losses, duration_losses = losses[guide]
            token = int(token_losses.argmin())
            duration = self._durations[duration_losses.argmin()]
            letters = self._grammar.symbols.lengths[token]
            self._waiting[self._frame] = dict(enumerate(best))
            span = position, position + max(duration, 1)
            leaving = self._follow_guide(token, letters, float(token_losses[token]), span, guide)
            best = list(self._waiting.pop(self._frame).values())
            self._guide = longer_texts(guide, token) if token else guide
            self._guide_frame += max(duration, not token or must_advance)
            guide_writes = bool(letters)

        for number, path in enumerate(best + leaving):
            token_losses, duration_losses = losses[path.context]
            tokens = self._candidates(path, token_losses)
            # A path that leaves `[unk]` in a pause has no need to wait, since it can leave later.
            if number < len(best) or guide_writes:
                tokens.append(0)
            for token in tokens:
                text = longer_texts(path.context, token) if token else path.context
                least_duration = int(not token or must_advance)
                loss = float(token_losses[token])
                self._extend(path, token, text, loss, duration_losses, least_duration, position)

    def _candidates(self, path: Path, losses: np.ndarray) -> list[int]:
        """Returns the likeliest tokens that the grammar takes after a path."""
        tokens = self._grammar.classes(path.place.state, path.place.begun)
        tokens = tokens[losses[tokens] <= self._beam - path.strain]
        found: list[int] = []
        least = losses[0]
        for token in tokens[np.argsort(losses[tokens])].tolist():
            if len(found) == _MOST_TOKENS or losses[token] > least + _BEAM_BEHIND_BEST:
                break
            if self._grammar.moves(path.place, token):
                found.append(token)
                least = min(least, losses[token])
        return found

    def _extend(
        self,
        path: Path,
        token: int,
        text: _Text,
        loss: float,
        duration_losses: np.ndarray,
        least_duration: int,
        position: int,
    ) -> None:
        """Adds the paths that write a token, or the blank, with each likely duration."""
        letters = self._grammar.symbols.lengths[token]
        for duration, duration_loss in zip(self._durations, duration_losses.tolist(), strict=True):
            if duration_loss <= _DURATION_BEAM:
                span = position, position + max(duration, 1)
                for longer in self._after_token(path, token, letters, loss + duration_loss, span):
                    longer.context = text
                    self._add(self._frame + max(duration, least_duration), longer)

    def _losses(
        self, texts: Sequence[_Text], frame: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Returns, for each text, the losses of the classes and of the durations."""
        _predict(self._transducer, texts)
        logits = self._transducer.join(frame + np.array([text.prediction for text in texts]))
        num_classes = logits.shape[1] - len(self._transducer.durations)
        durations = np.zeros((len(texts), 1))
        if self._transducer.durations:
            durations = logits[:, num_classes:].max(axis=1, keepdims=True) - logits[:, num_classes:]
        return list(zip(-log_softmax(logits[:, :num_classes]), durations, strict=True))


def _predict(transducer: Transducer, texts: Sequence[_Text]) -> None:
    if new := [text for text in texts if text.prediction is None]:
        tokens = np.array([text.token for text in new], np.int32)
        outputs = transducer.predict(tokens, np.stack([text.state for text in new]))
        for text, prediction, state in zip(new, *outputs, strict=True):
            text.prediction, text.state = prediction, state


def _text_of(transducer: Transducer, history: Sequence[int]) -> _Text:
    text = _Text(0, np.zeros(transducer.state_width, np.float32))
    for token in history:
        _predict(transducer, [text])
        text = _Text(token, text.state)
    return text
