"""Transcripts from a transducer: words, times, confidences, alternatives, hotwords and an LM."""

import numpy as np
import pytest

from tests.support.random_transducer import Pieces, ScriptedTransducer
from tfasr.automata.search_graph import search_graph
from tfasr.config import DecodeConfig
from tfasr.formats.arpa import Ngram
from tfasr.inference.transducer_searcher import TransducerSearcher
from tfasr.model_store.info import HeadInfo, Inputs, ModelInfo
from tfasr.units import Characters, Subwords

UNITS = Pieces([" Cal", " Kal", " cal", "ico", "iko", " is", " in", " '", *",.'"])
MODEL = ScriptedTransducer(UNITS)
SPEECH = MODEL.frames(
    "",
    {" Cal": 0.7, " cal": 0.2, " Kal": 0.1},
    {"ico": 0.9, "iko": 0.1},
    "",
    {",": 0.6, "": 0.4},
    " is",
    {" in": 0.6, " is": 0.4},
    "",
    ".",
)


def searcher(graph=None, hotwords=(), **settings):
    head = HeadInfo(UNITS, np.zeros(UNITS.num_classes))
    model = ModelInfo(Inputs(16000, 1280, 1280, 30), {"text": head}, None, uppercase=False)
    config = DecodeConfig(**{"search": "greedy", **settings})
    return TransducerSearcher(model, MODEL, config, graph, hotwords)


def transcript(searcher, frames=SPEECH, nbest=1):
    segment = searcher.begin(with_words=True, nbest=nbest)
    segment.advance(frames)
    return segment.transcript()


@pytest.mark.parametrize("search", ["greedy", "beam"])
def test_punctuation_stays_with_its_word_and_takes_no_time(search):
    result = transcript(searcher(search=search))
    assert result.text == "Calico, is in." and not result.alternatives
    spans = [("Calico,", 0.08, 0.24), ("is", 0.4, 0.48), ("in.", 0.48, 0.56)]
    assert [word[:3] for word in result.words] == spans
    first, second, third = (word.confidence for word in result.words)
    assert 0 < first < 0.8 < second <= 1 and 0 < third < 0.8


def test_an_opening_quote_takes_no_time_either():
    (word,) = transcript(searcher(), MODEL.frames(" '", "", "ico", "", "'")).words
    assert word[:3] == ("'ico'", 0.16, 0.24)


def test_words_of_one_frame_share_it():
    frames = MODEL.frames(" is", " in")
    frames[0, -3] = 20  # The duration is 0, so the token comes three times.
    words = transcript(searcher(), frames).words
    borders = [0.0, 0.027, 0.053, 0.08, 0.16]
    assert [word.start for word in words] == borders[:-1]
    assert [word.end for word in words] == borders[1:]


@pytest.mark.parametrize("nbest", [1, 3])
@pytest.mark.parametrize("frames", [SPEECH[:0], SPEECH[:1]])
def test_silence_has_no_words(frames, nbest):
    result = transcript(searcher(hotwords=["kaliko"]), frames, nbest)
    assert result.text == "" and result.words == []


def test_alternatives_differ_in_their_words():
    result = transcript(searcher(), nbest=4)
    texts, scores = zip(*result.alternatives, strict=True)
    assert texts == (result.text, "Calico, is is.", "Kalico, is in.", "Caliko, is in.")
    assert scores[0] == 0 and list(scores) == sorted(scores, reverse=True)


def test_a_hotword_comes_out_as_the_model_writes_it_and_is_trusted():
    result = transcript(searcher(hotwords=["kaliko"]))
    assert result.text == "Kaliko, is in." and result.words[0].confidence > 0.5
    assert transcript(searcher(hotwords=["kaliko"], hotword_weight=0.1)).text == "Calico, is in."


def test_a_hotword_that_cannot_be_spelled_is_reported(caplog):
    searcher(hotwords=["kaliko", "жук"])
    assert "жук" in caplog.text and "kaliko" not in caplog.text


def test_a_language_model_chooses_words_and_leaves_the_writing_to_the_model():
    logs = {"<s>": -99, "</s>": -1, "is": -1, "in": -4}
    ngrams = [Ngram((word,), log) for word, log in logs.items()]
    graph = search_graph(UNITS.topology, ngrams, UNITS.pronunciations)
    settings = {"search": "graph", "lm_weight": 0.3, "word_penalty": -0.75}
    assert transcript(searcher(graph, **settings)).text == "Calico, is is."


def test_segments_of_one_searcher_do_not_disturb_each_other():
    shared = searcher(hotwords=["kaliko"])
    first, second = (shared.begin(with_words=False, nbest=1) for _ in range(2))
    first.advance(SPEECH[:3])
    second.advance(SPEECH[5:])
    assert first.words() == ["Kaliko"]
    first.advance(SPEECH[3:])
    assert first.words() == ["Kaliko,", "is", "in."] and second.words() == ["is", "in."]
    assert first.transcript().words == []


def letters_searcher(units, words, hotwords=(), **settings):
    """A model of `units`, and its searcher with a language model of `words` and their log10s."""
    scripted = ScriptedTransducer(units)
    ngrams = [Ngram((word,), log) for word, log in {"<s>": -99, "</s>": -1, **words}.items()]
    graph = search_graph(units.topology, ngrams, units.pronunciations)
    head = HeadInfo(units, np.zeros(units.num_classes))
    model = ModelInfo(Inputs(16000, 1280, 1280, 30), {"text": head}, None, uppercase=False)
    config = DecodeConfig(**{"search": "greedy", **settings})
    return scripted, TransducerSearcher(model, scripted, config, graph, hotwords)


@pytest.mark.parametrize(
    ("units", "sure", "unsure", "greedy", "helped", "starts"),
    [
        (Characters(" ABC"), "A C", "AB", "A CA", "A CB", [0.0, 0.16]),
        (
            Subwords.train(["A CA", "A CB"], 4),
            "\u2581A\u2581C",
            "AB",
            "A CA",
            "A CB",
            [0.08, 0.24],
        ),
        (
            Characters("北京景大", spaced=False),
            "大北",
            "景京",
            "大北景",
            "大北京",
            [0.0, 0.08, 0.16],
        ),
    ],
    ids=["letters", "subwords", "no spaces"],
)
def test_a_language_model_and_hotwords_serve_the_units_of_a_recipe(
    units, sure, unsure, greedy, helped, starts
):
    words = dict.fromkeys(helped.lower().split() if units.spaced else helped, -1)
    scripted, plain = letters_searcher(units, words)
    frames = scripted.frames(*sure, {unsure[0]: 0.6, unsure[1]: 0.4})
    assert transcript(plain, frames).text == greedy
    for options in ({"search": "graph"}, {"hotwords": [helped[-2:].lower()]}):
        result = transcript(letters_searcher(units, words, **options)[1], frames)
        assert result.text == helped
        assert [word.start for word in result.words] == starts
