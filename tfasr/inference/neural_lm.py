"""Runs a compiled neural language model."""

from collections.abc import Iterable

import numpy as np

from tfasr.litert.processor import available_cores
from tfasr.litert.runner import NetworkContent, Runner
from tfasr.lm.word_stream import UNKNOWN_NUMBER
from tfasr.model_store.neural_lm import CompiledLm


class NeuralLm:
    """A `WordPredictor`. Threads may share it, and each call uses one core."""

    def __init__(self, compiled: CompiledLm) -> None:
        self.state_width = compiled.state_width
        self._numbers = {word: number for number, word in enumerate(compiled.vocabulary)}
        network = NetworkContent("the neural language model", compiled.network)
        self._runner = Runner(network, available_cores())

    def knows(self, word: str) -> bool:
        return word in self._numbers

    def step(
        self, last_words: list[str], states: np.ndarray, candidates: list[tuple[int, str]]
    ) -> tuple[np.ndarray, np.ndarray]:
        outputs = self._runner.run(
            "step",
            words=self._numbered(last_words),
            states=states,
            rows=np.array([row for row, _ in candidates], np.int32),
            candidates=self._numbered(word for _, word in candidates),
        )
        return -outputs["log_probs"][:, 0], outputs["next_states"]

    def _numbered(self, words: Iterable[str]) -> np.ndarray:
        return np.array([self._numbers.get(word, UNKNOWN_NUMBER) for word in words], np.int32)
