import dataclasses
import gzip
import itertools
import math

import numpy as np
import pytest

from tests.support.graphs import (
    ARPA,
    CTC,
    certain,
    decoding_graph,
    graph_search,
    random_model,
    sentence_cost,
)
from tests.support.tone_corpus import speak
from tfasr import InputError
from tfasr.automata import Topology, transcript_automata
from tfasr.automata.search_graph import search_graph
from tfasr.config import DecodeConfig
from tfasr.decoding.frames.word_search import WordSearch
from tfasr.formats import read_lexicon
from tfasr.formats.arpa import read_arpa, uniform_model
from tfasr.inference import Recognizer
from tfasr.model_store import graphs
from tfasr.ops import viterbi
from tfasr.units import Characters

PROSE = "A model begins with the line\n\\data\\\nngram 1=count\nand ends with \\end\\\n\n"
LEXICON = {"ab": (("A", "B"),), "cd": (("C", "D"),), "seedy": (("C", "D"),)}


@pytest.mark.parametrize(
    "content",
    [ARPA.encode(), (PROSE + ARPA).encode(), gzip.compress(ARPA.replace("\n", "\r\n").encode())],
    ids=["plain", "prose", "gzip"],
)
def test_the_model_settles_homophones_and_its_missing_words_are_reported(tmp_path, caplog, content):
    (tmp_path / "lm").write_bytes(content)
    graph = decoding_graph(CTC, read_arpa(tmp_path / "lm"), LEXICON)
    assert "cannot be recognised: ZORK." in caplog.text
    found = graph_search(graph, certain([3, 4, 0, 1, 2, 3, 4]), DecodeConfig())
    assert found == ["cd", "ab", "seedy"]


def test_an4s_model_is_read_past_its_prose(shared, caplog):
    lexicon = read_lexicon(shared / "an4/etc/an4.dic")
    phones = {phone for variants in lexicon.values() for own in variants for phone in own}
    decoding_graph(Topology(tuple(phones)), read_arpa(shared / "an4/etc/an4.lm"), lexicon)
    assert "HALL, LANE, MEMORY, TWELVTH, WEAN." in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\end\\", "", "cut short"),
        ("2=2", "2=3", "promises 3 2-grams, but has 2"),
        ("-0.1 AB SEEDY", "-0.1 AB", "lm:14: expected"),
        ("-0.8", "nan", "lm:7: expected"),
        ("\\data\\", "", "not an ARPA"),
        ("</s>", "end", "needs the unigrams"),
    ],
)
def test_faulty_models_are_refused(tmp_path, old, new, message):
    (tmp_path / "lm").write_text(ARPA.replace(old, new))
    with pytest.raises(InputError, match=message):
        decoding_graph(CTC, read_arpa(tmp_path / "lm"), LEXICON)


def test_a_blank_separates_equal_letters():
    graph = decoding_graph(Topology(("a",)), uniform_model(["a", "aa", "aaaa"]), None)
    assert graph_search(graph, certain([1, 1, 0, 1, 1], 2), DecodeConfig()) == ["aa"]


@pytest.mark.parametrize("topology", [CTC, Topology(tuple("ABCD"), "hmm", 2)], ids=["ctc", "hmm"])
def test_the_search_equals_trying_every_sentence(topology):
    lexicon = {"a": (("A",),), "ab": (("A", "B"), ("D", "B")), "cc": (("C", "C"),)}
    graph = decoding_graph(topology, uniform_model(lexicon), lexicon)
    frames, random = 4 * topology.num_states, np.random.default_rng(0)
    sentences = [own for n in range(5) for own in itertools.product(lexicon, repeat=n)]
    automata = transcript_automata(map(" ".join, sentences), lexicon, topology)
    free = automata._replace(weights=np.zeros_like(automata.weights))
    for weight, penalty in itertools.product((0.5, 1.5), (-3.0, 0.0, 2.0)):
        scores = random.normal(0, 4, (frames, topology.num_classes))
        _, costs = viterbi([scores] * len(sentences), [frames] * len(sentences), free)
        costs = costs.numpy() + np.array(list(map(len, sentences))) * (
            weight * math.log(4) + penalty
        )
        found = graph_search(graph, scores, DecodeConfig(lm_weight=weight, word_penalty=penalty))
        assert costs[sentences.index(tuple(found))] == pytest.approx(min(costs), abs=1e-3)


def test_a_graph_is_built_once_for_each_lexicon_and_model(trained, tmp_path, monkeypatch):
    (tmp_path / "lm").write_text(ARPA)
    (tmp_path / "lexicon").write_text(";;; Old.\nAB A B\nSEEDY D D\nSEEDY(2) C D\n")
    files = {"lexicon": tmp_path / "lexicon", "lm": tmp_path / "lm"}
    assert Recognizer(trained, **files).transcribe(speak("ab cd")) == "ab seedy"
    monkeypatch.setattr(graphs, "search_graph", None)
    assert Recognizer(trained, **files).transcribe(speak("cd ab")) == "seedy ab"


@pytest.mark.parametrize("seed", range(8))
def test_searching_and_rescoring_equal_trying_every_sentence_under_random_backoff_models(seed):
    lexicon = {"a": (("A",),), "eh": (("A",),), "ab": (("A", "B"), ("D", "B")), "c": (("C",),)}
    random = np.random.default_rng(seed)
    model, scores = random_model(random, list(lexicon)), random.normal(0, 3, (5, 5))
    graph = decoding_graph(CTC, model.values(), lexicon)
    sentences = [words for n in range(6) for words in itertools.product(lexicon, repeat=n)]
    automata = transcript_automata(map(" ".join, sentences), lexicon, CTC)
    free = automata._replace(weights=np.zeros_like(automata.weights))
    acoustic = viterbi([scores] * len(sentences), [5] * len(sentences), free)[1].numpy()
    language = np.array([[sentence_cost(model, words), len(words)] for words in sentences])
    search = WordSearch(graph, DecodeConfig(graph_beam=1000), lattice_beam=1000)
    search.advance(scores)
    weights = [(1.0, 0.0), (0.2, -3.0), (2.5, 1.0)]
    for pair, labels in zip(
        [weights[0], *weights], [search.labels(), *search.rescored(weights)], strict=True
    ):
        costs, found = acoustic + language @ pair, tuple(graph.words[label] for label in labels)
        assert costs[sentences.index(found)] == pytest.approx(costs.min(), abs=1e-3)
    costs = acoustic + language[:, 0]
    best = {sentences.index(tuple(graph.spell(k))): -score for k, score in search.best(20)}
    np.testing.assert_allclose(list(best.values()), np.sort(costs)[:20], atol=1e-3)
    np.testing.assert_allclose(list(best.values()), costs[list(best)], atol=1e-3)


def test_a_long_row_of_homophones_gives_alternatives_though_all_of_them_tie():
    graph = decoding_graph(CTC, uniform_model(["cd", "seedy"]), LEXICON)
    search = WordSearch(graph, DecodeConfig(), lattice_beam=10)
    search.advance(certain([3, 4, 0] * 200))
    sentences, scores = zip(*search.best(500), strict=True)
    assert len(set(map(tuple, sentences))) == 500 and set(map(len, sentences)) == {200}
    assert np.ptp(scores) < 1e-3


def test_the_space_after_the_last_word_takes_no_frame():
    graph = decoding_graph(Topology((" ", "a", "b")), uniform_model(["ab", "b"]), None)
    assert graph_search(graph, certain([2, 3, 1, 3, 0], 4), DecodeConfig()) == ["ab", "b"]


def test_a_narrow_search_finds_the_best_of_many_characters_that_score_alike():
    characters = list(map(chr, range(0x4E00, 0x4E00 + 2000)))
    units, random = Characters(characters, spaced=False), np.random.default_rng(0)
    graph = search_graph(units.topology, uniform_model(characters), units.pronunciations)
    scores = random.normal(-7.6, 0.1, (40, 2001))
    scores[:, 0] = -30
    best = [characters[k - 1] for k, _ in itertools.groupby(scores.argmax(axis=1))]
    config = DecodeConfig(lm_weight=0.01, word_penalty=0, max_active=300)
    assert graph_search(graph, scores, config) == best


def test_a_damaged_graph_is_refused_or_searched_without_a_crash():
    graph = decoding_graph(
        CTC, random_model(np.random.default_rng(0), list(LEXICON)).values(), LEXICON
    )
    random, refused = np.random.default_rng(0), 0
    for name in random.choice(["nodes", "states", "arcs"], 600):
        values = getattr(graph, name).copy()
        values.view(np.int32)[random.integers(3 * len(values))] = random.choice(
            [-1, 0, 1, 3, 9, 1 << 30]
        )
        try:
            words = graph_search(
                dataclasses.replace(graph, **{name: values}), certain([1, 2, 3, 4]), DecodeConfig()
            )
            assert set(words) <= set(LEXICON)
        except ValueError:
            refused += 1
    assert refused > 200
