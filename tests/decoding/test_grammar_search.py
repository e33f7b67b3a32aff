"""The searches under a grammar, on scripted scores."""

import numpy as np
import pytest

from tests.support.random_transducer import Pieces, ScriptedTransducer
from tfasr.decoding.grammars import frame_search, transducer_search
from tfasr.decoding.grammars.grammar import as_grammar
from tfasr.decoding.grammars.spelling import SpelledGrammar

WORDS = "one two five twenty first cat the go no percent dollars"
UNITS = Pieces([*(f" {word}" for word in WORDS.split()), " One", " ", *"-.,%$125", "alog", "st"])
PAUSE = [""] * 12
DIGITS = "#JSGF V1.0; grammar a; <d> = one | two | five; public <a> = "


def new_search(kind, grammar, nbest=1):
    spelled = SpelledGrammar(as_grammar(grammar), UNITS, "en")
    if kind == "ctc":
        return frame_search.CtcGrammarSearch(spelled, 1.0, 0.08, nbest)
    return transducer_search.TransducerGrammarSearch(
        ScriptedTransducer(UNITS), spelled, 1.0, 0.08, nbest, forgets_at_pauses=False
    )


def frames_of(kind, script):
    frames = ScriptedTransducer(UNITS).frames(*script)
    return frames[:, : UNITS.num_classes] if kind == "ctc" else frames


def text_of(ending):
    return " ".join(word.word for word in ending.words())


@pytest.fixture(params=["ctc", "transducer"])
def kind(request):
    return request.param


@pytest.mark.parametrize(
    ("grammar", "script", "text"),
    [
        (["one", "two"], [" One", "."], "one"),
        (["One, two!"], [" one", " two"], "One, two!"),
        (["one", "two"], [{" no": 0.8, " one": 0.2}], "one"),
        (["one", "two"], [" no"], "[unk]"),
        (["one", "two"], [" one", " cat"], "[unk]"),
        (["one two"], [" one"], "[unk]"),
        (["one", "two"], [""], ""),
        (["one", "two"], [{"": 0.6, " one": 0.4}], ""),
        # Numerals and number words.
        (DIGITS + "<d> <d> <d>;", [" ", "1", "-", "2", "5"], "one two five"),
        (["twenty five", "two five"], [" ", "2", "5"], "twenty five"),
        (["25"], [" twenty", "-", " five"], "25"),
        (["1 2"], [" one", " ", "2"], "1 2"),
        (["twenty first"], [" ", "2", "1", "st"], "twenty first"),
        (["five percent"], [" ", "5", "%"], "five percent"),
        (["five dollars"], [" ", "$", "5"], "five dollars"),
        (["25"], [" ", "2", "1"], "[unk]"),
        # A pause may come between two phrases, or inside one.
        (["one", "two"], [" one", *PAUSE, " cat", *PAUSE, " two"], "one [unk] two"),
        (
            DIGITS + "<d> <d>;",
            [" one", *PAUSE, " two", *PAUSE, " five", " one"],
            "one two five one",
        ),
        (["go", "go one"], [" go", *PAUSE, " one"], "go one"),
        (["go one", "two"], [" go", *PAUSE, " two"], "[unk] two"),
        # Keywords.
        (["cat", "[unk]"], [" the", " cat", " no", " go", " cat"], "[unk] cat [unk] cat"),
        (["cat", "[unk]"], [" the", " cat", "alog", " no"], "[unk]"),
        (["[unk] cat [unk]"], [" cat"], "cat"),
        (["go [unk] two"], [" go", " the", " cat", " two"], "go [unk] two"),
        (["go [unk] two"], [" the", " cat", " two"], "[unk]"),
        # A weight decides a close case, and never rejects a clear one.
        (DIGITS + "/1/ one | /9/ two;", [{" one": 0.6, " two": 0.4}], "two"),
        (DIGITS + "/1e-9/ one | /1/ two;", [" one"], "one"),
    ],
)
def test_the_result_is_the_phrase_that_fits(kind, grammar, script, text):
    search, frames = new_search(kind, grammar), frames_of(kind, ["", *script, ""])
    search.advance(frames, np.arange(len(frames)), None)
    assert text_of(search.endings()[0]) == text


def test_one_wrong_word_rejects_a_long_utterance(kind):
    script = [" one", " two"] * 20
    script[25] = {" cat": 1, " two": np.exp(-12)}
    search = new_search(kind, DIGITS + "<d>+;")
    search.advance(frames_of(kind, script), np.arange(40), None)
    assert text_of(search.endings()[0]) == "[unk]"


def test_a_phrase_carries_over_pieces_and_a_fork_changes_nothing(kind):
    search = new_search(kind, DIGITS + "<d> <d> <d>;")
    search.advance(frames_of(kind, [" one", " two", ""]), np.arange(3), ())
    assert search.is_inside_phrase() and text_of(search.so_far()) == "one two"
    search.fork().advance(frames_of(kind, [" cat", " no"]), np.arange(3, 5), ())
    search.advance(frames_of(kind, ["", " five"]), np.arange(3, 5), (1, 2))
    assert not search.is_inside_phrase()
    found = [(word.word, word.start, word.end) for word in search.end_utterance()[0].words()]
    assert found == [("one", 0, 1), ("two", 1, 2), ("five", 4, 5)]
    assert text_of(search.endings()[0]) == ""


def test_alternatives_are_scored_by_their_probabilities(kind):
    search = new_search(kind, ["one go", "two go"], nbest=2)
    search.advance(frames_of(kind, [{" one": 0.75, " two": 0.25}, " go"]), np.arange(2), None)
    best, second = search.endings()[:2]
    assert (text_of(best), text_of(second)) == ("one go", "two go")
    assert best.score - second.score == pytest.approx(np.log(3), abs=1e-4)
