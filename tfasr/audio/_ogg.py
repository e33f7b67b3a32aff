"""Finds the chained files and the lost pages of an Ogg file, which libsndfile does not report."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tfasr.audio.byte_sources import Content, cached_by_file

_CAPTURE_PATTERN = b"OggS\x00"
_HEADER = struct.Struct("<5sB8xII4xB")
_MOST_SEGMENTS = 255
_FIRST_PAGE_FLAG = 2
_LAST_PAGE_FLAG = 4


@dataclass
class Link:
    """One of the whole files that a chained file has in a row.

    Attributes:
        next_pages: For each of its interleaved streams, the number that its next page should have.
    """

    start: int
    next_pages: dict[int, int] = field(default_factory=dict)
    has_hole: bool = False
    has_end: bool = False


class _Page(NamedTuple):
    start: int
    end: int
    flags: int
    stream: int
    number: int


@cached_by_file
def links_of(content: Content) -> list[Link]:
    """Returns the chained files of an Ogg file, or an empty list for another format."""
    if content.read_at(0, len(_CAPTURE_PATTERN)) != _CAPTURE_PATTERN:
        return []
    links = [Link(0)]
    previous = _Page(0, 0, _FIRST_PAGE_FLAG, 0, 0)
    for page in _pages(content):
        if page.flags & _FIRST_PAGE_FLAG and not previous.flags & _FIRST_PAGE_FLAG:
            links.append(Link(page.start))
        elif page.start != previous.end:
            links[-1].has_hole = True
        link = links[-1]
        if page.number != link.next_pages.get(page.stream, page.number):
            link.has_hole = True
        link.next_pages[page.stream] = page.number + 1
        link.has_end = bool(page.flags & _LAST_PAGE_FLAG) and page.end <= content.size
        previous = page
    return links


def _pages(content: Content) -> Iterator[_Page]:
    for start in content.find_all(_CAPTURE_PATTERN):
        header = content.read_at(start, _HEADER.size + _MOST_SEGMENTS)
        if len(header) >= _HEADER.size:
            _, flags, stream, number, segments = _HEADER.unpack_from(header)
            sizes = header[_HEADER.size : _HEADER.size + segments]
            yield _Page(start, start + _HEADER.size + segments + sum(sizes), flags, stream, number)
