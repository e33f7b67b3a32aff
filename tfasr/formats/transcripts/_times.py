"""Word and phone times, as NIST's CTM and Praat's TextGrid."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Interval(NamedTuple):
    """Times are in seconds from the utterance's start."""

    label: str
    start: float
    end: float


def ctm_line(
    name: str, interval: Interval, confidence: float, channel: str = "1", offset: float = 0.0
) -> str:
    """`name channel start duration label confidence`, with `offset` added to the start."""
    label, start, end = interval
    times = f"{offset + start:.3f} {end - start:.3f}"
    return f"{name} {channel} {times} {'_'.join(label.split()) or '<space>'} {confidence:.3f}"


def textgrid(tiers: Mapping[str, Sequence[Interval]], seconds: float) -> str:
    """The long text form. Praat wants tiers without gaps, so gaps become empty intervals."""
    span = ["xmin = 0", f"xmax = {seconds:.6f}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *span]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, intervals) in enumerate(tiers.items(), 1):
        filled = _without_gaps(intervals, seconds)
        header = ['class = "IntervalTier"', f'name = "{name}"', *span]
        lines += [f"    item [{number}]:", *(" " * 8 + line for line in header)]
        lines.append(f"        intervals: size = {len(filled)}")
        for position, (label, start, end) in enumerate(filled, 1):
            quoted = label.replace('"', '""')
            fields = [f"xmin = {start:.6f}", f"xmax = {end:.6f}", f'text = "{quoted}"']
            lines += [f"        intervals [{position}]:", *(" " * 12 + line for line in fields)]
    return "\n".join(lines) + "\n"


def _without_gaps(intervals: Sequence[Interval], seconds: float) -> list[Interval]:
    filled, time = [], 0.0
    for interval in intervals:
        filled += [Interval("", time, interval.start), interval]
        time = interval.end
    return [part for part in (*filled, Interval("", time, seconds)) if part.end > part.start]
