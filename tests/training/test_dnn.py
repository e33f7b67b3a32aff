import itertools
import subprocess

import kaldiio
import numpy as np
import pytest
import tensorflow as tf

from tests.support.commands import command_line, run, shell
from tests.support.files import read_manifest
from tfasr import InputError
from tfasr.config import DnnConfig, DnnTrainConfig, JobConfig, PrepareConfig, RunConfig
from tfasr.data import label_counts, prepare_tables
from tfasr.data.batches import Position, Replica
from tfasr.data.frame_data import from_directory
from tfasr.data.frames import FrameBatches
from tfasr.export import export_saved_model
from tfasr.formats import read_table, write_table
from tfasr.frontend import splice
from tfasr.inference import _keras_forward, count_posteriors, forward
from tfasr.models import load_model
from tfasr.models.directory import save_model
from tfasr.models.dnn import Dnn, FrameHead
from tfasr.training import checkpoints, train_dnn
from tfasr.training._loop import Loop

SMALL = DnnConfig(num_layers=1, num_units=32, output_layer=("linear", "mask", "softmax"))


@pytest.fixture(scope="module")
def dnn(tables):
    config = DnnTrainConfig(num_iter=15, batch_size=32, learning_rate=0.02, schedule="cosine")
    train_dnn(tables[0] / "data", tables[0] / "dnn", network=SMALL, config=config)
    return tables[0] / "dnn"


def test_each_frame_comes_once_spliced_with_its_labels_whatever_the_replicas(tables):
    data = from_directory(tables[0] / "data")
    batches = FrameBatches(data.train, batch_size=50, left=2, right=1, chunk_frames=400, seed=1)
    feed = batches.feed(Position(), Replica())
    epoch = [feed.next() for _ in range(batches.steps(0))]
    wanted = np.concatenate(
        [splice(tables[1][row.id], left=2, right=1) for row in data.train.split.rows]
    )
    got = {name: np.concatenate([b.targets[name] for b in epoch]) for name in epoch[0].targets}
    got["inputs"] = np.concatenate([batch.inputs for batch in epoch])
    assert sorted(got["inputs"].tolist()) == sorted(wanted.tolist())
    np.testing.assert_array_equal(got["labels1"], 2 * got["inputs"][:, 6:8])
    np.testing.assert_array_equal(got["labels3"], got["inputs"][:, 6:9].argmax(axis=1))
    assert np.mean(got["inputs"][1:, 6] == got["inputs"][:-1, 9]) < 0.05
    parts = [batches.feed(Position(0, 9), Replica(number, 3)) for number in range(3)]
    for batch in [*epoch[9:], feed.next()]:
        shared = np.concatenate([part.next().inputs for part in parts])
        assert sorted(shared.tolist()) == sorted(batch.inputs.numpy().tolist())


def test_lengths_that_differ_a_little_are_trimmed_and_by_much_are_refused(tmp_path):
    write_table(f"ark:{tmp_path}/x", [(key, np.ones((4, 2), "f")) for key in "abcd"])
    (tmp_path / "ali").write_text("a 0 0 0 0\nb 1 1\nc 2 2 2 2 2\ne 1")
    options = {"features": f"ark:{tmp_path}/x", "alignments": [f"ark:{tmp_path}/ali"]}
    prepare_tables(tmp_path, **options, config=PrepareConfig(dev_fraction=0))
    summary = (tmp_path / "summary.txt").read_text()
    assert "2 skipped, 2 kept with a note" in summary and "b kept: trimmed to 2 frames" in summary
    assert "d skipped: it has no labels1" in summary and "e skipped: it has no inputs" in summary
    assert label_counts(tmp_path, num_labels=4).tolist() == [4, 2, 4, 0]
    (tmp_path / "ali").write_text("a 0 0 0 0\nb 1")
    with pytest.raises(InputError, match=r"Utterance b: .* inputs 4, labels1 1"):
        prepare_tables(tmp_path, **options)


def test_the_old_list_of_locations_is_prepared(tables, tmp_path):
    lines = (tables[0] / "inputs.scp").read_text().splitlines()
    (tmp_path / "list").write_text("".join(f"{line}\t{line.split()[1]}[:,0:1]\n" for line in lines))
    run("prepare", f"--table_list={tmp_path}/list", f"--output={tmp_path}")
    assert from_directory(tmp_path).streams == {"inputs": (3, False), "labels1": (2, False)}


def test_all_heads_learn_and_the_dev_cost_is_per_frame_without_dropout(tables, dnn):
    best = min(
        (entry["dev"] for entry in read_manifest(dnn / "metrics.jsonl")), key=lambda d: d["cost"]
    )
    assert (
        best["labels3_accuracy"] > 85 and best["labels1_loss"] < 1 and best["labels2_loss"] < 0.05
    )
    inputs = [
        (row.id, tables[1][row.id]) for row in from_directory(tables[0] / "data").dev.split.rows
    ]
    outputs = np.concatenate([values for _, values in forward(dnn, inputs)])
    errors = outputs - 2 * np.concatenate([frames[:, :2] for _, frames in inputs])
    assert np.square(errors).sum(axis=1).mean() / 2 == pytest.approx(best["labels1_loss"], rel=1e-4)


def test_a_worse_epoch_is_undone_and_every_epoch_after_it_halves_the_rate(
    tables, tmp_path, monkeypatch
):
    costs, validate = iter([5, 4, 6, 3, 2]), Loop._validate

    def scripted(loop):
        (entry := validate(loop))["dev"]["cost"] = next(costs)
        return entry

    monkeypatch.setattr(Loop, "_validate", scripted)
    for last in (3, 5):
        config = DnnTrainConfig(num_iter=last, learning_rate=0.01, halving_factor=0.1)
        result = train_dnn(
            tables[0] / "data",
            tmp_path,
            network=SMALL,
            config=config,
            run=RunConfig(keep_checkpoints=9),
        )
    assert [e["learning_rate"] for e in result.history] == pytest.approx([0.01] * 3 + [1e-3, 1e-4])
    log = [line.split() for line in (tmp_path / "log.txt").read_text().splitlines()]
    assert [float(line[1]) for line in log] == [5, 4, 6, 3, 2]
    first, second, third = (checkpoints.read(line[0]).values.values() for line in log[:3])
    assert all(map(np.array_equal, second, third)) and not all(map(np.array_equal, first, second))


def test_the_old_trainers_records_lists_and_command_line_work_unchanged(tmp_path):
    random = np.random.default_rng(0)
    (tmp_path / "config").mkdir()
    for name, lengths in (("train", (1, 300, 41)), ("dev", (2, 20))):
        for length in lengths:
            example = tf.train.SequenceExample()
            for stream, _ in itertools.product(("inputs", "labels1", "labels2"), range(length)):
                frame = example.feature_lists.feature_list[stream].feature.add()
                frame.float_list.value.extend(random.normal(size=257))
            with tf.io.TFRecordWriter(f"{tmp_path}/{length}.tfrecords") as writer:
                writer.write(example.SerializeToString())
        (tmp_path / f"config/{name}_tf.lst").write_text(
            "".join(f"{n}.tfrecords\n" for n in lengths)
        )
    flags = """--input_dim=257 --output_dim=257 --left_context=2 --right_context=2 --num_layers=3
        --num_units=1024 --train_list=config/train_tf.lst --dev_list=config/dev_tf.lst
        --batch_size=256 --learning_rate=0.001 --halving_factor=0.5 --num_threads=12 --save_dir=exp/
        --keep_prob=0.8 --output_layer=linear --active_func=relu"""
    run("train_dnn", *flags.split(), "--num_iter=1", "--load_model=", cwd=tmp_path)
    checkpoint, dev_cost, _ = (tmp_path / "exp/log.txt").read_text().split()
    assert 257 < float(dev_cost) < 400
    run("train_dnn", *flags.split(), "--num_iter", "2", f"--load_model={checkpoint}", cwd=tmp_path)
    assert len((tmp_path / "exp/log.txt").read_text().splitlines()) == 2
    assert load_model(tmp_path / "exp").count_params() == 1286 * 1024 + 1025 * (2048 + 514)


def test_a_new_run_can_start_from_a_model_or_a_checkpoint(tables, dnn, tmp_path):
    for number, source in enumerate((dnn, max((dnn / "checkpoints").iterdir()))):
        config = DnnTrainConfig(learning_rate=0)
        result = train_dnn(
            tables[0] / "data",
            tmp_path / str(number),
            network=SMALL,
            config=config,
            init_model=source,
        )
        assert result.history[0]["dev"]["labels3_accuracy"] > 85


def test_log_likelihoods_equal_those_of_nnet_forward(kaldi_formats, tmp_path):
    config = DnnConfig(num_layers=0, left_context=0, right_context=0)
    model = Dnn(config, (FrameHead("labels1", "softmax", 4),), (0,) * 4, (1,) * 4)
    model.set_weights([np.eye(4), np.zeros(4)])
    save_model(model, tmp_path)
    got = dict(
        forward(
            tmp_path, "ark:prior/nnet_logits.txt", priors="prior/nnet_counts.txt", prior_scale=0.8
        )
    )
    for key, wanted in kaldiio.load_ark("prior/nnet_loglikes.ark"):
        np.testing.assert_allclose(got[key], wanted, rtol=1e-6, atol=1e-6)


@pytest.mark.slow
def test_the_command_pipes_into_kaldi_and_the_export_agrees(kaldi, tables, dnn, tmp_path):
    flags = (f"--model={dnn}", "--features=ark:-", "--head=labels3", "--priors=model")
    command = subprocess.list2cmdline(command_line("forward", *flags))
    shell(
        f"copy-feats scp:{tables[0]}/inputs.scp ark:- | {command} | "
        f"copy-feats ark:- ark:{tmp_path}/x"
    )
    outputs = dict(read_table(f"ark:{tmp_path}/x"))
    assert list(outputs) == list(tables[1])
    export_saved_model(dnn, tmp_path / "saved")
    serve = tf.saved_model.load(str(tmp_path / "saved")).signatures["serving_default"]
    frames = tf.ragged.constant([tables[1]["u00"], tables[1]["u05"]], ragged_rank=1).to_tensor(9.0)
    served = serve(features=frames, lengths=tf.constant([1, 16]))["labels3_log_likelihoods"]
    np.testing.assert_allclose(served[0, :1], outputs["u00"], atol=1e-4)
    np.testing.assert_allclose(served[1], outputs["u05"], atol=1e-4)


def test_forwarding_in_pieces_and_jobs_changes_nothing(tables, dnn, monkeypatch):
    inputs = [*tables[1].items(), ("empty", np.zeros((0, 0)))]
    whole = dict(forward(dnn, inputs))
    monkeypatch.setattr(_keras_forward, "_FRAMES_AT_ONCE", 7)
    for job in (1, 2):
        for key, values in forward(dnn, inputs, job=JobConfig(job=job, num_jobs=2)):
            np.testing.assert_allclose(values, whole.pop(key), atol=1e-4)
    assert not whole
    with pytest.raises(InputError, match="a has frames of width 2, but the model takes 3"):
        dict(forward(dnn, [("a", np.ones((1, 2)))]))


def test_averaged_posteriors_are_near_the_label_counts(tables, dnn):
    counts = count_posteriors(dnn, tables[1].items(), head="labels3")
    np.testing.assert_allclose(counts, label_counts(tables[0] / "data"), rtol=0.1)
