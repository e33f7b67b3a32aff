import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tokenizers

from tfasr import InputError
from tfasr.automata.search_graph import search_graph
from tfasr.config import DecodeConfig, LmConfig
from tfasr.decoding.frames.path_hypothesis import hypothesis_of
from tfasr.decoding.frames.word_search import WordSearch
from tfasr.formats.arpa import ArpaFile, read_arpa
from tfasr.inference.frame_searcher import FrameSearcher
from tfasr.inference.hotwords import extended, read_hotwords
from tfasr.lm.estimation import estimate_ngrams
from tfasr.model_store.info import HeadInfo, Inputs, ModelInfo
from tfasr.units import Characters, Tokens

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


def test_commas_and_semicolons_separate_phrases():
    lines = ["Abba, bad cab;dab", "10,000 abs,2 cabs", "甲\uff0c乙"]
    assert read_hotwords(lines) == ["abba", "bad cab", "dab", "10,000 abs", "2 cabs", "甲", "乙"]
    assert len(read_hotwords([", ".join(f"name{n}" for n in range(40))])) == 40


def test_hotwords_copy_nothing_of_the_graph():
    graph = graph_of(["a cab", "a bad cab"])
    with_hotwords = extended(graph, UNITS, DecodeConfig(open_vocabulary=True), ["abba"])
    for name in ("nodes", "states", "arcs", "words"):
        assert getattr(with_hotwords, name) is getattr(graph, name)


def test_a_hotword_that_the_graph_knows_is_listed_once():
    config = DecodeConfig()
    graph = extended(graph_of(["a cab", "a bad cab"]), UNITS, config, ["cab"])
    search = WordSearch(graph, config, lattice_beam=20)
    search.advance(log_probs_of([{letter: 1} for letter in "cab"], UNITS))
    texts = [" ".join(graph.spell(labels)) for labels, _ in search.best(5)]
    assert texts[0] == "cab" and texts.count("cab") == 1


def test_threads_share_a_new_graph_and_each_has_its_own_hotwords():
    graph = graph_of(["a cab", "a bad cab"])
    names = ["".join(letters) for letters in itertools.product("abd", repeat=4)]
    with ThreadPoolExecutor(8) as pool:
        texts = list(pool.map(lambda name: heard(f"a {name} cab", graph, [name]), names))
    assert texts == [f"a {name} cab" for name in names]


def log_probs_of(chances, units):
    """Two frames for each choice between spellings, and then a blank."""
    probabilities = np.full((3 * len(chances), units.num_classes), 1e-9)
    probabilities[2::3, 0] = 1
    for n, choices in enumerate(chances):
        for spelling, chance in choices.items():
            probabilities[3 * n : 3 * n + 2, units.spellings.index(spelling)] = chance
    return np.log(probabilities).astype("f")


def searched(chances, units, graph=None, hotwords=(), **settings):
    """The search of a head whose frames last 0.1 s."""
    head = HeadInfo(units, np.zeros(units.num_classes, "f"))
    model = ModelInfo(Inputs(rate=100, hop=10, span=10), {"text": head}, None, uppercase=False)
    config = DecodeConfig(**{"search": "graph" if graph else "greedy", **settings})
    searcher = FrameSearcher(model, config, extended(graph, units, config, hotwords))
    search = searcher.begin(with_words=True, nbest=1)
    search.advance(log_probs_of(chances, units))
    return search


def timed_words(search):
    return [(word.word, word.start, word.end) for word in search.transcript().words]


@pytest.mark.parametrize("search", ["greedy", "beam", "graph"])
def test_each_search_gives_tokens_with_their_frames_and_scores(search):
    graph = graph_of(["a cab"]) if search == "graph" else None
    chances = [{"a": 0.9}, {" ": 1}, {"c": 1}, {"a": 0.5}, {"b": 1}]
    hypothesis = searched(chances, UNITS, graph, search=search).hypothesis()
    assert [UNITS.spellings[token] for token in hypothesis.tokens] == list("a cab")
    assert hypothesis.frames == [(0, 2), (3, 5), (6, 8), (9, 11), (12, 14)]
    assert hypothesis.scores == pytest.approx(2 * np.log([0.9, 1, 1, 0.5, 1]))


def test_equal_phones_of_neighbouring_words_are_separate_tokens_in_an_hmm():
    hypothesis = hypothesis_of(np.array([1, 1, 1, 0]), np.zeros((4, 2)), np.array([1, 1, 2, 3]))
    assert hypothesis.frames == [(0, 2), (2, 3)]


@pytest.fixture(scope="module")
def tokens():
    """Subwords with capitals and punctuation."""
    starts = [f"\u2581{piece}" for piece in ("", "a", "A", "cab", "Cab", "b", "B", "d", "D")]
    symbols = ["<unk>", *starts, *"abcdABCD,.'s"]
    model = tokenizers.models.Unigram([(symbol, -1.0) for symbol in symbols], 0, False)
    return Tokens(symbols, tokenizers.Tokenizer(model).to_str())


DAB_OR_DAD = [{" A": 1}, {" D": 1}, {"a": 1}, {"d": 0.6, "b": 0.4}, {",": 1}, {" cab": 1}, {".": 1}]


def test_a_hotword_of_tokens_keeps_the_models_capitals_and_punctuation(tokens):
    plain = [("A", 0, 0.2), ("Dad,", 0.3, 1.1), ("cab.", 1.5, 1.7)]
    assert timed_words(searched(DAB_OR_DAD, tokens)) == plain
    assert timed_words(searched(DAB_OR_DAD, tokens, hotwords=["abba"])) == plain
    assert timed_words(searched(DAB_OR_DAD, tokens, hotwords=["dab"]))[1] == ("Dab,", 0.3, 1.1)


def test_a_long_phrase_of_tokens_is_favoured_with_all_its_capitals(tokens):
    chances = [{" Cab": 1}] * 4 + [{" D": 0.6, " B": 0.4}, {"a": 1}]
    assert searched(chances, tokens, hotwords=["cab cab cab cab ba"]).words()[-1] == "Ba"


@pytest.mark.parametrize("open_vocabulary", [False, True])
def test_a_language_model_of_tokens_works_across_capitals_and_punctuation(tokens, open_vocabulary):
    text = b"".join(estimate_ngrams(["a dab cab"], LmConfig()).arpa_text())
    graph = search_graph(tokens.topology, read_arpa(ArpaFile("lm", text)), tokens.pronunciations)
    search = searched(DAB_OR_DAD, tokens, graph, open_vocabulary=open_vocabulary)
    assert timed_words(search) == [("a", 0, 0.2), ("dab", 0.3, 1.1), ("cab", 1.5, 1.7)]
    chances = [{" A": 1}, {" B": 1}, {"a": 1}, {"d": 1}, {",": 1}, {" cab": 1}]
    search = searched(chances, tokens, graph, ["bad"], open_vocabulary=open_vocabulary)
    assert search.words() == ["a", "bad", "cab"]
