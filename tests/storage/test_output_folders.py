"""The guard and the lock that every writer goes through, and reruns under them."""

import shutil
from pathlib import Path

import pytest
import soundfile

from tests.support.commands import run
from tests.support.files import contents
from tests.support.paths import STORED_1
from tests.support.tone_corpus import RATE, speak
from tfasr import InputError
from tfasr import _storage as storage
from tfasr.formats import write_table
from tfasr.inference import Recognizer
from tfasr.models import load_model, save_model


def write(folder, name, text, **options):
    with storage.output_folder(folder, job="test", **options):
        storage.write_file(folder / name, text)


def test_only_a_file_as_tfasr_wrote_it_is_replaced_or_removed(tmp_path):
    for name in ("own", "edited", "below/own"):
        write(tmp_path / "first", name, "one")
    folder = shutil.copytree(tmp_path / "first", tmp_path / "copy", copy_function=shutil.copy)
    (folder / "edited").write_text("two")
    (folder / "foreign").write_text("one")
    write(folder, "below/own", "new")
    with pytest.raises(InputError, match="edited, which changed after tfasr wrote it"):
        write(folder, "edited", "new")
    with pytest.raises(InputError, match="foreign, which tfasr did not write"):
        write(folder, "foreign", "new")
    with storage.output_folder(folder, job="test"):
        for name in ("own", "edited", "foreign"):
            storage.remove(str(folder / name))
    left = {str(k): v for k, v in contents(folder).items() if k.name != ".tfasr_written"}
    assert left == {"below/own": b"new", "edited": b"two", "foreign": b"one"}


def test_a_writer_that_dies_between_the_ledger_and_the_file_can_run_again(tmp_path, monkeypatch):
    write(tmp_path, "a", "one")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Path, "replace", lambda *_: 1 / 0)
        write(tmp_path, "a", "two")
    with (tmp_path / ".tfasr_written").open("a") as ledger:
        ledger.write('\n["a", "cut sh')
    write(tmp_path, "a", "three")
    assert (tmp_path / "a").read_text() == "three"
    assert len((tmp_path / ".tfasr_written").read_text().splitlines()) == 1


def test_the_files_of_a_release_without_a_ledger_are_taken_over_once(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("old")
    write(tmp_path, "a", "new", earlier=lambda: "ab")
    (tmp_path / "b").write_text("edited")
    with pytest.raises(InputError, match="b, which changed"):
        write(tmp_path, "b", "new", earlier=lambda: "ab")


ROLES = {
    "writer": storage.locked,
    "reader": storage.reading,
    "team": lambda folder: storage.locked(folder, team="a"),
    "other team": lambda folder: storage.locked(folder, team="b"),
}


@pytest.mark.parametrize("first", ["writer", "reader", "team"])
@pytest.mark.parametrize("second", ROLES)
def test_only_readers_or_the_jobs_of_one_team_share_a_folder(tmp_path, first, second):
    with ROLES[first](tmp_path):
        if first == second != "writer":
            with ROLES[second](tmp_path):
                pass
        else:
            with pytest.raises(InputError, match="Another run is using"), ROLES[second](tmp_path):
                pass
    with ROLES[second](tmp_path):
        pass
    assert not list(tmp_path.iterdir())


def test_a_second_writer_of_one_file_is_refused(tmp_path):
    with storage.open_output(tmp_path / "x.ark") as first:
        first.write(b"first")
        with pytest.raises(InputError, match=r"Another run is using .*x\.ark"):
            write_table(f"ark:{tmp_path}/x.ark", [])
    assert contents(tmp_path) == {Path("x.ark"): b"first"}


def test_a_killed_transcription_goes_on_and_keeps_nothing_stale(tmp_path, monkeypatch):
    model = shutil.copytree(STORED_1 / "recognizer", tmp_path / "model")
    for name, text in (("a", "ab"), ("b", "cd"), ("c", "bad")):
        soundfile.write(tmp_path / f"{name}.wav", speak(text), RATE)
    recognize_all, output = Recognizer.recognize_all, tmp_path / "out"

    def transcribed(*flags, status=0, killed_at=None):
        keys = []

        def watched(*arguments, **options):
            for key, result in recognize_all(*arguments, **options):
                if key == killed_at:
                    raise KeyboardInterrupt
                keys.append(key)
                yield key, result

        monkeypatch.setattr(Recognizer, "recognize_all", watched)
        arguments = f"--model={model}", "--output_dir=out", *flags, "a.wav", "b.wav", "c.wav"
        run("transcribe", *arguments, cwd=tmp_path, status=status)
        return "".join(keys)

    assert transcribed(killed_at="b", status=130) == "a"
    assert transcribed() == "bc"
    (output / "a.txt").write_text("a corrected\n")
    soundfile.write(tmp_path / "b.wav", speak("ab"), RATE)
    assert transcribed() == "b"
    assert (output / "b.txt.~1~").read_text() == "b cd\n"
    texts = [(output / f"{name}.txt").read_text() for name in "abc"]
    assert texts == ["a corrected\n", "b ab\n", "c bad\n"]
    assert transcribed("--nbest=2", status=1) == ""
    (output / "a.txt").unlink()
    (output / ".tfasr_written").unlink()  # As an earlier release left the folder.
    assert transcribed() == "bca"
    model = shutil.copytree(STORED_1 / "hmm", tmp_path / "other")
    assert transcribed(killed_at="b", status=130) == "a"
    assert [path.name for path in output.glob("*.txt")] == ["a.txt"]


def test_enhancing_again_replaces_its_own_files_and_those_of_an_earlier_release(tmp_path):
    arguments = f"--model={STORED_1}/enhancer", "--output_dir=out", "talk.wav"
    for text in ("ab", "bad"):
        soundfile.write(tmp_path / "talk.wav", speak(text), RATE)
        run("enhance", *arguments, cwd=tmp_path)
    assert soundfile.info(tmp_path / "out/talk.wav").frames == len(speak("bad"))
    (tmp_path / "out/.tfasr_written").unlink()
    run("enhance", *arguments, cwd=tmp_path)


def test_aligning_again_neither_replaces_nor_deletes_a_users_textgrid(tmp_path):
    for name in "ab":
        shutil.copy(STORED_1 / "ab.wav", tmp_path / f"{name}.wav")
    (tmp_path / "text").write_text("a ab\nb ab\n")
    arguments = f"--model={STORED_1}/hmm", "--text=text", "--output_dir=out", "a.wav", "b.wav"
    run("align", *arguments, cwd=tmp_path)
    (tmp_path / "out/.tfasr_written").unlink()  # As an earlier release left the folder.
    soundfile.write(tmp_path / "b.wav", speak("ab", seed=1)[400:], RATE)
    run("align", *arguments, cwd=tmp_path)
    (grid := tmp_path / "out/textgrids/b.TextGrid").write_text("mine")
    assert "b.TextGrid" in run("align", *arguments, cwd=tmp_path, status=1).stderr
    (tmp_path / "b.wav").write_text("no audio")
    run("align", *arguments, cwd=tmp_path, status=1)
    assert grid.read_text() == "mine"


def test_a_model_replaces_neither_an_edited_one_nor_one_that_is_in_training(tmp_path):
    model, folder = (
        load_model(STORED_1 / "dnn"),
        shutil.copytree(STORED_1 / "dnn", tmp_path / "model"),
    )
    save_model(model, folder)
    with storage.locked(folder), pytest.raises(InputError, match="Another run is using"):
        save_model(model, folder)
    with (folder / "model.json").open("a") as description:
        description.write(" ")
    with pytest.raises(InputError, match=r"model\.json, which changed"):
        save_model(model, folder)
