import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.support.paths import ROOT
from tfasr import InputError, sprint
from tfasr.automata import Automata
from tfasr.sprint import ExternalError
from tfasr.sprint.bridge import checked_automata, checked_loss
from tfasr.sprint.pool import pool_for


@pytest.fixture
def options(tmp_path):
    program = tmp_path / "fake rasr"
    program.write_text(
        f'#!/bin/sh\nexec "{sys.executable}" "{ROOT}/tests/support/fake_rasr.py" "$@"'
    )
    program.chmod(0o755)
    (tmp_path / "pids").mkdir()

    def make(route, **more):
        arguments = f"--route={route} '--pids={tmp_path}/pids'"
        return {"sprintExecPath": str(program), "sprintConfigStr": arguments, **more}

    yield make
    sprint.close_pools()


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().split()[2] != "Z"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_automata_arrive_in_rasrs_batch_layout_inside_a_pipeline(options):
    opts = options(
        "automata", numInstances=2, usePythonSegmentOrder=False, sprintControlConfig={"quiet": True}
    )
    batches = tf.data.Dataset.from_tensor_slices(["meet/2", "meet/1"]).batch(2, drop_remainder=True)
    batches = batches.map(lambda tags: sprint.get_sprint_automata_for_batch_op(opts, tags))
    assert [spec.shape.as_list() for spec in batches.element_spec] == [[4, None], [None], [2, 2]]
    edges, weights, bounds = next(batches.as_numpy_iterator())
    assert (
        edges.tolist() == [[0, 0, 2], [1, 1, 3], [0, 1, 0], [0, 0, 1]] and edges.dtype == np.int32
    )
    assert weights.tolist() == [2, 2, 1] and bounds.tolist() == [[0, 2], [1, 3]]


@pytest.mark.parametrize("route", ["lattice", "criterion"])
def test_the_error_signal_is_time_major_and_becomes_the_scaled_gradient(options, route):
    scores = tf.Variable(np.random.default_rng(0).normal(size=(4, 2, 5)), dtype=tf.float32)

    @tf.function
    def step(lengths):
        with tf.GradientTape() as tape:
            loss, signal = sprint.get_sprint_loss_and_error_signal(
                options(route), scores, lengths, ["good/4", "good/2"]
            )
            cost = loss * [2.0, -1.0]
        assert loss.shape == [2] and signal.shape == [4, 2, 5]
        return loss, signal, tape.gradient(cost, scores)

    loss, signal, gradient = step(tf.constant([4, 2], tf.int64))
    valid = scores.numpy() * (np.arange(4)[:, None, None] < [[4], [2]])
    np.testing.assert_allclose(loss, np.square(valid).sum(axis=(0, 2)) / 2, rtol=1e-5)
    np.testing.assert_array_equal(signal, valid)
    np.testing.assert_array_equal(gradient, valid * [[2], [-1]])


def test_strided_frames_are_stretched_to_rasrs_and_skipped_segments_are_inf(options):
    pool = pool_for(options("lattice"), "losses")
    loss, signal = pool.losses(
        np.ones((2, 3, 5), np.float32), [3, 3], ["good/10", "skip/9"], stride=3
    )
    assert loss.tolist() == [25, np.inf] and signal[..., 0].tolist() == [[2, 3, 5], [0, 0, 0]]


@pytest.mark.parametrize(
    ("tag", "message"),
    [
        ("unknown/1", "KeyError.*unknown segment"),
        ("oov/1", "its lexicon lacks ZORK"),
        ("die/1", "ended while working on die/1; its status is 3.*out of luck"),
        ("half/1", "ended while working on half/1; its status is 3.*out of luck"),
        ("stale/1", "wrong reply"),
        ("hang/1", "no answer in 6 s while working on hang/1; its status is -9"),
    ],
)
def test_after_any_failure_the_next_batch_gets_its_own_automata(options, tag, message):
    pool = pool_for(options("automata", numInstances=2, timeout=6), "automata")
    with pytest.raises(ExternalError, match=f"(?s){message}.*The batch was a/7, {tag}, b/8"):
        pool.automata(["a/7", tag, "b/8"])
    assert pool.automata(["c/1", "d/2", "e/3"]).weights.tolist() == [1, 2, 2, 3, 3, 3]


@pytest.mark.parametrize(
    ("route", "tag", "message"),
    [
        ("lattice", "unknown/3", "no such segment"),
        ("lattice", "good/4", "it has 4 frames and 5 classes, but the log posteriors have 3 and 5"),
        ("lattice", "die/3", "status is 3"),
        ("criterion", "none/3", "no sequence criterion"),
    ],
)
def test_after_a_failed_loss_the_pool_works(options, route, tag, message):
    pool, scores = pool_for(options(route), "losses"), np.ones((1, 3, 5), np.float32)
    with pytest.raises(ExternalError, match=message):
        pool.losses(scores, [3], [tag])
    assert pool.losses(scores, [3], ["good/3"])[0] == 7.5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sprintExecPath": "/no/such/program"}, "Cannot start"),
        ({"usePythonSegmentOrder": True}, "must be False"),
        ({"minPythonControlVersion": 6}, "version 5 is too old"),
        ({"sprintConfigStr": "$NO_SUCH_VARIABLE"}, "not set"),
        ({"numinstances": 2}, "no key numinstances"),
    ],
)
def test_wrong_options_are_explained(options, change, message):
    with pytest.raises(InputError, match=message):
        pool_for(options("automata", **change), "automata").automata(["a/1"])


def test_threads_never_get_each_others_replies(options):
    pool = pool_for(options("automata", numInstances=3), "automata")
    with ThreadPoolExecutor(8) as threads:
        results = threads.map(lambda n: pool.automata([f"a/{n}"] * 3).weights, range(1, 100))
    assert [weights.tolist() for weights in results] == [[n] * 3 * n for n in range(1, 100)]


def test_a_hung_child_ends_when_its_parent_is_killed(options, tmp_path):
    script = f"""
import sys
from unittest import mock
sys.modules["tensorflow"] = mock.MagicMock()  # It is not used here, and is slow to load.
from tfasr.sprint.pool import pool_for
pool_for({options("automata")}, "automata").automata(["hang/1"])
"""
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        try:
            wait_until(lambda: any((tmp_path / "pids").iterdir()))
            (child,) = (tmp_path / "pids").iterdir()
            assert is_running(child.name)
        finally:
            parent.kill()
    wait_until(lambda: not is_running(child.name))


def test_any_function_can_give_a_loss_and_its_padding_is_ignored():
    def function(scores, lengths, tags):
        assert tags == ["é"]
        return [3.0], np.where(np.arange(2)[:, None] < lengths[:, None, None], scores, np.nan)

    scores = tf.Variable([[[1.0], [2.0]]])
    with tf.GradientTape() as tape:
        cost = 5 * sprint.external_loss(function, scores, [1], ["é"])[0]
    assert cost == 15 and tape.gradient(cost, scores).numpy().tolist() == [[[5], [0]]]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "must be the arrays loss, error signal"),
        ((1.0, np.zeros((2, 3, 4))), r"loss for a, b must have shape \(2,\)"),
        (([1, 1], np.zeros((3, 2, 4))), "error signal for a, b must have shape"),
        (([1, np.nan], np.zeros((2, 3, 4))), "NaN or -inf for b"),
        (([np.inf, 1], np.full((2, 3, 4), np.inf)), "not finite for b"),
    ],
)
def test_a_wrong_loss_is_named(result, message):
    with pytest.raises(ExternalError, match=message):
        checked_loss(lambda *_: result, np.zeros((2, 3, 4)), np.array([3, 3]), ["a", "b"])


def test_wrong_automata_are_named_in_a_graph_too():
    good = Automata(np.array([[0, 1], [0, 1], [0, 0], [0, 1]]), [0.0, 1.0], [[0, 1], [0, 1]])
    with pytest.raises(ExternalError, match="NaN or -inf for b"):
        checked_automata(lambda _: good._replace(weights=[0, np.nan]), ["a", "b"])
    with pytest.raises(
        tf.errors.InvalidArgumentError, match="start_end_states for a must have shape"
    ):
        tf.function(lambda tags: sprint.external_automata(lambda _: good, tags))(tf.constant(["a"]))
