"""The folder of alignments that `tfasr_align` writes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfasr import _storage as storage
from tfasr.formats._audio import Audio, AudioSource
from tfasr.formats._times import Interval, ctm, textgrid

_TIERS = ("words", "phones")
_STREAMED = ("words.ctm", "phones.ctm", "labels.ark")
_BY_RECORDING = ("recording_words.ctm", "recording_phones.ctm")


@dataclass(frozen=True)
class Alignment:
    """`words` and `phones` hold `(label, start, end)` in seconds. `labels` is one per 10 ms."""

    words: list[Interval]
    phones: list[Interval]
    labels: np.ndarray
    seconds: float


class AlignmentWriter:
    """Get one from `writing_alignments`."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._folder = folder
        self._files = [stack.enter_context(storage.open_output(folder / n)) for n in _STREAMED]
        self._segments: list[tuple[tuple[str, str], float, list[str]]] = []

    def add(self, key: str, audio: Audio, alignment: Alignment) -> None:
        """Writes one utterance in every form."""
        tiers = {name: getattr(alignment, name) for name in _TIERS}
        storage.write_file(self._textgrid(key), textgrid(tiers, alignment.seconds))
        texts = [ctm(key, intervals) for intervals in tiers.values()]
        texts.append(f"{key} {' '.join(map(str, alignment.labels))} \n")
        for file, text in zip(self._files, texts, strict=True):
            file.write(text.encode(errors="surrogateescape"))
        if isinstance(audio, AudioSource) and audio.recording:
            (name, channel), start = audio.recording, audio.start_seconds
            texts = [ctm(name, intervals, channel, start) for intervals in tiers.values()]
            self._segments.append((audio.recording, start, texts))

    def finish(self, class_names: Sequence[str], failures: Mapping[str, str]) -> None:
        """Writes the files that need all utterances, and removes those of an earlier run."""
        for tier, name in enumerate(_BY_RECORDING):
            if self._segments:  # NIST's tools want them in order.
                lines = "".join(texts[tier] for *_, texts in sorted(self._segments))
                storage.write_file(self._folder / name, lines)
            else:
                storage.remove(str(self._folder / name))
        for key in failures:
            storage.remove(str(self._textgrid(key)))
        numbered = "".join(f"{name} {k}\n" for k, name in enumerate(class_names))
        storage.write_file(self._folder / "classes.txt", numbered)
        reasons = "".join(f"{key}: {reason}\n" for key, reason in failures.items())
        storage.write_file(self._folder / "failed.txt", reasons)

    def _textgrid(self, key: str) -> Path:
        return self._folder / "textgrids" / f"{storage.safe_file_name(key)}.TextGrid"


@contextmanager
def writing_alignments(folder: Path) -> Iterator[AlignmentWriter]:
    """The CTM files and the labels appear if the block ends without an error."""
    present = storage.names(str(folder))
    if not {"classes.txt", "failed.txt"} <= set(present):
        storage.claim(folder, present, (*_STREAMED, *_BY_RECORDING, "classes.txt", "failed.txt"))
    with ExitStack() as stack:
        yield AlignmentWriter(folder, stack)
