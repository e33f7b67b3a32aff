"""Containers as a player reads them, damaged ones, folders, and audio that is not in a file."""

import errno
import gzip
import io
import os
import struct
import tempfile
import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile

from tfasr import InputError
from tfasr.audio.folders import audio_files
from tfasr.audio.reading import live_blocks, read_blocks
from tfasr.audio.sources import AudioSource, array_source, as_source
from tfasr.audio.writing import wav_bytes
from tfasr.formats import read_audio
from tfasr.formats.corpora.recordings import with_folders

RATE = 16000
NOISE = np.random.default_rng(0).normal(0, 0.1, 6 * RATE).astype(np.float32)


def beep(at, seconds, rate=RATE):
    times = np.arange(seconds * rate) / rate
    return np.float32(0.5 * np.sin(2 * np.pi * 440 * times) * (abs(times - at - 0.1) < 0.1))


def piped(content):
    blocks = live_blocks(io.BytesIO(content), sample_rate=RATE, channel=None, raw_rate=0)
    return np.concatenate(list(blocks))[:, 0]


def onsets(samples):
    loud = np.flatnonzero(np.abs(samples) > 0.2) / RATE
    return pytest.approx(list(loud[np.diff(loud, prepend=-1) > 0.5]), abs=0.07)


def read(audio):
    return read_audio(audio, sample_rate=RATE)


def written(samples, form, rate=RATE):
    soundfile.write(file := io.BytesIO(), samples, rate, format=form)
    return file.getvalue()


def muxed(form, codec, *tracks, default=None, video=False, moved=lambda seconds: seconds):
    """`moved` gives each audio packet a new time, or None to lose it."""
    with av.open(file := io.BytesIO(), "w", format=form) as container:
        streams = [container.add_stream(codec, rate=RATE, layout="mono") for _ in tracks]
        for number, stream in enumerate(streams):
            stream.disposition = av.stream.Disposition.default.value if number == default else 0
        if video:
            picture = container.add_stream("mpeg4", rate=1, width=16, height=16)
            for _ in range(3):
                container.mux(picture.encode(av.VideoFrame(16, 16, "yuv420p")))
            container.mux(picture.encode(None))
        for stream, samples in zip(streams, tracks, strict=True):
            packets = []
            for start in range(0, len(samples), 1000):
                frame = av.AudioFrame.from_ndarray(samples[None, start:][:, :1000], "flt", "mono")
                frame.sample_rate, frame.pts, frame.time_base = RATE, start, Fraction(1, RATE)
                packets += stream.encode(frame)
            for packet in packets + stream.encode(None):
                if (seconds := moved(packet.pts * packet.time_base)) is not None:
                    packet.pts = packet.dts = round(seconds / packet.time_base)
                    container.mux(packet)
    return file.getvalue()


CONTAINERS = [("mp4", "aac"), ("matroska", "libopus"), ("mpegts", "mp2")]


@pytest.mark.parametrize(("form", "codec"), CONTAINERS)
def test_sound_that_starts_after_the_picture_keeps_its_time(form, codec, caplog):
    video = muxed(form, codec, beep(0.5, 2), video=True, moved=lambda seconds: seconds + 5)
    assert onsets(read(video)) == [5.5]
    assert not caplog.text


@pytest.mark.parametrize(("form", "codec"), CONTAINERS)
def test_silence_fills_a_gap_in_a_file_and_in_a_pipe(form, codec, caplog):
    content = muxed(form, codec, beep(1, 8) + beep(7, 8), moved=lambda t: None if 2 < t < 6 else t)
    assert onsets(read(content)) == [1, 7]
    assert "Silence takes its place" in caplog.text
    assert onsets(piped(content)) == [1, 7]


def test_a_jump_of_days_is_closed_and_reported(caplog):
    samples = beep(1, 4) + beep(3, 4)
    content = muxed("matroska", "libopus", samples, moved=lambda t: t + 500000 if t > 2 else t)
    assert onsets(read(content)) == [1, 3]
    assert "jump by 500000 s" in caplog.text


def test_many_long_gaps_take_bounded_time_and_memory():
    content = muxed("matroska", "libopus", NOISE, moved=lambda seconds: max(seconds, 0) * 100000)
    tracemalloc.start()
    samples = sum(map(len, read_blocks(content, sample_rate=48000)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 3600 < samples / 48000 < 7300 and peak < 10e6


def test_the_default_track_is_read_unless_another_is_chosen():
    source = as_source(muxed("matroska", "flac", beep(1, 3), beep(2, 3), default=1))
    assert onsets(read(source)) == [2]
    assert onsets(read(source.with_track(0))) == [1]
    with pytest.raises(InputError, match=r"no audio track 2\. It has 2"):
        read(source.with_track(2))
    with pytest.raises(InputError, match="no audio track 1"):
        read(as_source(written(NOISE, "WAV")).with_track(1))


def test_alac_in_caf_is_read():
    np.testing.assert_allclose(read(muxed("caf", "alac", NOISE)), NOISE, atol=1e-4)


@pytest.mark.parametrize("form", ["OGG", "FLAC", "WAV", "AIFF"])
def test_files_in_a_row_are_all_read_whatever_their_rates_and_channels(tmp_path, form):
    stereo = np.tile(beep(1, 2, 48000)[:, None], 2)
    (path := tmp_path / "a").write_bytes(written(beep(0.5, 2), form) + written(stereo, form, 48000))
    assert len(read(path)) == 4 * RATE and onsets(read(path)) == [0.5, 3]
    assert onsets(read(AudioSource(str(path), 2.5, 4))) == [0.5]


@pytest.mark.parametrize(
    ("form", "marker", "offset", "field"),
    [
        ("WAV", b"data", 4, struct.pack("<I", 2 * RATE)),
        ("WAV", b"data", 4, bytes(4)),
        ("RF64", b"ds64", 16, struct.pack("<Q", 2 * RATE)),
        ("W64", b"data", 16, struct.pack("<Q", 2 * RATE)),
        ("AIFF", b"SSND", 4, struct.pack(">I", 2 * RATE)),
        ("CAF", b"data", 4, struct.pack(">Q", 2 * RATE)),
        ("AU", b".snd", 8, struct.pack(">I", 2 * RATE)),
        ("FLAC", b"fLaC", 22, struct.pack(">I", RATE)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_header_that_counts_too_few_samples_loses_none(tmp_path, form, marker, offset, field):
    content = bytearray(written(NOISE, form))
    start = content.index(marker) + offset
    content[start : start + len(field)] = field
    if form == "WAV":
        content[4:8] = struct.pack("<I", 36 + 2 * RATE)
    (tmp_path / "a").write_bytes(content)
    np.testing.assert_allclose(read(tmp_path / "a"), NOISE, atol=1e-4)


@pytest.mark.parametrize("tag", [b"LIST" + struct.pack("<I", 500), b"abcd\xf4\1\0\0", b"ID3\3"])
def test_metadata_after_the_samples_is_not_audio(tag):
    content = written(NOISE, "WAV") + tag + b"x" * 500
    assert len(read(content)) == len(piped(content)) == len(NOISE)


def test_a_pipe_is_read_past_a_short_header_and_past_its_first_ogg_stream():
    wav = written(NOISE[:RATE], "WAV")[:44] + written(NOISE, "WAV")[44:]
    np.testing.assert_allclose(piped(wav), NOISE, atol=1e-4)
    assert onsets(piped(written(beep(0.5, 2), "OGG") + written(beep(1, 2), "OGG"))) == [0.5, 3]


@pytest.mark.parametrize(
    ("form", "codec"),
    [*CONTAINERS, ("ogg", "libopus"), ("adts", "aac"), ("mp3", "libmp3lame"), ("avi", "pcm_s16le")],
)
def test_a_hole_in_a_file_is_never_passed_over_in_silence(form, codec, caplog):
    content = muxed(form, codec, NOISE)
    start, end = len(content) * 4 // 10, len(content) * 6 // 10
    try:
        read(content[:start] + bytes(end - start) + content[end:])
        report = caplog.text
    except InputError as error:
        report = str(error)
    assert any(word in report for word in ("lacks", "damaged", "cut short"))


def test_a_folder_gives_all_that_can_be_decoded_and_counts_the_rest(tmp_path, caplog):
    (folder := tmp_path / "talks").mkdir()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    forms = {"a.mp4": "mp4", "b.MKV": "matroska", "c.mov": "mov", "d.avi": "avi", "e.aac": "adts"}
    for name, form in (forms | {"f.unusual": "mpegts"}).items():
        (folder / name).write_bytes(muxed(form, "aac", NOISE[:RATE]))
    (elsewhere / "g.wav").write_bytes(wav_bytes(NOISE, RATE))
    (folder / "linked").symlink_to(elsewhere)
    (elsewhere / "loop").symlink_to(folder)
    for name in ("a.txt", "notes.txt", "program.ts"):
        (folder / name).write_text("some words\n" * 100)
    recordings = with_folders([str(folder)])
    assert sorted(recordings) == list("abcdefg")
    assert "Passed over 2 in" in caplog.text and "notes.txt, program.ts" in caplog.text
    assert all(len(read(source)) >= RATE for source in recordings.values())
    assert len(audio_files(folder)) == 7


def pipe_with(content):
    reading, writing = os.pipe()
    os.write(writing, content)
    os.close(writing)
    return open(reading, "rb")  # noqa: PTH123


def positioned(content):
    file = io.BytesIO(b"other data" + content)
    file.seek(10)
    return file


def gzipped(content):
    return gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(content)))


@pytest.mark.parametrize("opened", [positioned, pipe_with, gzipped, memoryview])
@pytest.mark.parametrize(("form", "codec"), [("wav", "pcm_s16le"), ("mp4", "aac")])
def test_bytes_and_open_files_can_be_read_twice(tmp_path, monkeypatch, opened, form, codec):
    content = muxed(form, codec, NOISE[:RATE])
    (tmp_path / "a").write_bytes(content)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with opened(content) as audio:
        for _ in range(2):
            np.testing.assert_array_equal(read(audio), read(tmp_path / "a"))
        assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_bytes_are_never_a_name_and_a_text_file_is_refused(tmp_path):
    (path := tmp_path / "a.wav").write_bytes(wav_bytes(NOISE, RATE))
    with pytest.raises(InputError, match="the audio in memory as audio"):
        read(bytes(path))
    with path.open() as text, pytest.raises(InputError, match="mode 'rb'"):
        read(text)


@pytest.mark.parametrize(
    ("dtype", "scale", "zero"),
    [("f8", 1, 0), ("i2", 2**15, 0), (">i2", 2**15, 0), ("i4", 2**31, 0), ("u1", 128, 128)],
)
def test_an_array_is_scaled_by_its_type_and_resampled(dtype, scale, zero):
    stereo = np.tile(beep(0.5, 1, 44100)[:, None] * scale + zero, 2).astype(dtype)
    samples = read(array_source(stereo, 44100))
    assert len(samples) == RATE
    np.testing.assert_allclose(samples[8200:11000], beep(0.5, 1)[8200:11000], atol=0.01)


@pytest.mark.parametrize(
    ("samples", "rate", "message"),
    [
        (np.zeros((2, 800)), RATE, "transpose"),
        (np.zeros(800, np.int64), RATE, "got int64"),
        (np.zeros(800), 16, "in Hz"),
        (np.full(800, np.nan), RATE, "NaN"),
    ],
)
def test_a_bad_array_is_refused(samples, rate, message):
    with pytest.raises(InputError, match=message):
        read(array_source(samples, rate))


def test_a_full_temporary_directory_is_named_and_the_audio_can_be_tried_again(
    tmp_path, monkeypatch
):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "a.mp3").write_bytes(muxed("mp3", "libmp3lame", NOISE))
    segment = AudioSource(str(tmp_path / "a.mp3"), 1, 2)
    command = AudioSource(f"cat {tmp_path}/a.mp3 |", extended=True, allow_pipes=True)
    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", full)
        for audio in (segment, command):
            with pytest.raises(InputError, match=r"No space left.*TMPDIR"):
                read(audio)
    assert len(read(segment)) == RATE
