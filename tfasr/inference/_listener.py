"""Recognition of audio that arrives in pieces, with a result at each pause."""

import abc
from collections.abc import Callable

import numpy as np

from tfasr.decoding.pieces import Outputs, Piece
from tfasr.formats.transcripts.results import Transcript
from tfasr.inference.engine import State
from tfasr.inference.network import Network
from tfasr.inference.running_search import CAUSAL_END_SILENCE, RunningSearch
from tfasr.inference.searcher import Detail, Searcher

# Gives a final result its language.
Labelling = Callable[[Transcript], Transcript]


class Listener(abc.ABC):
    """One live recording. Get one from `Recognizer.listen`.

    No call costs more time or memory for what came before the last pause. The results do not
    depend on the size of the pieces, and their times count from the first sample.
    """

    @abc.abstractmethod
    def accept(self, samples: np.ndarray) -> list[Transcript]:
        """Takes the next `[samples]` floats in -1..1, and returns any results now final."""

    @abc.abstractmethod
    def partial(self) -> str:
        """Returns the text since the last final result. Its end may still change."""

    def committed(self) -> str:
        """Returns the start of `partial` that will not change, and that the final result has."""
        return ""

    @abc.abstractmethod
    def finish(self) -> list[Transcript]:
        """Ends the recording, and returns its last results. A second call returns none."""


class CausalListener(Listener):
    """The network and the search both take each frame once, as it comes.

    Attributes:
        newest: The network's outputs for the last samples.
    """

    def __init__(
        self,
        network: Network,
        searcher: Searcher,
        detail: Detail,
        label: Labelling = lambda result: result,
        end_silence: float | None = None,
    ) -> None:
        self.newest: Outputs = {}
        self._network = network
        self._search = RunningSearch(searcher, detail, end_silence or CAUSAL_END_SILENCE)
        self._label = label
        self._state: State = {}
        self._frames = 0

    def accept(self, samples: np.ndarray) -> list[Transcript]:
        self.newest, self._state = self._network.advance(samples, self._state)
        first = self._frames
        self._frames += len(self.newest[self._network.model.main_head])
        piece = Piece(self.newest, np.arange(first, self._frames))
        return list(map(self._label, self._search.advance(piece)))

    def partial(self) -> str:
        return self._search.partial()

    def committed(self) -> str:
        return self._search.settled()

    def finish(self) -> list[Transcript]:
        return list(map(self._label, self._search.finish()))
