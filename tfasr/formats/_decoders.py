"""Decodes audio files: by libsndfile where it is exact, and by FFmpeg (PyAV) otherwise."""

import functools
import io
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace
from typing import IO, Any, NamedTuple, cast

import numpy as np
import soundfile

from tfasr._errors import InputError

_LOG = logging.getLogger(__name__)
BLOCK_FRAMES = 1 << 18
# libsndfile guesses an MP3's length and stops there, and does not check a SPHERE file's.
_BETTER_IN_FFMPEG = ("MP3", "NIST")
# No playlists or image sequences, which would open other files or the network.
_FFMPEG_OPTIONS = {
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,eac3,flac,flv,matroska,mov,mp3,mpeg,"
    "mpegts,nistsphere,ogg,shn,tta,wav,wv"
}
_LIVE_FORMATS = "aac,ac3,au,flac,matroska,mp3,mpegts,ogg,s16le,wav"
_UNKNOWN_SIZE = range(0x7F000000, 1 << 32)  # Writers that cannot seek claim so many bytes, or none.
_UNKNOWN_FRAMES = 1 << 62
# What libsndfile logs, though it reads on, about a file that ends early.
_WRONG_SIZE = re.compile(
    r"^ *(?:data|SSND|Data Size|riff|Riff size|BODY) *: (\d+) \(should be (\d+)\)", re.M
)
_NO_END = re.compile("lacks an end-of-stream|without an End-Of-Stream|to be a truncated file")


class Sound(NamedTuple):
    """An open recording.

    Attributes:
        frames: Its length, if `blocks` can start anywhere. Otherwise None, and it starts at 0.
        blocks: Yields float32 `[frames, channels]` from a frame on. Call it once.
    """

    rate: int
    channels: int
    frames: int | None
    blocks: Callable[[int], Iterator[np.ndarray]]


@contextmanager
def decode(file: IO[bytes], name: str, *, streamed: bool) -> Iterator[Sound]:
    """Opens a seekable file. If it was `streamed`, the length in its header is only a guess."""
    with ExitStack() as stack:
        sound = None
        with suppress(soundfile.LibsndfileError):
            sound = stack.enter_context(soundfile.SoundFile(file.fileno(), closefd=False))
        if sound is None or sound.format in _BETTER_IN_FFMPEG or not _has_length(sound, file):
            seconds = sound.frames / sound.samplerate if sound else 0.0
            yield stack.enter_context(_by_ffmpeg(file, name, streamed, seconds))
            return
        if not streamed and _is_cut_short(sound.extra_info):
            raise InputError(f"{name} is cut short. Copy it again.")
        blocks = functools.partial(_sndfile_blocks, sound, name)
        yield Sound(sound.samplerate, sound.channels, sound.frames, blocks)


@contextmanager
def decode_live(stream: io.BufferedIOBase, name: str, raw_rate: int) -> Iterator[Sound]:
    """Opens a pipe. A format that cannot be read as it arrives is read once it has ended.

    With a `raw_rate`, the pipe holds mono 16-bit little-endian samples without a header.
    """
    import av

    options = {"format_whitelist": _LIVE_FORMATS, "probesize": "4096", "analyzeduration": "1"}
    raw: Any = {"format": "s16le", "options": {**options, "sample_rate": str(raw_rate)}}
    with tempfile.TemporaryFile() as start, ExitStack() as stack:
        container = None

        def read(count: int) -> bytes:
            content = stream.read1(count)
            if container is None:
                start.write(content)
            return content

        with suppress(av.FFmpegError):
            source: Any = SimpleNamespace(read=read)
            settings = raw if raw_rate else {"options": options}
            container = stack.enter_context(
                av.open(source, "r", metadata_errors="ignore", **settings)
            )
        audio = next(iter(container.streams.audio), None) if container else None
        if audio is None or not (audio.codec_context and audio.rate):
            if container:
                raise _unreadable(name, "it has no audio in a known encoding")
            shutil.copyfileobj(stream, start)
            start.seek(0)
            yield stack.enter_context(decode(cast(Any, start).raw, name, streamed=True))
            return
        try:
            blocks = _ffmpeg_blocks(container, audio, name, 0.0, audio.rate // 10)
            yield Sound(audio.rate, audio.layout.nb_channels, None, lambda _: blocks)
        except av.FFmpegError:
            raise _unreadable(name, "it is damaged") from None


def _has_length(sound: soundfile.SoundFile, file: IO[bytes]) -> bool:
    """A WAV or FLAC file that was written to a pipe may claim no samples, and yet hold some."""
    if sound.frames == 0 and sound.format.startswith("WAV"):
        return os.fstat(file.fileno()).st_size < 128
    return bool(sound.frames < _UNKNOWN_FRAMES)


def _is_cut_short(log: str) -> bool:
    sizes = [(int(claimed), int(found)) for claimed, found in _WRONG_SIZE.findall(log)]
    lacking = any(found + 8 < claimed and claimed not in _UNKNOWN_SIZE for claimed, found in sizes)
    return lacking or bool(_NO_END.search(log))


def _sndfile_blocks(sound: soundfile.SoundFile, name: str, first: int) -> Iterator[np.ndarray]:
    try:
        if first:
            sound.seek(first)
        size = 1 << 14  # A short segment should not pay for a long block.
        while len(block := sound.read(size, "float32", always_2d=True)):
            first, size = first + len(block), min(2 * size, BLOCK_FRAMES)
            yield block
    except soundfile.LibsndfileError:
        pass
    if first < sound.frames:
        raise InputError(f"{name} is cut short or damaged. Copy it again.")


@contextmanager
def _by_ffmpeg(
    file: IO[bytes], name: str, streamed: bool, sndfile_seconds: float
) -> Iterator[Sound]:
    import av  # It takes a fifth of a second to load, and WAV and FLAC do without it.

    def opened(**methods: Any) -> Any:
        file.seek(0)
        source: Any = SimpleNamespace(read=file.read, **methods)
        return av.open(source, "r", options=_FFMPEG_OPTIONS, metadata_errors="ignore")

    stated = 0.0
    # Not knowing the file's size, FFmpeg cannot estimate a duration, and gives only a stated one.
    with suppress(av.FFmpegError, IndexError), opened() as header:
        first = header.streams.audio[0]
        ticks = first.duration and first.duration * first.time_base
        stated = float(ticks or (header.duration or 0) / av.time_base)
        if header.format.name == "mp3" and first.start_time:  # It has a length frame.
            stated = sndfile_seconds
        if streamed or header.format.name == "wav":
            stated = 0.0
    try:
        with opened(seek=file.seek, tell=file.tell) as container:
            stream = next(iter(container.streams.audio), None)
            if stream is None or stream.codec_context is None or not stream.rate:
                raise _unreadable(name, "it has no audio in a known encoding")
            blocks = _ffmpeg_blocks(container, stream, name, stated)
            yield Sound(stream.rate, stream.layout.nb_channels, None, lambda _: blocks)
    except av.FFmpegError:
        raise _unreadable(name, "its format is unknown, or it is cut short or damaged") from None


def _ffmpeg_blocks(
    container: Any, stream: Any, name: str, stated: float, block_frames: int = BLOCK_FRAMES // 8
) -> Iterator[np.ndarray]:
    import av

    channels, frames, bad_packets, reached = stream.layout.nb_channels, 0, 0, 0.0
    converter = av.AudioResampler("flt", frame_size=block_frames)
    rate = stream.rate

    def converted(frame: Any) -> list[np.ndarray]:
        if frame and (frame.sample_rate, frame.layout.nb_channels) != (rate, channels):
            raise _unreadable(name, "its rate or channels change on the way")
        return [part.to_ndarray().reshape(-1, channels) for part in converter.resample(frame)]

    for packet in container.demux():
        if not stream.duration and packet.pts is not None:  # A video may outlast its sound.
            reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        try:
            decoded = packet.decode() if packet.stream is stream else []
        except av.FFmpegError:  # Such as a tag between two parts of an MP3.
            bad_packets, decoded = bad_packets + 1, []
        for frame in decoded:
            frames += frame.samples
            yield from converted(frame)
    yield from converted(None) if frames else ()
    if (reached := max(reached, frames / rate)) < 0.98 * stated - 0.1:
        raise InputError(f"{name} is cut short: it has {reached:.1f} of {stated:.1f} s.")
    if bad_packets and not frames:
        raise _unreadable(name, "it is damaged")
    if bad_packets > 1:
        _LOG.warning("%d packets of %s are damaged, and were left out.", bad_packets, name)


def _unreadable(name: str, reason: str) -> InputError:
    return InputError(
        f"Cannot read {name} as audio: {reason}. If it is whole, convert it: "
        "`sph2pipe -f wav IN OUT.wav` for SPHERE, or else `ffmpeg -i IN OUT.wav`."
    )
