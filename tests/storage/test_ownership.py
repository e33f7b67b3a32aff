"""A job replaces only what the same job wrote for the same input."""

import json
import shutil
from pathlib import Path

import pytest
import soundfile

import tfasr
from tests.support.commands import run
from tests.support.files import contents
from tests.support.paths import STORED
from tests.support.tone_corpus import RATE, speak
from tfasr import InputError
from tfasr import _storage as storage
from tfasr.compiling.bundle import export_bundle
from tfasr.models import load_model, save_model

BUNDLE = STORED / "3/bundle"
JOBS = {
    "transcribe": [f"--model={BUNDLE}"],
    "enhance": [f"--model={STORED}/2/enhancer"],
    "align": [f"--model={BUNDLE}", "--text=text"],
}


@pytest.fixture
def days(tmp_path, monkeypatch):
    """The current folder, with a different REC001.wav in `mon` and in `tue`."""
    monkeypatch.chdir(tmp_path)
    Path("text").write_text("REC001 ab\nREC002 ab\n")
    for seed, (day, text) in enumerate({"mon": "ab", "tue": "ab cd"}.items()):
        Path(day).mkdir()
        soundfile.write(f"{day}/REC001.wav", speak(text, seed), RATE)
    return tmp_path


def write_into_out(job, *inputs, status=0):
    return run(job, *JOBS[job], "--output_dir=out", *inputs, status=status).stderr


def without_jobs_and_origins(ledger):
    """Leaves a ledger as the releases before 0.4 wrote it."""
    rows = [json.loads(line)[:3] for line in ledger.read_text().splitlines() if line]
    ledger.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.parametrize("job", JOBS)
def test_another_recording_of_the_same_name_is_refused(days, job):
    write_into_out(job, "mon/REC001.wav")
    before = contents(days)
    assert "which tfasr wrote for another input" in write_into_out(job, "tue/REC001.wav", status=1)
    assert contents(days) == before


@pytest.mark.parametrize("job", JOBS)
def test_a_new_recording_at_the_same_path_leaves_a_copy_of_the_old_result(days, job):
    write_into_out(job, "mon/REC001.wav")
    (result,) = Path("out").rglob("REC001.*")
    before = result.read_bytes()
    shutil.copy("tue/REC001.wav", "mon")
    assert f"{result.name}.~1~" in write_into_out(job, "mon/REC001.wav")
    write_into_out(job, "mon/REC001.wav")
    (backup,) = Path("out").rglob("*~")
    assert backup.read_bytes() == before != result.read_bytes()


def test_a_result_whose_input_was_not_recorded_is_not_lost(days):
    write_into_out("transcribe", "mon")
    without_jobs_and_origins(Path("out/.tfasr_written"))
    write_into_out("transcribe", "tue")
    assert Path("out/REC001.txt.~1~").read_text() == "REC001 ab\n"
    assert Path("out/REC001.txt").read_text() == "REC001 ab cd\n"


def test_results_are_kept_by_any_path_to_the_same_audio(days, monkeypatch):
    write_into_out("transcribe", "mon")
    Path("out/REC001.txt").write_text("corrected")
    Path("link").symlink_to("mon")
    shutil.copytree("mon", "copy")
    for path in (days / "mon", "./mon/../mon/REC001.wav", "link", "copy"):
        assert "1 of 1 results are up to date" in write_into_out("transcribe", path)
    soundfile.write("mon/REC002.wav", speak("ab"), RATE)
    write_into_out("transcribe", "mon")
    monkeypatch.setattr(tfasr, "__version__", "99.0")
    assert "1 of 2 results are up to date" in write_into_out("transcribe", "mon")
    assert Path("out/REC001.txt").read_text() == "corrected"


def test_alignments_may_gain_recordings_but_lose_none(days):
    shutil.copy("mon/REC001.wav", "REC002.wav")
    write_into_out("align", "mon/REC001.wav")
    before = contents(days)
    assert "REC001.TextGrid" in write_into_out("align", "REC002.wav", status=1)
    assert contents(days) == before
    write_into_out("align", "REC002.wav", "mon/REC001.wav")
    Path("out/textgrids/REC001.TextGrid").unlink()
    write_into_out("align", "REC002.wav")


def test_one_job_neither_replaces_nor_deletes_the_file_of_another(tmp_path):
    with storage.output_folder(tmp_path, job="first"):
        storage.write_file(tmp_path / "a", "one")
    with storage.output_folder(tmp_path, job="second"):
        storage.remove(str(tmp_path / "a"))
        with pytest.raises(InputError, match=r"another job \(first\)"):
            storage.write_file(tmp_path / "a", "two")
    assert (tmp_path / "a").read_text() == "one"


@pytest.mark.parametrize("has_old_ledger", [False, True])
def test_a_litert_export_leaves_a_model_directory_alone(tmp_path, has_old_ledger):
    export_bundle(BUNDLE, tmp_path / "other")
    if has_old_ledger:
        without_jobs_and_origins(tmp_path / "other/.tfasr_written")
    before = contents(tmp_path)
    arguments = f"--model={STORED}/2/ctc", "--format=litert", "--output=other/model"
    assert "model.json" in run("export", *arguments, cwd=tmp_path, status=1).stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["NOTICE.txt", "imported_from.txt", "compiled.json"])
def test_a_bundle_leaves_a_users_file_alone(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name}, which tfasr did not write"):
        export_bundle(BUNDLE, tmp_path)
    assert contents(tmp_path) == {Path(name): b"mine"}


def test_saving_a_model_leaves_a_users_compiled_json_alone(tmp_path):
    (tmp_path / "compiled.json").write_text("mine")
    with pytest.raises(InputError, match="which tfasr did not write"):
        save_model(load_model(STORED / "2/dnn"), tmp_path)


def test_a_bundle_replaces_an_earlier_one_with_its_credits(tmp_path):
    old = shutil.copytree(STORED / "3/rescoring", tmp_path / "out")
    (old / "NOTICE.txt").write_text("This model is a copy of owner/model.\n")
    export_bundle(BUNDLE, old)
    export_bundle(BUNDLE, tmp_path / "new")
    assert contents(old).keys() == contents(tmp_path / "new").keys()


@pytest.mark.slow
def test_a_litert_export_replaces_its_own_files_and_carries_the_credit(tmp_path):
    model = shutil.copytree(STORED / "2/recognizer", tmp_path / "model")
    for notice in ("First credit.\n", "Second credit.\n"):
        (model / "NOTICE.txt").write_text(notice)
        run("export", "--model=model", "--format=litert", "--output=a.tflite", cwd=tmp_path)
        assert json.loads((tmp_path / "a.tflite.json").read_text())["notice"] == notice
