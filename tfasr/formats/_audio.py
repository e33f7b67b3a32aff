"""Audio in any form that libsndfile reads, as mono float32 at a chosen rate."""

import functools
import io
import math
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

from tfasr._errors import InputError
from tfasr.config._base import PathLike
from tfasr.formats._kaldi_streams import open_source, split_offset

_BLOCK_SAMPLES = 1 << 18
_UNKNOWN_SIZE = 0x7FFF0000  # Writers that cannot seek claim at least this many bytes, or none.
_LEAST_RATE = 1000
_MAX_OVERSHOOT_SECONDS = 0.5  # How far a segment may end past its recording, as in Kaldi.


@dataclass(frozen=True, slots=True)
class AudioSource:
    """A recording or a stretch of one. With `extended`, `location` is a `wav.scp` entry."""

    location: str
    start_seconds: float = 0.0
    end_seconds: float = math.inf
    channel: int | None = None
    extended: bool = False
    allow_pipes: bool = False

    def __str__(self) -> str:
        return self.location


Audio = AudioSource | PathLike


def read_audio(audio: Audio, *, sample_rate: int, max_seconds: float = math.inf) -> np.ndarray:
    """Reads a file as float32 `[samples]` in -1..1, with its channels averaged.

    Raises:
        InputError: if it is missing, damaged, or longer than `max_seconds`.
    """
    blocks, count = [np.zeros(0, np.float32)], 0
    for block in read_blocks(audio, sample_rate=sample_rate):
        blocks.append(block)
        if (count := count + len(block)) > max_seconds * sample_rate:
            raise InputError(
                f"{audio} is longer than {max_seconds:g} s. Split it, or raise --max_seconds."
            )
    return np.concatenate(blocks)


def read_blocks(audio: Audio, *, sample_rate: int) -> Iterator[np.ndarray]:
    """Yields what `read_audio` returns, piece by piece."""
    source = _as_source(audio)
    with _open(source) as file:
        yield from resampled(_mono_blocks(file, source), file.samplerate, sample_rate)


def resampled(blocks: Iterable[np.ndarray], rate: int, new_rate: int) -> Iterator[np.ndarray]:
    """Resamples consecutive float32 blocks as if they were one."""
    if rate == new_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(rate, new_rate, 1)
    yield from map(resampler.resample_chunk, blocks)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def _mono_blocks(file: soundfile.SoundFile, source: AudioSource) -> Iterator[np.ndarray]:
    remaining = _seek_segment(file, source)
    while len(
        block := file.read(min(max(remaining, 0), _BLOCK_SAMPLES), "float32", always_2d=True)
    ):
        remaining -= len(block)
        if not np.isfinite(block).all():
            raise InputError(f"{source} holds samples that are NaN or infinite.")
        yield block.mean(axis=1) if source.channel is None else block[:, source.channel].copy()


def native_rate(audio: Audio) -> int:
    """The sample rate in the file's header."""
    with _open(_as_source(audio)) as file:
        return int(file.samplerate)


def wav_bytes(samples: np.ndarray, sample_rate: int) -> bytes:
    """Encodes 16-bit WAV, or float WAV if the samples would clip."""
    buffer = io.BytesIO()
    subtype = "FLOAT" if np.abs(samples).max(initial=0) > 1 else "PCM_16"
    soundfile.write(buffer, samples, sample_rate, subtype, format="WAV")
    return buffer.getvalue()


def _as_source(audio: Audio) -> AudioSource:
    return audio if isinstance(audio, AudioSource) else AudioSource(str(audio))


def _seek_segment(file: soundfile.SoundFile, source: AudioSource) -> int:
    """Moves to the segment's start, and returns its length. Times round to the nearest sample."""
    seconds = file.frames / file.samplerate
    end = seconds if source.end_seconds == math.inf else source.end_seconds
    if source.start_seconds > seconds or end > seconds + _MAX_OVERSHOOT_SECONDS:
        raise InputError(
            f"{source} lasts {seconds:.2f} s, but the segment is {source.start_seconds:g} to "
            f"{end:g} s."
        )
    if source.channel is not None and source.channel >= file.channels:
        raise InputError(f"{source} has no channel {source.channel}; they count from 0.")
    first, last = (int(time * file.samplerate + 0.5) for time in (source.start_seconds, end))
    if first:
        file.seek(first)
    return int(min(last, file.frames)) - first


@contextmanager
def _open(source: AudioSource) -> Iterator[soundfile.SoundFile]:
    name, path = source.location, Path(source.location)
    target: Path | io.BytesIO = path
    if source.extended and name.endswith("|"):
        target = io.BytesIO(_command_output(name, source.allow_pipes))
    elif source.extended and split_offset(name)[1]:
        target = io.BytesIO(_archive_entry(name))
    elif not path.exists() or path.is_dir():
        raise InputError(f"There is no audio file {name}.")
    elif not path.is_file() or _claims_no_data(path):
        target = io.BytesIO(_with_open_length(path.read_bytes()))
    try:
        with soundfile.SoundFile(target) as file:
            cut = re.search(r"^ *(?:data|SSND) *: (\d+) \(should be (\d+)\)", file.extra_info, re.M)
            if cut and int(cut[2]) + 1 < int(cut[1]) < _UNKNOWN_SIZE:
                raise InputError(f"{name} is cut short: it has {cut[2]} of {cut[1]} audio bytes.")
            if file.samplerate < _LEAST_RATE:  # Resampling would make it enormous.
                raise InputError(f"{name} claims {file.samplerate} Hz. Correct its header.")
            yield file
    except (soundfile.LibsndfileError, TypeError) as error:
        reason = getattr(error, "error_string", "it has no header.")
        raise InputError(
            f"Cannot read {name} as audio: {reason} Convert it to WAV or FLAC."
        ) from None


@functools.lru_cache(maxsize=1)  # The segments of one recording follow each other.
def _command_output(command: str, allow_pipes: bool) -> bytes:
    with open_source(command, allow_pipes=allow_pipes) as stream:
        return _with_open_length(stream.read())


def _archive_entry(name: str) -> bytes:
    with open_source(name, allow_pipes=False) as stream:
        header = stream.read(8)
        if len(header) < 8 or header[:4] != b"RIFF":
            raise InputError(f"{name} is not the start of a WAV file. Check the offset.")
        available = Path(split_offset(name)[0]).stat().st_size
        return header + stream.read(min(struct.unpack("<I", header[4:])[0], available))


def _empty_data_chunk(wav: bytes) -> int:
    """The position of a WAV data chunk that claims no bytes, or -1."""
    return wav.find(b"data\0\0\0\0", 12, 256) if wav.startswith(b"RIFF") else -1


def _claims_no_data(path: Path) -> bool:
    with path.open("rb") as stream:
        return _empty_data_chunk(stream.read(256)) >= 0


def _with_open_length(wav: bytes) -> bytes:
    """Makes a streamed WAV file that claims no data extend to its end."""
    if (at := _empty_data_chunk(wav)) < 0:
        return wav
    rest = wav[at + 8 :]
    sizes = struct.pack("<I", len(wav) - 8), struct.pack("<I", len(rest))
    return b"RIFF" + sizes[0] + wav[8 : at + 4] + sizes[1] + rest
