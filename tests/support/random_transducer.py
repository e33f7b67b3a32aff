"""Small transducers in NumPy: one with random weights, and one that follows a script."""

import numpy as np

from tfasr.units import Units

WIDTH = 6


class RandomTransducer:
    """A plain recurrent network for the predictions, and a joiner of one layer."""

    state_width = WIDTH

    def __init__(self, seed, num_classes=4, durations=(0, 1, 2), max_symbols_per_frame=2):
        self._rng = np.random.default_rng(seed)
        self.num_classes = num_classes
        self.durations = durations
        self.max_symbols_per_frame = max_symbols_per_frame
        self.embedding = self._rng.normal(size=(num_classes, WIDTH))
        self.recurrence = self._rng.normal(size=(WIDTH, WIDTH))
        self.joiner = self._rng.normal(size=(WIDTH, num_classes + len(durations)))
        self.bias = np.zeros(num_classes + len(durations))

    def frames(self, count):
        return self._rng.normal(size=(count, WIDTH))

    def predict(self, tokens, states):
        states = np.tanh(self.embedding[tokens] + states @ self.recurrence)
        return states, states

    def join(self, sums):
        return np.tanh(sums) @ self.joiner + self.bias


class Pieces(Units):
    """Subwords in which a space begins a word. Text is cut into the longest ones that fit."""

    def split(self, text):
        rest, pieces = " " + text, []
        while rest:
            pieces.append(max(filter(rest.startswith, self.symbols), key=len, default=rest))
            rest = rest.removeprefix(pieces[-1])
        return pieces


class ScriptedTransducer:
    """A TDT that ignores the tokens before, so that a frame simply holds its logits."""

    durations = (0, 1, 2)
    max_symbols_per_frame = 3
    state_width = 1

    def __init__(self, units):
        self.units = units

    def frames(self, *script):
        """Each entry is a piece, "" for the blank, or several with their probabilities."""
        classes = ["", *self.units.symbols]
        logits = np.full((len(script), len(classes) + len(self.durations)), -25.0, np.float32)
        logits[:, -2] = 0  # Every step advances by one frame.
        for row, entry in zip(logits, script, strict=True):
            for piece, chance in (entry if isinstance(entry, dict) else {entry: 1}).items():
                row[classes.index(piece)] = np.log(chance)
        return logits

    def predict(self, tokens, states):
        return np.zeros((len(tokens), 1), np.float32), states

    def join(self, sums):
        return sums
