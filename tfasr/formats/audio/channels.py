"""Tells channels that hold different speech from channels that hold the same sound.

Two voices seldom share a frequency at one moment. So where one channel of a call is strong, the
other is far weaker, and the reverse holds too. The sum of those two contrasts is the pair's
isolation. It does not depend on the channels' gains, and for one source it stays small under any
panning, delay or reverberation.
"""

from collections import deque

import numpy as np

MOST_CHANNELS = 32  # More than these are a microphone array, and are mixed.

_FRAME_SECONDS = 0.064
_LOWEST_HZ = 100
_HIGHEST_HZ = 4000
_LEAST_POWER = 1e-14
_LEAST_AMPLITUDE = 1e-7
_LEVELS_DB = np.arange(-100, 21, 2)
_CONTRASTS_DB = np.arange(-60, 61, 2)
_QUIETEST_SOUND_DB = -80
_BACKGROUND_QUANTILE = 0.1
_ABOVE_BACKGROUND_DB = 10
_LEAST_SOUND_FRAMES = 3
_CONTRAST_QUANTILE = 0.75
_LEAST_ISOLATION_DB = 24
# A similarity is the correlation of two magnitude spectra.
_POSSIBLE_SIMILARITY = 0.35
_CERTAIN_SIMILARITY = 0.85
_CROSSTALK_MARGIN_DB = 6  # A sound that exceeds the usual crosstalk by more is the channel's own.
_LEAST_REPEATED_SHARE = 0.65  # Of a word's sound. In doubt the word is kept.
_SAME_LEVEL_DB = 3
_REVERBERATION_FRAMES = 2
_DELAYS = 8  # Crosstalk may come 0 to 7 frames late, as the echo on a telephone line does.
_LEAST_CROSSTALK_SHARE = 0.15  # Of the other channels' sound. Less than this resembles by chance.


class ChannelSurvey:
    """Statistics of a recording's channels, gathered block by block.

    Args:
        recall_seconds: How far back `is_crosstalk` can look. By default, to the start.
    """

    def __init__(self, channels: int, rate: int, recall_seconds: float | None = None) -> None:
        self._channels = channels
        self._frame = round(_FRAME_SECONDS * rate)
        self._frame_seconds = self._frame / rate
        self._window = (np.hanning(self._frame) / self._frame).astype(np.float32)
        frequencies = np.fft.rfftfreq(self._frame, 1 / rate)
        self._band = (frequencies >= _LOWEST_HZ) & (frequencies <= _HIGHEST_HZ)
        self._waiting = np.zeros((0, channels), np.float32)
        # Frames by channel, other channel, the first one's level, and its contrast to the other.
        self._counts = np.zeros((channels, channels, len(_LEVELS_DB), len(_CONTRASTS_DB)), np.int32)
        self._frames = 0
        # The latest power spectra, `[time, channel, frequency]`.
        self._past = np.full((_DELAYS - 1, channels, self._band.sum()), _LEAST_POWER, np.float32)
        # How much the other channels have sounded, and how much of that each one has repeated.
        self._others_amplitude = np.zeros(channels)
        self._repeated_amplitude = np.zeros((channels, _DELAYS))
        self._weighted_leads = np.zeros((channels, _DELAYS))
        # A lead is a channel's level, in dB, over that of another whose sound it may be repeating.
        self._record_type = np.dtype([("amplitude", "f4"), ("leads", "f2", _DELAYS)])
        self._records: deque[bytes] | list[bytes] = []  # Of each frame, one for each channel.
        if recall_seconds:
            self._records = deque(maxlen=round(recall_seconds / self._frame_seconds))

    def add(self, block: np.ndarray) -> None:
        """Takes the next `[frames, channels]`."""
        samples = np.concatenate([self._waiting, block])
        count = len(samples) // self._frame
        self._waiting = samples[count * self._frame :]
        if not count:
            return
        frames = samples[: count * self._frame].reshape(count, self._frame, self._channels)
        spectra = np.fft.rfft(frames.transpose(0, 2, 1) * self._window)
        powers = np.abs(spectra[..., self._band]) ** 2 + _LEAST_POWER
        history = np.concatenate([self._past, powers])
        self._past = history[count:]
        # `delayed[n]` is `[time, channel, frequency]` as it was n frames earlier.
        delayed = [history[_DELAYS - 1 - delay :][:count] for delay in range(_DELAYS)]
        self._count_contrasts(delayed)
        self._note_repeats(delayed)
        self._frames += count

    def _count_contrasts(self, delayed: list[np.ndarray]) -> None:
        powers = delayed[0]
        totals = powers.sum(axis=2)
        shares = powers / totals[..., None]
        # Each channel's level, and the others', at the frequencies at which it is strong. Theirs
        # is their recent peak, so that a delayed copy does not stand out from its original.
        own = (shares * _decibels(powers)).sum(axis=2)
        peaks = np.max(delayed[: 1 + _REVERBERATION_FRAMES], axis=0)
        contrasts = own[..., None] - shares @ _decibels(peaks).transpose(0, 2, 1)
        first, second = np.indices((self._channels, self._channels))
        level_bins = _nearest(_LEVELS_DB, _decibels(totals))[..., None]
        np.add.at(self._counts, (first, second, level_bins, _nearest(_CONTRASTS_DB, contrasts)), 1)

    def _note_repeats(self, delayed: list[np.ndarray]) -> None:
        """A sound that two channels share belongs to the louder one, or else to the first."""
        amplitudes = np.sqrt(delayed[0].sum(axis=2))  # [time, channel]
        shapes = _shapes(delayed[0])
        first, second = np.indices((self._channels, self._channels))
        records = np.zeros(amplitudes.shape, self._record_type)
        records["amplitude"] = amplitudes
        self._others_amplitude += amplitudes.sum() - amplitudes.sum(axis=0)
        for delay, powers in enumerate(delayed):
            others = np.sqrt(powers.sum(axis=2))[:, None, :]  # [time, 1, other channel]
            similarity = shapes @ _shapes(powers).transpose(0, 2, 1)
            lead = 2 * _decibels(amplitudes[..., None] / others)
            is_weaker = np.where(np.abs(lead) <= _SAME_LEVEL_DB, second < first, lead < 0)
            may_repeat = (similarity > _POSSIBLE_SIMILARITY) & is_weaker & (first != second)
            records["leads"][..., delay] = np.where(may_repeat, lead, np.inf).min(axis=2)
            weights = np.where(may_repeat & (similarity > _CERTAIN_SIMILARITY), others, 0)
            self._repeated_amplitude[:, delay] += weights.sum(axis=(0, 2))
            self._weighted_leads[:, delay] += (weights * lead).sum(axis=(0, 2))
        self._records.extend(frame.tobytes() for frame in records)

    def sounding(self) -> list[int]:
        """The channels that hold more than silence or steady noise."""
        return [
            channel
            for channel in range(self._channels)
            if self._sound_counts(channel)[channel].sum() >= _LEAST_SOUND_FRAMES
        ]

    def groups(self) -> list[list[int]]:
        """All channels, in groups that each hold one sound. Ordinary stereo is a single group."""
        sounding = self.sounding()
        contrasts = {channel: self._contrasts(channel) for channel in sounding}
        groups: list[list[int]] = []
        for channel in sounding:
            for group in groups:
                isolation = min(contrasts[channel][n] + contrasts[n][channel] for n in group)
                if isolation < _LEAST_ISOLATION_DB:
                    group.append(channel)
                    break
            else:
                groups.append([channel])
        groups = groups or [[]]
        groups[0] += [channel for channel in range(self._channels) if channel not in sounding]
        return groups

    def loudest(self) -> int:
        """The channel with the most power so far."""
        by_level = self._counts[:, 0].sum(axis=2)
        return int(np.argmax(by_level @ 10 ** (_LEVELS_DB / 10)))

    def is_crosstalk(self, group: list[int], start: float, end: float) -> bool:
        """Whether what these channels hold between two times is mostly another channel's sound."""
        forgotten = self._frames - len(self._records)
        first = max(0, int(start / self._frame_seconds) - forgotten)
        last = min(len(self._records), int(end / self._frame_seconds) + 1 - forgotten)
        content = b"".join(self._records[frame] for frame in range(first, last))
        records = np.frombuffer(content, self._record_type).reshape(-1, self._channels)[:, group]
        repeated = self._repeated_amplitude[group]  # [channel, delay]
        is_usual_delay = repeated > _LEAST_CROSSTALK_SHARE * self._others_amplitude[group, None]
        usual_leads = self._weighted_leads[group] / (repeated + _LEAST_AMPLITUDE)
        limits = np.where(is_usual_delay, usual_leads + _CROSSTALK_MARGIN_DB, -np.inf)
        # An echo's delay falls between two frames, so it shows at a neighbouring delay too.
        echoes = np.pad(limits[:, 1:], [(0, 0), (1, 1)], constant_values=-np.inf)
        limits[:, 1:] = np.max([echoes[:, :-2], echoes[:, 1:-1], echoes[:, 2:]], axis=0)
        is_repeat = np.all(np.any(records["leads"] < limits, axis=2), axis=1)
        amplitudes = records["amplitude"].max(axis=1)
        return bool(amplitudes[is_repeat].sum() > _LEAST_REPEATED_SHARE * amplitudes.sum())

    def _sound_counts(self, channel: int) -> np.ndarray:
        """`[other channel, level, contrast]`, with only the frames well above the background."""
        counts = self._counts[channel]
        background = _LEVELS_DB[_quantile_bins(counts[channel].sum(axis=1), _BACKGROUND_QUANTILE)]
        least_level = max(background + _ABOVE_BACKGROUND_DB, _QUIETEST_SOUND_DB)
        return np.where(least_level <= _LEVELS_DB[:, None], counts, 0)

    def _contrasts(self, channel: int) -> np.ndarray:
        """How far it stands out from each channel. Loud frames count more than crosstalk does."""
        weights = 10 ** (_LEVELS_DB / 20) @ self._sound_counts(channel)
        return np.asarray(_CONTRASTS_DB[_quantile_bins(weights, _CONTRAST_QUANTILE)])


def _shapes(powers: np.ndarray) -> np.ndarray:
    """Magnitude spectra with mean 0 and norm 1, whose products are therefore correlations."""
    magnitudes = np.sqrt(powers)
    centred = magnitudes - magnitudes.mean(axis=-1, keepdims=True)
    return np.asarray(
        centred / (np.linalg.norm(centred, axis=-1, keepdims=True) + _LEAST_AMPLITUDE)
    )


def _decibels(power: np.ndarray) -> np.ndarray:
    return np.asarray(10 * np.log10(power))


def _nearest(centres: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.searchsorted((centres[1:] + centres[:-1]) / 2, values)


def _quantile_bins(histograms: np.ndarray, quantile: float) -> np.ndarray:
    """The bin, along the last axis, in which each histogram reaches a share of its total."""
    cumulative = histograms.cumsum(axis=-1)
    return np.asarray(np.argmax(cumulative >= quantile * cumulative[..., -1:], axis=-1))
