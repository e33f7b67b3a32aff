"""These run when TFASR_RASR_BIN names a folder with RASR's nn-trainer and lattice-processor."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support.commands import run
from tests.support.files import read_manifest, write_manifest
from tfasr import sprint
from tfasr.automata import Automata
from tfasr.config import PrepareConfig
from tfasr.data import prepare_corpus
from tfasr.sprint import ExternalError
from tfasr.sprint.pool import pool_for

pytestmark = pytest.mark.skipif(
    not os.environ.get("TFASR_RASR_BIN"), reason="TFASR_RASR_BIN is not set"
)
YES = "an4/an251-fash-b/1"


@pytest.fixture(autouse=True)
def setup(shared, tmp_path, monkeypatch):
    shutil.copytree(shared / "rasr/setup", tmp_path / "setup", copy_function=shutil.copyfile)
    monkeypatch.chdir(tmp_path / "setup")
    yield
    sprint.close_pools()


def options(config, *arguments):
    name = "lattice-processor" if config in ("loss-mmi", "loss-mpe") else "nn-trainer"
    return {
        "sprintExecPath": str(next(Path(os.environ["TFASR_RASR_BIN"]).glob(f"{name}*"))),
        "sprintConfigStr": [f"--config={config}.config", *arguments],
        "numInstances": 2,
        "timeout": 60,
    }


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("hmm", ["fsa-hmm"]),
        ("hmm-skip", ["fsa-hmm", "--*.model-combination.acoustic-model.tdp.*.skip=3.0"]),
        ("ctc", ["fsa-ctc"]),
    ],
)
def test_the_recorded_automata_are_reproduced(shared, name, arguments):
    stored = np.load(shared / f"rasr/automata-{name}.npz")
    automata = sprint.get_sprint_automata_for_batch_op(options(*arguments), stored["tags"].tolist())
    for key, array in zip(Automata._fields, automata, strict=True):
        np.testing.assert_allclose(array, stored[key], rtol=1e-6)


@pytest.mark.parametrize("name", ["loss-mmi", "loss-mpe"])
def test_the_recorded_losses_are_reproduced(shared, name):
    stored = np.load(shared / f"rasr/{name}.npz")
    loss, signal = sprint.get_sprint_loss_and_error_signal(
        options(name), stored["log_posteriors"], stored["seq_lengths"], stored["tags"].tolist()
    )
    np.testing.assert_allclose(loss, stored["loss"], atol=1e-4)
    np.testing.assert_allclose(signal, stored["error_signal"], atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "tag", "message"),
    [
        (["fsa-hmm"], "an4/nope/1", "unknown segment name"),
        (["fsa-hmm"], "an4/an69-meht-b/1", "its lexicon lacks ZORK"),
        (["fsa-hmm", "--*.warning.channel=nil"], "an4/an69-meht-b/1", "its lexicon lacks ZORK"),
        (["fsa-hmm", "--*.model-combination.lexicon.file=gone.xml"], YES, "status is 1.*gone.xml"),
        (["fsa-hmm", "--*.corpus.file=gone.xml"], YES, "status is 1.*gone.xml"),
        (["fsa-hmm", "--*.pymod-name=gone"], YES, "status is 1.*gone"),
        (["fsa-ctc", "--*.model-combination.lexicon.file=lexicon.xml"], YES, "Aborted"),
        (["loss-callback"], YES, "ended while"),
    ],
)
def test_failures_of_the_automata_route_are_explained(arguments, tag, message):
    Path("corpus.xml").write_text(
        re.sub(
            r"(an69-meht-b.wav.*?<orth>)", r"\1ZORK ", Path("corpus.xml").read_text(), flags=re.S
        )
    )
    with pytest.raises(ExternalError, match=f"(?s){message}"):
        pool_for(options(*arguments), "automata").automata([tag])


@pytest.mark.parametrize(
    ("arguments", "tag", "frames", "message"),
    [
        (["loss-mmi"], "an4/nope/1", 99, "no such segment"),
        (["loss-mmi"], YES, 98, "it has 99 frames"),
        (["loss-mmi", "--reader.lattice-archive.suffix=.gone"], YES, 99, r"ended.*\.gone"),
        (["loss-mmi"], "an4/an69-meht-b/1", 89, "ended while"),
        (["loss-mmi", "--*.ce-smoothing-weight=0.1"], YES, 99, "ended while"),
        (["loss-callback"], YES, 99, "no sequence criterion"),
        (["fsa-hmm"], YES, 99, "configured to give automata"),
    ],
)
def test_failures_of_the_loss_route_are_explained(arguments, tag, frames, message):
    without_reference = Path("lattices/an4/an69-meht-b/1.lat")
    without_reference.write_text(re.sub('W="[A-Z]+"', 'W="SIX"', without_reference.read_text()))
    pool = pool_for(options(*arguments), "losses")
    with pytest.raises(ExternalError, match=f"(?s){message}"):
        pool.losses(np.full((1, frames, 100), -4.6, np.float32), [frames], [tag])


def test_a_segment_that_rasr_skips_has_an_infinite_loss():
    opts = options("loss-mmi", "--reader.lattice-archive.suffix=.gone", "--*.on-error=ignore")
    loss, signal = pool_for(opts, "losses").losses(np.zeros((1, 99, 100), np.float32), [99], [YES])
    assert loss == np.inf and not signal.any()


@pytest.mark.parametrize(
    ("kind", "config", "flags"),
    [
        ("automata", "fsa-hmm", ["--strides=1"]),
        ("loss", "loss-mmi", ["--criterion=external"]),
    ],
)
def test_training_through_rasr_lowers_the_loss(shared, kind, config, flags):
    tags = np.load(shared / "rasr/loss-mmi.npz")["tags"]
    write_manifest(
        Path("train.jsonl"), [{"key": f"wav/{t.split('/')[1]}.wav", "text": ""} for t in tags]
    )
    prepare_corpus("train.jsonl", "data", config=PrepareConfig(dev_fraction=0))
    run(
        "train_sequence",
        *("--data=data", "--save_dir=run", "--num_classes=100", "--tag_format=an4/{id}/1", *flags),
        *("--num_layers=2", "--epochs=15", "--batch_size=3", "--prior_scale=0"),
        f"--{kind}_exec={options(config)['sprintExecPath']}",
        f"--{kind}_args=--config={config}.config",
    )
    costs = [entry["train"]["cost"] for entry in read_manifest(Path("run/metrics.jsonl"))]
    print(costs)
    assert costs[-1] < 0.6 * costs[0]
