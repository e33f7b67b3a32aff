"""Recordings and segments of them, as mono float32 at a chosen rate."""

import io
import logging
import math
import os
import shutil
import struct
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np
import soundfile
import soxr

from tfasr._errors import InputError
from tfasr._storage import PathLike, note_input
from tfasr.formats._decoded_cache import DecodedCache
from tfasr.formats._decoders import Sound, decode, decode_live
from tfasr.formats._kaldi_streams import open_source, source_signature, split_offset

_LOG = logging.getLogger(__name__)
AUDIO_SUFFIXES = (
    ".wav",
    ".flac",
    ".ogg",
    ".opus",
    ".mp3",
    ".sph",
    ".aif",
    ".aiff",
    ".au",
    ".m4a",
    ".mp4",
    ".webm",
)
_LEAST_RATE = 1000
_MAX_OVERSHOOT_SECONDS = 0.5  # How far a segment may end past its recording, as in Kaldi.
_CANCELLED = 0.1  # A mean with this share of the power that unrelated channels would leave.
_CACHE = DecodedCache()


@dataclass(frozen=True, slots=True)
class AudioSource:
    """A recording or a segment of one.

    Attributes:
        location: A path or, with `extended`, a `wav.scp` entry.
        channel: Counted from 0. With None, the channels are averaged.
        recording: For a segment, the recording and the channel that a CTM file should name.
        is_features: `location` is a matrix of features, of a corpus that has no audio.
    """

    location: str
    start_seconds: float = 0.0
    end_seconds: float = math.inf
    channel: int | None = None
    extended: bool = False
    allow_pipes: bool = False
    recording: tuple[str, str] | None = None
    is_features: bool = False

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
        """Applies `--channel`, for which -1 is the mean. A segment's own channel stays."""
        return self if channel < 0 or self.channel is not None else replace(self, channel=channel)


Audio = AudioSource | PathLike


def read_audio(
    audio: Audio, *, sample_rate: int, max_seconds: float = math.inf, channel: int | None = None
) -> np.ndarray:
    """Reads a file as float32 `[samples]` in -1..1: one `channel`, from 0, or the mean of all.

    Raises:
        InputError: if it is missing, damaged, or longer than `max_seconds`.
    """
    source = _as_source(audio) if channel is None else replace(_as_source(audio), channel=channel)
    blocks, count = [np.zeros(0, np.float32)], 0
    for block in read_blocks(source, sample_rate=sample_rate):
        blocks.append(block)
        if (count := count + len(block)) > max_seconds * sample_rate:
            raise InputError(
                f"{audio} is longer than {max_seconds:g} s. Split it, or raise --max_seconds."
            )
    return np.concatenate(blocks)


def read_blocks(audio: Audio, *, sample_rate: int) -> Iterator[np.ndarray]:
    """Yields what `read_audio` returns, piece by piece."""
    source = _as_source(audio)
    with _open(source) as sound:
        yield from resampled(_mono(_segment(sound, source), source), sound.rate, sample_rate)


def resampled(blocks: Iterable[np.ndarray], rate: int, new_rate: int) -> Iterator[np.ndarray]:
    """Resamples consecutive float32 blocks as if they were one."""
    if rate == new_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(rate, new_rate, 1)
    yield from map(resampler.resample_chunk, blocks)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def native_rate(audio: Audio) -> int:
    """The sample rate in the file's header."""
    with _open(_as_source(audio)) as sound:
        return sound.rate


def stated_seconds(audio: Audio) -> float:
    """The length of a plain file, if its header gives it exactly; otherwise 0."""
    source = _as_source(audio)
    if source.is_segment or source.extended or not os.path.isfile(source.location):  # noqa: PTH113
        return 0.0
    with _open(source) as sound:
        return (sound.frames or 0) / sound.rate


def live_blocks(
    stream: io.BufferedIOBase, *, sample_rate: int, channel: int | None, raw_rate: int
) -> Iterator[np.ndarray]:
    """As `read_blocks` for a pipe, as its audio arrives. For `raw_rate`, see `decode_live`."""
    source = AudioSource("standard input", channel=channel)
    with decode_live(stream, source.location, raw_rate) as sound:
        _check_rate(sound, source.location)
        yield from resampled(_mono(_segment(sound, source), source), sound.rate, sample_rate)


def audio_files(folder: Path) -> list[Path]:
    """The recordings in a folder and below it, by their suffixes."""
    return sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in AUDIO_SUFFIXES)


def forget_recordings() -> None:
    """Has the next segment of each recording decode it, or run its command, again."""
    _CACHE.clear()


def wav_bytes(samples: np.ndarray, sample_rate: int) -> bytes:
    """Encodes 16-bit WAV, or float WAV if the samples would clip."""
    buffer = io.BytesIO()
    subtype = "FLOAT" if np.abs(samples).max(initial=0) > 1 else "PCM_16"
    soundfile.write(buffer, samples, sample_rate, subtype, format="WAV")
    return buffer.getvalue()


def _as_source(audio: Audio) -> AudioSource:
    return audio if isinstance(audio, AudioSource) else AudioSource(str(audio))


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


def _mono(blocks: Iterable[np.ndarray], source: AudioSource) -> Iterator[np.ndarray]:
    expected_power = mean_power = 0.0
    for block in blocks:
        if not np.isfinite(block).all():
            raise InputError(f"{source} holds samples that are NaN or infinite.")
        if source.channel is not None or block.shape[1] == 1:
            yield block[:, source.channel or 0].copy()
            continue
        yield (mean := block.mean(axis=1))
        expected_power += float(np.square(block).sum()) / block.shape[1] ** 2
        mean_power += float(np.square(mean).sum())
    if mean_power < _CANCELLED * expected_power:
        _LOG.warning("The channels of %s cancel each other. Choose one with --channel.", source)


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
    key = (
        source.location,
        source.allow_pipes if source.is_command else source_signature(source.location),
    )
    yield _CACHE.get(key, lambda: _decoded(source))


@contextmanager
def _decoded(source: AudioSource) -> Iterator[Sound]:
    name, path = source.location, Path(source.location)
    in_archive = source.extended and not source.is_command and split_offset(name)[1] > 0
    file: IO[bytes]
    with ExitStack() as stack:
        try:
            if not (source.is_command or in_archive) and (not path.exists() or path.is_dir()):
                raise InputError(f"There is no audio file {name}.")
            streamed = source.is_command or not (in_archive or path.is_file())
            if streamed or in_archive:
                file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
                (_copy_archive_entry if in_archive else _copy_stream)(source, file)
                file.seek(0)
            else:
                note_input(path)
                file = stack.enter_context(path.open("rb", buffering=0))
        except OSError as error:
            raise InputError(f"Cannot read {name}: {error.strerror}.") from None
        sound = stack.enter_context(decode(file, name, streamed=streamed))
        _check_rate(sound, name)
        yield sound


def _check_rate(sound: Sound, name: str) -> None:
    if sound.rate < _LEAST_RATE:  # Resampling would make it enormous.
        raise InputError(f"{name} claims {sound.rate} Hz. Correct its header.")


def _copy_stream(source: AudioSource, file: IO[bytes]) -> None:
    with open_source(source.location, allow_pipes=source.allow_pipes) as stream:
        shutil.copyfileobj(stream, file)


def _copy_archive_entry(source: AudioSource, file: IO[bytes]) -> None:
    """Only its own header says where a WAV file ends in a Kaldi archive."""
    with open_source(source.location, allow_pipes=False) as stream:
        header = stream.read(8)
        if len(header) < 8 or header[:4] != b"RIFF":
            raise InputError(f"{source} is not the start of a WAV file. Check the offset.")
        available = Path(split_offset(source.location)[0]).stat().st_size
        file.write(header + stream.read(min(struct.unpack("<I", header[4:])[0], available)))
