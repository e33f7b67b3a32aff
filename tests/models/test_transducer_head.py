"""The trainable transducer head, against its own single steps and the searches in NumPy."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

from tfasr.decoding.transducer.greedy import TransducerGreedySearch, log_softmax
from tfasr.models.heads import TransducerHead
from tfasr.models.heads.targets import Labels
from tfasr.models.heads.transducer_greedy import greedy_tokens
from tfasr.units import Characters

WIDTH = 8


def random_head(*, num_layers=0, context=0, durations=(1,), **options):
    keras.utils.set_random_seed(0)
    head = TransducerHead(
        Characters("abc"),
        width=WIDTH,
        num_layers=num_layers,
        context=context,
        durations=durations,
        max_symbols_per_frame=2,
        **options,
    )
    head(tf.zeros([1, 1, WIDTH]))
    return head


def stepwise_predictions(head, labels):
    states, predictions = tf.zeros([len(labels), head.settings.state_width]), []
    for tokens in np.pad(labels, [[0, 0], [1, 0]]).T:
        prediction, states = head.predict(tokens, states)
        predictions.append(prediction)
    return np.stack(predictions, axis=1)


@pytest.mark.parametrize("network", [{"num_layers": 2}, {"context": 1}, {"context": 3}])
@pytest.mark.parametrize("count", [0, 5])
def test_predictions_for_whole_sequences_equal_those_of_single_steps(network, count):
    head = random_head(**network, dropout=0.5)
    labels = np.random.default_rng(0).integers(1, 4, (2, count), np.int32)
    wanted = stepwise_predictions(head, labels)
    np.testing.assert_allclose(head.predict_all(labels), wanted, atol=1e-5)
    assert not np.allclose(head.predict_all(labels, training=True), wanted)


def test_the_loss_sums_over_every_way_to_place_the_labels():
    head, labels = random_head(context=2), np.array([[2, 1]], np.int32)
    frames = np.random.default_rng(0).normal(size=(1, 5, WIDTH)).astype("f")
    predictions = stepwise_predictions(head, labels)[0]
    total = 0.0
    for emitting in itertools.combinations(range(4), 2):  # The last frame is a blank.
        log_prob, position = 0.0, 0
        for time, frame in enumerate(frames[0]):
            logits = head.join((frame + predictions[position])[None]).numpy()[0, :-1]
            log_prob += log_softmax(logits)[labels[0, position] if time in emitting else 0]
            position += time in emitting
        total += np.exp(log_prob)
    loss = head.loss(frames, [5], Labels(labels, [2]), training=False)
    np.testing.assert_allclose(loss, [-np.log(total)], rtol=1e-5)


@pytest.mark.parametrize("durations", [(), (1,), (1, 2, 4)])
def test_the_band_holds_a_path_whatever_its_guide_says(durations):
    head = random_head(context=2, durations=durations, guide="ctc")
    random = np.random.default_rng(0)
    frames = random.normal(size=(4, 60, WIDTH)).astype("f")
    lengths, counts = tf.constant([60, 60, 31, 9]), tf.constant([30, 30, 30, 0])
    labels = Labels(tf.constant(random.integers(1, 4, (4, 30), np.int32)), counts)
    guide = random.normal(size=(4, 60, 4)).astype("f")
    guide[0, :-1, 0] += 50  # It would put all labels into the last frame,
    guide[1, 1:, 0] += 50  # or into the first.
    banded = head.guided_targets(labels, {"ctc": tf.constant(guide)}, lengths)
    assert np.mean(banded.cells[:2]) < 0.4
    pruned = head.loss(frames, lengths, banded, training=False)
    whole = head.loss(frames, lengths, labels, training=False)
    assert np.isfinite(pruned).all() and np.all(pruned >= whole - 1e-3)


@pytest.mark.parametrize(
    "options",
    [{"num_layers": 1, "durations": ()}, {"context": 2, "durations": (0, 1, 3)}, {"context": 2}],
)
def test_the_greedy_search_of_a_batch_equals_that_of_each_utterance(options):
    head, lengths = random_head(**options), [12, 0, 7]
    frames = np.random.default_rng(0).normal(size=(3, 12, WIDTH)).astype("f")
    found, _ = greedy_tokens(head, tf.constant(frames), tf.constant(lengths))
    assert found.lengths[0] > 2
    for own, length, tokens, count in zip(frames, lengths, *found, strict=True):
        search = TransducerGreedySearch(head.transducer())
        search.advance(own[:length])
        assert tokens[:count].numpy().tolist() == search.best().tokens
