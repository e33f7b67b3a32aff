"""Puts training utterances into other surroundings: silence, noise, reverberation and levels."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfasr._errors import InputError
from tfasr.audio.folders import audio_files
from tfasr.config import AugmentConfig
from tfasr.data import _synthetic_sounds as synthetic
from tfasr.data.noise import read_clips
from tfasr.formats import read_audio
from tfasr.frontend import change_speed

_MOST_NOISE_SECONDS = 3600.0
_MOST_IMPULSE_RESPONSES, _IMPULSE_SECONDS = 2000, 0.5
_LONGEST_NO_SPEECH_SECONDS = 4.0
_SHARE_OF_ZEROS = 0.35  # Of the padded utterances; the others get room tone.
_ROOM_TONE_DB = (-55.0, -18.0)  # Relative to the utterance.
_SNR_RANGE_DB = 25.0
_SHARE_OF_SUDDEN_SOUNDS = 0.2  # Of the padded utterances.
_SUDDEN_SOUND_DB = (0.0, 25.0)  # Relative to the utterance.
_SHARE_OF_LEVEL_STEPS = 0.25
_LARGEST_LEVEL_STEP_DB = 30.0
_STEP_SEARCH_FRAMES = 40  # Of 10 ms. The step comes at the quietest of so many frames.
_FURTHER_ATTENUATION_DB = 20.0


class Effects(NamedTuple):
    """What happens to each utterance. Amplitudes are relative to its own, and 0 is none.

    Attributes:
        before, after: The samples of padding.
        no_speech: If not 0, so many samples of noise take the utterance's place.
        reverb: 1 if it gets an impulse response.
        sudden_sound: The amplitude of a noise that fills part of the padding.
        level_step: The gain of the part before or after some point; 1 is no step.
    """

    before: Any
    after: Any
    no_speech: Any
    reverb: Any
    room_tone: Any
    noise: Any
    gain: Any
    sudden_sound: Any
    level_step: Any

    def lengths(self, samples: np.ndarray) -> np.ndarray:
        """The lengths that utterances of so many samples will have."""
        return np.where(self.no_speech, self.no_speech, samples) + self.before + self.after


EFFECTS_SPEC = Effects(*[tf.TensorSpec([None], tf.int32)] * 4, *[tf.TensorSpec([None])] * 5)


def draw_effects(
    config: AugmentConfig,
    lengths: np.ndarray,
    sample_rate: int,
    random: np.random.Generator,
    *,
    depends_on_level: bool = False,
) -> Effects:
    """The effects of one epoch, for utterances of these lengths.

    `depends_on_level` says that the front end does not normalise a recording's level, as in a
    causal model. The network must then learn quiet speech, so the gain reaches further down.
    """

    def some(share: float) -> np.ndarray:
        return random.random(len(lengths)) < share

    def amplitudes(least_db: float, most_db: float) -> np.ndarray:
        return 10 ** (random.uniform(least_db, most_db, len(lengths)) / 20)

    padded = some(config.silence_share)
    before, after = padded * random.uniform(
        0, config.max_silence_seconds * sample_rate, (2, len(lengths))
    )
    no_speech = some(config.no_speech_share) * np.minimum(
        lengths, _LONGEST_NO_SPEECH_SECONDS * sample_rate
    )
    least_gain_db = -config.gain_db - (_FURTHER_ATTENUATION_DB if depends_on_level else 0)
    return Effects(
        before.astype(np.int32),
        after.astype(np.int32),
        no_speech.astype(np.int32),
        some(config.reverb_share).astype(np.int32),
        padded * ~some(_SHARE_OF_ZEROS) * amplitudes(*_ROOM_TONE_DB),
        some(config.noise_share)
        * amplitudes(-config.least_snr_db - _SNR_RANGE_DB, -config.least_snr_db),
        amplitudes(least_gain_db, config.gain_db),
        padded * some(_SHARE_OF_SUDDEN_SOUNDS) * amplitudes(*_SUDDEN_SOUND_DB),
        np.where(some(_SHARE_OF_LEVEL_STEPS), amplitudes(-_LARGEST_LEVEL_STEP_DB, 0), 1.0),
    )


class _Bank:
    """Clips in one tensor."""

    def __init__(self, clips: list[np.ndarray]) -> None:
        self._samples = tf.constant(np.concatenate(clips))
        self._bounds = tf.constant(np.cumsum([0, *map(len, clips)]), tf.int32)

    def clip(self, draw: tf.Tensor) -> tf.Tensor:
        number = tf.cast(draw * tf.cast(tf.size(self._bounds) - 1, tf.float32), tf.int32)
        return self._samples[self._bounds[number] : self._bounds[number + 1]]

    def excerpt(self, count: tf.Tensor, draws: tf.Tensor) -> tf.Tensor:
        """`count` samples from a random place in a random clip, which repeats."""
        clip = self.clip(draws[0])
        start = tf.cast(draws[1] * tf.cast(tf.size(clip), tf.float32), tf.int32)
        return tf.tile(clip, [(start + count) // tf.size(clip) + 1])[start : start + count]


class Surroundings:
    """Applies `Effects` in the graph. It makes or reads only the sounds that `config` needs."""

    def __init__(self, config: AugmentConfig, sample_rate: int) -> None:
        self._config, self._frame_samples = config, sample_rate // 100
        if config.silence_share:
            self._room_tones = _Bank(synthetic.room_tones(sample_rate))
        if config.noise_share or config.no_speech_share:
            self._noises = [_Bank(synthetic.sounds(sample_rate))]
            if config.noise_dir:
                recorded = read_clips(Path(config.noise_dir), sample_rate, _MOST_NOISE_SECONDS)
                self._noises.append(_Bank(recorded))
        elif config.noise_dir:
            raise InputError("--noise_dir needs --noise_share or --no_speech_share.")
        if config.reverb_share:
            responses = config.impulse_dir and _read_responses(
                Path(config.impulse_dir), sample_rate
            )
            self._responses = _Bank(responses or synthetic.impulse_responses(sample_rate))
        elif config.impulse_dir:
            raise InputError("--impulse_dir needs --reverb_share.")

    def __call__(self, waveform: tf.Tensor, effects: Effects, seed: tf.Tensor) -> tf.Tensor:
        """Changes `[samples]` by one utterance's effects. `seed` is two integers."""
        config, draws = self._config, tf.random.stateless_uniform([6, 8], seed)
        if config.silence_share or config.noise_share or config.no_speech_share:
            level = tf.sqrt(tf.reduce_mean(tf.square(waveform)))
        if config.no_speech_share:
            waveform = _where(
                effects.no_speech > 0,
                lambda: level * self._mixed_noise(effects.no_speech, draws[0]),
                waveform,
            )
        if config.gain_db:
            even = waveform
            waveform = _where(
                effects.level_step < 1,
                lambda: _with_level_step(even, effects.level_step, self._frame_samples, draws[4]),
                even,
            )
        if config.reverb_share:
            dry = waveform
            waveform = _where(
                effects.reverb > 0,
                lambda: _reverberated(dry, self._responses.clip(draws[1, 0])),
                dry,
            )
        if config.silence_share:
            spoken, count = waveform, effects.before + effects.after

            def padded() -> tf.Tensor:
                tone = level * effects.room_tone * self._room_tones.excerpt(count, draws[2])
                return tf.concat([tone[: effects.before], spoken, tone[effects.before :]], axis=0)

            waveform = _where(count > 0, padded, waveform)
        if config.silence_share and config.noise_share:
            calm = waveform
            waveform = _where(
                effects.sudden_sound > 0,
                lambda: calm + level * self._sudden_sound(tf.size(calm), effects, draws[5]),
                calm,
            )
        if config.noise_share:
            clean = waveform
            waveform = _where(
                effects.noise > 0,
                lambda: clean + level * effects.noise * self._noise(tf.size(clean), draws[3]),
                clean,
            )
        return waveform * effects.gain if config.gain_db else waveform

    def _noise(self, count: tf.Tensor, draws: tf.Tensor) -> tf.Tensor:
        """Recorded noise, if there is any, two times in three."""
        synthetic_bank, recorded = self._noises[0], self._noises[-1]
        return tf.cond(
            draws[2] < 1 / 3,
            lambda: synthetic_bank.excerpt(count, draws),
            lambda: recorded.excerpt(count, draws),
        )

    def _sudden_sound(self, total: tf.Tensor, effects: Effects, draws: tf.Tensor) -> tf.Tensor:
        """`total` samples that are 0 but for a noise in the padding before or after the speech."""
        comes_first = draws[4] < 0.5
        room = tf.where(comes_first, effects.before, effects.after)
        count = _share_of(room, draws[5])
        start = tf.where(comes_first, 0, total - room) + _share_of(room - count, draws[6])
        unit_power = tf.math.l2_normalize(self._noise(count, draws)) * tf.sqrt(
            tf.cast(count, tf.float32)
        )
        return tf.pad(effects.sudden_sound * unit_power, [[start, total - start - count]])

    def _mixed_noise(self, count: tf.Tensor, draws: tf.Tensor) -> tf.Tensor:
        """Two noises, the louder at another speed, so that none is learnt by heart."""
        louder = change_speed(self._noise(3 * count // 2 + 2, draws), 1.3 ** (2 * draws[3] - 1))
        return louder[:count] + 10 ** (-3 * draws[7]) * self._noise(count, draws[4:])


def _where(condition: tf.Tensor, changed: Any, unchanged: tf.Tensor) -> tf.Tensor:
    return tf.ensure_shape(tf.cond(condition, changed, lambda: unchanged), [None])


def _share_of(count: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
    return tf.cast(share * tf.cast(count, tf.float32), tf.int32)


def _with_level_step(
    waveform: tf.Tensor, gain: tf.Tensor, frame_samples: int, draws: tf.Tensor
) -> tf.Tensor:
    """Applies `gain` before or after a quiet moment, as if the speaker changed there."""
    padded = tf.pad(waveform, [[0, frame_samples - tf.size(waveform) % frame_samples]])
    energies = tf.reduce_sum(tf.square(tf.reshape(padded, [-1, frame_samples])), axis=1)
    first = _share_of(tf.maximum(tf.size(energies) - _STEP_SEARCH_FRAMES, 0), draws[0])
    quietest = first + tf.argmin(energies[first : first + _STEP_SEARCH_FRAMES], 0, tf.int32)
    since_step = tf.cast(tf.range(tf.size(waveform)) - quietest * frame_samples, tf.float32)
    rise = tf.clip_by_value(since_step / frame_samples, 0, 1)
    share_of_gain = tf.where(draws[1] < 0.5, rise, 1 - rise)
    return waveform * (1 + (gain - 1) * share_of_gain)


def _reverberated(waveform: tf.Tensor, response: tf.Tensor) -> tf.Tensor:
    """Of the same length and about the same power."""
    needed = tf.cast(tf.size(waveform) + tf.size(response), tf.float32)
    size = [tf.cast(2 ** tf.math.ceil(tf.math.log(needed) / np.log(2)), tf.int32)]
    product = tf.signal.rfft(waveform, size) * tf.signal.rfft(tf.math.l2_normalize(response), size)
    return tf.signal.irfft(product, size)[: tf.size(waveform)]


def _read_responses(folder: Path, sample_rate: int) -> list[np.ndarray]:
    """Each begins at its peak, so that it does not delay the speech."""
    paths, responses = audio_files(folder), []
    for path in paths[:: len(paths) // _MOST_IMPULSE_RESPONSES + 1]:
        if (samples := read_audio(path, sample_rate=sample_rate, max_seconds=60, channel=0)).any():
            responses.append(
                samples[np.abs(samples).argmax() :][: int(_IMPULSE_SECONDS * sample_rate)].copy()
            )
    if not responses:
        raise InputError(f"There is no impulse response in {folder}. It needs WAV or FLAC files.")
    return responses
