"""The phrases of speakers on different channels, and the labels that name a channel in text."""

from collections.abc import Sequence

_PAUSE_SECONDS = 0.7
_TURN_SECONDS = 0.3  # A pause of this length ends a phrase if another speaker begins in it.


def channel_label(channel: int) -> str:
    """Returns what stands before a turn in text and in SubRip. Scoring ignores such markers."""
    return f"[channel {channel}]"


def phrase_numbers(times: Sequence[tuple[float, float]], channels: Sequence[int]) -> list[int]:
    """Returns the number of each word's phrase. Phrases are numbered as they begin.

    Args:
        times: The start and the end of each word, in order of the starts.
        channels: The channel of each word.
    """
    numbers = []
    count = 0
    latest_start = 0.0
    open_phrases: dict[int, tuple[int, float]] = {}  # By channel: the number, and the end so far.
    for (start, end), channel in zip(times, channels, strict=True):
        number, phrase_end = open_phrases.get(channel, (None, 0.0))
        was_answered = number != count - 1 and phrase_end <= latest_start
        least_pause = _TURN_SECONDS if was_answered else _PAUSE_SECONDS
        if number is None or start - phrase_end >= least_pause:
            number = count
            count += 1
            latest_start = start
        open_phrases[channel] = (number, end)
        numbers.append(number)
    return numbers
