"""Recognition of audio that arrives in pieces, with a result at each pause."""

import abc
from collections.abc import Callable

import numpy as np

from tfasr.formats.transcripts.results import Transcript
from tfasr.inference._utterance_search import UtteranceSearch
from tfasr.inference.grammar_searcher import GrammarSearcher
from tfasr.inference.network import CausalRun, Network
from tfasr.inference.running_search import CAUSAL_END_SILENCE, AnySearcher, running_search
from tfasr.inference.searcher import Detail, RecordingSearch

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
    """The network and the search both take each frame once, as it comes."""

    def __init__(
        self,
        network: Network,
        searcher: AnySearcher,
        detail: Detail,
        label: Labelling = lambda result: result,
        end_silence: float | None = None,
    ) -> None:
        self._run = CausalRun(network)
        self._label = label
        end_silence = end_silence or CAUSAL_END_SILENCE
        if network.is_unbroken and not isinstance(searcher, GrammarSearcher):
            greedy = network.unbroken_search(end_silence)
            self._search: RecordingSearch = UtteranceSearch(searcher, detail, greedy)
        else:
            self._search = running_search(searcher, detail, end_silence)

    def accept(self, samples: np.ndarray) -> list[Transcript]:
        return list(map(self._label, self._search.advance(self._run.advance(samples))))

    def partial(self) -> str:
        return self._search.partial()

    def committed(self) -> str:
        return self._search.settled()

    def finish(self) -> list[Transcript]:
        results = self._search.advance(self._run.finish())
        return list(map(self._label, results + self._search.finish()))
