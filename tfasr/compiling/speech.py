"""Speech to calibrate and check a quantised network on."""

import itertools
from pathlib import Path

import numpy as np

from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.audio.reading import read_audio, read_blocks
from tfasr.formats.corpora import read_corpus
from tfasr.formats.corpora.recordings import with_folders

_DEMO_CORPUS = Path(__file__).parents[1] / "recipes/demo"
_DEMO_CLIPS = 20
_CLIP_SECONDS = 10
_MOST_CLIPS = 16


def sample_speech(audio: PathLike | None, rate: int) -> list[np.ndarray]:
    """Clips from the start of the user's recordings, or else the demo's synthetic digits."""
    if audio is None:
        utterances = read_corpus(_DEMO_CORPUS).splits["dev"]
        chosen = utterances[:: len(utterances) // _DEMO_CLIPS]
        return [read_audio(utterance.audio, sample_rate=rate) for utterance in chosen]
    sources = list(with_folders([str(audio)]).values())
    sources = sources[:: max(len(sources) // _MOST_CLIPS, 1)][:_MOST_CLIPS]
    samples_each = _MOST_CLIPS // len(sources) * _CLIP_SECONDS * rate
    clips = []
    for source in sources:
        samples = np.zeros(0, np.float32)
        for block in read_blocks(source, sample_rate=rate):
            samples = np.concatenate([samples, block])[:samples_each]
            if len(samples) == samples_each:
                break
        cuts = [*range(0, len(samples), _CLIP_SECONDS * rate), len(samples)]
        clips += [samples[a:b] for a, b in itertools.pairwise(cuts) if b - a >= rate // 2]
    if not clips:
        raise InputError(f"{audio} holds no recording of half a second or more.")
    return clips
