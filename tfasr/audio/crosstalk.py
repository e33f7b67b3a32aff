"""Finds the frames in which a channel only repeats another, as crosstalk, an echo or a copy."""

import numpy as np

from tfasr.audio.analysis import FRAMES_PER_SECOND, HOPS_PER_FRAME, with_neighbours
from tfasr.audio.speech_cues import SAME_HARMONICS

_DELAYS = 2 * FRAMES_PER_SECOND + 1  # A repeat may come up to two seconds late.
_LEAST_CORRELATION = 0.25  # Different voices stay below this, on average and in most frames.
_DECAY_FRAMES = 10  # In a room, a repeat rings on for so long.
_MARGIN_DB = 6  # A sound that exceeds the usual crosstalk by more is the channel's own.


class CrosstalkDetector:
    """Learns the delay and the gain with which each channel's sound appears on each other one."""

    def __init__(self, channels: int) -> None:
        # Sums over the source's frames of sound, in which the louder ones weigh more.
        self._correlations = np.zeros((channels, channels, _DELAYS))  # [channel, source, delay]
        self._weights = np.zeros((channels, _DELAYS))  # [source, delay]
        self._counts = np.zeros((channels, _DELAYS))
        # Sums over the frames that are surely repeats, by channel and source.
        self._gains_db = np.zeros((channels, channels))
        self._gain_weights = np.zeros((channels, channels))

    def repeats(
        self, structure: np.ndarray, levels_db: np.ndarray, weights: np.ndarray, new: slice
    ) -> tuple[np.ndarray, np.ndarray]:
        """Takes the next frames, with those around them.

        Args:
            structure: `[channels, time, bins]`, the fine structure of the spectra.
            levels_db: `[channels, time]`.
            weights: `[channels, time]`, the amplitude of sound, and 0 for other frames.
            new: The frames that no earlier call has had as new.
        Returns:
            Two `[channels, new time]`: which frames are repeats, and which are no louder than a
            late repeat would make them.
        """
        self._correlate(structure, weights, new)
        means = self._correlations / np.maximum(self._weights, np.finfo(float).tiny)
        # A few frames can be alike by chance, so the mean counts in full only once there are many.
        evidence = means * self._counts / (self._counts + 10)
        is_repeat, is_late = np.zeros((2, len(structure), new.stop - new.start), bool)
        for channel, source in np.argwhere(evidence.max(axis=2) > _LEAST_CORRELATION):
            if channel == source:
                continue
            delay = int(evidence[channel, source].argmax())
            then = np.maximum(np.arange(new.start, new.stop) - delay, 0)
            correlations = (structure[channel, new] * structure[source, then]).sum(axis=1)
            gains_db = levels_db[channel, new] - levels_db[source, then]
            comes_late = delay > HOPS_PER_FRAME / 2
            if not comes_late:
                # What two channels share belongs to the clearly louder one, or else to the first.
                limit_db = _MARGIN_DB / 2 if source < channel else -_MARGIN_DB / 2
                correlations[gains_db > limit_db] = 0
            sure = weights[source, then] * (correlations > SAME_HARMONICS)
            most_gain_db = self._usual_gain_db(channel, source, gains_db, sure) + _MARGIN_DB
            is_faint = most_gain_db < 0
            if comes_late and not is_faint and means[channel, source, delay] < SAME_HARMONICS:
                continue  # The same word or chord may recur, so a loud copy must be a close one.
            is_repeat[channel] |= (correlations > _LEAST_CORRELATION) & (gains_db < most_gain_db)
            if comes_late:  # Only the level counts here, since reverberation blurs the harmonics.
                peaks_db = with_neighbours(levels_db[source], _DECAY_FRAMES, 1).max(axis=1)
                is_late[channel] |= levels_db[channel, new] < peaks_db[then] + most_gain_db
        return is_repeat, is_late

    def _correlate(self, structure: np.ndarray, weights: np.ndarray, new: slice) -> None:
        channels = len(structure)
        weighted = structure * weights[..., None].astype(np.float32)
        for delay in range(min(_DELAYS, new.stop)):
            now = slice(max(new.start, delay), new.stop)
            then = slice(now.start - delay, now.stop - delay)
            sources = weighted[:, then].reshape(channels, -1)
            self._correlations[..., delay] += structure[:, now].reshape(channels, -1) @ sources.T
            self._weights[:, delay] += weights[:, then].sum(axis=1)
            self._counts[:, delay] += (weights[:, then] > 0).sum(axis=1)

    def _usual_gain_db(
        self, channel: int, source: int, gains_db: np.ndarray, weights: np.ndarray
    ) -> float:
        """Adds these frames to the mean gain from the source to the channel, and returns it."""
        self._gains_db[channel, source] += weights @ gains_db
        self._gain_weights[channel, source] += weights.sum()
        total = self._gain_weights[channel, source]
        return float(self._gains_db[channel, source] / total) if total else -np.inf
