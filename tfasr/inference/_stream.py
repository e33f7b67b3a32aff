"""The greedy text of live audio, at once."""

import numpy as np

from tfasr.inference._listener import CausalListener
from tfasr.inference.network import Network
from tfasr.inference.searcher import TEXT_ONLY, Searcher


class Stream:
    """One recording, fed in pieces of any size. Get one from `Recognizer.stream`."""

    def __init__(self, network: Network, searcher: Searcher) -> None:
        self._head = network.model.main_head
        self._space = searcher.space
        self._listener = CausalListener(network, searcher, TEXT_ONLY)
        self._write = network.head().greedy_writer()
        self._final_text = ""

    def accept(self, samples: np.ndarray) -> str:
        """Takes the next `[samples]`, and returns what they add to the greedy text."""
        for result in self._listener.accept(samples):
            self._final_text += result.text + self._space
        return self._write(self._listener.newest[self._head])

    def text(self) -> str:
        """What `transcribe` would return for all samples so far."""
        return (self._final_text + self._listener.partial()).rstrip()
