"""A recipe's rule of scoring passes a right number in any spelling, and never a wrong one."""

import functools
import random
from types import SimpleNamespace

import pytest
from unicode_rbnf import RbnfEngine

from tfasr.recipes._number_words import plain_words, with_numbers_as_in
from tfasr.recipes._scoring_rule import scoring_rule
from tfasr.units import Characters, Tokens

# ruff: noqa: RUF001

ENGLISH = "it was the best of times and you know that"
DIGITS = "one two three four"
GERMAN = "es kamen zwei drei vier leute"
SPANISH = "hay uno dos tres cuatro veinte"
POLISH = "jeden dwa trzy cztery pięć"
RUSSIAN = "один два три четыре"
TWI = "baako mmienu mmiɛnsa"


def rows_of(*texts):
    return [SimpleNamespace(id=f"u{number}", text=text) for number, text in enumerate(texts)]


@functools.cache
def rule_for(training_text, writes_digits=True):
    train = SimpleNamespace(rows=rows_of(training_text))
    description = SimpleNamespace(punctuation="keep", splits=["train"])
    dataset = SimpleNamespace(train=train, description=description, split=lambda _: train)
    return scoring_rule(
        dataset, Tokens(["a", "1", "."], "") if writes_digits else Characters("a1.")
    )


@pytest.mark.parametrize(
    ("language", "said", "right", "wrong"),
    [
        (ENGLISH, "MISTER LEE HAS TWENTY ONE CATS", "Mr. Lee has 21 cats.", "Mr. Lee has 22 cats."),
        (ENGLISH, "four eight seven", "4, 8, 7.", "4, 8, 6."),
        (ENGLISH, "four eight seven", "487", "478"),
        (ENGLISH, "it is twenty five dollars", "It is $25.", "It is $52."),
        (ENGLISH, "he (my son) came", "He, my son, came.", "He (a nun) came."),
        (ENGLISH, "the third of May", "The 3rd of May", "The 3 of May"),
        (ENGLISH + " { a / b }", "{ um / @ } ten cats", "10 cats.", "12 cats."),
        (DIGITS, "four eight seven", "4, 8, 7.", "4, 7, 8."),
        (DIGITS, "three point one four", "3.14", "314"),
        (DIGITS, "ten thirty", "10:30", "10:13"),
        (GERMAN, "er hat einundzwanzig katzen", "Er hat 21 Katzen.", "Er hat 12 Katzen."),
        (GERMAN, "Er hat 21 Katzen.", "er hat einundzwanzig katzen", "er hat zwölf katzen"),
        (GERMAN, "vier sieben null", "470.", "47."),
        (GERMAN, "am dritten Mai hundert Euro", "Am 3. Mai 100 €.", "Am 3. Mai 100 %."),
        (GERMAN, "zweitausend", "2.000", "20.000"),
        (GERMAN, "fünf Grad", "5 Grad", "-5 Grad"),
        (SPANISH, "veinte por ciento", "20%", "30%"),
        (SPANISH, "veinte por ciento", "20 %.", "20"),
        (SPANISH, "treinta y uno y dos", "31 y 2", "32 y 1"),
        (POLISH, "ma dwadzieścia jeden kotów", "Ma 21 kotów.", "Ma 22 kotów."),
        (POLISH, "to jest dom", "To jest dom.", "2 jest dom."),
        (RUSSIAN, "в тысяча девятьсот пятом году", "В 1905 году", "В 1950 году"),
        (TWI, "mmienu", "Mmienu.", "3"),
    ],
)
def test_a_right_number_passes_and_a_wrong_one_does_not(language, said, right, wrong):
    rule = rule_for(language)
    assert rule.score(rows_of(said), {"u0": right}).errors == 0
    assert rule.score(rows_of(said), {"u0": wrong}).errors > 0


@pytest.mark.parametrize("language", ["de", "en", "es", "fr", "hu", "lt", "pl", "uk"])
def test_a_number_matches_only_its_own_words(language):
    engine, draw = RbnfEngine.for_language(language), random.Random(0)
    for number in [1, 100, 1000, 2000, *draw.sample(range(2, 10_000), 5)]:
        said = plain_words(engine.format_number(number).text)
        assert with_numbers_as_in(said, str(number), language) == said
        for other in (number + 1, 10 * number, 1000 * number):
            assert with_numbers_as_in(said, str(other), language) != said


def test_the_description_says_how_digits_are_compared():
    assert "Polish words" in rule_for(POLISH).description
    assert "differs from" in rule_for(TWI).description


def test_other_models_are_scored_as_tfasr_score_does():
    rule = rule_for(ENGLISH, writes_digits=False)
    assert rule.score(rows_of("one colour"), {"u0": "1 color"}).errors == 2
