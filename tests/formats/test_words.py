"""One notion of "the same word", in lexicons, language models, targets, alignment and scoring."""

import numpy as np
import pytest
import soundfile

from tests.support.files import read_manifest, write_manifest
from tests.support.graphs import CTC, certain, decoding_graph, graph_search
from tests.support.tone_corpus import RATE, speak, write_tone_corpus
from tfasr import InputError
from tfasr.automata import Topology
from tfasr.config import DecodeConfig, PrepareConfig
from tfasr.data import prepare_corpus
from tfasr.data.dataset import Dataset
from tfasr.decoding import score
from tfasr.formats import read_lexicon
from tfasr.formats.arpa import read_arpa, uniform_model
from tfasr.formats.words import Alphabet, spoken
from tfasr.inference import Aligner

# ruff: noqa: RUF001

TWINS = [
    ("straße", "STRASSE"),
    ("STRAßE", "Straße"),
    ("fuß", "FUẞ"),
    ("ışık", "IŞIK"),
    ("istanbul", "İSTANBUL"),
    ("οδός", "ΟΔΌΣ"),
    ("ﬁn", "FIN"),
    ("և", "ԵՒ"),
    ("don't", "DON’T"),
    ("cafe\u0301", "CAFÉ"),
]


def lexicon_of(tmp_path, text):
    (tmp_path / "lexicon").write_text(text)
    return read_lexicon(tmp_path / "lexicon")


@pytest.mark.parametrize("pair", TWINS + [pair[::-1] for pair in TWINS])
def test_case_and_unicode_form_hide_no_word(tmp_path, pair):
    lexicon = lexicon_of(tmp_path, f"{pair[0]} A\n")
    assert not lexicon.missing_words(f"{pair[1]} «{pair[1]}», — <unk>")
    result = score({"a": f"x {pair[0]}"}, {"a": f"X {pair[1]}"})
    assert result.wer == result.cer == 0


def test_words_that_differ_stay_different(tmp_path):
    lexicon = lexicon_of(tmp_path, "maße A\nmasse B\nkır C\nkir D\n'tis E\ntis F\na.m. G\n")
    words = ("Maße", "masse,", "kır", "kir", "\"'Tis,", "tis!", "(a.m.),")
    assert [lexicon[lexicon.find(word)][0][0] for word in words] == list("ABCDEFG")
    assert score({"a": "kır schön"}, {"a": "kir schon"}).errors == 2


def test_text_is_spelled_in_the_case_of_the_model():
    assert Alphabet("ADES ").spell("das [noise] Saß, ja") == "DAS SASS JA"
    assert Alphabet("οδόςσ").spell("ΟΔΌΣ") == "οδός"
    graph = decoding_graph(Topology(tuple("ΟΔΣ")), uniform_model(["οδος"]), None)
    assert graph_search(graph, certain([1, 2, 1, 3], 4), DecodeConfig()) == ["οδος"]


@pytest.mark.parametrize(
    ("text", "kept", "dropped"),
    [
        ("<NOISE> one [loud noise] two !SIL ++UM++ {LAUGH}", "one two", "one two"),
        ("«Well--it's 5%», he said…", "«Well--it's 5%», he said…", "Well it's 5% he said"),
        ("はい、[noise]そうです。", "はい、そうです。", "はいそうです"),
        ("th[e] a < b", "th[e] a < b", "th[e a < b"),
    ],
)
def test_markers_always_go_and_punctuation_goes_by_a_flag(text, kept, dropped):
    assert (spoken(text), spoken(text, "drop")) == (kept, dropped)


def test_scores_leave_markers_out_and_punctuation_by_a_flag():
    texts = {"a": "<NOISE> One, two. <UNK>"}, {"a": "one [noise] two"}
    assert (score(*texts).wer, score(*texts, punctuation="drop").wer) == (100, 0)


@pytest.mark.parametrize(("punctuation", "wanted"), [("keep", "AB, «CD»."), ("drop", "AB CD")])
def test_prepared_text_has_no_markers_and_keeps_its_phones(tmp_path, punctuation, wanted):
    corpus = write_tone_corpus(tmp_path / "corpus", sizes=(2, 1))
    entries = read_manifest(corpus / "train.jsonl")
    write_manifest(
        corpus / "train.jsonl", [{**e, "text": "<unk> AB, «CD». [noise]"} for e in entries]
    )
    prepare_corpus(corpus, tmp_path / "data", config=PrepareConfig(punctuation=punctuation))
    assert Dataset(tmp_path / "data").train.rows[0].text == wanted
    assert "lacks" not in (tmp_path / "data/summary.txt").read_text()


def test_the_aligner_takes_a_transcript_as_written(trained, tmp_path):
    soundfile.write(tmp_path / "a.wav", speak("bad ab cd"), RATE)
    aligner = Aligner(trained)
    written, plain = (
        aligner.align(tmp_path / "a.wav", t) for t in ('"Bad, — [noise] AB" cd.', "bad ab cd")
    )
    assert [word.label for word in written.words] == ['"Bad,', 'AB"', "cd."]
    np.testing.assert_array_equal(written.labels, plain.labels)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("a ao1\nb ao2\nc ao3\n", {"a": "ao1", "b": "ao2", "c": "ao3"}),
        ("a b ao1\nb b ao2\n", {"a": "b ao1", "b": "b ao2"}),
        ("a ah0\nb b iy1\n", {"a": "ah", "b": "b iy"}),
        ("yk 1 k\nta t a\n", {"yk": "1 k", "ta": "t a"}),
        ("yk 1 1 k\nta 0.5 t a\n", {"yk": "1 k", "ta": "t a"}),
        ("a 1 0.2 1.0 1 AH0\nb 1 0.1 1 1 B\n", {"a": "AH", "b": "B"}),
        ("new york\tN UW\nan\tN\n", {"new york": "N UW", "an": "N"}),
        ("new york\tN UW\nan N\nun UW\tN\n", {"new york": "N UW", "an": "N", "un": "UW N"}),
        ("two T UW #1\ntoo T UW #2\n", {"two": "T UW", "too": "T UW"}),
        ("merci\u00a0! m e\nme\u00a0m e\n", {"merci !": "m e", "me": "m e"}),
    ],
)
def test_a_lexicons_columns_and_stress_are_decided_for_the_whole_file(tmp_path, text, wanted):
    assert {k: " ".join(v[0]) for k, v in lexicon_of(tmp_path, text).items()} == wanted


def arpa(tmp_path, unigrams, bigrams=()):
    orders = [["-99 <s> -0.3", "-1 </s>", *unigrams], bigrams][: 1 + bool(bigrams)]
    text = "\\data\\\n" + "".join(f"ngram {n}={len(o)}\n" for n, o in enumerate(orders, 1))
    text += "".join(f"\\{n}-grams:\n" + "\n".join(o) + "\n" for n, o in enumerate(orders, 1))
    (tmp_path / "lm").write_text(text + "\\end\\\n")
    return read_arpa(tmp_path / "lm")


def test_an_arpa_word_may_hold_or_be_any_space_but_asciis(tmp_path):
    ngrams = arpa(tmp_path, ["-1\tmerci\u00a0!\t-0.2", "-1 \u3000"])
    assert [ngram.words for ngram in ngrams][2:] == [("merci\u00a0!",), ("\u3000",)]


def test_a_graph_has_no_markers_and_survives_an_emptied_order(tmp_path):
    ngrams = arpa(tmp_path, ["-1 AB, -0.2", "-1 call -0.2", "-0.1 [noise]"], ["-0.3 call AB,"])
    graph = decoding_graph(CTC, ngrams, {"ab": (("A", "B"),), "[noise]": (("C",),)})
    assert graph.words == graph_search(graph, certain([1, 2, 3]), DecodeConfig()) == ["ab,"]


@pytest.mark.parametrize("line", ["1e39 ab", "-1 ab 1e39", "inf ab"])
def test_absurd_numbers_in_an_arpa_file_are_refused(tmp_path, line):
    with pytest.raises(InputError, match=r"lm:6: .* no number above 99"):
        list(arpa(tmp_path, [line]))
