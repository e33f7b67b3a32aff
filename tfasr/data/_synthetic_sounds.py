"""Synthetic sounds that are not speech, and synthetic impulse responses of rooms."""

import functools
from collections.abc import Callable

import numpy as np

_CLIPS, _CLIP_SECONDS = 360, 2.0
_IMPULSE_RESPONSES, _IMPULSE_SECONDS = 64, 0.5

Random = np.random.Generator


@functools.lru_cache(maxsize=2)
def room_tones(sample_rate: int) -> list[np.ndarray]:
    """Steady noises of unit power, in many colours."""
    random, size = np.random.default_rng(0), round(_CLIP_SECONDS * sample_rate)
    return [_unit(_coloured(random, random.normal(size=size), 0.5)) for _ in range(_CLIPS // 8)]


@functools.lru_cache(maxsize=2)
def sounds(sample_rate: int) -> list[np.ndarray]:
    """Hiss, swells, engines, knocks, crackle, beeps and cries, at unit power."""
    random, times = (
        np.random.default_rng(1),
        np.arange(round(_CLIP_SECONDS * sample_rate)) / sample_rate,
    )
    sources: list[Callable[[Random, np.ndarray], np.ndarray]] = [
        _hiss,
        _hiss,
        _engine,
        _cry,
        _cry,
        _beeps,
    ]
    envelopes = (_steady, _swells, _bursts, _bursts, _knocks)
    clips = []
    for number in range(_CLIPS):
        source = sources[number % len(sources)]
        envelope = (
            _steady if source is _engine and number % 4 else envelopes[number % len(envelopes)]
        )
        clip = _coloured(random, source(random, times), 1.0) * envelope(random, times)
        floor = _coloured(random, _hiss(random, times), 0.5)
        clips.append(_unit(_unit(clip) + 10 ** random.uniform(-3, -0.7) * _unit(floor)))
    return clips


def impulse_responses(sample_rate: int) -> list[np.ndarray]:
    """A direct sound, and then a tail of noise that falls by 60 dB in 0.15 to 0.7 s."""
    random, times = (
        np.random.default_rng(2),
        np.arange(round(_IMPULSE_SECONDS * sample_rate)) / sample_rate,
    )
    responses = []
    for _ in range(_IMPULSE_RESPONSES):
        decay = 10 ** (-3 * times / random.uniform(0.15, 0.7)) * (
            times > random.uniform(0.002, 0.015)
        )
        tail = _coloured(random, random.normal(size=len(times)), 0.3) * decay
        tail *= 10 ** random.uniform(-0.6, 0.1) / np.linalg.norm(tail)
        responses.append(np.append(1, tail[1:]).astype(np.float32))
    return responses


def _hiss(random: Random, times: np.ndarray) -> np.ndarray:
    return random.normal(size=len(times))


def _harmonics(random: Random, times: np.ndarray, pitch: np.ndarray, most: int) -> np.ndarray:
    """Only those below half the rate, with some breath between them."""
    phase = (2 * np.pi * np.cumsum(pitch) * times[1]).astype(np.float32)
    numbers = np.arange(
        1, max(min(most, int(0.5 / times[1] / pitch.max())), 1) + 1, dtype=np.float32
    )
    gains = random.uniform(0.2, 1, len(numbers)) * numbers ** random.uniform(-1.5, 0)
    tone = gains.astype(np.float32) @ np.sin(np.outer(numbers, phase))
    return _unit(tone) + 10 ** random.uniform(-2.5, -0.2) * _hiss(random, times)


def _engine(random: Random, times: np.ndarray) -> np.ndarray:
    pitch = np.exp(random.uniform(np.log(20), np.log(250)) + 0.15 * _curve(random, times, 1.0))
    return _harmonics(random, times, pitch, 40)


def _cry(random: Random, times: np.ndarray) -> np.ndarray:
    """Its pitch lies above that of talk."""
    glide = random.uniform(0.03, 0.2) * _curve(random, times, random.uniform(2, 12))
    return _harmonics(random, times, np.exp(random.uniform(np.log(330), np.log(1100)) + glide), 20)


def _beeps(random: Random, times: np.ndarray) -> np.ndarray:
    notes = np.exp(random.uniform(np.log(200), np.log(0.3 / times[1]), random.integers(1, 12)))
    return _harmonics(random, times, notes[np.arange(len(times)) * len(notes) // len(times)], 4)


def _steady(random: Random, times: np.ndarray) -> np.ndarray:
    beat = np.sin(2 * np.pi * random.uniform(4, 30) * times)
    return np.exp(random.choice([0, 0.3, 1]) * beat)


def _swells(random: Random, times: np.ndarray) -> np.ndarray:
    return np.exp(random.uniform(0.3, 1.5) * _curve(random, times, random.uniform(1, 10)))


def _bursts(random: Random, times: np.ndarray) -> np.ndarray:
    """A few events of up to a second, each with a rise and a fall."""
    envelope = np.zeros(len(times))
    for _ in range(random.integers(1, 5)):
        since = np.maximum(times - random.uniform(0, 0.8 * times[-1]), 0)
        rise, hold, fall = np.exp(
            random.uniform(np.log([0.005, 0.02, 0.015]), np.log([0.1, 1, 0.2]))
        )
        envelope += (
            random.uniform(0.3, 1)
            * -np.expm1(-since / rise)
            * np.exp(-np.maximum(since - hold, 0) / fall)
        )
    return envelope


def _knocks(random: Random, times: np.ndarray) -> np.ndarray:
    places = random.integers(len(times), size=int(np.exp(random.uniform(0.5, 5))))
    hits = np.bincount(places, random.lognormal(size=len(places)), len(times))
    ring = np.exp(-times / np.exp(random.uniform(np.log(0.001), np.log(0.06))))
    return np.fft.irfft(np.fft.rfft(hits) * np.fft.rfft(ring), len(times))


def _curve(random: Random, times: np.ndarray, knots_per_second: float) -> np.ndarray:
    knots = np.linspace(0, times[-1], int(knots_per_second * times[-1]) + 2)
    return np.interp(times, knots, random.normal(size=len(knots)))


def _coloured(random: Random, samples: np.ndarray, depth: float) -> np.ndarray:
    """Applies a random slope, and random peaks and dips of about `depth` in natural logs."""
    spectrum = np.fft.rfft(samples)
    places = np.log(np.linspace(0.005, 1, len(spectrum)) + 0.03)
    knots = np.linspace(places[0], places[-1], random.integers(4, 16))
    bumps = np.interp(places, knots, depth * random.normal(size=len(knots)))
    return np.fft.irfft(spectrum * np.exp(bumps + random.uniform(-1.3, 0.3) * places), len(samples))


def _unit(clip: np.ndarray) -> np.ndarray:
    return (clip / np.sqrt(np.mean(np.square(clip)) + 1e-30)).astype(np.float32)
