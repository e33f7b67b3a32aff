"""The Viterbi search that needs no TensorFlow."""

import itertools

import numpy as np
import pytest

from tfasr import InputError
from tfasr.automata import Topology, transcript_automata
from tfasr.decoding._viterbi import best_path

AUTOMATON = transcript_automata(["aab"], {"aab": (("A", "A", "B"),)}, Topology(("A", "B")))


def test_the_path_is_the_best_of_all_that_spell_the_word():
    scores = np.random.default_rng(0).normal(size=(7, 3))
    paths = [
        path
        for path in itertools.product(range(3), repeat=7)
        if [k for k, _ in itertools.groupby(path) if k] == [1, 1, 2]
    ]
    wanted = max(paths, key=lambda path: scores[range(7), path].sum())
    assert tuple(AUTOMATON.edges[2, best_path(scores, AUTOMATON)]) == wanted


@pytest.mark.parametrize("scores", [np.zeros((0, 3)), np.zeros((3, 3)), np.full((9, 3), np.nan)])
def test_there_is_no_path_through_too_few_frames_or_invalid_scores(scores):
    assert best_path(scores, AUTOMATON) is None


def test_arguments_that_do_not_fit_are_refused():
    with pytest.raises(InputError, match="the scores have 2 classes"):
        best_path(np.zeros((9, 2)), AUTOMATON)
    with pytest.raises(InputError, match="max_active"):
        best_path(np.zeros((9, 3)), AUTOMATON, max_active=-1)
    with pytest.raises(ValueError, match="weights"):
        best_path(np.zeros((9, 3)), AUTOMATON._replace(weights=[0.0]))
