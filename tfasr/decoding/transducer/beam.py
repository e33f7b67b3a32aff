"""A beam search for an RNN-T or a TDT, with hotwords and a language model.

The search goes frame by frame. Each path waits at the frame that its last duration led to, and
paths with the same tokens at the same frame are merged by adding their probabilities.

A transducer's likeliest string is often a poor one. Once a path has passed over a few words, the
model gives it blanks at almost no cost, while the right path pays for every doubt about a spelling
or a comma. So a plain beam search drops phrases, or returns nothing. Here the greedy path always
stays in the beam as a guide. A path pays for staying silent while the guide writes, and for writing
while the guide is silent.
"""

import math
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tfasr.decoding.hypothesis import Hypothesis
from tfasr.decoding.transducer import Transducer
from tfasr.decoding.transducer.greedy import log_softmax
from tfasr.decoding.transducer.text_scorer import TextScorer

_CACHED_PREDICTIONS = 512
# So many tokens of one path may go by without a token of the other, at no cost.
_FREE_MISSED_TOKENS = 3
_FREE_EXTRA_TOKENS = 4


class BeamOptions(NamedTuple):
    """Scores and costs are in natural logs.

    Attributes:
        size: The most paths that are continued at a frame.
        width: A path that scores this far below the best is dropped.
        tokens_per_step: The most classes that are tried after a path.
        departure_cost: For each step that does not take its best class, so that near ties go
            the greedy search's way.
        straying_cost: For each further token of the greedy path during a path's silence, and
            for each further token of a path during the greedy path's silence. The second such
            token costs twice this, and so on.
    """

    size: int = 16
    width: float = 5.0
    tokens_per_step: int = 16
    departure_cost: float = 1.0
    straying_cost: float = 6.0


class _Token(NamedTuple):
    """The last token of a path. Paths share their earlier ones."""

    previous: "_Token | None"
    token: int
    start: int
    end: int
    log_prob: float


class _Text(NamedTuple):
    """What follows from a string of tokens, whatever their times.

    Attributes:
        key: A hash of the tokens.
        network_state: The prediction network's, before the last token.
        provisional: The gain that the scorers may yet take back.
    """

    key: int
    last_token: int
    network_state: np.ndarray
    scorer_states: tuple[Any, ...]
    provisional: float


@dataclass(slots=True)
class _Path:
    """Of merged paths, the better one gives the times and the counts.

    Attributes:
        missed: The greedy path's tokens since this path's last.
        extra: This path's tokens since the greedy path's last.
    """

    text: _Text
    score: float
    last: _Token | None
    missed: int
    extra: int
    is_greedy: bool


_Paths = dict[int, _Path]  # By the key of the text.


class TransducerBeamSearch:
    """Takes a recording's frames in any number of pieces, with the same result.

    The prediction network and the scorers begin as if they had read the tokens of `history`.
    """

    def __init__(
        self,
        transducer: Transducer,
        options: BeamOptions,
        scorers: Sequence[TextScorer] = (),
        history: Sequence[int] = (),
    ) -> None:
        self._transducer = transducer
        self._options = options
        self._scorers = scorers
        self._reach = sum(scorer.reach for scorer in scorers)
        self._durations = transducer.durations or (0,)
        self._predictions = OrderedDict[int, tuple[np.ndarray, np.ndarray]]()
        self._frame = 0
        state = np.zeros(transducer.state_width, np.float32)
        start = _Text(0, 0, state, tuple(scorer.start for scorer in scorers), 0.0)
        for token in history:
            start, _ = self._continued(start, token, self._predict([start])[1][0])
        self._waiting = defaultdict[int, _Paths](dict)  # By frame.
        self._waiting[0][start.key] = _Path(start, 0.0, None, 0, 0, is_greedy=True)

    def advance(self, frames: np.ndarray) -> None:
        """Takes the encoder's next `[time, width]` frames."""
        for frame in frames:
            symbols_left = self._transducer.max_symbols_per_frame
            while self._frame in self._waiting:
                symbols_left -= 1
                if paths := self._take_survivors():
                    self._extend(paths, frame, must_advance=symbols_left <= 0)
            self._frame += 1

    def best(self) -> Hypothesis:
        """The result for the frames so far."""
        return self.ranked(1)[0][0]

    def ranked(self, count: int | None = None) -> list[tuple[Hypothesis, float]]:
        """Different strings of tokens with their scores, the best first; at most `count`."""
        ended: _Paths = {}
        for paths in self._waiting.values():
            for path in paths.values():
                states = zip(self._scorers, path.text.scorer_states, strict=True)
                score = path.score + sum(scorer.finish(state) for scorer, state in states)
                _merge(ended, _Path(path.text, score, path.last, 0, 0, path.is_greedy))
        guide = next(path for path in ended.values() if path.is_greedy)
        for path in ended.values():
            if (path.last is None) != (guide.last is None):
                path.score -= self._options.straying_cost
        best = sorted(ended.values(), key=lambda path: -path.score)[:count]
        return [(self._hypothesis(path), path.score) for path in best]

    def _take_survivors(self) -> list[_Path]:
        """Removes the paths that wait at this frame, and returns those worth continuing."""
        waiting = (path for paths in self._waiting.values() for path in paths.values())
        # A hotword that is only begun must not push out the paths that would win if it fails.
        safest = max(waiting, key=_settled_score)
        floor = _settled_score(safest) - self._options.width
        paths = sorted(self._waiting.pop(self._frame).values(), key=lambda path: -path.score)
        safest_here = max(paths, key=_settled_score)
        return [
            path
            for rank, path in enumerate(paths)
            if path.is_greedy
            or (path.score >= floor and (rank < self._options.size or path is safest_here))
        ]

    def _extend(self, paths: list[_Path], frame: np.ndarray, *, must_advance: bool) -> None:
        """Takes one step from each path."""
        predictions, states = self._predict([path.text for path in paths])
        logits = self._transducer.join(frame + predictions)
        num_classes = logits.shape[1] - len(self._transducer.durations)
        log_probs = log_softmax(logits[:, :num_classes])
        best_tokens = logits[:, :num_classes].argmax(axis=1).tolist()
        duration_scores = np.zeros((len(paths), 1))
        if self._transducer.durations:
            duration_scores = log_softmax(logits[:, num_classes:])

        floor = max(map(_settled_score, paths)) - self._options.width
        greedy_path_wrote = False
        for row, path in enumerate(paths):
            durations = list(zip(self._durations, duration_scores[row].tolist(), strict=True))
            best_duration = self._durations[duration_scores[row].argmax()]
            least = floor - path.score - self._reach
            for token in self._candidates(log_probs[row], least, best_tokens[row]):
                log_prob = float(log_probs[row, token])
                score = path.score + log_prob
                if token != best_tokens[row]:
                    score -= self._options.departure_cost
                is_greedy = path.is_greedy and token == best_tokens[row]
                text, missed, extra = path.text, path.missed, path.extra
                if token:
                    text, gain = self._continued(text, token, states[row])
                    score += gain
                    missed, extra = 0, extra + 1
                    score -= self._options.straying_cost * max(extra - _FREE_EXTRA_TOKENS, 0)
                    greedy_path_wrote |= is_greedy
                if score < floor and not is_greedy:
                    continue
                for duration, duration_score in durations:
                    stays_greedy = is_greedy and duration == best_duration
                    if score + duration_score < floor and not stays_greedy:
                        continue
                    end = self._frame + max(duration, 1)
                    last = path.last
                    if token:
                        last = _Token(last, token, self._frame, end, log_prob)
                    stays = duration == 0 and token and not must_advance
                    longer = _Path(text, score + duration_score, last, missed, extra, stays_greedy)
                    _merge(self._waiting[self._frame if stays else end], longer)
        if greedy_path_wrote:
            self._charge_silent_paths()

    def _candidates(self, log_probs: np.ndarray, least: float, best: int) -> list[int]:
        tokens = np.flatnonzero(log_probs >= least)
        most = self._options.tokens_per_step
        if len(tokens) > most:
            tokens = tokens[np.argpartition(log_probs[tokens], -most)[-most:]]
        return list({best, *tokens.tolist()})

    def _continued(self, text: _Text, token: int, state: np.ndarray) -> tuple[_Text, float]:
        """The text with one more token, and the token's gain from the scorers."""
        scorer_states, gain, provisional = [], 0.0, 0.0
        for scorer, before in zip(self._scorers, text.scorer_states, strict=True):
            after, own_gain = scorer.step(before, token)
            scorer_states.append(after)
            gain += own_gain
            provisional += scorer.provisional(after)
        return _Text(hash((text.key, token)), token, state, tuple(scorer_states), provisional), gain

    def _charge_silent_paths(self) -> None:
        for paths in self._waiting.values():
            for path in paths.values():
                path.missed += 1
                path.extra = 0
                path.score -= self._options.straying_cost * max(
                    path.missed - _FREE_MISSED_TOKENS, 0
                )

    def _predict(self, texts: list[_Text]) -> tuple[np.ndarray, list[np.ndarray]]:
        """The `[texts, width]` predictions, and the network's state after each text."""
        cache = self._predictions
        if new := [text for text in texts if text.key not in cache]:
            tokens = np.array([text.last_token for text in new], np.int32)
            outputs = self._transducer.predict(tokens, np.stack([t.network_state for t in new]))
            for text, prediction, state in zip(new, *outputs, strict=True):
                cache[text.key] = prediction, state
        found = [cache[text.key] for text in texts]
        for text in texts:
            cache.move_to_end(text.key)
        while len(cache) > _CACHED_PREDICTIONS:
            cache.popitem(last=False)
        return np.stack([prediction for prediction, _ in found]), [state for _, state in found]

    def _hypothesis(self, path: _Path) -> Hypothesis:
        tokens, last = [], path.last
        while last:
            tokens.append(last)
            last = last.previous
        tokens.reverse()
        return Hypothesis(
            [own.token for own in tokens],
            [(own.start, min(own.end, self._frame)) for own in tokens],
            [own.log_prob for own in tokens],
        )


def _settled_score(path: _Path) -> float:
    return path.score - path.text.provisional


def _merge(paths: _Paths, path: _Path) -> None:
    other = paths.setdefault(path.text.key, path)
    if other is not path:
        better, worse = (path, other) if path.score > other.score else (other, path)
        better.score += math.log1p(math.exp(worse.score - better.score))
        better.is_greedy |= worse.is_greedy
        paths[path.text.key] = better
