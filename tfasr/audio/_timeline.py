"""Places decoded audio at the times that its container gives, as a player does."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tfasr.audio.sound import Warn

_JITTER_SECONDS = 0.06  # Containers round their timestamps, and codecs overlap their frames.
_RESTART_SECONDS = 0.5  # A clock that steps back by more has been restarted.
_LONGEST_GAP_SECONDS = 3600
# Bounds on all gaps together, so that a small file cannot stand for days of silence.
_ALLOWED_SILENCE_SECONDS = 7200
_MORE_SILENCE_PER_SECOND_OF_SOUND = 10
_SILENCE_BLOCK_FRAMES = 1 << 16


class Piece(NamedTuple):
    """Float32 `[frames, channels]`, and when they are to be played, if the container says."""

    samples: np.ndarray
    seconds: float | None


def on_timeline(pieces: Iterable[Piece], rate: int, name: str, warn: Warn) -> Iterator[np.ndarray]:
    """Yields all samples in order, with silence wherever the timestamps leave a gap."""
    sound_frames = 0
    silent_frames = 0
    clock_error = 0.0  # The seconds by which timestamps are ahead, after the clock has jumped.
    gaps = _Tally()
    jumps = _Tally()
    for samples, seconds in _without_stray_times(pieces, rate):
        now = (sound_frames + silent_frames) / rate
        gap = 0.0 if seconds is None else seconds - clock_error - now
        allowed = _ALLOWED_SILENCE_SECONDS + _MORE_SILENCE_PER_SECOND_OF_SOUND * sound_frames / rate
        if gap > min(_LONGEST_GAP_SECONDS, allowed - silent_frames / rate):
            clock_error += gap
            jumps.add(now, gap)
        elif gap < -_RESTART_SECONDS:
            clock_error += gap
        elif gap > _JITTER_SECONDS:
            if sound_frames:  # Sound that begins after the picture has lost nothing.
                gaps.add(now, gap)
            count = round(gap * rate)
            silent_frames += count
            for start in range(0, count, _SILENCE_BLOCK_FRAMES):
                size = min(_SILENCE_BLOCK_FRAMES, count - start)
                yield np.zeros((size, samples.shape[1]), np.float32)
        sound_frames += len(samples)
        yield samples
    if gaps.seconds:
        warn(
            f"{name} lacks {gaps.seconds:.1f} s of audio, first at {gaps.first_at:.1f} s. "
            "Silence takes its place."
        )
    if jumps.seconds:
        warn(
            f"The timestamps of {name} jump by {jumps.seconds:.0f} s, first at "
            f"{jumps.first_at:.1f} s. That is too long for a gap, so later times leave it out."
        )


class _Tally:
    def __init__(self) -> None:
        self.first_at = 0.0
        self.seconds = 0.0

    def add(self, at: float, seconds: float) -> None:
        if not self.seconds:
            self.first_at = at
        self.seconds += seconds


def _without_stray_times(pieces: Iterable[Piece], rate: int) -> Iterator[Piece]:
    """Forgets a timestamp that the next one does not follow on from, since it may be damaged."""
    held = None
    for piece in pieces:
        if held is not None:
            if held.seconds is not None and piece.seconds is not None:
                step = piece.seconds - held.seconds
                if not 0 <= step <= len(held.samples) / rate + _LONGEST_GAP_SECONDS:
                    held = Piece(held.samples, None)
            yield held
        held = piece
    if held is not None:
        yield held
