"""Finds where the level of a recording changes: at a new speaker, a beep or a sudden noise.

A front end normalises its input by the loud frames, so speech that lies far below them is lost.
The recording is divided at its dips in energy into syllables. A syllable has a cost if it is voiced
and lies below the level of its part, and a cut has a cost, which is least in a pause. Dynamic
programming finds the cheapest parts. An ordinary utterance stays whole.
"""

from typing import NamedTuple

import numpy as np

from tfasr.audio.analysis import FRAMES_PER_SECOND, Analysis, with_neighbours

_NUCLEUS_DB = 6.0  # A syllable's nucleus is its frames within so much of its peak.
_DIP_FRAMES = 3  # A dip is the lowest of so many frames on each side.
_PAUSE_FRAMES = 4  # A dip's depth is the mean of so many frames on each side.
_SHORTEST_PART_FRAMES = 3
_LEAST_STEP_DB = 6.0
_SILENT_BELOW_LOUD_DB = 40.0
_SILENT_BELOW_QUIET_DB = 10.0
_MARGIN_FRAMES = 1
_SHORTEST_WORD_SECONDS = 0.15  # Of voiced sound. A louder part with less is cut closely.

_TONE_EMPHASIS_DB = 20.0

# Costs are in dB times seconds of voiced speech.
_LARGEST_SHORTFALL_DB = 15.0
_CUT_COST = 0.3
_SHALLOW_CUT_COST = 1.0  # What is added for a cut that is as loud as the speech beside it.
_DEPTH_SCALE_DB = 10.0  # That addition decays as exp(-depth of the dip / this).


class _Syllables(NamedTuple):
    """`[count]` for each, but `bounds` and `dips_db` are `[count + 1]`."""

    bounds: np.ndarray
    dips_db: np.ndarray
    peaks_db: np.ndarray
    voiced_seconds: np.ndarray
    amplitudes: np.ndarray  # Summed over the frames.
    weighted_db: np.ndarray  # The sum of each frame's level times its amplitude.


def level_changes(analysis: Analysis, tolerance_db: float) -> list[int]:
    """Returns the samples at which to cut a window, so that each part has one level.

    Speech may lie `tolerance_db` below the level of its part at no cost.
    """
    if len(analysis) < 2 * _SHORTEST_PART_FRAMES:
        return []
    syllables, frames_db = _syllables(analysis), analysis.levels_db
    starts = _without_small_steps(syllables, _cheapest_parts(syllables, tolerance_db))
    parts_db = _part_levels(syllables, starts)
    voiced_seconds = np.add.reduceat(syllables.voiced_seconds, starts)
    cuts = []
    for part, frame in enumerate(syllables.bounds[starts[1:]].tolist()):
        louder = part + int(parts_db[part + 1] > parts_db[part])
        if voiced_seconds[louder] < _SHORTEST_WORD_SECONDS:
            cuts.append(_beside_louder_part(frames_db, frame, *parts_db[part : part + 2]))
        else:
            cuts.append(frame)
    return [frame * analysis.hop + analysis.hop // 2 for frame in cuts]


def _syllables(analysis: Analysis) -> _Syllables:
    levels_db, is_tone, is_voiced = analysis.levels_db, analysis.is_tone, analysis.is_voiced
    bounds = np.concatenate([[0], _dips(levels_db), [len(levels_db)]])
    pauses_db = with_neighbours(levels_db, _PAUSE_FRAMES, _PAUSE_FRAMES).mean(axis=1)
    dips_db = np.concatenate([[-np.inf], pauses_db[bounds[1:-1]], [-np.inf]])

    # A tone's spectrum spoils the mean frame even if it is no louder than the speech.
    levels_db = levels_db + _TONE_EMPHASIS_DB * is_tone
    starts = bounds[:-1]
    peaks_db = np.maximum.reduceat(levels_db, starts)
    is_nucleus = levels_db > np.repeat(peaks_db, np.diff(bounds)) - _NUCLEUS_DB
    amplitudes = 10 ** (levels_db / 20)
    return _Syllables(
        bounds,
        dips_db,
        peaks_db,
        np.add.reduceat((is_voiced & is_nucleus) / FRAMES_PER_SECOND, starts),
        np.add.reduceat(amplitudes, starts),
        np.add.reduceat(amplitudes * levels_db, starts),
    )


def _dips(levels_db: np.ndarray) -> np.ndarray:
    """The frames at local minima. A run of digital silence has one at each end."""
    smooth = with_neighbours(levels_db, 1, 1).mean(axis=1)
    nearby = with_neighbours(smooth, _DIP_FRAMES, _DIP_FRAMES)
    dips = np.flatnonzero((smooth == nearby.min(axis=1)) & (smooth < nearby.max(axis=1)))
    return dips[dips > 0]


def _cheapest_parts(syllables: _Syllables, tolerance_db: float) -> list[int]:
    """The first syllable of each part."""
    count = len(syllables.peaks_db)
    totals, best_starts = np.zeros(count + 1), np.zeros(count + 1, int)
    for end in range(1, count + 1):
        candidates = totals[:end] + _part_costs(syllables, end, tolerance_db)
        best_starts[end] = candidates.argmin()
        totals[end] = candidates.min()
    starts = [int(best_starts[count])]
    while starts[0] > 0:
        starts.insert(0, int(best_starts[starts[0]]))
    return starts


def _without_small_steps(syllables: _Syllables, starts: list[int]) -> list[int]:
    """Joins neighbours of similar level, since a longer part gives a better mean."""
    starts = list(starts)
    while len(starts) > 1:
        steps_db = np.abs(np.diff(_part_levels(syllables, starts)))
        if steps_db.min() >= _LEAST_STEP_DB:
            break
        del starts[steps_db.argmin() + 1]
    return starts


def _part_levels(syllables: _Syllables, starts: list[int]) -> np.ndarray:
    weighted_db = np.add.reduceat(syllables.weighted_db, starts)
    return weighted_db / np.add.reduceat(syllables.amplitudes, starts)


def _beside_louder_part(frames_db: np.ndarray, cut: int, before_db: float, after_db: float) -> int:
    """Gives the silence at a cut to the quieter part. With silence, a blip can pass for a word."""
    silent_db = min(
        max(before_db, after_db) - _SILENT_BELOW_LOUD_DB,
        min(before_db, after_db) - _SILENT_BELOW_QUIET_DB,
    )
    direction = -1 if before_db > after_db else 1
    silent_frames = int(np.argmax(frames_db[cut::direction] > silent_db))
    return cut + direction * max(silent_frames - 1 - _MARGIN_FRAMES, 0)


def _part_costs(syllables: _Syllables, end: int, tolerance_db: float) -> np.ndarray:
    """`[end]`: the cost of a part from each syllable up to `end`, with half of each of its cuts."""
    # As in the front end, a part's level is a mean in which each frame counts by its amplitude.
    levels_db = _tail_sums(syllables.weighted_db[:end]) / _tail_sums(syllables.amplitudes[:end])
    voiced = np.flatnonzero(syllables.voiced_seconds[:end])
    shortfalls_db = levels_db[:, None] - syllables.peaks_db[voiced] - tolerance_db
    is_inside = voiced >= np.arange(end)[:, None]
    shortfalls_db = shortfalls_db.clip(0, _LARGEST_SHORTFALL_DB) * is_inside
    costs = shortfalls_db @ syllables.voiced_seconds[voiced] + _CUT_COST
    for dips_db in (syllables.dips_db[:end], syllables.dips_db[end]):
        costs += _SHALLOW_CUT_COST * np.exp(np.minimum(dips_db - levels_db, 0) / _DEPTH_SCALE_DB)
    frames = syllables.bounds[end] - syllables.bounds[:end]
    return np.where(frames < _SHORTEST_PART_FRAMES, np.inf, costs)


def _tail_sums(values: np.ndarray) -> np.ndarray:
    return np.cumsum(values[::-1])[::-1]
