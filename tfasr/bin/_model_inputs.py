"""The flags by which commands are given audio, or a DNN's features."""

import os
from pathlib import Path

from tfasr.audio.sources import AudioSource
from tfasr.bin import _paths as check
from tfasr.bin._flags import Flags, UsageError
from tfasr.bin._help import CHANNELS_TOPIC, KALDI_TOPIC, SPEED_TOPIC
from tfasr.formats.corpora.kaldi import read_segments, read_wav_scp
from tfasr.formats.corpora.recordings import with_folders


def add_input_flags(flags: Flags, *, with_record_lists: bool = False) -> None:
    """Adds the flags for audio and for features."""
    doc = "An rspecifier of frames, for a model of features."
    if with_record_lists:
        doc += " It may also be a list of record files, as for tfasr_train_dnn."
    flags.add("features", doc, check=_list_or_rspecifier if with_record_lists else check.rspecifier)
    flags.add("wav_scp", "Kaldi's list of recordings, in place of AUDIO.", check=check.existing)
    flags.add(
        "segments",
        "Kaldi's segments of those recordings, or `none`. By default, any beside wav.scp.",
    )
    add_channel_flag(flags)
    flags.add("allow_pipes", "Run the `command |` entries found in wav.scp and other lists.", False)
    flags.group(KALDI_TOPIC, "features", "wav_scp", "segments", "allow_pipes")


def _list_or_rspecifier(source: str) -> None:
    """Only an rspecifier has a colon without being the name of a file."""
    is_list = ":" not in source or os.path.isfile(source)  # noqa: PTH113  It may be a long command.
    (check.existing if is_list else check.rspecifier)(source)


def add_engine_flags(flags: Flags) -> None:
    """Adds --engine and --threads."""
    flags.add(
        "engine",
        "litert, or keras, which can use a GPU. auto is litert if there is a compiled network.",
        "auto",
    )
    flags.add("threads", "The cores to use; 0 is all of them.", 0)
    flags.group(SPEED_TOPIC, "engine", "threads")


def add_channel_flag(flags: Flags) -> None:
    """Adds --channel and --track, which `chosen_audio` applies."""
    flags.add("channel", "Use only this audio channel, from 0; -1 uses all.", -1)
    flags.add("track", "The audio track of a video, from 0; -1 is its default track.", -1)
    flags.group(CHANNELS_TOPIC, "channel", "track")


def chosen_audio(flags: Flags, source: AudioSource) -> AudioSource:
    """The track and the channel of a recording that the flags ask for."""
    return source.with_track(flags.track).with_channel(flags.channel)


def recordings(flags: Flags, paths: list[str]) -> dict[str, AudioSource]:
    """The audio by id."""
    if bool(paths) == bool(flags.wav_scp):
        raise UsageError("Name audio files, or else give --wav_scp.")
    if paths and flags.segments:
        raise UsageError("--segments goes with --wav_scp.")
    sources = with_folders(paths) or _listed(Path(flags.wav_scp), flags.segments, flags.allow_pipes)
    return {key: chosen_audio(flags, source) for key, source in sources.items()}


def _listed(wav_scp: Path, segments: str | None, allow_pipes: bool) -> dict[str, AudioSource]:
    sources = read_wav_scp(wav_scp, allow_pipes=allow_pipes)
    if segments is None and wav_scp.name == "wav.scp" and wav_scp.with_name("segments").exists():
        segments = str(wav_scp.with_name("segments"))
    return read_segments(Path(segments), sources) if segments and segments != "none" else sources


def features_or_recordings(flags: Flags, paths: list[str]) -> str | dict[str, AudioSource]:
    """The rspecifier, or the audio by id."""
    if bool(flags.features) == bool(paths or flags.wav_scp):
        raise UsageError("Name audio files, or else give --wav_scp or --features.")
    for name in filter(flags.given, ("segments", "channel", "track") if flags.features else ()):
        raise UsageError(f"--{name} is for audio, and does not go with --features.")
    return flags.features or recordings(flags, paths)
