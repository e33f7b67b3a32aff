"""tfasr replaces only what it wrote, never an input, and clears up after a killed run."""

import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.support.commands import run
from tests.support.files import contents
from tests.support.paths import STORED_1
from tfasr import InputError
from tfasr import _storage as storage
from tfasr.export import export_saved_model
from tfasr.formats import write_table
from tfasr.formats.sphinx.mixture_weights import encode_mixture_weights
from tfasr.inference import Recognizer


@contextmanager
def files_of_at_most(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_an_export_replaces_only_its_own_files_and_a_failed_one_none(tmp_path):
    release = shutil.copytree(STORED_1 / "dnn", tmp_path / "release")
    (release / "variables").mkdir()
    for name in ("saved_model.pb", "notes.txt", "variables/notes.txt"):
        (release / name).write_text("mine")
    with pytest.raises(InputError, match=r"saved_model\.pb, which tfasr did not write"):
        export_saved_model(release, release)
    (release / "saved_model.pb").write_text("")  # As an export that was killed leaves it.
    before = contents(release)
    with files_of_at_most(2000), pytest.raises(InputError, match=r"Cannot write .*release"):
        export_saved_model(release, release)
    assert contents(release) == before and list(tmp_path.iterdir()) == [release]
    run("export", f"--model={release}", f"--output={release}")
    del before[Path("saved_model.pb")]
    assert before.items() < contents(release).items()
    assert "serving_default" in tf.saved_model.load(str(release)).signatures
    (release / ".tfasr_written").unlink()  # As an earlier release left it.
    export_saved_model(release, release)


@pytest.mark.parametrize(
    "command",
    [
        "score --ref=text --hyp=copy --errors=text",
        "score --ref=text --hyp=copy --errors=link",
        "score --flagfile=flags --errors=flags",
        "forward --model=dnn --features=ark:x.ark --output=ark:x.ark",
        "forward --model=dnn --features=scp:x.scp --output=ark:x.ark",
        "forward --model=dnn --features=scp:x.scp --output=ark,scp:y.ark,x.scp",
        "forward --model=dnn --features=ark:cat<x.ark| --output=ark:x.ark",
        "forward --model=dnn --features=ark:x.ark --output=ark:dnn/model.json",
        "forward --model=ctc ab.wav --output=ark:ab.wav",
        "priors --alignments=ark:ali --num_labels=2 --output=ali",
        "prune weights weights 2 1",
        "enhance --model=enhancer --output_dir=. ab.wav",
    ],
)
def test_no_command_replaces_its_input(tmp_path, command):
    folder = shutil.copytree(STORED_1, tmp_path / "work")
    write_table(f"ark,scp:{folder}/x.ark,{folder}/x.scp", [("a", np.eye(2))])
    texts = {"text": "a b", "copy": "a c", "ali": "a 0 1", "flags": "--ref=text\n--hyp=copy"}
    for name, text in texts.items():
        (folder / name).write_text(text + "\n")
    (folder / "link").symlink_to("text")
    (folder / "weights").write_bytes(encode_mixture_weights(np.ones((2, 1, 4))))
    before = contents(folder)
    assert "would replace its own input" in run(*command.split(), cwd=folder, status=1).stderr
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("prepare --corpus={corpus} --output=.", "dataset.json"),
        ("recipe --corpus={corpus} --workdir=.", "results.json"),
        ("prepare --corpus={corpus} --output=.", "train/00000.tfrecord"),
        ("enhance --model={stored}/enhancer --output_dir=. {stored}/ab.wav", "ab.wav"),
        ("transcribe --model={stored}/recognizer --output_dir=. {stored}/ab.wav", "ab.txt"),
        ("export --model={stored}/ctc --format=litert --output=other/model", "other/model.json"),
        ("train_dnn --data={stored}/frames --save_dir=.", "log.txt"),
        ("align --model={stored}/hmm --corpus={corpus} --output_dir=.", "words.ctm"),
    ],
)
def test_a_users_file_in_an_output_folder_is_not_replaced(corpus, tmp_path, command, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    arguments = [word.format(corpus=corpus, stored=STORED_1) for word in command.split()]
    message = run(*arguments, cwd=tmp_path, status=1).stderr
    assert f"{Path(name).name}, which tfasr did not write" in message
    assert contents(tmp_path) == {Path(name): b"mine"}


def test_what_a_killed_writer_left_is_removed_and_a_living_ones_is_not(tmp_path):
    code = """
import sys
from tfasr._storage import replacing, staging_folder
with replacing("graph.fst"), staging_folder("export") as folder:
    (folder / "part").touch()
    print(flush=True)
    sys.stdin.read()
"""
    (tmp_path / ".mine.partial").touch()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, **pipes) as writer:
        writer.stdout.readline()
        storage.remove_abandoned(tmp_path)
        assert len(list(tmp_path.iterdir())) == 3
        writer.kill()
    storage.write_file(tmp_path / "next", "")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".mine.partial", "next"]


def test_a_graph_that_finds_no_room_is_used_all_the_same(tmp_path, caplog):
    model = shutil.copytree(STORED_1 / "ctc", tmp_path / "model")
    before = contents(model)
    with files_of_at_most(20):
        recognizer = Recognizer(model)
    assert "File too large. The graph will be built again next time." in caplog.text
    assert set(recognizer.transcribe(STORED_1 / "ab.wav").split()) <= {"ab", "bad", "cd"}
    assert contents(model) == before
