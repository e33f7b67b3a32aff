"""Finds the audio that lies beyond the end that a file's first header gives.

A recorder that crashes leaves a length that is too short. A radio capture, or `cat`, leaves several
whole files in a row. libsndfile stops early in both, and says nothing.
"""

import io
import itertools
import re
import struct
from typing import NamedTuple

from tfasr.audio._ogg import links_of
from tfasr.audio.byte_sources import Content, cached_by_file, content_of_bytes

UNKNOWN_SIZES = range(0x7F000000, 1 << 32)  # Writers that cannot seek claim so many bytes.

_LONGEST_HEADER_BYTES = 1 << 24
_LONGEST_PADDING_BYTES = 64
_FLAC_TAIL_BYTES = 1 << 16
_FLAC_START = re.compile(rb"fLaC[\x00\x80]\x00\x00\x22")
# Perhaps a byte of padding, then a name, and a size of less than 16 MiB.
_CHUNK_HEADER = re.compile(rb"\x00?(?!RIFF)[A-Za-z_][\w ]{3}...\x00", re.DOTALL)
_TAGS = (b"ID3", b"id3 ", b"TAG", b"APETAGEX", b"LIST")


class _Chunked(NamedTuple):
    """A format that is a row of chunks, each with a name and a size."""

    first_chunk: int
    samples_name: bytes
    size_format: str
    alignment: int
    name_bytes: int = 4
    size_includes_header: bool = False


_CHUNKED = {
    b"RIFF": _Chunked(12, b"data", "<I", 2),
    b"RIFX": _Chunked(12, b"data", ">I", 2),
    b"RF64": _Chunked(12, b"data", "<I", 2),
    b"FORM": _Chunked(12, b"SSND", ">I", 2),
    b"caff": _Chunked(8, b"data", ">Q", 1),
    b"riff": _Chunked(40, b"data", "<Q", 8, name_bytes=16, size_includes_header=True),
}
_RF64_SIZE_OFFSET = 28


class _Samples(NamedTuple):
    """Where the header says that the samples are, and the field in which it says so."""

    start: int
    end: int
    size_offset: int
    size_format: str


def parts_of(content: Content) -> list[Content]:
    """Splits concatenated files apart. An ordinary file is its own only part."""
    magic = content.read_at(0, 4)
    starts = [0]
    if magic == b"OggS":
        starts += [link.start for link in links_of(content)[1:]]
    elif magic == b"fLaC":
        starts += _later_flac_files(content)
    elif magic in (b"RIFF", b"FORM"):
        while length := _length_before_another(content.part(starts[-1], content.size)):
            starts.append(starts[-1] + length)
    if len(starts) == 1:
        return [content]
    return [content.part(start, end) for start, end in itertools.pairwise([*starts, content.size])]


def with_true_length(content: Content) -> Content:
    """Corrects a header that counts fewer samples than follow it. Otherwise returns `content`."""
    samples = _stated_samples(content)
    if samples is None or content.size - samples.end <= _LONGEST_PADDING_BYTES:
        return content
    layout = _CHUNKED.get(content.read_at(0, 4))
    padded_end = samples.end + -samples.end % (layout.alignment if layout else 1)
    if any(_is_metadata(content, end, layout) for end in (samples.end, padded_end)):
        return content
    header = bytearray(content.read_at(0, samples.start))
    (stated,) = struct.unpack_from(samples.size_format, header, samples.size_offset)
    largest = 256 ** struct.calcsize(samples.size_format) - 1  # It stands for an unknown length.
    size = min(stated + content.size - samples.end, largest)
    struct.pack_into(samples.size_format, header, samples.size_offset, size)
    return content.with_header(bytes(header))


def lacks_samples(content: Content) -> bool:
    """Whether the header states a size for the samples that the file does not reach."""
    samples = _stated_samples(content)
    if samples is None or samples.end <= content.size + _LONGEST_PADDING_BYTES:
        return False
    size = samples.end - samples.start
    return size not in UNKNOWN_SIZES and size < 1 << 62


def is_longer_than_its_header_says(content: Content) -> bool:
    """Whether a FLAC file ends with more frames than it counts, or a WAV file exceeds 4 GiB."""
    header = content.read_at(0, 26)
    if header.startswith(b"RIFF"):
        return content.size >= 1 << 32
    if not (_FLAC_START.match(header) and len(header) == 26):
        return False
    block_frames = int.from_bytes(header[10:12])
    stated_frames = int.from_bytes(header[18:26]) % (1 << 36)
    tail = content.read_at(max(0, content.size - _FLAC_TAIL_BYTES), _FLAC_TAIL_BYTES)
    # A frame begins with a sync code and two bytes of settings. Its number is coded as in UTF-8.
    numbers = [
        ord(tail[match.end() : match.end() + 4].decode(errors="replace")[0])
        for match in re.finditer(rb"\xff\xf8(?=...)..", tail, re.DOTALL)
    ]
    # Compressed samples may hold a sync code by chance, but hardly two with consecutive numbers.
    found = set(numbers)
    return any(n + 1 in found and n * block_frames >= stated_frames for n in numbers)


class PipeReader:
    """Reads a pipe as its bytes arrive, for a decoder that ignores the length in a WAV header.

    The pipe seems to end at that length only if metadata follows, and not more samples.
    """

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream
        self._header = b""
        self._samples: _Samples | None = None
        self._position = 0
        self._waiting = b""
        self._has_ended = False

    def read(self, count: int) -> bytes:
        """Waits only until there is something to return."""
        if not (self._waiting or self._has_ended):
            self._waiting = self._next(count)
        found, self._waiting = self._waiting[:count], self._waiting[count:]
        return found

    def _next(self, count: int) -> bytes:
        found = self._stream.read1(count)
        may_be_wav = b"RIFF".startswith(self._header[:4])
        if self._samples is None and may_be_wav and self._position < _LONGEST_HEADER_BYTES:
            self._header += found
            self._samples = _stated_samples(content_of_bytes(self._header))
        end = self._samples.end - self._position if self._samples else -1
        if self._header.startswith(b"RIFF") and 0 <= end < len(found):
            found += self._stream.read(_LONGEST_PADDING_BYTES)
            if _CHUNK_HEADER.match(found, end) or found[end:].startswith(_TAGS):
                self._has_ended = True
                return found[:end]
        self._position += len(found)
        return found


@cached_by_file
def _later_flac_files(content: Content) -> list[int]:
    starts = content.find_all(b"fLaC")
    return [start for start in starts if start and _FLAC_START.match(content.read_at(start, 8))]


def _length_before_another(content: Content) -> int | None:
    """The length of a WAV or AIFF file, if another follows it."""
    header = content.read_at(0, 12)
    length = 8 + int.from_bytes(header[4:8], "little" if header.startswith(b"RIFF") else "big")
    for start in (length, length + 1):
        following = content.read_at(start, 12)
        if following[:4] == header[:4] and following[8:] == header[8:]:
            return start
    return None


def _stated_samples(content: Content) -> _Samples | None:
    header = content.read_at(0, 40)
    if len(header) < 40:
        return None
    if header.startswith(b".snd"):
        start, size = struct.unpack_from(">II", header, 4)
        return (
            _Samples(start, start + size, 8, ">I") if 24 <= start <= _LONGEST_HEADER_BYTES else None
        )
    layout = _CHUNKED.get(header[:4])
    if layout is None or header[8:12] == b"AVI ":
        return None
    offset = layout.first_chunk
    while offset < _LONGEST_HEADER_BYTES and (chunk := _chunk_at(content, offset, layout)):
        name, start, end = chunk
        if name == layout.samples_name and header.startswith(b"RF64"):
            (size,) = struct.unpack_from("<Q", header, _RF64_SIZE_OFFSET)
            return _Samples(start, start + size, _RF64_SIZE_OFFSET, "<Q")
        if name == layout.samples_name:
            return _Samples(start, end, offset + layout.name_bytes, layout.size_format)
        offset = max(start, end + -end % layout.alignment)
    return None


def _chunk_at(content: Content, offset: int, layout: _Chunked) -> tuple[bytes, int, int] | None:
    """The name of the chunk here, and the start and end of its body."""
    header_bytes = layout.name_bytes + struct.calcsize(layout.size_format)
    header = content.read_at(offset, header_bytes)
    if len(header) < header_bytes or not re.fullmatch(rb"[ -~]{4}", header[:4]):
        return None
    (size,) = struct.unpack_from(layout.size_format, header, layout.name_bytes)
    start = offset + header_bytes
    return header[:4], start, (offset if layout.size_includes_header else start) + size


def _is_metadata(content: Content, offset: int, layout: _Chunked | None) -> bool:
    if content.read_at(offset, 8).startswith(_TAGS):
        return True
    chunk = _chunk_at(content, offset, layout) if layout else None
    return chunk is not None and chunk[2] <= content.size
