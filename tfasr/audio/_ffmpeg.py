"""Decodes compressed audio and the sound of videos by FFmpeg (PyAV), from a file or a pipe."""

import io
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace
from typing import Any

import av
import numpy as np

from tfasr._errors import InputError
from tfasr.audio._layout import PipeReader
from tfasr.audio._timeline import Piece, on_timeline
from tfasr.audio.byte_sources import Content, Reader
from tfasr.audio.sound import BLOCK_FRAMES, Sound, Warn

# No playlists or image sequences, which would open other files or the network.
_FILE_FORMATS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dts,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,mxf,"
    "nistsphere,ogg,rm,shn,tta,w64,wav,wv"
)
_LIVE_FORMATS = "aac,ac3,au,flac,matroska,mp3,mpegts,ogg,s16le,wav"
# Bare rows of frames. They have no timestamps, so a hole shows only in their bytes.
_BARE_FORMATS = ("aac", "ac3", "eac3", "mp3")
_LONGEST_BARE_FRAME_BYTES = 4096
_TAGS = (b"ID3", b"TAG")
_UNKNOWN_AVI_LENGTH = 1 << 30
_LIVE_BLOCK_SECONDS = 0.1
_LEAST_SHARE_OF_STATED_LENGTH = 0.98
_LENGTH_TOLERANCE_SECONDS = 0.1
_UNREMARKABLE_SHORTFALL_SECONDS = 0.3


@contextmanager
def decode_by_ffmpeg(
    content: Content, name: str, track: int | None, warn: Warn, mp3_seconds: float
) -> Iterator[Sound]:
    """Opens a file. `mp3_seconds` is the length that libsndfile finds, if it is an MP3."""
    stated = _stated_seconds(content, name, track, mp3_seconds)
    try:
        with _open(Reader(content), format_whitelist=_FILE_FORMATS) as container:
            decoder = _Decoder(container, _chosen_track(container, name, track), name, warn)

            def blocks() -> Iterator[np.ndarray]:
                yield from decoder.blocks(BLOCK_FRAMES // 8)
                _check_length(decoder.reached, stated, content.is_streamed, name, warn)

            yield Sound(decoder.rate, decoder.channels, None, lambda _: blocks())
    except av.FFmpegError:
        raise _unreadable(name, "its format is unknown, or it is cut short or damaged") from None


@contextmanager
def decode_as_it_arrives(
    stream: io.BufferedIOBase, name: str, raw_rate: int, track: int | None, warn: Warn
) -> Iterator[Sound | bytes]:
    """Opens a pipe. If its format needs seeking, gives the bytes that were read to learn that."""
    pipe = PipeReader(stream)
    start = bytearray()
    container = None

    def read(count: int) -> bytes:
        content = pipe.read(count)
        if container is None:
            start.extend(content)
        return content

    options = {
        "format_whitelist": _LIVE_FORMATS,
        "probesize": "4096",
        "analyzeduration": "1",
        "ignore_length": "1",
    }
    if raw_rate:
        options |= {"format": "s16le", "sample_rate": str(raw_rate)}
    with ExitStack() as stack:
        with suppress(av.FFmpegError):
            container = stack.enter_context(_open(SimpleNamespace(read=read), **options))
        if container is None:
            yield bytes(start)
            return
        decoder = _Decoder(container, _chosen_track(container, name, track), name, warn)
        blocks = decoder.blocks(round(_LIVE_BLOCK_SECONDS * decoder.rate))
        try:
            yield Sound(decoder.rate, decoder.channels, None, lambda _: blocks)
        except av.FFmpegError:
            raise _unreadable(name, "it is damaged") from None


def _open(file: Any, format: str | None = None, **options: str) -> Any:
    return av.open(file, "r", format=format, options=options, metadata_errors="ignore")


def _chosen_track(container: Any, name: str, track: int | None) -> Any:
    """The audio track with this number, or else the one that a player would choose."""
    tracks = list(container.streams.audio)
    if track is not None and tracks:
        if track >= len(tracks):
            raise InputError(f"{name} has no audio track {track}. It has {len(tracks)}, from 0.")
        tracks = [tracks[track]]
    usable = [stream for stream in tracks if stream.codec_context is not None and stream.rate]
    if not usable:
        raise _unreadable(name, "it has no audio in a known encoding")
    defaults = [stream for stream in usable if stream.disposition & av.stream.Disposition.default]
    return (defaults or usable)[0]


def _stated_seconds(content: Content, name: str, track: int | None, mp3_seconds: float) -> float:
    """Returns the length in the header, or 0. The size is hidden, so that FFmpeg cannot guess."""
    unseekable = SimpleNamespace(read=Reader(content).read)
    with (
        suppress(av.FFmpegError, InputError),
        _open(unseekable, format_whitelist=_FILE_FORMATS) as header,
    ):
        stream = _chosen_track(header, name, track)
        if header.format.name == "wav":
            return 0.0
        if header.format.name == "mp3" and stream.start_time:  # It has a length frame.
            return mp3_seconds
        if header.format.name == "avi":
            is_known = stream.frames < _UNKNOWN_AVI_LENGTH
            return float(stream.frames * stream.time_base) if is_known else 0.0
        if stream.duration:
            return float(stream.duration * stream.time_base)
        return float((header.duration or 0) / av.time_base)
    return 0.0


def _check_length(reached: float, stated: float, is_streamed: bool, name: str, warn: Warn) -> None:
    message = f"{name} is cut short: it has {reached:.1f} of {stated:.1f} s."
    least = _LEAST_SHARE_OF_STATED_LENGTH * stated - _LENGTH_TOLERANCE_SECONDS
    if reached < least and not is_streamed:
        raise InputError(message)
    if reached < stated - _UNREMARKABLE_SHORTFALL_SECONDS:
        warn(message)


class _Decoder:
    """One audio track, at the rate and with the channels that it begins with.

    Attributes:
        reached: The seconds that have been read, to be compared with the stated length.
    """

    def __init__(self, container: Any, stream: Any, name: str, warn: Warn) -> None:
        self._container = container
        self._stream = stream
        self._name = name
        self._warn = warn
        self._layout = stream.layout
        self._damaged_places = 0
        self.rate: int = stream.rate
        self.channels: int = stream.layout.nb_channels
        self.reached = 0.0

    def blocks(self, least_frames: int) -> Iterator[np.ndarray]:
        """Yields float32 `[frames, channels]`, from the start of the container's first stream."""
        frames = 0
        placed = on_timeline(self._pieces(), self.rate, self._name, self._warn)
        for block in _gathered(placed, least_frames):
            frames += len(block)
            yield block
        self.reached = max(self.reached, frames / self.rate)
        if self._damaged_places and not frames:
            raise _unreadable(self._name, "it is damaged")
        if self._damaged_places:
            self._warn(f"{self._name} is damaged: {self._damaged_places} packets were left out.")

    def _pieces(self) -> Iterator[Piece]:
        origin = (self._container.start_time or 0) / av.time_base
        converter: Any = None
        setup = None
        for frame in self._frames():
            seconds = None
            if frame.pts is not None:
                seconds = float(frame.pts * self._stream.time_base) - origin
            frame_setup = (frame.sample_rate, frame.layout.name, frame.format.name)
            if frame_setup != setup:  # A broadcast may change them between programmes.
                if converter is not None:
                    yield from self._converted(converter, None, None)
                converter = av.AudioResampler("flt", self._layout, self.rate)
                setup = frame_setup
            yield from self._converted(converter, frame, seconds)
        if converter is not None:
            yield from self._converted(converter, None, None)

    def _converted(self, converter: Any, frame: Any, seconds: float | None) -> Iterator[Piece]:
        for part in converter.resample(frame):
            yield Piece(part.to_ndarray().reshape(-1, self.channels), seconds)

    def _frames(self) -> Iterator[Any]:
        stream = self._stream
        is_bare = self._container.format.name in _BARE_FORMATS
        for packet in self._container.demux():
            is_ours = packet.stream is stream
            # Where only the container has a length, it may be that of a picture or another track.
            if packet.pts is not None and (is_ours or not stream.duration):
                end = packet.pts + (packet.duration or 0)
                if stream.duration:
                    end -= stream.start_time or 0
                self.reached = max(self.reached, float(end * packet.time_base))
            if not is_ours:
                continue
            is_damaged = is_bare and packet.size > _LONGEST_BARE_FRAME_BYTES
            try:
                frames = packet.decode()
            except av.FFmpegError:
                frames = []
                is_damaged = True
            if is_damaged and not (is_bare and any(tag in bytes(packet) for tag in _TAGS)):
                self._damaged_places += 1
            yield from frames


def _gathered(pieces: Iterable[np.ndarray], least_frames: int) -> Iterator[np.ndarray]:
    waiting: list[np.ndarray] = []
    frames = 0
    for piece in pieces:
        waiting.append(piece)
        frames += len(piece)
        if frames >= least_frames:
            yield np.concatenate(waiting)
            waiting = []
            frames = 0
    if waiting:
        yield np.concatenate(waiting)


def _unreadable(name: str, reason: str) -> InputError:
    return InputError(
        f"Cannot read {name} as audio: {reason}. If it is whole, convert it: "
        "`sph2pipe -f wav IN OUT.wav` for SPHERE, or else `ffmpeg -i IN OUT.wav`."
    )
