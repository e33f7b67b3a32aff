"""Where cues and lines break in text that a model has punctuated."""

import pytest
import srt

from tfasr.formats.transcripts.results import Transcript, Word


def cues_of(labels, space=" ", word_seconds=0.25):
    """The text of each cue, for words without pauses between them."""
    words = [Word(w, n * word_seconds, (n + 1) * word_seconds, 1.0) for n, w in enumerate(labels)]
    subtitles = Transcript(space.join(labels), words).formatted("srt", "a")
    return [cue.content for cue in srt.parse(subtitles)]


@pytest.mark.parametrize(
    "text",
    [
        "It rained.|Did it?|Yes!|We left.",
        "it rained.|we left.",
        "Mr. Smith met Dr. J. R. Jones.|He left.",
        "It costs 3.5 dollars.|No.|See No. 5 there.",
        "So did I.|Then I. M. Pei came.",
        "The U.S. Army came in 1999.|20 men left.",
        "He was 25.|Then he left.",
        '"Why?" he asked.|"Go."|She went.',
        "Well... maybe not...|Fine.",
        "It broke.|iPhones do.",
        "Es gibt z. B. Äpfel bzw. Birnen.|Gut.",
        "Er kam am 3. Oktober.|„Wann?“|Heute.",
        "Quoi ?|M. Dupont est là !|« Bien. »|Oui.",
        "Hola.|¿Vino la Sra. Ruiz?|Sí.",
        "Πώς;|Καλά.",
        "Это я.|Он ушёл.",
        "यह घर है।|वह गया।",
        "كيف حالك؟|بخير.",
        "네.|알겠습니다.",
    ],
)
def test_each_sentence_has_its_own_cue(text):
    assert cues_of(text.replace("|", " ").split()) == text.split("|")


def test_sentences_end_where_each_symbol_is_a_word():
    sentences = ["他说「好。」", "「是3.5吗\uff1f」", "是。"]
    assert cues_of(list("".join(sentences)), space="") == sentences


def test_a_line_breaks_after_a_comma():
    text = "When we came home,\nthe lights were on in every room."
    assert cues_of(text.split()) == [text]


def test_a_line_does_not_break_after_a_title_or_a_short_first_word():
    text = "Well, we went to see Mr. Smithson about a new car."
    assert cues_of(text.split()) == ["Well, we went to see\nMr. Smithson about a new car."]


def test_a_long_sentence_is_split_after_a_comma():
    first = "When we came home last night,"
    second = "the lights were on in every room of the house and the door was open."
    cues = cues_of(f"{first} {second}".split())
    assert [cue.replace("\n", " ") for cue in cues] == [first, second]


@pytest.mark.parametrize("labels", [["word,"] * 300, ["Mr."] * 300, ["a", *"," * 300]])
def test_punctuation_does_not_lift_the_limits(labels):
    cues = cues_of(labels)
    assert " ".join(cues).split() == labels
    for cue in cues:
        lines = cue.split("\n")
        assert len(lines) <= 2 and max(map(len, lines)) <= 42
