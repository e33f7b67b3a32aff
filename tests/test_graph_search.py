import gzip
import itertools
import math

import numpy as np
import pytest

from tests.support import speak
from tfasr import InputError
from tfasr.automata import Topology, transcript_automata
from tfasr.automata._decoding_graph import decoding_graph
from tfasr.config import DecodeConfig
from tfasr.decoding._graph_search import graph_search
from tfasr.formats import read_lexicon
from tfasr.formats._arpa import estimate_bigram, read_arpa
from tfasr.inference import Recognizer, _graphs
from tfasr.ops import viterbi

ARPA = """\\data\\
ngram 1=6
ngram 2=2

\\1-grams:
-99 <s> -0.3
-0.8 </s>
-0.7 AB -0.2
-0.7 CD -0.2
-0.9 SEEDY -0.1
-1.0 ZORK

\\2-grams:
-0.1 AB SEEDY
-0.2 ZORK CD

\\end\\
"""
PROSE = "A model begins with the line\n\\data\\\nngram 1=count\nand ends with \\end\\\n\n"
LEXICON = {"ab": (("A", "B"),), "cd": (("C", "D"),), "seedy": (("C", "D"),)}
CTC = Topology(tuple("ABCD"))


def certain(path, classes=5):
    return np.where(np.eye(classes)[path], 0.0, -15.0)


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
    graph = decoding_graph(Topology(("a",)), estimate_bigram([], ["a", "aa", "aaaa"]), None)
    assert graph_search(graph, certain([1, 1, 0, 1, 1], 2), DecodeConfig()) == ["aa"]


@pytest.mark.parametrize("topology", [CTC, Topology(tuple("ABCD"), "hmm", 2)], ids=["ctc", "hmm"])
def test_the_search_equals_trying_every_sentence(topology):
    lexicon = {"a": (("A",),), "ab": (("A", "B"), ("D", "B")), "cc": (("C", "C"),)}
    graph = decoding_graph(topology, estimate_bigram([], lexicon), lexicon)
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


def test_the_estimated_bigram_sums_to_one_after_every_word():
    ngrams = {own.words: own for own in estimate_bigram(["a b a", "b b", ""], ["a", "b", "c"])}
    for before in ("<s>", "a", "b", "c"):
        logs = (
            ngrams[before, word].log_probability
            if (before, word) in ngrams
            else ngrams[before,].backoff + ngrams[word,].log_probability
            for word in ("a", "b", "c", "</s>")
        )
        assert sum(10**log for log in logs) == pytest.approx(1)


def test_a_graph_is_built_once_for_each_lexicon_and_model(trained, tmp_path, monkeypatch):
    (tmp_path / "lm").write_text(ARPA)
    (tmp_path / "lexicon").write_text(";;; Old.\nAB A B\nSEEDY D D\nSEEDY(2) C D\n")
    files = {"lexicon": tmp_path / "lexicon", "lm": tmp_path / "lm"}
    assert Recognizer(trained, **files).transcribe(speak("ab cd")) == "ab seedy"
    monkeypatch.setattr(_graphs, "decoding_graph", None)
    assert Recognizer(trained, **files).transcribe(speak("cd ab")) == "seedy ab"
