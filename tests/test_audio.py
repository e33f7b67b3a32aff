import os
import struct
import threading
from pathlib import Path

import kaldiio
import numpy as np
import pytest
import soundfile

from tests.support import require
from tfasr import InputError
from tfasr.formats import read_audio
from tfasr.formats._audio import wav_bytes
from tfasr.formats._corpora import read_corpus
from tfasr.formats._corpora.kaldi import read_wav_scp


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
