"""Decodes audio files: by libsndfile where it is exact, and by FFmpeg otherwise."""

import functools
import io
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import IO, cast

import numpy as np
import soundfile

from tfasr._errors import InputError
from tfasr.audio import _layout as layout
from tfasr.audio._ogg import links_of
from tfasr.audio.byte_sources import Content, Reader, Spool
from tfasr.audio.sound import BLOCK_FRAMES, Sound, Warn, check_rate, resampled

# libsndfile guesses an MP3's length and stops there, and does not check a SPHERE file's.
_BETTER_IN_FFMPEG = ("MP3", "NIST")
_UNKNOWN_FRAMES = 1 << 62
# What libsndfile logs, though it reads on, about a file that ends early.
_WRONG_SIZE = re.compile(
    r"^ *(?:data|SSND|Data Size|riff|Riff size|BODY) *: (\d+) \(should be (\d+)\)", re.M
)
_TRUNCATED = "to be a truncated file"


@contextmanager
def decode(content: Content, name: str, track: int | None, warn: Warn) -> Iterator[Sound]:
    """Opens all parts of a file as one recording. Without a `track`, it is the default one."""
    parts = layout.parts_of(content)
    if len(parts) == 1:
        with _decode_part(content, name, track, warn) as sound:
            yield sound
        return
    # A capture of a broadcast stops in the middle of a part, as a pipe may.
    parts = [replace(part, is_streamed=True) for part in parts]
    rate = 0
    channels = 0
    for part in parts:
        with _decode_part(part, name, track, lambda message: None) as sound:
            check_rate(sound, name)
            rate = max(rate, sound.rate)
            channels = max(channels, sound.channels)

    def blocks(first: int) -> Iterator[np.ndarray]:
        for part in parts:
            with _decode_part(part, name, track, warn) as sound:
                for block in resampled(sound.blocks(0), sound.rate, rate):
                    yield block[:, np.arange(channels) % sound.channels]

    yield Sound(rate, channels, None, blocks)


@contextmanager
def decode_live(
    stream: io.BufferedIOBase, name: str, raw_rate: int, track: int | None, warn: Warn
) -> Iterator[Sound]:
    """Opens a pipe. A format that cannot be read as it arrives is read once it has ended.

    With a `raw_rate`, the pipe holds mono 16-bit little-endian samples without a header.
    """
    from tfasr.audio._ffmpeg import decode_as_it_arrives

    with decode_as_it_arrives(stream, name, raw_rate, track, warn) as opened:
        if isinstance(opened, Sound):
            yield opened
            return
    spool = Spool()
    spool.append(opened)
    spool.append_stream(cast(IO[bytes], stream))
    with decode(spool.content(is_streamed=True), name, track, warn) as sound:
        yield sound


@contextmanager
def _decode_part(content: Content, name: str, track: int | None, warn: Warn) -> Iterator[Sound]:
    content = layout.with_true_length(content)
    links = links_of(content)
    if not all(link.has_end for link in links):
        _report_cut_short(content, name, warn)
    needs_timestamps = any(link.has_hole or len(link.next_pages) > 1 for link in links)
    with ExitStack() as stack:
        sound = None
        with suppress(soundfile.LibsndfileError):
            sound = stack.enter_context(_open_by_sndfile(content))
        if sound is None or track or needs_timestamps or not _is_exact(sound, content):
            if layout.lacks_samples(content):
                _report_cut_short(content, name, warn)
            # PyAV takes a fifth of a second to load, and WAV and FLAC do without it.
            from tfasr.audio._ffmpeg import decode_by_ffmpeg

            seconds = sound.frames / sound.samplerate if sound else 0.0
            yield stack.enter_context(decode_by_ffmpeg(content, name, track, warn, seconds))
            return
        if _is_cut_short(sound.extra_info):
            _report_cut_short(content, name, warn)
        blocks = functools.partial(_sndfile_blocks, sound, name)
        yield Sound(sound.samplerate, sound.channels, sound.frames, blocks)


def _report_cut_short(content: Content, name: str, warn: Warn) -> None:
    if not content.is_streamed:
        raise InputError(f"{name} is cut short. Copy it again.")
    warn(f"{name} may be cut short: it stops before its stated end.")


def _open_by_sndfile(content: Content) -> soundfile.SoundFile:
    if content.descriptor is None:
        return soundfile.SoundFile(Reader(content))
    # libsndfile 1.2.0 closes the descriptor of a file that it refuses, so it gets its own.
    return soundfile.SoundFile(os.dup(content.descriptor))


def _is_exact(sound: soundfile.SoundFile, content: Content) -> bool:
    """Whether libsndfile would give all of the audio."""
    if sound.format in _BETTER_IN_FFMPEG or sound.subtype.startswith("MPEG"):
        return False
    return sound.frames < _UNKNOWN_FRAMES and not layout.is_longer_than_its_header_says(content)


def _is_cut_short(log: str) -> bool:
    sizes = [(int(claimed), int(found)) for claimed, found in _WRONG_SIZE.findall(log)]
    lacking = any(
        found + 8 < claimed and claimed not in layout.UNKNOWN_SIZES for claimed, found in sizes
    )
    return lacking or _TRUNCATED in log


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
