import re
import subprocess

import numpy as np
import pytest
import tensorflow as tf

from tests.support import reference
from tests.support.gradients import loss_and_gradient
from tests.support.paths import ROOT
from tfasr.ops import ctc_loss


def assert_equals_twin(logits, lengths, labels, label_lengths, blank=0):
    logits = logits.astype(np.float32)
    loss, gradient = loss_and_gradient(logits, lengths, labels, label_lengths, blank=blank)
    for b, length in enumerate(lengths):
        wanted = reference.ctc(logits[b, :length], labels[b][: label_lengths[b]], blank)
        np.testing.assert_allclose(loss[b], wanted[0], rtol=1e-5, atol=1e-11)
        np.testing.assert_allclose(gradient[b, :length], wanted[1], atol=1e-5)
        assert not gradient[b, length:].any()


@pytest.mark.parametrize("scale", [1, 10, 200, 1e4])
def test_random_batches_equal_the_twin(simd, scale):
    random = np.random.default_rng(0)
    for _ in range(12):
        classes, time, width = random.integers([2, 1, 1], [40, 50, 20])
        blank = int(random.integers(classes))
        labels = (blank + random.integers(1, classes, (5, width))) % classes
        lengths, label_lengths = (
            random.integers(time + 1, size=5),
            random.integers(width + 1, size=5),
        )
        logits = scale * random.normal(size=(5, time, classes))
        assert_equals_twin(logits, lengths, labels, label_lengths, blank)


@pytest.mark.parametrize("shape", [(150, 29, 40), (500, 29, 150), (375, 1024, 60), (3000, 5, 900)])
@pytest.mark.parametrize("peak", [0, 12, 25])
def test_long_sequences_equal_the_twin_even_where_the_loss_is_tiny(simd, shape, peak):
    time, classes, count = shape
    random = np.random.default_rng(1)
    labels, path = random.integers(1, classes, (1, count)), np.zeros(time, int)
    path[np.linspace(0, time - 1, count).astype(int)] = labels[0]
    logits = random.normal(size=(1, time, classes)) + peak * np.eye(classes)[path]
    assert_equals_twin(logits, [time], labels, [count])


@pytest.mark.parametrize(("time", "classes", "count"), [(500, 29, 220), (1000, 29, 400)])
@pytest.mark.parametrize("blank_share", [0.9, 0.999])
def test_a_network_that_mostly_says_blank_equals_the_twin(simd, time, classes, count, blank_share):
    random = np.random.default_rng(0)
    logits, labels = random.normal(size=(1, time, classes)), random.integers(1, classes, (1, count))
    logits[..., 0] = np.log(classes * blank_share / (1 - blank_share))
    assert_equals_twin(logits, [time], labels, [count])


def test_confident_wrong_logits_give_a_finite_loss(simd):
    logits = np.full((1, 30, 4), -200.0)
    logits[..., 3] = 200
    assert_equals_twin(logits, [30], [[1, 2, 1]], [3])


def test_a_path_that_underflows_from_both_ends_still_counts(simd):
    logits = np.zeros((1, 40, 3))
    logits[0, :4, 1] = logits[0, 36:, 2] = -300
    logits[0, 4:20, 2] = logits[0, 20:36, 1] = 300
    assert_equals_twin(logits, [40], [[1, 2, 1, 2]], [4])


@pytest.mark.parametrize(("labels", "count", "frames"), [([1, 2, 3, 1, 2], 5, 3), ([1] * 5, 2, 2)])
def test_labels_that_do_not_fit_give_inf_and_leave_the_neighbour_alone(labels, count, frames):
    logits = np.random.default_rng(0).normal(size=(2, 6, 4))
    loss, gradient = loss_and_gradient(logits, [frames, 6], [labels, labels], [count, 2])
    alone = loss_and_gradient(logits[1:], [6], [labels], [2])
    assert loss[0] == np.inf and not gradient[0].any()
    assert loss[1] == alone[0][0] and np.array_equal(gradient[1], alone[1][0])


def test_an_empty_transcript_takes_the_blank_path_and_an_empty_utterance_costs_nothing():
    loss = ctc_loss(tf.zeros([2, 3, 4]), [3, 0], tf.zeros([2, 0], tf.int32), [0, 0])
    np.testing.assert_allclose(loss, [3 * np.log(4), 0], rtol=1e-6)
    assert ctc_loss(tf.zeros([0, 0, 4]), [], tf.zeros([0, 0], tf.int32), []).shape == [0]


def test_padding_and_forbidden_classes_have_no_effect():
    logits = np.random.default_rng(0).normal(size=(1, 9, 4))
    logits[0, 5:], logits[0, :5, 3] = np.nan, -np.inf
    assert_equals_twin(logits, [5], [[1, 2, -7]], [2])


def test_a_nan_logit_shows_in_its_own_loss_only():
    logits = np.zeros((2, 3, 20))
    logits[0, 1, 17] = np.nan
    assert np.isnan(ctc_loss(logits, [3, 3], [[1], [1]], [1, 1])).tolist() == [True, False]


def test_it_equals_tensorflows_loss_under_unknown_shapes_with_the_last_class_as_blank():
    random = np.random.default_rng(2)
    logits, labels = random.normal(size=(3, 12, 5)), random.integers(4, size=(3, 4))
    weights = tf.constant([1.0, -2.0, 0.5])
    ours = tf.function(
        lambda x: weights * ctc_loss(x, [12, 9, 8], labels, [4, 3, 1], blank=-1),
        input_signature=[tf.TensorSpec(None)],
    )

    def theirs(x):
        return weights * tf.nn.ctc_loss(labels, x, [4, 3, 1], [12, 9, 8], False, blank_index=4)

    for got, wanted in zip(
        *(loss_and_gradient(logits, function=f) for f in (ours, theirs)), strict=True
    ):
        np.testing.assert_allclose(got, wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"logit_lengths": [4]}, "has length 4"),
        ({"logit_lengths": [-1]}, "has length -1"),
        ({"logit_lengths": np.array([2**32 + 1])}, "has length 2147483647"),
        ({"logit_lengths": [3, 3]}, "logit_lengths must have shape [1]"),
        ({"label_lengths": [2]}, "label length 2"),
        ({"labels": [[0]]}, "not the blank"),
        ({"labels": [[4]]}, "one of the 4 classes"),
        ({"labels": [1]}, "labels must have shape [1, any]"),
        ({"logits": np.zeros((3, 4))}, "logits must have shape"),
        ({"blank": 4}, "The blank is class 4"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    good = {
        "logits": np.zeros((1, 3, 4)),
        "logit_lengths": [3],
        "labels": [[1]],
        "label_lengths": [1],
    }
    with pytest.raises(tf.errors.InvalidArgumentError, match=re.escape(message)):
        ctc_loss(**{**good, **change})


def test_the_trellis_limit_can_be_set(monkeypatch):
    monkeypatch.setenv("TFASR_MAX_TRELLIS_CELLS", "10")
    with pytest.raises(tf.errors.InvalidArgumentError, match="limit of 10 trellis cells"):
        ctc_loss(tf.zeros([1, 3, 4]), [3], [[1]], [1])


def test_our_declarations_agree_with_tensorflows_headers():
    source = """
        #include "tensorflow/c/kernels.h"
        #include "tensorflow/c/ops.h"
        #define TFASR_HAVE_TENSORFLOW_HEADERS
        #include "custom_ops/tensorflow/c_api.h"
        using namespace tfasr;
        static_assert(kFloatType == TF_FLOAT && kInt32Type == TF_INT32 && kOk == TF_OK);
        static_assert(kInvalidArgument == TF_INVALID_ARGUMENT && kInternal == TF_INTERNAL);
        static_assert(kResourceExhausted == TF_RESOURCE_EXHAUSTED);
        static_assert(sizeof(TF_Code) == sizeof(int) && sizeof(TF_DataType) == sizeof(int));
    """
    includes = [f"-I{ROOT}", f"-I{tf.sysconfig.get_include()}"]
    command = ["c++", "-std=c++17", "-fsyntax-only", *includes, "-xc++", "-"]
    result = subprocess.run(command, input=source, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr[-2000:]
