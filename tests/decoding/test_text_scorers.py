"""Hotwords and n-gram models that score a transducer's tokens by their letters."""

import math

import numpy as np
import pytest

from tfasr.automata.search_graph import search_graph
from tfasr.config import DecodeConfig
from tfasr.decoding.transducer.hotword_scorer import HotwordScorer, unspellable
from tfasr.decoding.transducer.ngram_scorer import NgramScorer
from tfasr.formats.arpa import Ngram
from tfasr.units import Characters


def cut(text, seed):
    """`text` in random pieces."""
    borders = np.flatnonzero(np.random.default_rng(seed).random(len(text)) < 0.4).tolist()
    return [text[a:b] for a, b in zip([0, *borders], [*borders, len(text)], strict=True)]


def gains(scorer, count):
    """Those of the classes 0 to `count - 1` in turn, and then that of the end."""
    state, found = scorer.start, []
    for token in range(count):
        state, gain = scorer.step(state, token)
        found.append(gain)
    return [*found, scorer.finish(state)]


@pytest.mark.parametrize(
    ("hotwords", "text", "letters"),
    [
        (["kali"], ' "Kali," said KALI.', 8),
        (["kali"], " Alkali, kalium and kal", 0),
        (["kali"], " Kali's", 4),
        (["o'neil", "e-on"], " O\u2019Neil at E On", 8),
        (["straße", "οδός"], " STRASSE ΟΔΌΣ", 10),
        (["a b c"], " A, b. C", 3),
        (["a b c"], " a b d", 0),
        (["a a b"], " a a a b", 3),
        (["a b c d", "b"], " a b c", 1),
        (["a b", "b c", "a b c d"], " a b c", 3),
        (["new", "new ark"], " New Ark, new art", 9),
        (["extraordinary"], " extraordinary", 6),
        (["..."], " Well ...", 0),
    ],
)
def test_only_whole_hotwords_gain_however_they_are_written(hotwords, text, letters):
    for seed in range(6):
        pieces = cut(text, seed)
        total = sum(gains(HotwordScorer(hotwords, pieces, 2.0), len(pieces)))
        assert total == pytest.approx(2 * letters)


def test_a_hotword_gains_from_its_first_letter_until_it_fails():
    scorer = HotwordScorer(["kali"], [" K", "al", "e"], 1.0)
    assert gains(scorer, 3) == [1, 2, -3, 0]
    assert scorer.provisional(scorer.step(scorer.start, 0)[0]) == 1


def test_each_of_very_many_hotwords_gains_less():
    scorer = HotwordScorer([f"w{n:05}" for n in range(20_000)], [" W", "00042"], 1.5)
    assert sum(gains(scorer, 2)) == pytest.approx(9 - math.log(100))


def test_words_share_the_gain_of_their_phrase():
    scorer = HotwordScorer(["new ark", "bo"], [], 1.0)
    assert scorer.word_gains(["New", "art,", "New", "Ark,", "Bo."]) == [0, 0, 3, 3, 2]


def test_hotwords_in_another_script_are_found_out():
    assert unspellable(["a-b ba", "жук"], ["", " A", "b"]) == ["жук"]


NGRAMS = {
    ("<s>",): (-99, -0.3),
    ("</s>",): (-1.0, 0),
    ("the",): (-0.7, -0.4),
    ("then",): (-2.0, -0.1),
    ("cat",): (-1.5, -0.2),
    ("cat's",): (-2.5, 0),
    ("<s>", "the"): (-0.2, -0.15),
    ("the", "cat"): (-0.5, -0.25),
    ("cat", "</s>"): (-0.3, 0),
    ("<s>", "the", "cat"): (-0.1, 0),
}


@pytest.fixture(scope="module")
def graph():
    units = Characters("acehnst' ")
    ngrams = [Ngram(words, *figures) for words, figures in NGRAMS.items()]
    return search_graph(units.topology, ngrams, units.pronunciations, units.separator)


def cost_by_backing_off(words):
    if words in NGRAMS:
        return -math.log(10) * NGRAMS[words][0]
    return -math.log(10) * NGRAMS.get(words[:-1], (0, 0))[1] + cost_by_backing_off(words[1:])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (" The cat.", "the cat"),
        (" THEN, 'the' cat-cat\u2019s the", "then the cat cat's the"),
        (" ", ""),
    ],
)
def test_a_text_costs_what_the_ngram_model_says_of_its_words(graph, text, words):
    padded = ("<s>", *words.split(), "</s>")
    cost = sum(cost_by_backing_off(padded[:end][-3:]) for end in range(2, len(padded) + 1))
    config = DecodeConfig(lm_weight=0.5, word_penalty=-2)
    for seed in range(6):
        pieces = cut(text, seed)
        total = sum(gains(NgramScorer(graph, pieces, config), len(pieces)))
        assert total == pytest.approx(-0.5 * cost + 2 * len(words.split()), abs=1e-4)


def test_an_unfinished_word_costs_as_the_likeliest_that_it_could_become(graph):
    scorer = NgramScorer(graph, [" Th", "e", "n"], DecodeConfig(lm_weight=1))
    # No n-gram continues "then", so the graph charges its back-off with it.
    assert np.cumsum(gains(scorer, 3)[:3]) / math.log(10) == pytest.approx([-0.7, -0.7, -2.1])


def test_an_unknown_word_pays_for_each_letter_unless_it_is_a_hotword(graph):
    def total(word, hotwords=()):
        config = DecodeConfig(lm_weight=1, spelling_cost=3)
        return sum(gains(NgramScorer(graph, [word], config, hotwords), 1))

    assert total(" Жук") - total(" Жуков") == pytest.approx(6)
    assert total(" Жуков", ["жуков"]) == total(" Жук", ["жук"]) > total(" Жук")
    assert total(" Жук") < total(" cat's")
