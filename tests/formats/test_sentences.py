"""Where sentences end, with and without a known language."""

import pytest

from tfasr.formats.transcripts.sentences import sentence_starts


def split(text, language):
    words = text.replace("|", " ").split()
    starts = sentence_starts(words, language)
    return "".join(("|" if n in starts else " ") + word for n, word in enumerate(words)).strip()


@pytest.mark.parametrize("is_known", [True, False])
@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("de", "Das gilt bis 31. Dezember.|Gut."),
        ("de", "Ab 1. Januar gilt es.|Es war 1999.|Dann kam er."),
        ("de", "Es gilt vom 1. bis 31. Mai.|Sein 80. Geburtstag war im 19. Jahrhundert."),
        ("de", "Montag, 3. März, passt."),
        ("en", "He was 25.|I said no.|It is art.|We like it.|Ask Gov. Lee."),
        ("en", 'He said, "Go home.|It is late.|We close."|I went.'),
        ("es", "Vino la Sra. Ruiz.|Sí."),
        ("ru", "Он жил на ул. Ленина.|Это я.|Да."),
        ("sv", "Det är t.ex. Anna.|Ja."),
    ],
)
def test_sentences_end_at_full_stops_but_not_at_ordinals_or_abbreviations(language, text, is_known):
    assert split(text, language if is_known else None) == text


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("de", "Zu Goethes 250. Geburtstag kam Heinrich IV. Darsteller."),
        ("de", "Es gilt spätestens 31.12. Mitternacht."),
        ("hu", "A 3. Magyar Hadsereg.|Igen."),
        ("it", "Il dott. Rossi è qui.|Sì."),
    ],
)
def test_a_known_language_tells_more(language, text):
    assert split(text, language) == text
