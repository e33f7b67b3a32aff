"""The one analysis of a signal. Channels, levels and pauses are all judged by its spectra."""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FRAMES_PER_SECOND = 50
HOPS_PER_FRAME = 3  # A frame must hold several periods of a deep voice.

_SPEECH_HERTZ = (120, 4000)
_PITCH_HERTZ = (55, 400)
_LEAST_POWER = 1e-12
_LEAST_PERIODICITY = 0.22
_SHORTEST_VOWEL_FRAMES = 4

# Sound stands so many dB above the floor of one of these bands, which are in hertz. The narrow
# ones find speech beside a loud hum, and need more, since noise fluctuates more in them.
_SOUND_MARGINS_DB = {
    (150, 1000): 6,
    (1000, 4000): 6,
    (150, 600): 10,
    (600, 1500): 9,
    (2000, 4000): 7,
}
FLOOR_FRAMES = (150, 15)  # The floor is the least level in so many frames before and after.

# A syllable stands so far above the least level within so many frames on each side.
_PROMINENCE_DB = 6.0
_PROMINENCE_FRAMES = 25

# A tone keeps its spectrum and its level for so many frames, as no voice does.
_TONE_FRAMES = 6
_TONE_SIMILARITY = 0.998
_TONE_FLUCTUATION_DB = 0.5


def power_spectra(samples: np.ndarray, rate: int) -> np.ndarray:
    """Maps `[..., samples]` to `[..., time, bins]`, from 0 Hz to the top of the speech band.

    Frame `n` is centred on hop `n`. There is one for each hop that has begun.
    """
    hop = rate // FRAMES_PER_SECOND
    size, length = HOPS_PER_FRAME * hop, samples.shape[-1]
    bin_hertz = rate / size
    lowest, highest = (min(round(hertz / bin_hertz), size // 2) for hertz in _SPEECH_HERTZ)
    if not length:
        return np.zeros((*samples.shape[:-1], 0, highest + 1), np.float32)
    # The edges are mirrored, since zeros there would pass for the floor of the noise.
    padding = [(0, 0)] * (samples.ndim - 1) + [(hop, hop + -length % hop)]
    frames = sliding_window_view(np.pad(samples, padding, "symmetric"), size, axis=-1)[
        ..., ::hop, :
    ]
    frames = (frames - frames.mean(axis=-1, keepdims=True)) * np.hanning(size).astype(np.float32)
    spectra = np.fft.rfft(frames)[..., : highest + 1]
    spectra[..., :lowest] = 0
    return (spectra.real**2 + spectra.imag**2 + _LEAST_POWER) / hop**2


class Analysis:
    """What `[samples]` hold in each hop of 20 ms. Each property is `[time]`."""

    def __init__(self, samples: np.ndarray, rate: int) -> None:
        self.hop = rate // FRAMES_PER_SECOND
        self.powers = power_spectra(samples, rate)
        self._bin_hertz = rate / (HOPS_PER_FRAME * self.hop)

    def __len__(self) -> int:
        return len(self.powers)

    @functools.cached_property
    def levels_db(self) -> np.ndarray:
        """The level of the speech band."""
        return 10 * np.log10(self.powers.sum(axis=1, dtype=np.float64))

    @functools.cached_property
    def is_sound(self) -> np.ndarray:
        """False in silence, and in steady noise of any level and colour."""
        hertz = self._bin_hertz * np.arange(self.powers.shape[1])
        is_sound = np.zeros(len(self), bool)
        for (low, high), margin_db in _SOUND_MARGINS_DB.items():
            powers = self.powers[:, (low <= hertz) & (hertz < high)].sum(axis=1)
            # Anything fainter than the rounding to 16 bits is silence.
            smooth = with_neighbours(powers, 1, 1).mean(axis=1) + 100 * _LEAST_POWER
            floors = with_neighbours(smooth, *FLOOR_FRAMES).min(axis=1)
            is_sound |= smooth > floors * 10 ** (margin_db / 10)
        return is_sound

    @functools.cached_property
    def is_tone(self) -> np.ndarray:
        """True in a beep, whose level and spectrum do not change."""
        if len(self) < _TONE_FRAMES:
            return np.zeros(len(self), bool)
        shapes = np.sqrt(self.powers / self.powers.sum(axis=1, keepdims=True))
        similarities = (shapes[: 1 - _TONE_FRAMES] * shapes[_TONE_FRAMES - 1 :]).sum(axis=1)
        fluctuations_db = np.ptp(sliding_window_view(self.levels_db, _TONE_FRAMES), axis=1)
        begins_run = (similarities > _TONE_SIMILARITY) & (fluctuations_db < _TONE_FLUCTUATION_DB)
        return np.convolve(begins_run, np.ones(_TONE_FRAMES)) > 0

    @functools.cached_property
    def is_voiced(self) -> np.ndarray:
        """True where sound has a pitch, and stands out as a syllable does and a hum does not."""
        before = with_neighbours(self.levels_db, _PROMINENCE_FRAMES, 0).min(axis=1)
        after = with_neighbours(self.levels_db, 0, _PROMINENCE_FRAMES).min(axis=1)
        is_voiced = (self.levels_db > np.maximum(before, after) + _PROMINENCE_DB) & ~self.is_tone
        # A resonance counts for less in the autocorrelation of magnitudes than in that of powers.
        correlations = np.fft.irfft(np.sqrt(self.powers[is_voiced]))
        lags_per_second = correlations.shape[1] * FRAMES_PER_SECOND // HOPS_PER_FRAME
        longest, shortest = (lags_per_second // hertz for hertz in _PITCH_HERTZ)
        peaks = correlations[:, shortest:longest].max(axis=1)
        is_voiced[is_voiced.copy()] = peaks > _LEAST_PERIODICITY * correlations[:, 0]
        return np.asarray(is_voiced)

    @functools.cached_property
    def is_vowel(self) -> np.ndarray:
        """True in a run of voiced frames that is long enough for a vowel."""
        is_vowel = np.zeros(len(self), bool)
        for start, end in runs_of(self.is_voiced):
            is_vowel[start:end] = end - start >= _SHORTEST_VOWEL_FRAMES
        return is_vowel

    def in_frames(self, values: np.ndarray, hop: int) -> np.ndarray:
        """Averages a property over the frames of a network, which are `hop` samples apart."""
        count = -(-len(self) * self.hop // hop)
        sums = np.concatenate([[0], np.cumsum(values, dtype=np.float64)])
        bounds = np.minimum(np.arange(count + 1) * hop / self.hop, len(self))
        return np.diff(np.interp(bounds, np.arange(len(sums)), sums)) / np.diff(bounds)


def with_neighbours(values: np.ndarray, before: int, after: int) -> np.ndarray:
    """`[time, before + 1 + after]`: each value with its neighbours. The edges are repeated."""
    if not len(values):
        return np.zeros((0, before + 1 + after))
    return sliding_window_view(np.pad(values, (before, after), "edge"), before + 1 + after)


def runs_of(flags: np.ndarray) -> list[tuple[int, int]]:
    """The start and the end of each run of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
