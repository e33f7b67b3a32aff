"""The greedy search of a transducer: at each step, the best class and the best duration."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfasr.decoding.hypothesis import Hypothesis
from tfasr.decoding.transducer import Transducer


class Step(NamedTuple):
    """One decision of the greedy search.

    Attributes:
        token: The best class, which may be the blank.
        duration: The frames that the search advanced by.
        logits: `[classes]`, without those of the durations.
    """

    frame: int
    token: int
    duration: int
    logits: np.ndarray

    @property
    def score(self) -> float:
        """The log probability of the token."""
        return -float(np.log(np.exp(self.logits - self.logits[self.token]).sum()))


class GreedyPath:
    """Walks through frames that come in any number of pieces, after the tokens of `history`."""

    def __init__(self, transducer: Transducer, history: Sequence[int] = ()) -> None:
        self._transducer = transducer
        self._state = np.zeros((1, transducer.state_width), np.float32)
        for token in (0, *history):
            self._read(token)
        self._frame = 0
        self.num_frames = 0

    def steps(self, frames: np.ndarray) -> Iterator[Step]:
        """The steps in the next `[time, width]` frames. Take them all before the next call."""
        transducer = self._transducer
        first = self.num_frames
        self.num_frames += len(frames)
        symbols_in_frame = 0
        while self._frame < self.num_frames:
            logits = transducer.join(frames[self._frame - first] + self._prediction)[0]
            num_classes = len(logits) - len(transducer.durations)
            token = int(logits[:num_classes].argmax())
            duration = 0
            if transducer.durations:
                duration = transducer.durations[logits[num_classes:].argmax()]
            if token:
                self._read(token)
                symbols_in_frame += 1
            if not token or symbols_in_frame >= transducer.max_symbols_per_frame:
                duration = max(duration, 1)
            yield Step(self._frame, token, duration, logits[:num_classes])
            if duration:
                self._frame += duration
                symbols_in_frame = 0

    def _read(self, token: int) -> None:
        tokens = np.array([token], np.int32)
        self._prediction, self._state = self._transducer.predict(tokens, self._state)


class TransducerGreedySearch:
    """Gives the tokens of NeMo's and transformers' greedy decoding."""

    def __init__(self, transducer: Transducer, history: Sequence[int] = ()) -> None:
        self._path = GreedyPath(transducer, history)
        self._found = Hypothesis([], [], [])

    def advance(self, frames: np.ndarray) -> None:
        """Takes the encoder's next `[time, width]` frames."""
        for step in self._path.steps(frames):
            if step.token:
                self._found.tokens.append(step.token)
                self._found.frames.append((step.frame, step.frame + max(step.duration, 1)))
                self._found.scores.append(step.score)

    def best(self) -> Hypothesis:
        """The result for the frames so far."""
        tokens, frames, scores = self._found
        frames = [(start, min(end, self._path.num_frames)) for start, end in frames]
        return Hypothesis(list(tokens), frames, list(scores))


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Log probabilities along the last axis."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return shifted
