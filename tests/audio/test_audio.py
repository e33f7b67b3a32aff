import os
import struct
import threading
from pathlib import Path

import av
import kaldiio
import numpy as np
import pytest
import soundfile

from tests.support.commands import require
from tfasr import InputError
from tfasr.audio import _decoded_cache
from tfasr.audio.sources import AudioSource
from tfasr.audio.writing import wav_bytes
from tfasr.formats import read_audio
from tfasr.formats.corpora import read_corpus
from tfasr.formats.corpora.kaldi import read_wav_scp


def tone(rate):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(rate // 2) / rate)


@pytest.mark.parametrize(
    ("form", "subtype", "rate", "channels"),
    [
        ("WAV", "PCM_24", 44100, 1),
        ("WAV", "PCM_U8", 16000, 1),
        ("WAV", "FLOAT", 48000, 2),
        ("WAV", "ULAW", 8000, 1),
        ("WAVEX", "PCM_16", 22050, 6),
        ("FLAC", "PCM_16", 16000, 2),
        ("NIST", "PCM_16", 16000, 1),
        ("OGG", "VORBIS", 44100, 1),
    ],
)
def test_any_encoding_rate_and_channel_count_is_read(tmp_path, form, subtype, rate, channels):
    path = tmp_path / "a name with spaces.bin"
    soundfile.write(path, np.tile(tone(rate)[:, None], channels), rate, subtype, format=form)
    samples = read_audio(path, sample_rate=16000)
    assert samples.dtype == np.float32 and len(samples) == 8000
    np.testing.assert_allclose(samples[200:-200], tone(16000)[200:-200], atol=0.03)


@pytest.mark.parametrize("claimed", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_a_pipe_whose_header_has_no_length_is_read_to_its_end(tmp_path, claimed):
    wav, size = wav_bytes(tone(8000), 8000), struct.pack("<I", claimed)
    os.mkfifo(pipe := tmp_path / "pipe")
    streamed = wav[:4] + size + wav[8:40] + size + wav[44:]
    threading.Thread(target=pipe.write_bytes, args=(streamed,)).start()
    np.testing.assert_allclose(read_audio(pipe, sample_rate=8000), tone(8000), atol=1e-4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "as audio"),
        (b"not audio at all" * 10, "as audio"),
        (wav_bytes(tone(8000), 8000)[:3000], "cut short"),
        (wav_bytes(np.array([2.0, np.inf]), 8000), "NaN or infinite"),
        (wav_bytes(np.zeros(9000), 8000), "longer than 1 s"),
    ],
    ids=range(5),
)
def test_bad_audio_is_refused_by_name(tmp_path, content, message):
    (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.wav.*{message}"):
        read_audio(tmp_path / "bad.wav", sample_rate=8000, max_seconds=1)


@pytest.mark.parametrize("name", ["wav_pipe", "wav_stream", "wav_ark"])
def test_all_kinds_of_wav_scp_entries_give_the_same_samples(kaldi_formats, name):
    require("sox")
    require("flac")
    plain, other = (read_wav_scp(Path(f"wav/{n}.scp"), allow_pipes=True) for n in ("wav", name))
    for key, source in plain.items():
        wanted = read_audio(source, sample_rate=16000)
        np.testing.assert_array_equal(read_audio(other[key], sample_rate=16000), wanted)


def test_segments_are_cut_as_kaldi_cuts_them(kaldi_formats, tmp_path):
    wanted = dict(kaldiio.load_ark("wav/segments_wav.ark"))
    for name in ("wav.scp", "segments"):
        (tmp_path / name).write_text(Path("wav", name).read_text())
    (tmp_path / "text").write_text("\n".join(wanted))
    for utterance in read_corpus(tmp_path).splits["train"]:
        samples = read_audio(utterance.audio, sample_rate=16000) * 32768
        np.testing.assert_array_equal(samples, wanted.pop(utterance.id)[1])
    assert not wanted


def test_commands_can_be_turned_off_and_their_failures_are_reported(tmp_path):
    (tmp_path / "wav.scp").write_text(f"a touch {tmp_path}/ran; echo oops >&2; exit 3 |")
    for allowed, message in ((False, "commands are off"), (True, "status 3: oops")):
        with pytest.raises(InputError, match=message):
            read_audio(
                read_wav_scp(tmp_path / "wav.scp", allow_pipes=allowed)["a"], sample_rate=8000
            )
        assert (tmp_path / "ran").exists() == allowed


NOISY_TONE = (np.tile(tone(16000), 12) + np.random.default_rng(0).normal(0, 0.01, 96000)).astype(
    "f"
)
BY_SNDFILE = ["WAV", "WAVEX", "AIFF", "AU", "CAF", "W64", "RF64", "NIST", "FLAC", "OGG", "MP3"]
BY_FFMPEG = {
    "m4a": ("aac", {}),
    "mp4": ("aac", {"movflags": "faststart"}),
    "webm": ("libopus", {}),
    "wv": ("wavpack", {}),
}


def encode(path, codec, options, samples=NOISY_TONE, **settings):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=16000, layout="mono", options=settings)
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = 16000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


@pytest.mark.parametrize("form", [*BY_SNDFILE, *BY_FFMPEG])
def test_a_whole_file_is_read_whole_and_half_of_one_is_refused(tmp_path, form):
    path = tmp_path / f"a.{form}"
    if form in BY_FFMPEG:
        encode(path, *BY_FFMPEG[form])
    else:
        soundfile.write(path, NOISY_TONE, 16000, format=form)
    samples = read_audio(path, sample_rate=16000)
    assert 96000 <= len(samples) < 97100 and np.corrcoef(samples[:96000], NOISY_TONE)[0, 1] > 0.98
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(InputError, match=rf"a\.{form}.*cut short"):
        read_audio(path, sample_rate=16000)


@pytest.mark.parametrize("order", [1, -1])
def test_a_variable_rate_mp3_without_a_length_frame_is_read_whole(tmp_path, order):
    loud = np.random.default_rng(0).normal(0, 0.2, 32000).astype("f")
    samples = np.concatenate([loud, np.zeros(128000, "f")][::order])
    path = encode(tmp_path / "a.mp3", "libmp3lame", {"write_xing": "0"}, samples, abr="1", b="64k")
    assert len(read_audio(path, sample_rate=16000)) == pytest.approx(160000, abs=2000)


def test_real_mp3_and_shorten_files_are_read_or_get_the_command_that_converts_them(shared):
    assert len(read_audio(shared / "faults/no_length_frame.mp3", sample_rate=8000)) // 8000 == 20
    for name in ("123_1pcle", "123_2pcbe"):
        packed, plain = (shared / f"corpora/sphere/{name}{end}" for end in ("_shn.sph", ".wav"))
        np.testing.assert_array_equal(*(read_audio(p, sample_rate=20000) for p in (packed, plain)))
    with pytest.raises(InputError, match="sph2pipe -f wav"):
        read_audio(shared / "corpora/sphere/123_1ulaw_shn.sph", sample_rate=8000)


def test_a_playlist_opens_nothing(tmp_path):
    soundfile.write(tmp_path / "a.wav", tone(8000), 8000)
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile a.wav\n")
    with pytest.raises(InputError, match="as audio"):
        read_audio(tmp_path / "list.wav", sample_rate=8000)


def test_the_length_in_a_pipes_header_is_only_an_estimate(tmp_path):
    (tmp_path / "a").write_bytes(wav_bytes(np.tile(tone(8000), 2), 8000)[: 44 + 8000])
    source = AudioSource(f"cat {tmp_path}/a |", extended=True, allow_pipes=True)
    np.testing.assert_allclose(read_audio(source, sample_rate=8000), tone(8000), atol=1e-4)


@pytest.mark.parametrize("gains", [[1, -1], [1, -0.5], [1, 1, -1, -1]])
def test_channels_in_opposite_phase_do_not_cancel(tmp_path, gains):
    soundfile.write(path := tmp_path / "a.wav", np.outer(tone(8000), gains), 8000)
    wanted = np.abs(gains).mean() * tone(8000)
    np.testing.assert_allclose(read_audio(path, sample_rate=8000), wanted, atol=1e-4)
    second = read_audio(path, sample_rate=8000, channel=1)
    np.testing.assert_allclose(second, gains[1] * tone(8000), atol=1e-4)


def test_the_segments_of_an_mp3_are_exact_and_decode_it_once(tmp_path, monkeypatch):
    path, added, add = encode(tmp_path / "a.mp3", "libmp3lame", {}), [], _decoded_cache._Spool.add
    monkeypatch.setattr(_decoded_cache._Spool, "add", lambda *a: added.append(1) or add(*a))
    whole = read_audio(path, sample_rate=16000)
    for start in (5, 0, 2):
        segment = read_audio(AudioSource(str(path), start, start + 0.5), sample_rate=16000)
        np.testing.assert_array_equal(segment, whole[start * 16000 :][:8000])
    assert added == [1]
