"""Turns an alignment in a model's output frames into one in seconds."""

from collections.abc import Sequence

import numpy as np

from tfasr.decoding.alignment._frame_alignment import FoundWord, FrameAlignment
from tfasr.formats.transcripts.aligned import Aligned, Alignment, Mismatch

_UNTRANSCRIBED = "<untranscribed>"


def timed_alignment(
    found: FrameAlignment,
    texts: Sequence[str],
    *,
    output_frames: np.ndarray,
    step_seconds: float,
    seconds: float,
    space: str,
) -> Alignment:
    """Returns the alignment in seconds, with all times on the steps of its labels.

    Args:
        found: The alignment in frames.
        texts: The words of the transcript.
        output_frames: `[steps]`, the model's output frame at each step; at least one.
        step_seconds: The time from one step to the next.
        seconds: The length of the recording.
        space: What stands between two words.
    """
    classes = found.classes if len(found.classes) else np.zeros(1, np.int32)
    output_frames = np.minimum(output_frames, len(classes) - 1)

    def times(frames: range) -> tuple[float, float]:
        """Returns a start and an end that are at least one step apart."""
        start, end = np.searchsorted(output_frames, [frames.start, frames.stop]).tolist()
        start = min(start, len(output_frames) - 1)
        return step_seconds * start, step_seconds * max(end, start + 1)

    def timed_words(words: list[FoundWord]) -> list[Aligned]:
        return [
            Aligned(texts[word.position], *times(word.frames), word.confidence, word.position)
            for word in words
        ]

    def timed_phones(words: list[FoundWord]) -> list[Aligned]:
        return [
            Aligned(phone.symbol, *times(phone.frames), phone.confidence, word.position)
            for word in words
            for phone in word.phones
        ]

    unmatched = [
        Mismatch(
            space.join(texts[position] for position in mismatch.words) or _UNTRANSCRIBED,
            *times(mismatch.frames),
            kind=mismatch.kind,
            positions=mismatch.words,
            heard=mismatch.heard,
            words=timed_words(mismatch.forced),
            phones=timed_phones(mismatch.forced),
        )
        for mismatch in found.mismatches
    ]
    words, phones = timed_words(found.words), timed_phones(found.words)
    return Alignment(words, phones, classes[output_frames], seconds, unmatched)
