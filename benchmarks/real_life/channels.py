"""Scenarios with more than one channel, and the synthetic sounds that fill those without speech."""

from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.real_life import recordings
from benchmarks.real_life.material import RATE, Material
from tfasr.decoding import score
from tfasr.inference import Transcript

_SENTENCES = 3  # In each recording.


def timecode(count: int) -> np.ndarray:
    """A camera's timecode: 25 frames of 80 bits a second, in biphase mark code."""
    frames = np.arange(count * 25 // RATE + 1)
    bits = np.zeros((len(frames), 80), int)
    bits[:, :16] = frames[:, None] >> np.arange(16) & 1
    bits[:, 66:78] = 1
    changes = np.stack([np.ones(bits.size, int), bits.ravel()], axis=1).ravel()
    return np.repeat(np.cumsum(changes) % 2 * 2.0 - 1, RATE // 4000)[:count]


def hum(count: int) -> np.ndarray:
    """The mains at 50 Hz, with its harmonics."""
    phases = 2 * np.pi * 50 * np.arange(count) / RATE
    return sum(np.sin(harmonic * phases) / harmonic for harmonic in range(1, 12))


def music(count: int, random: np.random.Generator) -> np.ndarray:
    """Plucked major chords on random notes, three a second."""
    times = np.arange(RATE // 3) / RATE
    envelope = np.minimum(1, 200 * times) * np.exp(-4 * times)
    chords = []
    for root in random.integers(-20, 5, count // len(times) + 1):
        pitches = 440 * 2 ** ((root + np.array([0, 4, 7])) / 12)
        partials = (np.sin(2 * np.pi * n * p * times) / n for p in pitches for n in range(1, 5))
        chords.append(envelope * sum(partials))
    return np.concatenate(chords)[:count]


def above(sound: np.ndarray, speech: np.ndarray, decibels: float) -> np.ndarray:
    """Returns the sound at so many dB above the speech, repeated or cut to its length."""
    return np.resize(sound, len(speech)) * speech.std() / sound.std() * 10 ** (decibels / 20)


def delayed(samples: np.ndarray, seconds: float) -> np.ndarray:
    """Returns as many samples, with silence in front."""
    return np.pad(samples, (round(seconds * RATE), 0))[: len(samples)]


def channels(material: Material, system: Callable[..., Transcript]) -> dict[str, float]:
    """Speech beside channels without any, beside a late copy, and beside another speaker."""
    random = np.random.default_rng(0)
    clips = material.sentences(2 * _SENTENCES, 3, 7, seed=4)
    own, others = clips[:_SENTENCES], clips[_SENTENCES:]
    speech = recordings.joined([clip.samples for clip in own], [0.7] * _SENTENCES)
    speech *= 0.03 / speech.std()
    count, text = len(speech), " ".join(clip.text for clip in own)
    noises = material.noises()
    effects = np.concatenate([clip / clip.std() for clip in noises[:: len(noises) // 4]])
    left, right, *rear = (above(music(count, random), speech, 3) for _ in range(4))
    layouts = {
        "alone": [speech],
        "beside hiss": [speech, above(random.normal(size=count), speech, 12)],
        "beside timecode": [speech, above(timecode(count), speech, 12)],
        "beside effects": [above(effects, speech, 6), speech],
        "in 5.1 with music": [left, right, speech, above(hum(count), speech, 0), *rear],
        "beside a copy 0.6 s late": [speech, delayed(speech, 0.6)],
    }

    def wer(reference: str, layout: Sequence[np.ndarray]) -> float:
        result = system(np.stack(layout, axis=1).astype(np.float32))
        return score({"a": reference}, {"a": result.text}, normalize="english").wer

    figures = {f"WER {name}": wer(text, layout) for name, layout in layouts.items()}
    turns = [clip for pair in zip(own, others, strict=True) for clip in pair]
    sides = [
        recordings.joined(
            [clip.samples * (number % 2 == side) for number, clip in enumerate(turns)],
            [0.7] * len(turns),
        )
        for side in (0, 1)
    ]
    call = [sides[0] + 0.1 * sides[1], sides[1] + 0.1 * delayed(sides[0], 0.25)]
    figures["WER of a call with crosstalk and echo"] = wer(" ".join(t.text for t in turns), call)
    return figures
