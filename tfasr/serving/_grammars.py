"""A client's grammar. It is always the text itself, and never the name of a file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tfasr._errors import InputError
from tfasr.inference import Grammar, Recognizer
from tfasr.serving._errors import invalid


def grammar_of_text(text: object) -> Grammar | None:
    """Reads JSGF, or one phrase on each line. An empty text is no grammar."""
    if text is not None and not isinstance(text, str):
        raise invalid("grammar", "`grammar` must be a string: JSGF, or one phrase on each line.")
    with _refusing("grammar"):
        return Grammar.from_text(text) if text else None


def grammar_of_phrase_list(phrases: Sequence[str]) -> Grammar | None:
    """Reads Vosk's list, whose words may be said in any order. An empty list is no grammar."""
    with _refusing("phrase_list"):
        return Grammar.from_words(phrases) if phrases else None


def held_to(recognizer: Recognizer, grammar: Grammar | None) -> Recognizer:
    """Puts a client's grammar in place of the server's own grammar or hotwords."""
    with _refusing("grammar"):
        return recognizer.with_grammar(grammar) if grammar else recognizer


@contextmanager
def _refusing(param: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise invalid(param, str(error)) from None
