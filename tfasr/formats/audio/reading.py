"""Recordings and segments of them, as mono float32 at a chosen rate."""

import io
import logging
import math
import os
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

import numpy as np
import soundfile

from tfasr._errors import InputError
from tfasr._storage import PathLike, note_input
from tfasr.audio.channels import MOST_CHANNELS, ChannelSurvey
from tfasr.audio.mixing import Mixer
from tfasr.formats.audio._byte_sources import (
    Content,
    Spool,
    content_of_bytes,
    content_of_descriptor,
    content_of_file,
)
from tfasr.formats.audio._byte_sources import ReadingStopped as ReadingStopped
from tfasr.formats.audio._decoded_cache import DecodedCache
from tfasr.formats.audio._decoders import decode, decode_live
from tfasr.formats.audio._sound import Sound as Sound
from tfasr.formats.audio._sound import Warn, check_rate, sound_of_array
from tfasr.formats.audio._sound import resampled as resampled
from tfasr.formats.audio.folders import audio_files as audio_files
from tfasr.formats.kaldi.streams import open_source, source_signature, split_offset

_LOG = logging.getLogger(__name__)
_MAX_OVERSHOOT_SECONDS = 0.5  # How far a segment may end past its recording, as in Kaldi.
_SURVEY_RATE = 8000  # The analysis looks at nothing above 4 kHz.
_CACHE = DecodedCache()


@dataclass(frozen=True, slots=True)
class AudioSource:
    """A recording or a segment of one.

    Attributes:
        location: A path or, with `extended`, a `wav.scp` entry. With `content`, only a name.
        channel: Counted from 0. With None, the channels are mixed, or recognised apart.
        recording: For a segment, the recording and the channel that a CTM file should name.
        is_features: `location` is a matrix of features, of a corpus that has no audio.
        track: Counted from 0 among the audio tracks. With None, it is the default one.
        content: The bytes of a file, or decoded samples, which `location` then only names.
        warns: Whether damage that can be read past is logged.
    """

    location: str
    start_seconds: float = 0.0
    end_seconds: float = math.inf
    channel: int | None = None
    extended: bool = False
    allow_pipes: bool = False
    recording: tuple[str, str] | None = None
    is_features: bool = False
    track: int | None = None
    content: Content | Sound | None = field(default=None, repr=False)
    warns: bool = True

    def __str__(self) -> str:
        return self.location

    @property
    def is_command(self) -> bool:
        """Whether `location` is run."""
        return self.extended and self.location.endswith("|")

    @property
    def is_segment(self) -> bool:
        """Whether other utterances may share the recording."""
        return bool(self.start_seconds or self.end_seconds < math.inf or self.recording)

    def with_channel(self, channel: int) -> "AudioSource":
        """Applies `--channel`, for which -1 is all of them. A segment's own channel stays."""
        return self if channel < 0 or self.channel is not None else replace(self, channel=channel)

    def with_track(self, track: int) -> "AudioSource":
        """Applies `--track`, for which -1 is the default one."""
        return self if track < 0 else replace(self, track=track)


Audio = AudioSource | PathLike | bytes | bytearray | memoryview | IO[bytes]


def as_source(audio: Audio) -> AudioSource:
    """Bytes and open files are the content of an audio file, and never name one."""
    if isinstance(audio, AudioSource):
        return audio
    if isinstance(audio, str | os.PathLike):
        return AudioSource(os.fsdecode(audio))
    if isinstance(audio, bytes | bytearray | memoryview):
        return AudioSource("the audio in memory", content=content_of_bytes(bytes(audio)))
    if not hasattr(audio, "read"):
        raise InputError(
            f"Audio must be a path, bytes or an open binary file; got {type(audio).__name__}."
        )
    name = getattr(audio, "name", None)
    name = name if isinstance(name, str) else "the open file"
    try:
        return AudioSource(name, content=content_of_file(audio))
    except InputError:
        raise
    except (OSError, ValueError) as error:  # A closed file raises ValueError.
        raise InputError(f"Cannot read {name}: {error}") from None


def array_source(samples: np.ndarray, sample_rate: int) -> AudioSource:
    """Takes `[samples]` or `[samples, channels]`: floats, or integers that span their type."""
    return AudioSource("the waveform", content=sound_of_array(np.asarray(samples), sample_rate))


@contextmanager
def open_sound(
    read_at: Callable[[int, int], bytes], size: int, name: str, warn: Warn
) -> Iterator[Sound]:
    """Opens the bytes of a file at their own rate, and touches no file itself.

    `read_at` takes an offset and a count. If it raises `ReadingStopped`, the audio ends early, or
    with that error or an `InputError`. `warn` is told of damage that can be read past.
    """
    with decode(Content(read_at, size), name, None, warn) as sound:
        check_rate(sound, name)
        yield sound


def rereadable(source: AudioSource) -> AudioSource:
    """Reads a pipe or runs a command now, so that the result can be decoded more than once."""
    if source.content is not None or source.is_features or source.is_segment:
        return source
    with _reading(source):
        return replace(source, content=_copy_of_stream(source)) if _is_stream(source) else source


def read_audio(
    audio: Audio, *, sample_rate: int, max_seconds: float = math.inf, channel: int | None = None
) -> np.ndarray:
    """Reads a file as float32 `[samples]` in -1..1: one `channel`, from 0, or the mix.

    `audio` is a path, the bytes of a file, or an open binary file. The mix leaves out channels
    without speech, and late copies of another.

    Raises:
        InputError: if it is missing, damaged, or longer than `max_seconds`.
    """
    source = as_source(audio) if channel is None else replace(as_source(audio), channel=channel)
    blocks = read_blocks(source, sample_rate=sample_rate, max_seconds=max_seconds)
    return np.concatenate([np.zeros(0, np.float32), *blocks])


def read_blocks(
    audio: Audio, *, sample_rate: int, max_seconds: float = math.inf
) -> Iterator[np.ndarray]:
    """Yields what `read_audio` returns, piece by piece. Several channels are read twice."""
    source = rereadable(as_source(audio))
    with _open(source) as sound:
        blocks = _chosen_channels(_segment(sound, source), source)
        blocks = _limited(blocks, sound.rate, max_seconds, source)
        if source.channel is not None or not 1 < sound.channels <= MOST_CHANNELS:
            yield from resampled(map(Mixer(sound.rate).mix, blocks), sound.rate, sample_rate)
            return
        groups = survey_channels(blocks, sound.channels, sound.rate).groups()
    wanted = [channel for group in groups for channel in group]
    yield from mixed_blocks(source, wanted, sample_rate=sample_rate)


def survey_channels(blocks: Iterable[np.ndarray], channels: int, rate: int) -> ChannelSurvey:
    """Surveys all the `[frames, channels]` of a recording."""
    survey = ChannelSurvey(channels, _SURVEY_RATE)
    for block in resampled(blocks, rate, _SURVEY_RATE):
        survey.add(block)
    survey.finish()
    return survey


def mixed_blocks(
    source: AudioSource, channels: list[int], *, sample_rate: int
) -> Iterator[np.ndarray]:
    """Yields the mix of some channels of a recording that has been read, and checked, before."""
    with _open(replace(source, warns=False)) as sound:
        blocks = (block[:, sorted(channels)] for block in _segment(sound, source))
        yield from resampled(map(Mixer(sound.rate).mix, blocks), sound.rate, sample_rate)


def channel_blocks(audio: Audio, *, sample_rate: int) -> Iterator[np.ndarray]:
    """As `read_blocks`, but yields `[frames, channels]`, with all channels or the chosen one."""
    source = as_source(audio)
    with _open(source) as sound:
        blocks = _chosen_channels(_segment(sound, source), source)
        yield from resampled(blocks, sound.rate, sample_rate)


def native_rate(audio: Audio) -> int:
    """The sample rate in the file's header."""
    with _open(replace(as_source(audio), warns=False)) as sound:
        return sound.rate


def stated_seconds(audio: Audio) -> float:
    """The length of a plain file, if its header gives it exactly; otherwise 0."""
    source = replace(as_source(audio), warns=False)
    is_at_hand = source.content is not None or os.path.isfile(source.location)  # noqa: PTH113
    if source.is_segment or source.extended or not is_at_hand:
        return 0.0
    with _open(source) as sound:
        return (sound.frames or 0) / sound.rate


def measured_seconds(source: AudioSource) -> float | None:
    """Returns the length, by decoding if need be. It is None if the audio cannot be read again."""
    if source.end_seconds < math.inf:
        return source.end_seconds - source.start_seconds
    if source.is_features or (source.content is None and _is_stream(source)):
        return None
    with _open(replace(source, warns=False)) as sound:
        frames = sum(map(len, sound.blocks(0))) if sound.frames is None else sound.frames
        return frames / sound.rate - source.start_seconds


def live_blocks(
    stream: io.BufferedIOBase,
    *,
    sample_rate: int,
    channel: int | None,
    raw_rate: int,
    track: int | None = None,
) -> Iterator[np.ndarray]:
    """As `channel_blocks` for a pipe, as its audio arrives. For `raw_rate`, see `decode_live`."""
    source = AudioSource("standard input", channel=channel)
    with decode_live(stream, source.location, raw_rate, track, _LOG.warning) as sound:
        check_rate(sound, source.location)
        blocks = _chosen_channels(_segment(sound, source), source)
        yield from resampled(blocks, sound.rate, sample_rate)


def forget_recordings() -> None:
    """Has the next segment of each recording decode it, or run its command, again."""
    _CACHE.clear()


def wav_bytes(samples: np.ndarray, sample_rate: int) -> bytes:
    """Encodes 16-bit WAV, or float WAV if the samples would clip."""
    buffer = io.BytesIO()
    subtype = "FLOAT" if np.abs(samples).max(initial=0) > 1 else "PCM_16"
    soundfile.write(buffer, samples, sample_rate, subtype, format="WAV")
    return buffer.getvalue()


def _segment(sound: Sound, source: AudioSource) -> Iterator[np.ndarray]:
    """The segment's `[frames, channels]`. Times round to the nearest sample."""
    if source.channel is not None and not 0 <= source.channel < sound.channels:
        raise InputError(f"{source} has no channel {source.channel}; they count from 0.")
    if sound.frames is None or not source.is_segment:
        yield from sound.blocks(0)
        return
    seconds = sound.frames / sound.rate
    end = seconds if source.end_seconds == math.inf else source.end_seconds
    if source.start_seconds > seconds or end > seconds + _MAX_OVERSHOOT_SECONDS:
        raise InputError(
            f"{source} lasts {seconds:.2f} s, but the segment is {source.start_seconds:g} to "
            f"{end:g} s."
        )
    first, last = (int(time * sound.rate + 0.5) for time in (source.start_seconds, end))
    for block in sound.blocks(first):
        yield block[: last - first]
        if (first := first + len(block)) >= last:
            break


def _limited(
    blocks: Iterable[np.ndarray], rate: int, max_seconds: float, source: AudioSource
) -> Iterator[np.ndarray]:
    frames = 0
    for block in blocks:
        frames += len(block)
        if frames > max_seconds * rate:
            raise InputError(
                f"{source} is longer than {max_seconds:g} s. Split it, or raise --max_seconds."
            )
        yield block


def _chosen_channels(blocks: Iterable[np.ndarray], source: AudioSource) -> Iterator[np.ndarray]:
    for block in blocks:
        if not np.isfinite(block).all():
            raise InputError(f"{source} holds samples that are NaN or infinite.")
        yield block if source.channel is None else block[:, [source.channel]]


@contextmanager
def _open(source: AudioSource) -> Iterator[Sound]:
    """A segment's recording can be read from any frame."""
    if source.is_features:
        raise InputError(f"{source} holds features, but audio is needed. Add a wav.scp.")
    if not (source.is_command and source.is_segment):
        with _decoded(source) as sound:
            if sound.frames is not None or not source.is_segment:
                yield sound
                return
    version = source.content or (
        source.allow_pipes if source.is_command else source_signature(source.location)
    )
    yield _CACHE.get((source.location, source.track, version), lambda: _decoded(source))


@contextmanager
def _decoded(source: AudioSource) -> Iterator[Sound]:
    if isinstance(source.content, Sound):
        yield source.content
        return
    with ExitStack() as stack:
        with _reading(source):
            if source.content is not None:
                content = source.content
            elif _is_stream(source):
                content = _copy_of_stream(source)
            elif _is_in_archive(source):
                content = _copy_of_archive_entry(source)
            else:
                note_input(source.location)
                file = stack.enter_context(Path(source.location).open("rb", buffering=0))
                content = content_of_descriptor(file.fileno())
            warn = _LOG.warning if source.warns else _LOG.debug
            sound = stack.enter_context(decode(content, source.location, source.track, warn))
        check_rate(sound, source.location)
        yield sound


@contextmanager
def _reading(source: AudioSource) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from None


def _is_in_archive(source: AudioSource) -> bool:
    return source.extended and not source.is_command and split_offset(source.location)[1] > 0


def _is_stream(source: AudioSource) -> bool:
    """Whether it is a command or a pipe. Raises `InputError` if there is nothing to read."""
    if source.is_command or _is_in_archive(source):
        return source.is_command
    path = Path(source.location)
    if not path.exists() or path.is_dir():
        raise InputError(f"There is no audio file {source}.")
    return not path.is_file()


def _copy_of_stream(source: AudioSource) -> Content:
    spool = Spool()
    with open_source(source.location, allow_pipes=source.allow_pipes) as stream:
        spool.append_stream(stream)
    return spool.content(is_streamed=True)


def _copy_of_archive_entry(source: AudioSource) -> Content:
    """Only its own header says where a WAV file ends in a Kaldi archive."""
    with open_source(source.location, allow_pipes=False) as stream:
        header = stream.read(8)
        if len(header) < 8 or header[:4] != b"RIFF":
            raise InputError(f"{source} is not the start of a WAV file. Check the offset.")
        available = Path(split_offset(source.location)[0]).stat().st_size
        size = min(struct.unpack("<I", header[4:])[0], available)
        return content_of_bytes(header + stream.read(size))
