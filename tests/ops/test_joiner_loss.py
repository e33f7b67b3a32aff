"""The joiner and loss together, and the ways to prune their lattice."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context

from tests.support.transducer_reference import Targets, is_cell, random_targets, transducer
from tfasr.ops import (
    cells_near_frames,
    ctc_label_frames,
    joiner_loss,
    joiner_occupancies,
    likely_cells,
    simple_joiner_loss,
)

TDT = (0, 1, 2, 4)
BATCH, TIME, LABELS, WIDTH, CLASSES = 4, 40, 12, 6, 9  # More cells than one tile holds.
WEIGHTS = np.float32([1, -2, 0.5, 3])


def random_case(seed, durations=(), scale=1):
    """The joiner's four operands, with NaN in their padding, and the targets."""
    random, outputs = np.random.default_rng(seed), CLASSES + len(durations)
    targets = random_targets(random, BATCH, TIME, LABELS, CLASSES)
    shapes = (BATCH, TIME, WIDTH), (BATCH, LABELS + 1, WIDTH), (WIDTH, outputs), (outputs,)
    frames, predictions, kernel, bias = (np.float32(random.normal(size=s)) for s in shapes)
    valid = is_cell(targets, TIME)
    frames[~valid.any(axis=2)] = predictions[~valid.any(axis=1)] = np.nan
    return [frames, predictions, scale * kernel, bias], targets


def reference(operands, targets, **options):
    """The losses, the gradients of their weighted sum, and the occupancies."""
    frames, predictions, kernel, bias = (np.nan_to_num(np.float64(x)) for x in operands)
    hidden = np.maximum(frames[:, :, None] + predictions[:, None], 0)
    loss, by_logits, occupancies = transducer(hidden @ kernel + bias, targets, **options)
    by_logits *= WEIGHTS[:, None, None, None]
    by_sums = by_logits @ kernel.T * (hidden > 0)
    by_kernel = np.einsum("btuw,btuc->wc", hidden, by_logits)
    return loss, [by_sums.sum(2), by_sums.sum(1), by_kernel, by_logits.sum((0, 1, 2))], occupancies


def random_band(seed, targets, margin):
    label_frames = np.sort(np.random.default_rng(seed).integers(TIME, size=(BATCH, LABELS)))
    cells = cells_near_frames(
        label_frames, targets.lengths, targets.counts, time=TIME, margin=margin
    )
    return cells.numpy()


@pytest.mark.parametrize(
    ("mode", "durations"), [("eager", ()), ("eager", TDT), ("graph", TDT), ("xla", ())]
)
def test_losses_and_gradients_equal_the_reference_on_whole_and_pruned_lattices(mode, durations):
    def step(operands, targets, cells):
        with tf.GradientTape() as tape:
            tape.watch(operands)
            loss = joiner_loss(*operands, *targets, durations=durations, cells=cells)
        return loss, tape.gradient(loss, operands, tf.constant(WEIGHTS))

    operands, targets = random_case(0, durations)
    band = random_band(0, targets, margin=2)
    band[1, 0, 0] = False  # This leaves no path.
    tensors = tf.nest.map_structure(tf.constant, (operands, targets))
    if mode != "eager":
        signature = tf.nest.map_structure(
            lambda x: tf.TensorSpec([None] * x.ndim, x.dtype), (*tensors, band)
        )
        step = tf.function(step, signature, autograph=False, jit_compile=mode == "xla")
    for cells in (np.ones_like(band), band, np.zeros_like(band)):
        loss, gradients = step(*tensors, cells)
        wanted = reference(operands, targets, durations=durations, cells=cells)
        np.testing.assert_allclose(loss, wanted[0], rtol=1e-5)
        for gradient, wanted_gradient in zip(gradients, wanted[1], strict=True):
            np.testing.assert_allclose(gradient, wanted_gradient, rtol=1e-4, atol=1e-4)


def test_a_frozen_kernels_gradient_is_never_computed():
    operands, targets = random_case(0)
    variables = [tf.Variable(values) for values in operands]

    def count_products(trained):
        @tf.function(autograph=False)
        def step():
            with tf.GradientTape() as tape:
                loss = joiner_loss(*variables, *targets)
            return tape.gradient(loss, trained)

        with context.collect_graphs(optimized=True) as graphs:
            step()
        return sum("MatMul" in node.op for graph in graphs for node in graph.node)

    assert count_products(variables) == 4
    assert count_products(variables[:2]) == 3


@pytest.mark.parametrize("durations", [(), TDT, (1, 3)])
def test_likely_cells_keep_the_promised_share_of_the_probability(durations):
    operands, targets = random_case(1, durations, scale=2)
    loss, occupancies = joiner_occupancies(*operands, *targets, durations=durations)
    wanted = reference(operands, targets, durations=durations)[2]
    np.testing.assert_allclose(occupancies, wanted, atol=1e-5)
    for tolerance in (0, 1e-3, 0.9):
        cells = likely_cells(occupancies, tolerance=tolerance)
        pruned = joiner_loss(*operands, *targets, durations=durations, cells=cells)
        assert np.all(pruned <= loss - np.log1p(-tolerance) + 1e-4)
        assert np.sum(cells) < is_cell(targets, TIME).sum()


def test_a_band_is_as_wide_as_its_margin():
    cells = cells_near_frames([[1, 4, 99]], [6], [2], time=7, margin=1)
    assert np.int32(cells)[0].T.tolist() == [
        [1, 1, 1, 0, 0, 0, 0],
        [1, 1, 1, 1, 1, 1, 0],
        [0, 0, 0, 1, 1, 1, 0],
        [0, 0, 0, 0, 0, 0, 0],
    ]


@pytest.mark.parametrize("durations", [(), TDT])
def test_any_frames_leave_a_path(durations):
    for seed in range(6):
        operands, targets = random_case(seed, durations)
        frames = np.random.default_rng(seed).integers(-5, TIME + 5, (BATCH, LABELS))
        cells = cells_near_frames(frames, targets.lengths, targets.counts, time=TIME, margin=0)
        assert np.array_equal(np.sum(cells, axis=(1, 2)), targets.lengths + targets.counts)
        assert np.isfinite(joiner_loss(*operands, *targets, durations=durations, cells=cells)).all()


def test_the_simple_joiners_loss_is_that_of_the_summed_logits():
    random = np.random.default_rng(2)
    targets = random_targets(random, BATCH, TIME, LABELS, CLASSES)
    frames, predictions = (
        np.float32(3 * random.normal(size=(BATCH, n, CLASSES))) for n in (TIME, LABELS + 1)
    )
    wanted_loss, by_logits, _ = transducer(frames[:, :, None] + predictions[:, None], targets)
    valid = is_cell(targets, TIME)
    frames[~valid.any(axis=2)] = predictions[~valid.any(axis=1)] = np.nan
    logits = [tf.constant(frames), tf.constant(predictions)]
    with tf.GradientTape() as tape:
        tape.watch(logits)
        loss, _ = simple_joiner_loss(*logits, *targets)
    by_frames, by_predictions = tape.gradient(loss, logits)
    np.testing.assert_allclose(loss, wanted_loss, rtol=1e-5)
    np.testing.assert_allclose(by_frames, by_logits.sum(2), atol=1e-4)
    np.testing.assert_allclose(by_predictions, by_logits.sum(1), atol=1e-4)


def test_both_aligners_find_the_frames_of_confident_labels():
    targets = Targets([10], [[2, 1, 3, 0]], [3])
    logits = 20 * np.eye(4)[[[0, 2, 2, 2, 0, 1, 3, 3, 0, 0, 1]]]
    assert ctc_label_frames(logits, *targets).numpy()[0, :3].tolist() == [1, 5, 6]
    frames = 20 * np.eye(4)[[[0, 2, 0, 0, 0, 1, 3, 0, 0, 0, 1]]]
    label_frames = simple_joiner_loss(frames, np.zeros((1, 5, 4)), *targets)[1]
    assert label_frames.numpy()[0, :3].tolist() == [1, 5, 6]


def test_a_batch_without_labels_is_pruned_to_its_one_path():
    operands, _ = random_case(0)
    frames, predictions = operands[0][:1], operands[1][:1, :1]
    targets = Targets([TIME], np.zeros((1, 0), np.int32), [0])
    label_frames = ctc_label_frames(frames, *targets)
    cells = cells_near_frames(label_frames, [TIME], [0], time=TIME, margin=1)
    assert np.all(cells)
    assert np.isfinite(joiner_loss(frames, predictions, *operands[2:], *targets, cells=cells))


@pytest.mark.parametrize("name", ["predictions", "kernel", "bias", "cells"])
def test_a_wrong_shape_is_refused(name):
    operands, targets = random_case(0)
    names = "frames", "predictions", "kernel", "bias", "frame_lengths", "labels", "label_lengths"
    arguments = dict(zip(names, (*operands, *targets), strict=True), cells=is_cell(targets, TIME))
    arguments[name] = arguments[name][1:]
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"{name} must have shape"):
        joiner_loss(**arguments)
