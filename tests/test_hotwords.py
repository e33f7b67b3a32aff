import itertools

import numpy as np
import pytest

from tfasr import InputError
from tfasr.automata.search_graph import search_graph
from tfasr.config import DecodeConfig, LmConfig
from tfasr.decoding.word_search import WordSearch
from tfasr.formats.arpa import ArpaFile, read_arpa
from tfasr.inference.hotwords import extended, read_hotwords
from tfasr.lm.estimation import estimate_ngrams
from tfasr.units import Characters

UNITS = Characters(list(" abcd"))


def graph_of(sentences):
    text = b"".join(estimate_ngrams(sentences, LmConfig()).arpa_text())
    ngrams = read_arpa(ArpaFile("lm", text))
    return search_graph(UNITS.topology, ngrams, UNITS.pronunciations, UNITS.separator)


def heard(text, graph, hotwords=(), sureness=12.0, **settings):
    """A capital is a letter with `c` as its close second."""
    log_probs = np.full((2 * len(text) + 1, UNITS.num_classes), -sureness, np.float32)
    log_probs[::2, 0] = 0
    for n, letter in enumerate(text):
        log_probs[2 * n + 1, UNITS.spellings.index(letter.lower())] = 0
        if letter.isupper():
            log_probs[2 * n + 1, UNITS.spellings.index("c")] = -0.5
    config = DecodeConfig(**settings)
    graph = extended(graph, UNITS, config, hotwords)
    search = WordSearch(graph, config)
    search.advance(log_probs)
    return " ".join(graph.spell(search.labels()))


def test_an_open_vocabulary_spells_new_words_and_still_mends_known_ones():
    graph = graph_of(["a cab", "a bad cab", "dab"])
    assert "abba" not in heard("a abba cab", graph)
    assert heard("a abba Dab", graph_of(["a cab"]), open_vocabulary=True) == "a abba cab"


def test_hotwords_may_be_unknown_words_and_phrases_and_leave_the_graph_as_it_was():
    graph = graph_of(["a cab", "a bad cab", "dab"])
    assert heard("a abba dad cab", graph, ["abba dad"]) == "a abba dad cab"
    assert heard("a bad cab", graph, ["abba", "add"]) == "a bad cab"
    assert "abba" not in heard("a abba cab", graph)


def test_hotwords_tip_a_close_call_without_a_language_model():
    assert heard("bb aDd a", None, ["acd"]) == "bb acd a"
    assert heard("bb add a", None, ["acd"]) == "bb add a"


def score_of(text, graph, others=(), **settings):
    """The score of clearly spoken `text`, which is a hotword."""
    classes = [k for letter in text for k in (UNITS.spellings.index(letter), 0)]
    config = DecodeConfig(**settings)
    search = WordSearch(extended(graph, UNITS, config, [text, *others]), config, lattice_beam=10)
    search.advance(np.where(np.eye(UNITS.num_classes)[classes], 0, -50).astype("f"))
    return search.best(1)[0][1]


@pytest.mark.parametrize("lm_weight", [0.36, 1, 2])
@pytest.mark.parametrize("has_lm", [False, True])
def test_each_letter_gains_the_hotword_weight_in_every_graph(has_lm, lm_weight):
    graph = graph_of(["a cab"]) if has_lm else None
    low, high = (score_of("abba", graph, lm_weight=lm_weight, hotword_weight=w) for w in (0.5, 2))
    assert high - low == pytest.approx(4 * 1.5, abs=1e-3)


def test_each_hotword_of_a_long_list_gains_less():
    others = ["".join(letters) for letters in itertools.product("abcd", repeat=5)][:599]
    assert score_of("abba", None) - score_of("abba", None, others) == pytest.approx(np.log(3))


def test_a_long_hotword_at_the_greatest_weight_leaves_other_words_alone():
    assert heard("a bad cab", None, ["abcdabcdabcd"], hotword_weight=3) == "a bad cab"


def test_a_list_is_read_as_people_type_it(tmp_path):
    (tmp_path / "list").write_bytes("\ufeff# Names\r\nAbba,\r\n\r\n  Bad   Cab \r\nABBA".encode())
    assert read_hotwords(tmp_path / "list") == ["abba", "bad cab"]
    with pytest.raises(InputError, match="one on each line"):
        read_hotwords(["a " * 40])
