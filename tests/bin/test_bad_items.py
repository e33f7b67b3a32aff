"""A job carries on past a bad item, names it, and does not end as if all were well."""

import shutil

import numpy as np
import pytest
import soundfile

from tests.support.commands import run
from tests.support.files import write_manifest
from tests.support.paths import STORED_1
from tests.support.tone_corpus import RATE, speak
from tfasr import InputError
from tfasr.formats import read_table
from tfasr.inference import Recognizer

FILES = ("bad.wav", "a.wav", "gone.wav", "b.wav")


@pytest.fixture
def folder(tmp_path):
    for name in ("a.wav", "b.wav"):
        soundfile.write(tmp_path / name, speak("ab"), RATE)
    (tmp_path / "bad.wav").write_text("not audio")
    return tmp_path


def failing(folder, name, model, *arguments):
    result = run(name, f"--model={STORED_1 / model}", *arguments, cwd=folder, status=1)
    assert "2 of 4 inputs failed: bad, gone." in result.stderr
    return result.stdout


def test_the_other_files_are_transcribed(folder):
    assert failing(folder, "transcribe", "recognizer", *FILES) == "a ab\nb ab\n"
    texts = Recognizer(STORED_1 / "recognizer").transcribe_all({n: folder / n for n in FILES[:2]})
    assert next(texts) == ("a.wav", "ab")
    with pytest.raises(InputError, match=r"1 of 2 inputs failed: bad\.wav"):
        next(texts)


def test_the_other_files_are_forwarded(folder):
    failing(folder, "forward", "recognizer", "--output=ark:x", *FILES)
    assert list(dict(read_table(f"ark:{folder}/x"))) == ["a", "b"]


def test_the_other_files_are_enhanced(folder):
    failing(folder, "enhance", "enhancer", "--output_dir=out", *FILES)
    assert sorted(path.name for path in (folder / "out").glob("[!.]*")) == ["a.wav", "b.wav"]


def test_the_other_files_are_aligned_whatever_their_ids(folder):
    ids = ["bad", "語" * 194, "gone", "語" * 193 + "/"]
    entries = [{"key": name, "id": key, "text": "ab"} for name, key in zip(FILES, ids, strict=True)]
    write_manifest(folder / "m.jsonl", entries)
    failing(folder, "align", "hmm", "--corpus=m.jsonl", "--output_dir=out")
    assert (folder / "out/words.ctm").read_text().split()[::6] == ids[1::2]
    assert len(list((folder / "out/textgrids").iterdir())) == 2
    assert len((folder / "out/failed.txt").read_text().splitlines()) == 2


def test_segments_are_transcribed_and_aligned_in_the_time_of_their_recording(tmp_path):
    parts = [speak("bad"), speak("ab cd")]
    soundfile.write(tmp_path / "r.wav", np.concatenate(parts), RATE)
    middle = len(parts[0]) / RATE
    files = {
        "wav.scp": "r r.wav",
        "segments": f"u2 r {middle} -1\nu1 r 0 {middle}",
        "text": "u2 ab cd\nu1 bad",
        "reco2file_and_channel": "r call B",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    model = f"--model={shutil.copytree(STORED_1 / 'hmm', tmp_path / 'model')}"
    assert (
        run("transcribe", model, "--wav_scp=wav.scp", cwd=tmp_path).stdout == files["text"] + "\n"
    )
    whole = run("transcribe", model, "--wav_scp=wav.scp", "--segments=none", cwd=tmp_path)
    assert whole.stdout == "r bad ab cd\n"
    run("align", model, "--corpus=.", "--output_dir=out", cwd=tmp_path)
    lines = np.loadtxt(tmp_path / "out/recording_words.ctm", str)
    assert lines[:, [0, 1, 4]].tolist() == [["call", "B", word] for word in ("bad", "ab", "cd")]
    np.testing.assert_allclose(lines[:, 2].astype(float), [0.15, 0.81, 1.2], atol=0.1)
