"""Runs a teacher on the recordings that have no result yet."""

import functools
import logging
import math
from collections.abc import Sequence

from tfasr._errors import InputError
from tfasr._progress import Progress, showing
from tfasr._storage import PathLike, Unreachable
from tfasr.audio.opening import measured_seconds, rereadable
from tfasr.audio.sources import AudioSource
from tfasr.decoding.languages import checked_language
from tfasr.formats.transcripts.training_cuts import training_cuts
from tfasr.inference import Aligner, Recognizer
from tfasr.inference.many import OnRead, map_recordings
from tfasr.litert.processor import available_cores
from tfasr.model_store.files import StoredModel
from tfasr.model_store.locating import locate_model
from tfasr.teacher._recordings import Recording
from tfasr.teacher._results import Result, ResultStore

_LOG = logging.getLogger(__name__)


class Teacher:
    """A model, and the store of its results.

    Args:
        model: A model directory, a bundle, or a name on the Hugging Face Hub.
        languages: Those that the user has named. If there is one, the model is held to it.
        folder: Where the results are kept.

    Attributes:
        known_languages: Those of the model, if it states them.
        named_languages: The codes of `languages`, such as `en` for `en-US`.
    """

    def __init__(self, model: PathLike, languages: Sequence[str], folder: PathLike) -> None:
        self._model = locate_model(model)
        only_language = languages[0] if len(languages) == 1 else None
        self._recognizer = Recognizer(self._model, language=only_language)
        self._aligner: Aligner | None = None
        self.known_languages = self._recognizer.languages
        self.named_languages = tuple(
            filter(None, (checked_language(name, self.known_languages) for name in languages))
        )
        digest = StoredModel(self._model).digest
        self.results = ResultStore(folder, digest, self._recognizer.language)

    def complete(self, recordings: Sequence[Recording]) -> None:
        """Stores the results that are missing. A recording that was unreadable gets another try."""
        by_path = {self.results.path(recording): recording for recording in recordings}
        waiting = [recording for recording in by_path.values() if not self._is_done(recording)]
        if any(recording.rough_text for recording in waiting):
            self._aligner = Aligner(self._model, max_seconds=math.inf)
        if not waiting:
            return
        _LOG.info("The teacher has %d of %d recordings to do.", len(waiting), len(by_path))
        lengths: dict[str, float] = {}
        with showing(len(waiting), lengths.get) as progress:
            run = functools.partial(self._run, progress, lengths)
            at_once = self._recognizer.runs_at_once
            for key in map_recordings(run, waiting, short=at_once, long=available_cores()):
                progress.finish(key)

    def _is_done(self, recording: Recording) -> bool:
        result = self.results.read(recording)
        return result is not None and not result.error

    def _run(
        self, progress: Progress, lengths: dict[str, float], recording: Recording, on_read: OnRead
    ) -> str:
        """Stores one result, and notes the recording's length for `progress`. Returns its id."""
        key = recording.utterance.id

        def advance(seconds: float) -> None:
            on_read(lengths[key])  # A long recording waits here for its turn.
            progress.update(key, seconds)

        try:
            audio = rereadable(recording.utterance.audio)
            lengths[key] = measured_seconds(audio) or 0.0
            advance(0.0)
            if recording.rough_text:
                result = self._aligned(audio, recording.rough_text)
            else:
                found = self._recognizer.recognize(audio, progress=advance)
                result = Result(lengths[key], found.words, found.channels, found.language)
        except Unreachable:
            raise
        except InputError as error:
            result = Result(error=str(error))
        self.results.write(recording, result)
        return key

    def _aligned(self, audio: AudioSource, text: str) -> Result:
        assert self._aligner
        alignment = self._aligner.align(audio, text)
        return Result(alignment.seconds, matches=list(training_cuts(alignment)))
