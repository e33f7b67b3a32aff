"""The bytes of a live stream give the samples of the file, or an error, however they are cut."""

import io
import struct

import av
import numpy as np
import pytest
import soundfile

from tests.support.serving import encoded, pcm
from tests.support.tone_corpus import RATE, speak
from tfasr.serving._errors import Refusal
from tfasr.serving._live_audio import AudioFormat, LiveAudio

SPEECH = speak("ab cd")


def read_in_pieces(content, seed, encoding="PCM_16"):
    """Returns the rate and the samples. The first pieces are a few bytes long."""
    random, audio = np.random.default_rng(seed), LiveAudio(AudioFormat(RATE, encoding))
    cuts = sorted([*random.integers(100, size=seed * 5), *random.integers(len(content), size=seed)])
    blocks = []
    for start, end in zip([0, *cuts], [*cuts, len(content)], strict=True):
        audio.add(content[start:end])
        blocks.append(audio.take(np.inf))
    audio.end_recording()
    return audio.format.rate, np.concatenate([*blocks, audio.take(np.inf)])


def by_ffmpeg(container, codec):
    file = io.BytesIO()
    with av.open(file, "w", format=container) as output:
        stream = output.add_stream(codec, rate=48000, layout="mono")
        frame = av.AudioFrame.from_ndarray(speak("ab cd", rate=48000)[None], "flt", "mono")
        frame.sample_rate = 48000
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


@pytest.mark.parametrize("format", ["WAV", "WAVEX"])
@pytest.mark.parametrize(
    "subtype", ["PCM_U8", "ULAW", "ALAW", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"]
)
def test_a_wav_file_gives_its_samples(format, subtype):
    content = encoded(SPEECH[:4000], 22050, format, subtype)
    for seed in range(5):
        rate, samples = read_in_pieces(content, seed)
        assert rate == 22050
        np.testing.assert_array_equal(samples, soundfile.read(io.BytesIO(content), dtype="f4")[0])


@pytest.mark.parametrize(
    ("file_size", "data_size"), [(0, 0), (36, 0), (136, 100), (2**32 - 1, 2**32 - 1)]
)
def test_a_live_writer_may_state_any_length(file_size, data_size):
    content = bytearray(encoded(SPEECH, 16000))
    struct.pack_into("<I", content, 4, file_size)
    struct.pack_into("<I", content, 40, data_size)
    rate, samples = read_in_pieces(bytes(content), 2)
    assert rate == 16000
    np.testing.assert_allclose(samples, SPEECH, atol=1e-4)


def test_tags_after_the_samples_are_not_taken_for_sound():
    content = bytearray(encoded(SPEECH, subtype="FLOAT") + b"LIST\x0c\0\0\0INFOISFT\0\0\0\0")
    struct.pack_into("<I", content, 4, len(content) - 8)
    for seed in range(5):
        np.testing.assert_array_equal(read_in_pieces(bytes(content), seed)[1], SPEECH)


@pytest.mark.parametrize(
    "make",
    [
        *(lambda kind=kind: encoded(SPEECH, format=kind) for kind in ("MP3", "FLAC", "OGG", "AU")),
        *(lambda kind=kind: encoded(SPEECH, format=kind) for kind in ("AIFF", "RF64", "NIST")),
        lambda: encoded(SPEECH, subtype="IMA_ADPCM"),
        lambda: encoded(SPEECH)[:30],
        lambda: encoded(np.full(100, np.nan), subtype="FLOAT"),
        lambda: b"RIFF\0\0\0\0WAVE" + bytes(10_000),
        lambda: by_ffmpeg("webm", "libopus"),
        lambda: by_ffmpeg("mp3", "mp3"),
        lambda: by_ffmpeg("mp4", "aac"),
        lambda: by_ffmpeg("adts", "aac"),
    ],
)
def test_any_other_file_is_refused(make):
    content = make()
    for seed in range(3):
        with pytest.raises(Refusal):
            read_in_pieces(content, seed)


@pytest.mark.parametrize("first_sample", [b"\xff\xfb", b"\xff\xf3", b"\xff\xf1", b"\xff\xff"])
def test_samples_that_begin_like_a_frame_of_mp3_or_aac_stay_samples(first_sample):
    random = np.random.default_rng(0)
    for level in np.geomspace(1e-4, 0.3, 40):
        content = first_sample + pcm(random.normal(0, level, 3000).clip(-1, 1))
        samples = read_in_pieces(content, 1)[1]
        np.testing.assert_array_equal(samples * 32768, np.frombuffer(content, "<i2"))


def test_changed_bytes_in_a_header_give_samples_or_a_refusal():
    random, outcomes = np.random.default_rng(0), set()
    for _ in range(300):
        content = np.frombuffer(encoded(SPEECH[:500]), np.uint8).copy()
        content[random.integers(0, 44, 2)] = random.integers(0, 256, 2)
        try:
            outcomes.add(bool(np.isfinite(read_in_pieces(content.tobytes(), 1)[1]).all()))
        except Refusal as refusal:
            outcomes.add(refusal.status)
    assert outcomes == {True, 400}
