import functools
import re

import numpy as np
import pytest
import tensorflow as tf

from tests.support.gradients import loss_and_gradient as any_loss_and_gradient
from tests.support.gradients import with_gradient
from tests.support.transducer_reference import Targets, is_cell, random_targets, transducer
from tfasr.ops import transducer_loss

TDT = (0, 1, 2, 3, 4)
loss_and_gradient = functools.partial(any_loss_and_gradient, function=transducer_loss)


def assert_equals_reference(logits, targets, **options):
    logits = logits.astype(np.float32)
    loss, gradient = loss_and_gradient(logits, *targets, **options)
    wanted_loss, wanted_gradient, _ = transducer(logits, targets, **options)
    np.testing.assert_allclose(loss, wanted_loss, rtol=1e-5, atol=1e-11)
    np.testing.assert_allclose(gradient, wanted_gradient, atol=2e-5)
    return loss


@pytest.mark.parametrize("durations", [(), TDT, (2, 1), (0, 3)])
@pytest.mark.parametrize("scale", [1, 10, 1e4])
def test_random_batches_equal_the_reference_whatever_the_padding_holds(simd, durations, scale):
    random = np.random.default_rng(0)
    for classes in (2, 8, 30, 67, 131):
        time, max_labels, blank = random.integers([1, 0, 0], [10, 6, classes]).tolist()
        targets = random_targets(random, 3, time, max_labels, classes, blank)
        logits = scale * random.normal(size=(3, time, max_labels + 1, classes + len(durations)))
        logits[~is_cell(targets, time)] = np.nan
        targets.labels[np.arange(max_labels) >= targets.counts[:, None]] = -7
        assert_equals_reference(logits, targets, blank=blank, durations=durations)


@pytest.mark.parametrize("shape", [(150, 60, 30, ()), (60, 20, 1025, TDT), (12, 5, 8193, TDT)])
def test_real_sizes_equal_the_reference(shape):
    time, count, classes, durations = shape
    random = np.random.default_rng(1)
    logits = random.normal(size=(1, time, count + 1, classes + len(durations)))
    targets = random_targets(random, 1, time, count, classes)
    assert_equals_reference(logits, targets, durations=durations)


def test_a_tiny_loss_keeps_its_digits(simd):
    logits = np.random.default_rng(0).normal(size=(1, 3, 2, 200))
    logits[0, 0, 0, 7] = logits[0, :, 1, 0] = 25
    assert 0 < assert_equals_reference(logits, Targets([3], [[7]], [1]))[0] < 1e-7


@pytest.mark.parametrize("durations", [(), TDT])
def test_the_gradient_equals_finite_differences(durations):
    random = np.random.default_rng(2)
    targets = random_targets(random, 1, 4, 2, 3)
    logits = random.normal(size=(1, 4, 3, 3 + len(durations)))
    steps = 0.01 * np.eye(logits.size).reshape(-1, *logits.shape[1:])
    repeated = [np.repeat(values, len(steps), axis=0) for values in targets]
    above, below = (
        transducer_loss(logits + step, *repeated, durations=durations) for step in (steps, -steps)
    )
    gradient = loss_and_gradient(logits, *targets, durations=durations)[1]
    np.testing.assert_allclose(gradient.ravel(), (above - below) / 0.02, atol=3e-4)


def assert_equals_peer(peer, **options):
    torch = pytest.importorskip("torch")
    random = np.random.default_rng(3)
    targets = random_targets(random, 4, 14, 6, 9, blank=8)
    logits = 2 * random.normal(size=(4, 14, 7, 9 + len(options.get("durations", ()))))
    tensor = torch.tensor(logits, dtype=torch.float32, requires_grad=True)
    wanted = peer(tensor, *map(torch.tensor, targets))
    wanted.sum().backward()
    loss, gradient = loss_and_gradient(logits, *targets, blank=-1, **options)
    np.testing.assert_allclose(loss, wanted.detach(), rtol=1e-5)
    np.testing.assert_allclose(gradient, tensor.grad, atol=5e-5)


def test_it_equals_the_tdt_loss_of_transformers():
    tdt_loss = pytest.importorskip("transformers.loss.loss_tdt").tdt_loss

    def peer(logits, lengths, labels, counts):
        tokens, durations = logits[..., :9], logits[..., 9:]
        return tdt_loss(tokens, durations, labels.long(), lengths, counts, 8, TDT, reduction="none")

    assert_equals_peer(peer, durations=TDT)


def test_it_equals_the_rnnt_loss_of_torchaudio():
    reason = "torchaudio is not installed; its wheels on PyPI need a CUDA build of PyTorch"
    rnnt_loss = pytest.importorskip("torchaudio.functional", reason=reason).rnnt_loss

    def peer(logits, lengths, labels, counts):
        return rnnt_loss(logits, labels, lengths, counts, blank=8, reduction="none")

    assert_equals_peer(peer)


def test_a_sequence_with_no_path_gives_inf_and_leaves_the_neighbour_alone():
    logits = np.random.default_rng(0).normal(size=(3, 4, 3, 5))
    logits[2, :, 0, 1] = -np.inf
    targets = Targets([2, 4, 4], [[1, 2]] * 3, [2, 2, 2])
    losses = assert_equals_reference(logits, targets, durations=(1, 2))
    assert np.isinf(losses).tolist() == [True, False, True]
    squared = loss_and_gradient(
        logits, function=lambda x: transducer_loss(x, *targets, durations=(1, 2)) ** 2
    )
    assert not squared[1][[0, 2]].any()


def test_empty_transcripts_utterances_and_batches():
    loss = transducer_loss(tf.zeros([3, 3, 2, 4]), [3, 0, 0], [[1]] * 3, [0, 0, 1])
    np.testing.assert_allclose(loss, [3 * np.log(4), 0, np.inf], rtol=1e-6)
    assert transducer_loss(tf.zeros([0, 0, 1, 4]), [], tf.zeros([0, 0], tf.int32), []).shape == [0]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_logit_shows_in_its_own_loss_only(value):
    logits = np.zeros((2, 3, 2, 20))
    logits[0, 1, 1, 17] = value
    loss, gradient = loss_and_gradient(logits, [2, 3], [[1], [1]], [1, 1])
    assert np.isnan(loss).tolist() == [True, False]
    assert np.isnan(gradient[0, :2]).all() and not gradient[0, 2].any()
    assert np.isfinite(gradient[1]).all()


@pytest.mark.parametrize("durations", [(), (3, 0, 2)])
def test_the_plain_twin_under_xla_equals_the_native_ops(durations):
    step = with_gradient(functools.partial(transducer_loss, blank=-2, durations=durations))
    signature = [tf.TensorSpec(None), *[tf.TensorSpec(None, tf.int32)] * 3]
    native, compiled = (
        tf.function(step, input_signature=signature, autograph=False, jit_compile=xla)
        for xla in (False, True)
    )
    random, losses = np.random.default_rng(4), []
    for scale in (1, 1, 1, 10, 10, 10, 1e3, 1e3):
        targets = random_targets(random, 6, 9, 4, 5, blank=3)
        targets.lengths[1] = 0
        logits = np.float32(scale * random.normal(size=(6, 9, 5, 5 + len(durations))))
        logits[..., 1][random.random((6, 9, 5)) < 0.3] = -np.inf
        logits[~is_cell(targets, 9)] = logits[2, 0, 0, 0] = np.nan
        (loss, gradient), wanted = compiled(logits, *targets), native(logits, *targets)
        np.testing.assert_allclose(loss, wanted[0], rtol=1e-5, atol=1e-5)
        np.testing.assert_allclose(gradient, wanted[1], atol=1e-4)
        losses += loss.numpy().tolist()
    assert np.isinf(losses).any() and np.isfinite(losses).sum() > 15
    targets.labels[0, 0] = 3
    assert np.isnan(compiled(logits, *targets)[0][0])


GOOD = {
    "logits": np.zeros((1, 3, 2, 4)),
    "logit_lengths": [3],
    "labels": [[1]],
    "label_lengths": [1],
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"logit_lengths": [4]}, "exceeds the frames"),
        ({"logit_lengths": [-1]}, "The length is negative"),
        ({"logit_lengths": np.array([2**32 + 1])}, "exceeds the frames"),
        ({"logit_lengths": [3, 3]}, "The lengths must have shape"),
        ({"label_lengths": [2]}, "exceeds the labels"),
        ({"labels": [[0]]}, "A label is the blank"),
        ({"labels": [[4]]}, "not one of the classes"),
        ({"labels": [[3]], "durations": (1,)}, "not one of the classes"),
        ({"labels": [1]}, "labels must have 2 axes"),
        ({"labels": [[1, 1]]}, "labels must have shape"),
        ({"logits": np.zeros((1, 3, 4))}, "logits must have 4 axes"),
        ({"blank": 4}, "The blank is not"),
        ({"blank": -5}, "The blank is not"),
        ({"durations": TDT}, "The blank is not"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=re.escape(message)):
        transducer_loss(**{**GOOD, **change})


def test_a_bad_label_is_refused_inside_a_graph():
    traced = tf.function(transducer_loss, autograph=False)
    with pytest.raises(tf.errors.InvalidArgumentError, match="A label is the blank"):
        traced(**{**GOOD, "labels": tf.constant([[0]])})


@pytest.mark.parametrize("durations", [(0,), (1, 1), (-1, 1)])
def test_bad_durations_are_refused(durations):
    with pytest.raises(ValueError, match="durations must be"):
        transducer_loss(**GOOD, durations=durations)


def test_the_trellis_limit_applies(monkeypatch):
    monkeypatch.setenv("TFASR_MAX_TRELLIS_CELLS", "5")
    with pytest.raises(tf.errors.InvalidArgumentError, match="TFASR_MAX_TRELLIS_CELLS"):
        transducer_loss(**GOOD)
