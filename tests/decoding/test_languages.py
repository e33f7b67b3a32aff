"""Naming a language, holding a result to its script, and telling the language of a result."""

import pytest

from tfasr import InputError
from tfasr.decoding.languages import checked_language, classes_in_script, language_of
from tfasr.families.parakeet.languages import PRIMER_TEXTS, primer_samples
from tfasr.formats.transcripts.results import Transcript, Word
from tfasr.units.tokens import with_missing_letters

KNOWN = tuple(PRIMER_TEXTS)


def result(text, confidence=0.95):
    return Transcript(text, [Word(word, 0, 1, confidence) for word in text.split()])


@pytest.mark.parametrize("typed", ["en", "EN", " en ", "en-US", "en_GB"])
def test_a_language_is_taken_as_people_type_it(typed):
    assert checked_language(typed, KNOWN) == checked_language(typed, ()) == "en"


@pytest.mark.parametrize(("typed", "cause"), [("english", "ISO 639-1"), ("zh", "only bg, cs")])
def test_a_wrong_language_is_refused_with_the_cause(typed, cause):
    with pytest.raises(InputError, match=cause):
        checked_language(typed, KNOWN)


def test_a_script_keeps_the_blank_digits_and_marks():
    spellings = ("", " 4", ".", " é", "ж", " λ")
    assert classes_in_script(spellings, "en").tolist() == [1, 1, 1, 1, 0, 0]
    assert classes_in_script(spellings, "uk").tolist() == [1, 1, 1, 0, 1, 0]


@pytest.mark.parametrize("known", [KNOWN, ()])
def test_the_language_follows_from_the_text_unless_the_model_is_unsure(known):
    german = "Die Ausstellung ist seit gestern wieder geöffnet."
    assert language_of(result(german), known, None) == "de"
    assert language_of(result(german, 0.5), known, None) is None
    assert language_of(result("Ja.", 0.5), known, "de") == "de"
    assert language_of(result(german, 0.2), known, "de") is None
    assert language_of(result(""), known, None) is language_of(result(""), known, "de") is None


def test_a_sentence_that_stayed_in_another_language_than_the_named_one_reports_its_own():
    assert (
        language_of(result("Die Ausstellung ist seit gestern wieder offen."), KNOWN, "en") == "de"
    )
    assert language_of(result("Well, I hope so."), KNOWN, "en") == "en"


def test_a_model_that_states_no_languages_does_not_guess_from_spelled_letters():
    assert language_of(result("K A L D I"), (), None) is None


@pytest.mark.parametrize("language", KNOWN)
def test_each_language_has_a_short_primer(language):
    assert 1 < len(primer_samples(language, 16000)) / 16000 < 3.5


@pytest.mark.parametrize("word", ["ёжик", "идёт", "всё,", "Ещё", "её", "бельё", "своё."])
def test_the_unknown_token_becomes_yo_where_russian_has_one(word):
    assert with_missing_letters(word.replace("ё", "⁇")) == word


@pytest.mark.parametrize("word", ["⁇мир⁇", "дорогу⁇.", "a⁇b"])
def test_any_other_unknown_token_stays_in_sight(word):
    assert with_missing_letters(word) == word
