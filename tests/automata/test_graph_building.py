import itertools
import math
import re

import numpy as np
import pytest

from tests.support import reference
from tfasr import InputError
from tfasr.automata import Automata, Topology, denominator_automaton, transcript_automata
from tfasr.automata.denominator import PhoneNgram
from tfasr.automata.phone_graph import pronounce
from tfasr.automata.topology import expand, graph_for
from tfasr.formats import read_lexicon
from tfasr.formats.lexicon import Lexicon
from tfasr.ops import forward_backward, full_sum_loss

LEXICON = {"a": (("A",), ("B", "A")), "b": (("B",),)}


def probability(automaton, path, classes):
    scores = np.where(np.eye(classes)[list(path)], 0, -np.inf)
    return math.exp(-full_sum_loss(scores[None], [len(path)], automaton)[0])


def test_an_hmm_accepts_exactly_the_pronunciations_with_optional_silence():
    automaton = transcript_automata(
        ["A b"], LEXICON, Topology(("A", "B"), "hmm", 2), silence_probability=0.2
    )
    for path in itertools.combinations_with_replacement(range(5), 5):
        for shifted in (path, path[1:] + path[:1], path[-2:] + path[:-2]):
            accepted = re.fullmatch("0*(3+4+)?1+2+0*3+4+0*", "".join(map(str, shifted)))
            assert (probability(automaton, shifted, 5) > 0) == bool(accepted)
    assert probability(automaton, [3, 4, 1, 2, 0, 3, 4], 5) == pytest.approx(0.8 * 0.5 * 0.2 * 0.8)


def test_our_ctc_automata_give_the_same_sums_as_rasrs(shared):
    stored = np.load(shared / "rasr/automata-ctc.npz")
    phones = re.findall(
        "<symbol>(.*?)</symbol>", (shared / "rasr/setup/lexicon-ctc.xml").read_text()
    )
    lexicon, lengths = read_lexicon(shared / "an4/etc/an4.dic"), stored["num_frames"]
    ours = transcript_automata(stored["orths"], lexicon, Topology(tuple(phones[1:])))
    theirs = Automata(*(stored[key] for key in Automata._fields))
    scores = reference.log_softmax(np.random.default_rng(0).normal(size=(20, lengths.max(), 34)))
    for got, wanted in zip(
        *(forward_backward(scores, lengths, a) for a in (ours, theirs)), strict=True
    ):
        np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-5)


def test_a_missing_word_is_an_error():
    with pytest.raises(InputError, match="lacks Zed, in `a Zed`"):
        transcript_automata(["a Zed"], LEXICON, Topology(("A", "B")))


def test_the_denominator_has_the_transcripts_statistics():
    topology = Topology(("A", "B"))
    automaton = denominator_automaton(["a"] * 2000 + ["b b"] * 2000, LEXICON, topology, order=3)
    for path, wanted in (([1], 0.25), ([2, 1], 0.25), ([2, 0, 2], 0.5), ([1, 2], 0)):
        assert probability(automaton, path, 3) == pytest.approx(wanted, abs=0.005)
    assert probability(automaton, [1, 2], 3) > 0


@pytest.mark.parametrize("kind", ["ctc", "hmm"])
@pytest.mark.parametrize("order", [2, 4])
def test_the_denominator_is_normalised_and_holds_every_numerator(kind, order):
    topology = Topology(("A", "B"), kind)
    graphs = [
        graph_for(pronounce(text, Lexicon(LEXICON)), topology)
        for text in ("a b", "b b a", "a a a a")
    ]
    ngram = PhoneNgram(graphs[:2] * 20, topology, order, max_histories=6)
    graph = ngram.graph()
    totals = np.exp([-graph.finals[node] for node in range(len(graph.phones))])
    for source, _, cost in graph.arcs:
        totals[source] += math.exp(-cost)
    np.testing.assert_allclose(totals, 1)
    scores = 20 * np.random.default_rng(0).normal(size=(50, 9, 3))
    rivals = full_sum_loss(scores, [9] * 50, expand(graph, topology).automaton)
    for own in graphs:
        loss = full_sum_loss(scores, [9] * 50, expand(ngram.weighted(own), topology).automaton)
        assert np.isfinite(loss).all() and np.all(loss >= rivals)
