"""Turns the recordings that a caller gives into what a network reads."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from tfasr._errors import InputError, some_of
from tfasr.audio.sources import Audio, AudioSource, array_source, as_source
from tfasr.inference.network import Network
from tfasr.model_store.info import ModelInfo

Recordings = Mapping[str, Audio | np.ndarray]


def source_of(
    model: ModelInfo, audio: Audio | np.ndarray, sample_rate: int | None = None
) -> AudioSource | np.ndarray:
    """Returns the source of a recording. An array stays one only for a model of features."""
    if not isinstance(audio, np.ndarray):
        if sample_rate is not None:
            raise InputError("sample_rate goes with an array. A file states its own rate.")
        return as_source(audio)
    if not model.takes_audio:
        return audio
    return array_source(audio, model.inputs.rate if sample_rate is None else sample_rate)


def speaker_means(
    network: Network, recordings: Recordings, speakers: Mapping[str, str] | None
) -> dict[str, list[float]]:
    """Returns, by id, the mean frame of each recording's speaker, if the model uses one."""
    if speakers is None or network.model.inputs.normalization != "speaker":
        return {}
    if missing := [key for key in recordings if key not in speakers]:
        raise InputError(f"No speaker is given for {some_of(missing)}.")
    spoken = defaultdict(list)
    for key in recordings:
        with suppress(InputError):  # It is reported when it is transcribed.
            spoken[speakers[key]].append(source_of(network.model, recordings[key]))
    by_speaker = {name: network.mean_of(signals) for name, signals in spoken.items()}
    return {key: by_speaker.get(speakers[key], []) for key in recordings}
