"""Turns the bytes of a live stream into samples: raw ones, or those of a WAV file."""

import io
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import soundfile

from tfasr.config.serving import LEAST_RATE_HZ, MOST_RATE_HZ
from tfasr.serving._errors import invalid
from tfasr.serving._upload import are_usable_samples

# The encodings in which each sample stands alone, by libsndfile's names.
_BYTES_PER_SAMPLE = {
    "PCM_U8": 1,
    "ULAW": 1,
    "ALAW": 1,
    "PCM_16": 2,
    "PCM_24": 3,
    "PCM_32": 4,
    "FLOAT": 4,
    "DOUBLE": 8,
}
_SIGNATURE_BYTES = 12
_CHUNK_HEADER_BYTES = 8
_LONGEST_WAV_HEADER_BYTES = 1 << 18
_MOST_WAV_CHUNKS = 100
_WAV_START = re.compile(rb"RIFF....WAVE", re.DOTALL)
# MP3 with tags, Ogg, FLAC, WebM, MP4, AIFF, AU, AMR, CAF, SPHERE, and the rarer relatives of WAV.
_OTHER_FILE_START = re.compile(
    rb"ID3[\x02-\x04]\x00|OggS|fLaC|\x1aE\xdf\xa3|....ftyp|FORM....AIF|\.snd|#!AMR|caff|NIST_1A"
    rb"|RIF[FX]|RF64|riff",
    re.DOTALL,
)
# MP3 and AAC need no file header. These are the first two bytes of each of their frames.
_FRAME_STARTS = {
    "mp3": re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]"),
    "aac": re.compile(rb"\xff[\xf0\xf1\xf8\xf9]"),
}
_BYTES_FOR_SEVERAL_FRAMES = 4096
_REMEDY = "Send raw samples or PCM WAV, or POST the file to /v1/audio/transcriptions."


@dataclass(frozen=True)
class AudioFormat:
    """The rate and the encoding of mono, little-endian samples."""

    rate: float
    encoding: str = "PCM_16"

    def __post_init__(self) -> None:
        if not LEAST_RATE_HZ <= self.rate <= MOST_RATE_HZ:
            message = f"The sample rate must be from {LEAST_RATE_HZ} to {MOST_RATE_HZ} Hz."
            raise invalid("sample_rate", message)


class LiveAudio:
    """The audio that has arrived and has not been taken yet. Messages may end anywhere.

    Its methods raise a `Refusal` for audio that cannot be read as it arrives.

    Attributes:
        format: That of the samples. A WAV header changes it.
    """

    def __init__(self, format: AudioFormat) -> None:
        self.format = format
        self._waiting = bytearray()
        self._start: bytes | None = b""  # The first bytes, until it is clear what they are.
        self._position = 0
        self._metadata = range(0)

    @property
    def seconds(self) -> float:
        """The length of the whole samples that wait."""
        return len(self._waiting) // _BYTES_PER_SAMPLE[self.format.encoding] / self.format.rate

    def add(self, message: bytes) -> None:
        """Keeps the next bytes."""
        if self._start is None:
            self._add_samples(message)
            return
        self._start += message
        is_long_enough = len(self._start) >= _SIGNATURE_BYTES
        if self._frame_codec(self._start):
            is_long_enough = len(self._start) >= _BYTES_FOR_SEVERAL_FRAMES
        if is_long_enough:
            self._read_start(self._start)

    def end_recording(self) -> None:
        """Releases any bytes that were held back. The next message may begin with a header."""
        if self._start:
            self._read_start(self._start)
        if self._start:
            raise invalid(None, "The WAV file ends inside its header.")
        self._start = b""

    def change_format(self, format: AudioFormat) -> None:
        """Drops what waits, and reads the following bytes in another format."""
        self.format = format
        self._waiting.clear()
        self._metadata = range(0)

    def take(self, most_seconds: float) -> np.ndarray:
        """Removes the first samples, and returns them as float32 `[samples]`."""
        encoding = self.format.encoding
        count = round(min(self.seconds, most_seconds) * self.format.rate)
        size = count * _BYTES_PER_SAMPLE[encoding]
        file = io.BytesIO(self._waiting[:size])
        del self._waiting[:size]
        layout = {"channels": 1, "samplerate": round(self.format.rate), "endian": "LITTLE"}
        samples, _ = soundfile.read(file, dtype="float32", format="RAW", subtype=encoding, **layout)
        if not are_usable_samples(samples):
            raise invalid(None, "The audio holds samples that are NaN or far too large.")
        return np.asarray(samples)

    def _read_start(self, start: bytes) -> None:
        """Takes the first bytes as samples or as a header, unless the header is incomplete."""
        if _WAV_START.match(start):
            header = _wav_header(start)
            if header is None:
                return
            self.change_format(header.format)
            self._position = header.size
            self._metadata = header.metadata
            start = start[header.size :]
        elif _OTHER_FILE_START.match(start) or _has_frames(start, self._frame_codec(start)):
            raise invalid(None, f"The audio is a file that cannot be read as it arrives. {_REMEDY}")
        self._start = None
        self._add_samples(start)

    def _frame_codec(self, start: bytes) -> str | None:
        """The codec whose frames begin as `start` does. Silence in mu-law often begins so too."""
        if self.format.encoding == "ULAW":
            return None
        return next((name for name, pattern in _FRAME_STARTS.items() if pattern.match(start)), None)

    def _add_samples(self, content: bytes) -> None:
        metadata_start = max(self._metadata.start - self._position, 0)
        metadata_end = max(self._metadata.stop - self._position, 0)
        self._waiting += content[:metadata_start] + content[metadata_end:]
        self._position += len(content)


class _WavHeader(NamedTuple):
    """`size` is in bytes, and `metadata` holds the offsets of any chunks after the samples."""

    format: AudioFormat
    size: int
    metadata: range


def _wav_header(start: bytes) -> _WavHeader | None:
    """Returns None if more bytes are needed."""
    size = _wav_header_size(start)
    if size is None:
        return None
    try:
        info = soundfile.info(io.BytesIO(start[:size]))
    except soundfile.LibsndfileError:
        raise invalid(None, f"The WAV header cannot be read. {_REMEDY}") from None
    if info.channels != 1:
        raise invalid(None, f"Live audio must have one channel; got {info.channels}.")
    if info.subtype not in _BYTES_PER_SAMPLE:
        raise invalid(None, f"The WAV file is compressed, as {info.subtype}. {_REMEDY}")
    # A live writer states any length, so the samples end only where other chunks are announced.
    samples_end = size + _size_at(start, size - _CHUNK_HEADER_BYTES)
    file_end = _CHUNK_HEADER_BYTES + _size_at(start, 0)
    has_metadata = size < samples_end < file_end - _CHUNK_HEADER_BYTES
    metadata = range(samples_end, file_end) if has_metadata else range(0)
    return _WavHeader(AudioFormat(info.samplerate, info.subtype), size, metadata)


def _wav_header_size(start: bytes) -> int | None:
    """Returns the offset of the first sample, or None if more bytes are needed."""
    offset = _SIGNATURE_BYTES
    for _ in range(_MOST_WAV_CHUNKS):
        if offset > _LONGEST_WAV_HEADER_BYTES:
            break
        if offset + _CHUNK_HEADER_BYTES > len(start):
            return None
        if start.startswith(b"data", offset):
            return offset + _CHUNK_HEADER_BYTES
        size = _size_at(start, offset)
        offset += _CHUNK_HEADER_BYTES + size + size % 2
    raise invalid(None, f"The WAV header is damaged or too long. {_REMEDY}")


def _size_at(content: bytes, chunk_offset: int) -> int:
    return int.from_bytes(content[chunk_offset + 4 : chunk_offset + 8], "little")


def _has_frames(start: bytes, codec: str | None) -> bool:
    """Whether `start` is a row of this codec's frames, and not samples that begin like one."""
    if codec is None:
        return False
    import av  # It takes a fifth of a second to load, and few streams come here.

    frames = av.CodecContext.create(codec, "r").parse(start[:_BYTES_FOR_SEVERAL_FRAMES])
    return len(frames) > 1 and all(_FRAME_STARTS[codec].match(bytes(frame)) for frame in frames)
