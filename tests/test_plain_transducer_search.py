"""The greedy transducer search of a SavedModel, beside the one in NumPy."""

import numpy as np
import pytest
import tensorflow as tf

from tfasr.decoding.transducer_greedy import TransducerGreedySearch
from tfasr.export._transducer_search import greedy_tokens, initial_state
from tfasr.models.heads.transducer import TransducerHead
from tfasr.units import Characters

WIDTH = 8


@pytest.mark.parametrize("durations", [(), (0, 1, 2, 4), (1, 3)])
def test_it_gives_the_tokens_of_the_numpy_search_whole_and_in_pieces(durations):
    head = TransducerHead(
        Characters("ab "), width=WIDTH, num_layers=2, durations=durations, max_symbols_per_frame=3
    )
    head(tf.zeros([1, 1, WIDTH]))

    @tf.function(input_signature=[tf.TensorSpec([None, WIDTH]), tf.TensorSpec([], tf.int32)])
    def in_two_pieces(frames, cut):
        first, state = greedy_tokens(head, frames[:cut], initial_state(head))
        second, _ = greedy_tokens(head, frames[cut:], state)
        return tf.concat([first, second], axis=0)

    seen = set()
    for seed in range(12):
        random = np.random.default_rng(seed)
        head.set_weights([random.normal(size=weight.shape) for weight in head.weights])
        frames = random.normal(0, 2, (2 * seed, WIDTH)).astype(np.float32)
        search = TransducerGreedySearch(head.transducer())
        search.advance(frames)
        for cut in (0, seed):
            assert in_two_pieces(frames, cut).numpy().tolist() == search.best().tokens
        seen.update(search.best().tokens)
    assert seen == {1, 2, 3}
