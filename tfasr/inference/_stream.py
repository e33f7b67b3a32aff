"""The greedy text of live audio, at once."""

import numpy as np

from tfasr.decoding.search import GreedySearch
from tfasr.decoding.transducer_live import LiveGreedyText
from tfasr.inference._listener import CausalListener
from tfasr.inference.network import Network
from tfasr.inference.searcher import TEXT_ONLY, Searcher


class Stream:
    """One recording, fed in pieces of any size. Get one from `Recognizer.stream`."""

    def __init__(self, network: Network, searcher: Searcher) -> None:
        model = network.model
        self._head = model.main_head
        self._units = model.heads[self._head].units
        self._space = searcher.space
        self._listener = CausalListener(network, searcher, TEXT_ONLY)
        self._greedy: GreedySearch | LiveGreedyText = GreedySearch()
        if model.heads[self._head].transducer:
            transducer = network.engine.transducer(self._head)
            self._greedy = LiveGreedyText(transducer, self._units, model.frame_seconds)
        self._final_text = ""

    def accept(self, samples: np.ndarray) -> str:
        """Takes the next `[samples]`, and returns what they add to the greedy text."""
        for result in self._listener.accept(samples):
            self._final_text += result.text + self._space
        outputs = self._listener.newest[self._head]
        if isinstance(self._greedy, LiveGreedyText):
            return "".join(self._greedy.texts(outputs))
        known = len(self._greedy.labels())
        self._greedy.advance(outputs)
        return "".join(self._units.spellings[label] for label in self._greedy.labels()[known:])

    def text(self) -> str:
        """What `transcribe` would return for all samples so far."""
        return (self._final_text + self._listener.partial()).rstrip()
