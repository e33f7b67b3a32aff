"""The flags by which commands are given audio, or a DNN's features."""

from pathlib import Path

from tfasr.bin._flags import Flags, UsageError
from tfasr.formats._audio import AudioSource
from tfasr.formats._corpora.kaldi import read_wav_scp
from tfasr.formats._recordings import by_stem


def add_input_flags(flags: Flags, *, features: bool) -> None:
    """Adds --wav_scp and --allow_pipes, and --features if a DNN can be used."""
    if features:
        flags.add("features", "An rspecifier of frames, for a DNN.")
    flags.add("wav_scp", "Kaldi's list of recordings, in place of AUDIO.")
    flags.add("allow_pipes", "Run the commands in Kaldi's `command |` entries.", True)


def recordings(flags: Flags, paths: list[str]) -> dict[str, AudioSource]:
    """The audio by id."""
    if bool(paths) == bool(flags.wav_scp):
        raise UsageError("Name audio files, or else give --wav_scp.")
    return by_stem(paths) or read_wav_scp(Path(flags.wav_scp), allow_pipes=flags.allow_pipes)


def features_or_recordings(flags: Flags, paths: list[str]) -> str | dict[str, AudioSource]:
    """The rspecifier, or the audio by id."""
    if bool(flags.features) == bool(paths or flags.wav_scp):
        raise UsageError("Give --features, or else audio files or --wav_scp.")
    return flags.features or recordings(flags, paths)
