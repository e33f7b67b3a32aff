import dataclasses
import resource
import shutil
import signal
import time

import numpy as np
import pytest

from tests.support.commands import run
from tests.support.tone_corpus import TINY, write_tone_corpus
from tests.support.trainers import TRAINERS, Process, assert_same_state, newest_step
from tfasr import InputError
from tfasr.config import DnnConfig, DnnTrainConfig, RunConfig, TrainConfig
from tfasr.data import prepare_corpus
from tfasr.models import load_model
from tfasr.training import train_ctc, train_dnn

SMALL = DnnConfig(num_layers=1, num_units=8)


def train_frames(tables, folder, epochs, **options):
    config = DnnTrainConfig(num_iter=epochs)
    return train_dnn(tables[0] / "data", folder, **{"network": SMALL, "config": config, **options})


@pytest.mark.parametrize("trainer", ["ctc", "dnn"])
@pytest.mark.slow
def test_a_run_that_is_killed_again_and_again_ends_as_an_unbroken_one(
    data, tables, tmp_path, trainer
):
    source = tables[0] / "data" if trainer == "dnn" else data
    common, broken = (*TRAINERS[trainer], f"--data={source}"), tmp_path / "broken"
    run(*common, f"--save_dir={tmp_path}/whole")
    arguments = (*common, f"--save_dir={broken}", "--checkpoint_every=3")
    random = np.random.default_rng(0)
    polite = signal.SIGINT if trainer == "dnn" else signal.SIGTERM
    for number in (signal.SIGKILL, polite, signal.SIGKILL)[: 3 if trainer == "dnn" else 2]:
        process = Process(arguments)
        process.wait_for_step(broken, newest_step(broken) + random.integers(3, 12))
        time.sleep(random.uniform(0, 0.02))
        process.signal(number)
        messages = process.finish(128 + number if number == polite else -number)
        assert ("Stopped and saved" in messages) == (number == polite)
    assert "Resuming" in run(*arguments).stderr
    assert_same_state(tmp_path / "whole", broken)
    best = (load_model(tmp_path / name).get_weights() for name in ("whole", "broken"))
    assert all(map(np.array_equal, *best))
    assert not list(broken.rglob("*.partial"))


@pytest.mark.parametrize("damage", ["cut", "flipped", "empty"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(tables, tmp_path, caplog, damage):
    train_frames(tables, tmp_path / "whole", 2)
    broken = shutil.copytree(tmp_path / "whole", tmp_path / "broken")
    content = bytearray((newest := max((broken / "checkpoints").iterdir())).read_bytes())
    content[500] ^= 1
    newest.write_bytes(content[: {"cut": -30, "flipped": None, "empty": 0}[damage]])
    train_frames(tables, broken, 2)
    assert f"{newest.name} is damaged" in caplog.text
    assert_same_state(tmp_path / "whole", broken)


@pytest.mark.slow
def test_a_write_that_fails_loses_nothing(tables, tmp_path):
    train_frames(tables, tmp_path, 1)
    before = {path: path.read_bytes() for path in tmp_path.glob("checkpoints/*")}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # Too little for the model, and then for the checkpoint.
    for room in (1000, len(before[max(before)])):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(InputError, match="Cannot write"):
                train_frames(tables, tmp_path, 2)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert {path: path.read_bytes() for path in tmp_path.glob("checkpoints/*")} == before
        assert load_model(tmp_path).config == SMALL
    assert len(train_frames(tables, tmp_path, 2).history) == 2


def test_a_second_run_on_the_same_directory_is_refused(tables, tmp_path):
    source = f"--data={tables[0]}/data"
    process = Process(("train_dnn", source, f"--save_dir={tmp_path}", "--num_iter=100000"))
    try:
        process.wait_for_step(tmp_path, 1)
        with pytest.raises(InputError, match="Another run is using"):
            train_frames(tables, tmp_path, 1)
    finally:
        process.signal()


def test_a_resume_with_another_model_seed_or_data_is_refused_with_the_reason(data, tmp_path):
    settings = {"encoder": TINY, "config": TrainConfig(epochs=1)}
    train_ctc(data, tmp_path / "run", **settings)
    prepare_corpus(write_tone_corpus(tmp_path / "other", sizes=(8, 2)), tmp_path / "data")
    wider = dataclasses.replace(TINY, num_units=32)
    for source, change, reason in (
        (data, {"encoder": wider}, "num_units was 16 and is now 32"),
        (data, {"run": RunConfig(seed=1)}, "seed was 0 and is now 1"),
        (tmp_path / "data", {}, "the training data differs"),
    ):
        with pytest.raises(InputError, match=reason):
            train_ctc(source, tmp_path / "run", **settings | change)
