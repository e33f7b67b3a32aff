"""Chooses the channels that hold speech, and tells different speech from the same.

Two voices seldom share a frequency at one moment. So where one channel of a call is strong, the
other is far weaker, and the reverse holds too. The sum of those two contrasts is the pair's
isolation. It does not depend on the channels' gains, and for one source it stays small under any
panning or reverberation.
"""

import numpy as np

from tfasr.audio.analysis import FLOOR_FRAMES, FRAMES_PER_SECOND, HOPS_PER_FRAME, Analysis
from tfasr.audio.crosstalk import CrosstalkDetector
from tfasr.audio.speech_cues import fine_structure, speech_cues

MOST_CHANNELS = 32  # More than these are a microphone array, and are mixed.

_CONTRASTS_DB = np.arange(-60, 61, 2)
_LEAST_ISOLATION_DB = 24
_POSSIBLE_SHARE = 0.02  # A channel may hold speech if this share of its sound has a cue of speech.
_SURE_SHARE = 0.08  # It surely does if this share glides,
_SURE_GLIDES = 12  # or if so many frames do within three seconds.
_LEAST_REPEATED_SHARE = 0.65  # Of a word's sound. In doubt the word is kept.
_EARLY_WORD_SECONDS = 0.2  # After a pause, a model may place a word so long before its sound.


class ChannelSurvey:
    """Statistics of a recording's channels, gathered step by step.

    The results depend on the length of a step, but not on the blocks in which the samples come.

    Args:
        recall_seconds: How far back `is_crosstalk` can look. By default, to the start.
    Attributes:
        step: The length of a step, in samples.
        surveyed: How many samples the statistics cover. A step waits for 0.3 s after it.
    """

    def __init__(
        self, channels: int, rate: int, step_seconds: float = 20, recall_seconds: int | None = None
    ) -> None:
        self.surveyed = 0
        self._channels = channels
        self._rate = rate
        self._hop = rate // FRAMES_PER_SECOND
        self.step = round(step_seconds * FRAMES_PER_SECOND) * self._hop
        self._samples = np.zeros((0, channels), np.float32)
        self._context = 0  # So many of `_samples` have been surveyed.
        self._crosstalk = CrosstalkDetector(channels)
        self._amplitudes = np.zeros(channels)
        # The amplitude of each channel's sound, by other channel and by its contrast to that one.
        self._contrasts = np.zeros((channels, channels, len(_CONTRASTS_DB)))
        # Frames of each channel. What only repeats another channel late is not counted as its own.
        self._own_sound, self._glides, self._whispers, self._late = np.zeros((4, channels), int)
        self._has_own_vowel = np.zeros(channels, bool)
        self._latest_glides = np.zeros((channels, 3 * FRAMES_PER_SECOND), bool)
        self._densest_glides = np.zeros(channels, int)
        self._record_type = np.dtype([("amplitude", "f4", channels), ("is_repeat", "?", channels)])
        self._records = bytearray()  # One for each frame.
        self._forgotten_frames = 0
        self._recall_seconds = recall_seconds

    def add(self, block: np.ndarray) -> None:
        """Takes the next `[samples, channels]`."""
        self._samples = np.concatenate([self._samples, block])
        while len(self._samples) >= self._context + self.step + FLOOR_FRAMES[1] * self._hop:
            self._survey(self.step)

    def finish(self) -> None:
        """Surveys the samples that are still waiting."""
        if len(self._samples) > self._context:
            self._survey(len(self._samples) - self._context)

    @property
    def has_sound(self) -> bool:
        """Whether any channel has held more than silence or steady noise."""
        return bool((self._own_sound > HOPS_PER_FRAME).any())

    def groups(self) -> list[list[int]]:
        """Returns the channels to use, in groups that each hold one speaker or one mix.

        Ordinary stereo is a single group. The loudest channel of a group is its first.
        """
        if not self.has_sound:
            return [list(range(self._channels))]
        # The upper quartile is of a channel's own sound, even if it has much crosstalk.
        cumulative = self._contrasts.cumsum(axis=2)
        contrasts = _CONTRASTS_DB[np.argmax(cumulative >= 0.75 * cumulative[..., -1:], axis=2)]
        isolations = contrasts + contrasts.T
        groups: list[list[int]] = []
        for channel in sorted(self._wanted(), key=lambda channel: -self._amplitudes[channel]):
            for group in groups:
                if isolations[channel, group].min() < _LEAST_ISOLATION_DB:
                    group.append(channel)
                    break
            else:
                groups.append([channel])
        return sorted(groups)

    def left_out(self) -> list[int]:
        """Returns the channels that are in no group although they hold more than steady noise."""
        with_sound = np.flatnonzero(self._own_sound + self._late > HOPS_PER_FRAME).tolist()
        return sorted(set(with_sound) - set(self._wanted()))

    def is_crosstalk(self, group: list[int], start: float, end: float) -> bool:
        """Whether a word between two times on these channels is mostly another channel's sound."""
        first, last = (
            int(seconds * self._rate / self._hop) - self._forgotten_frames
            for seconds in (start, end + _EARLY_WORD_SECONDS)
        )
        size = self._record_type.itemsize
        content = self._records[max(first, 0) * size : max(last + 1, 0) * size]
        records = np.frombuffer(content, self._record_type)
        amplitudes = records["amplitude"][:, group].max(axis=1)
        is_repeat = records["is_repeat"][:, group].all(axis=1)
        return bool(amplitudes[is_repeat].sum() > _LEAST_REPEATED_SHARE * amplitudes.sum())

    def _wanted(self) -> list[int]:
        """A channel with sound is left out only for another that surely holds the speech."""
        has_sound = self._own_sound > HOPS_PER_FRAME  # A click fills that many frames.
        # One short word may have a level pitch, so having any vowel counts as one cue.
        cues = self._glides + self._whispers + self._has_own_vowel
        is_sure = (self._densest_glides >= _SURE_GLIDES) | (
            self._glides >= _SURE_SHARE * np.maximum(self._own_sound, FRAMES_PER_SECOND)
        )
        is_possible = is_sure | (cues >= _POSSIBLE_SHARE * self._own_sound)
        is_mostly_a_copy = self._late > self._own_sound
        is_needless = ~is_possible & (is_sure.any() | is_mostly_a_copy)
        wanted = has_sound & ~is_needless
        return np.flatnonzero(wanted if wanted.any() else has_sound).tolist()

    def _survey(self, count: int) -> None:
        """Adds the next `count` samples to the statistics."""
        end = self._context + count
        samples = self._samples[: end + FLOOR_FRAMES[1] * self._hop]
        new = slice(self._context // self._hop, -(-end // self._hop))
        analyses = [Analysis(channel, self._rate) for channel in samples.T]
        powers = np.stack([analysis.powers for analysis in analyses])  # [channels, time, bins]
        levels_db = np.stack([analysis.levels_db for analysis in analyses])
        is_sound = np.stack([analysis.is_sound for analysis in analyses])
        amplitudes = 10 ** (levels_db / 20)
        weights = amplitudes * is_sound
        structure = fine_structure(powers)

        is_repeat, is_late = self._crosstalk.repeats(structure, levels_db, weights, new)
        glides, whispers = np.stack(list(map(speech_cues, analyses, structure)), axis=1)
        is_vowel = np.stack([analysis.is_vowel for analysis in analyses])
        self._own_sound += (is_sound[:, new] & ~is_late).sum(axis=1)
        self._late += (is_sound[:, new] & is_late).sum(axis=1)
        self._has_own_vowel |= (is_vowel[:, new] & ~is_late).any(axis=1)
        self._whispers += (whispers[:, new] & ~is_late).sum(axis=1)
        self._count_glides(glides[:, new] & ~is_late)
        self._count_contrasts(powers, weights, new)
        self._record(amplitudes[:, new], is_repeat)

        self.surveyed += count
        self._context = min(end, FLOOR_FRAMES[0] * self._hop)
        self._samples = self._samples[end - self._context :]

    def _count_glides(self, glides: np.ndarray) -> None:
        self._glides += glides.sum(axis=1)
        width = self._latest_glides.shape[1]
        history = np.concatenate([self._latest_glides, glides], axis=1)
        sums = history.cumsum(axis=1)
        densest = (sums[:, width:] - sums[:, :-width]).max(axis=1)
        self._densest_glides = np.maximum(self._densest_glides, densest)
        self._latest_glides = history[:, -width:]

    def _count_contrasts(self, powers: np.ndarray, weights: np.ndarray, new: slice) -> None:
        """Compares each channel with the others, at the frequencies at which it is strong."""
        spectra_db = 10 * np.log10(powers.transpose(1, 0, 2))  # [time, channels, bins]
        # The others' level is their recent peak, so that reverberation does not stand out.
        frames = np.arange(new.start, new.stop)
        recent = [spectra_db[np.maximum(frames - n * HOPS_PER_FRAME, 0)] for n in range(3)]
        shares = (powers[:, new] / powers[:, new].sum(axis=2, keepdims=True)).transpose(1, 0, 2)
        own_db = (shares * spectra_db[new]).sum(axis=2)
        contrasts = own_db[..., None] - shares @ np.max(recent, axis=0).transpose(0, 2, 1)
        bins = np.searchsorted((_CONTRASTS_DB[1:] + _CONTRASTS_DB[:-1]) / 2, contrasts)
        channel, other = np.indices((self._channels, self._channels))
        np.add.at(self._contrasts, (channel, other, bins), weights[:, new].T[..., None])
        self._amplitudes += weights[:, new].sum(axis=1)

    def _record(self, amplitudes: np.ndarray, is_repeat: np.ndarray) -> None:
        records = np.zeros(amplitudes.shape[1], self._record_type)
        records["amplitude"], records["is_repeat"] = amplitudes.T, is_repeat.T
        self._records += records.tobytes()
        if self._recall_seconds:
            kept = len(self._records) // records.itemsize
            surplus = max(0, kept - self._recall_seconds * FRAMES_PER_SECOND)
            del self._records[: surplus * records.itemsize]
            self._forgotten_frames += surplus
