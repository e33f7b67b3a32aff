import itertools

import numpy as np
import pytest
import tensorflow as tf

from tests.support import reference
from tests.support.automata import GOOD, changed, random_automaton
from tfasr.automata import Automata, Topology, concatenate, transcript_automata
from tfasr.automata.automata import single
from tfasr.decoding.frames.search import collapse
from tfasr.ops import ctc_loss, forward_backward, full_sum_loss, viterbi
from tfasr.ops._paths import best_edges


def assert_equals_twin(scores, lengths, automata):
    scores = scores.astype(np.float32)
    loss, occupancies = forward_backward(scores, lengths, automata)
    wanted = reference.batch_forward_backward(scores, lengths, automata)
    np.testing.assert_allclose(loss, wanted[0], rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(occupancies, wanted[1], atol=2e-5)


@pytest.mark.parametrize("scale", [1, 30, 300, 1e5])
def test_random_graphs_equal_the_twin(simd, scale):
    random = np.random.default_rng(0)
    for _ in range(25):
        automata = concatenate([random_automaton(random, 6) for _ in range(4)])
        order = random.permutation(len(automata.weights))
        weights = automata.weights[order] * random.choice([1, scale])
        automata = Automata(automata.edges[:, order], weights.astype(np.float32), automata[2])
        scores, lengths = scale * random.normal(size=(4, 30, 6)), random.integers(31, size=4)
        scores[random.random(scores.shape) < 0.03] = -np.inf
        scores[np.arange(30) >= lengths[:, None]] = np.nan
        assert_equals_twin(scores, lengths, automata)


@pytest.mark.parametrize("scale", [1, 30, 300, 1e5])
def test_a_graph_that_the_batch_shares_equals_the_twin(simd, scale):
    random = np.random.default_rng(1)
    for _ in range(25):
        graph, size = random_automaton(random, 6), random.integers(2, 8)
        graph = graph._replace(weights=np.float32(graph.weights * random.choice([1, scale])))
        scores, lengths = scale * random.normal(size=(size, 30, 6)), random.integers(31, size=size)
        scores[random.random(scores.shape) < 0.03] = -np.inf
        scores[np.arange(30) >= lengths[:, None]] = np.nan
        loss, occupancies = forward_backward(np.float32(scores), lengths, graph)
        copies = concatenate([graph] * size)
        wanted = reference.batch_forward_backward(np.float32(scores), lengths, copies)
        np.testing.assert_allclose(loss, wanted[0], rtol=1e-5, atol=1e-5)
        np.testing.assert_allclose(occupancies, wanted[1], atol=2e-5)


@pytest.mark.parametrize("scale", [1, 20])
def test_a_long_transcript_that_the_batch_shares_loses_no_path_to_underflow(scale):
    automaton = transcript_automata(["ab " * 100], {"ab": (("A", "B"),)}, Topology(("A", "B")))
    scores = np.float32(scale * np.random.default_rng(0).normal(size=(3, 400, 3)) + [9, 0, 0])
    scores[1, 7] = np.nan
    loss, occupancies = forward_backward(scores, [400, 400, 250], automaton)
    wanted = reference.batch_forward_backward(scores[::2], [400, 250], concatenate([automaton] * 2))
    assert np.isnan(loss[1])
    np.testing.assert_allclose(loss[::2], wanted[0], rtol=1e-5)
    np.testing.assert_allclose(occupancies[::2], wanted[1], atol=2e-5)


@pytest.mark.parametrize("name", ["hmm", "hmm-skip", "ctc"])
@pytest.mark.parametrize("scale", [1, 200])
def test_rasrs_automata_equal_the_twin(shared, name, scale):
    stored = np.load(shared / f"rasr/automata-{name}.npz")
    automata, lengths = Automata(*(stored[key] for key in Automata._fields)), stored["num_frames"]
    lengths[:2] = stored["min_frames"][:2] - [0, 1]
    logits = np.random.default_rng(0).normal(size=(20, lengths.max(), stored["num_classes"]))
    assert_equals_twin(reference.log_softmax(scale * logits), lengths, automata)


def test_gradients_match_finite_differences_under_scales_and_a_prior():
    random = np.random.default_rng(3)
    edges = np.transpose(list(itertools.product(range(3), range(3), range(4))))
    automata = single(3, edges, random.normal(size=36))
    scales = {"score_scale": 0.7, "transition_scale": 0.3, "prior_scale": 0.5}

    @tf.function(input_signature=[tf.TensorSpec([None, None, None]), tf.TensorSpec([None])])
    def cost(scores, prior):
        losses = full_sum_loss(scores, [5, 3], automata, log_prior=prior, **scales)
        return tf.reduce_sum(losses * [1.0, -2.0])

    point = [tf.constant(random.normal(size=shape), tf.float32) for shape in ((2, 5, 4), (4,))]
    exact, numeric = tf.test.compute_gradient(cost, point, delta=1e-2)
    for got, wanted in zip(exact, numeric, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-3)
    scores = 0.7 * point[0].numpy() - 0.5 * point[1].numpy()
    twins = [
        reference.forward_backward(own, edges, 0.3 * automata.weights, 0, [2])[0]
        for own in (scores[0], scores[1, :3])
    ]
    assert cost(*point).numpy() == pytest.approx(twins[0] - 2 * twins[1], rel=1e-5)


def test_a_scale_of_zero_leaves_impossible_edges_impossible():
    automata = single(1, [[0, 0], [0, 0], [0, 1]], [np.inf, 5.0])
    assert full_sum_loss([[[0.0, -2.0]]], [1], automata, transition_scale=0.0) == 2


def test_ctc_graphs_give_the_ctc_loss():
    texts, labels = ["a b b a", "c", "", "a a"], [[1, 2, 2, 1], [3] * 4, [1] * 4, [1] * 4]
    automata = transcript_automata(texts, {k: ((k,),) for k in "abc"}, Topology(tuple("abc")))
    logits = tf.Variable(np.random.default_rng(0).normal(size=(4, 9, 4)), dtype=tf.float32)
    with tf.GradientTape(persistent=True) as tape:
        general = full_sum_loss(tf.nn.log_softmax(logits), [9, 4, 3, 2], automata)
        special = ctc_loss(logits, [9, 4, 3, 2], labels, [4, 1, 0, 2])
    np.testing.assert_allclose(general, special, rtol=1e-6)
    np.testing.assert_allclose(*(tape.gradient(y, logits) for y in (general, special)), atol=1e-6)


def test_viterbi_equals_brute_force():
    random = np.random.default_rng(0)
    for _ in range(150):
        automaton, time = random_automaton(random, 3, most_states=3), random.integers(5)
        (sources, targets, classes, _), scores = automaton.edges, random.normal(size=(4, 3))
        best = np.inf, [-1] * time
        for path in map(list, itertools.product(range(len(sources)), repeat=time)):
            if [0, *targets[path]] == [*sources[path], automaton.start_end_states[1, 0]]:
                cost = automaton.weights[path].sum() - scores[range(time), classes[path]].sum()
                best = min(best, (cost, classes[path].tolist()))
        labels, cost = viterbi(scores[None], [time], automaton)
        assert cost[0].numpy() == pytest.approx(best[0], abs=1e-5)
        assert labels[0].numpy().tolist() == best[1] + [-1] * (4 - time)


@pytest.mark.parametrize("op", [full_sum_loss, viterbi])
@pytest.mark.parametrize(
    ("automata", "lengths", "message"),
    [
        (changed("edges", (0, 0), -1), [3, 3], "joins states -1"),
        (changed("edges", (1, 3), 2**32 + 3), [3, 3], "joins states"),
        (changed("edges", (1, 0), 2), [3, 3], "its sequence 0 has the states 0 to 1"),
        (changed("edges", (2, 0), 2), [3, 3], "emits class 2"),
        (changed("edges", (3, 0), 2), [3, 3], "names sequence 2"),
        (changed("weights", 1, np.nan), [3, 3], "has weight -?nan"),
        (changed("weights", 1, -np.inf), [3, 3], "has weight -inf"),
        (changed("start_end_states", (1, 0), 2), [3, 3], "belongs to two automata"),
        (changed("start_end_states", (1, 1), 2**31 - 1), [3, 3], "trellis cells"),
        (GOOD._replace(weights=[1.0]), [3, 3], "weights must have shape"),
        (GOOD._replace(edges=GOOD.edges[:3]), [3, 3], "edges must have shape"),
        (concatenate([GOOD, GOOD]), [3, 3], "4 automata for 2 sequences"),
        (GOOD, [3, 4], "has length 4"),
    ],
)
def test_malformed_automata_are_refused(op, automata, lengths, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        op(tf.zeros([2, 3, 2]), lengths, automata)


def test_a_search_with_few_active_states_needs_few_cells_and_always_reaches_the_end(monkeypatch):
    random, topology = np.random.default_rng(0), Topology(tuple("abc"))
    labels = random.integers(1, 4, 400)
    text = " ".join("_abc"[label] for label in labels)
    automaton = transcript_automata([text], {k: ((k,),) for k in "abc"}, topology)
    clear = random.normal(size=(1, 1200, 4)) + 5 * np.eye(4)[np.outer(labels, [1, 1, 0]).ravel()]
    exact = best_edges(clear, [1200], automaton, max_active=0)
    monkeypatch.setenv("TFASR_MAX_TRELLIS_CELLS", "70000")
    np.testing.assert_array_equal(best_edges(clear, [1200], automaton, max_active=50), exact)
    silent = np.broadcast_to([9.0, 0, 0, 0], clear.shape)
    path = automaton.edges[2, best_edges(silent, [1200], automaton, max_active=50)[0]]
    assert collapse(path) == labels.tolist()
