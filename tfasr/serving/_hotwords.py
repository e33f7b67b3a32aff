"""A client's hotwords: those that it lists, and the terms in a prompt.

Whisper's users write a prompt as a list of terms, as a sentence about the recording, or as the text
that came before it. To favour the common words of a sentence would only cause errors, so from
sentences only the names are taken.
"""

import re
from collections.abc import Iterator, Sequence

from tfasr._errors import InputError
from tfasr.formats.transcripts.sentences import ends_sentence, is_abbreviation
from tfasr.formats.words import bare, is_unspaced
from tfasr.inference import Recognizer
from tfasr.inference.hotwords import PHRASE_SEPARATOR, read_hotwords
from tfasr.serving._errors import invalid

_MOST_CHARACTERS_IN_A_HOTWORD = 200
_MOST_WORDS_IN_A_TERM = 3
_MOST_CHARACTERS_IN_A_TERM = 60
_MOST_CHARACTERS_IN_AN_UNSPACED_TERM = 10
_LEAST_SHARE_OF_SHORT_ITEMS = 0.75
_LEAST_SHARE_OF_RARE_ITEMS = 0.5
_LEAST_ITEMS_BEFORE_A_FULL_STOP = 3
_LEAST_LETTERS_IN_A_RARE_WORD = 7
_LEAST_LETTERS_IN_A_NAME = 3
_HEADING_END = re.compile(r":(?:\s|$)|\uff1a")  # As in "Glossary: ".
_LAST_CONJUNCTION = re.compile(r"^(?:and|or) ")
_ENDING = re.compile("['\u2019](?:s|m|d|ll|ve)$")


def terms_of(prompt: str) -> list[str]:
    """The items of the lists in a prompt, and the names in its sentences."""
    terms = (term for sentence in _sentences(prompt) for term in _terms_of_sentence(sentence))
    return list(dict.fromkeys(filter(None, terms)))


def hotwords_of_request(keywords: Sequence[str], prompt: str, most: int) -> list[str]:
    """The hotwords in OpenAI's two fields. Raises a `Refusal` if one of them has too many."""
    listed = checked_hotwords(keywords, "keywords", most)
    return listed + checked_hotwords(terms_of(prompt), "prompt", most)


def checked_hotwords(phrases: Sequence[str], param: str, most: int) -> list[str]:
    """The phrases as the search takes them. Raises a `Refusal` that names `param`."""
    try:
        hotwords = read_hotwords(phrases)
    except InputError:
        raise invalid(param, f"`{param}` has too many phrases, or too long a one.") from None
    if len(hotwords) > most:
        message = f"`{param}` has over {most} phrases. Raise the server's --max_hotwords."
        raise invalid(param, message)
    if any(len(hotword) > _MOST_CHARACTERS_IN_A_HOTWORD for hotword in hotwords):
        message = f"A phrase in `{param}` has over {_MOST_CHARACTERS_IN_A_HOTWORD} characters."
        raise invalid(param, message)
    return hotwords


def favouring(recognizer: Recognizer, hotwords: Sequence[str], warnings: list[str]) -> Recognizer:
    """Adds a client's hotwords to the server's own. If that cannot be done, it adds a warning."""
    if not hotwords:
        return recognizer
    try:
        return recognizer.with_hotwords([*recognizer.hotwords, *hotwords])
    except InputError:
        warnings.append("The hotwords had no effect, since this model or grammar cannot take them.")
        return recognizer


def _sentences(text: str) -> Iterator[str]:
    """They keep their line ends, which separate the items of a list."""
    matches = list(re.finditer(r"\S+", text))
    words = [match[0] for match in matches]
    start = 0
    for position, match in enumerate(matches):
        if ends_sentence(match[0]) and not is_abbreviation(words, position):
            yield text[start : match.end()].strip()
            start = match.end()
    yield text[start:].strip()


def _terms_of_sentence(sentence: str) -> list[str]:
    parts = (_HEADING_END.split(part)[-1].strip() for part in PHRASE_SEPARATOR.split(sentence))
    items = [part for part in parts if bare(part)]
    if not _is_list(items, has_full_stop=ends_sentence(sentence)):
        return _names(sentence)
    items[-1] = _LAST_CONJUNCTION.sub("", items[-1])
    terms = []
    for item in items:
        terms += [bare(item)] if _is_short(item) else _names(item)
    return terms


def _is_list(items: Sequence[str], *, has_full_stop: bool) -> bool:
    """A full stop asks for more evidence, since "Well, yes, I think so." has short items too."""
    if not items or sum(map(_is_short, items)) < _LEAST_SHARE_OF_SHORT_ITEMS * len(items):
        return False
    if not has_full_stop:
        return True
    if len(items) < _LEAST_ITEMS_BEFORE_A_FULL_STOP:
        return False
    return sum(map(_has_rare_word, items[1:])) >= _LEAST_SHARE_OF_RARE_ITEMS * len(items[1:])


def _is_short(item: str) -> bool:
    if is_unspaced([item]):
        return len(item) <= _MOST_CHARACTERS_IN_AN_UNSPACED_TERM
    return len(item.split()) <= _MOST_WORDS_IN_A_TERM and len(item) <= _MOST_CHARACTERS_IN_A_TERM


def _has_rare_word(item: str) -> bool:
    """Whether an item inside a sentence has a name or a long word."""
    words = [_ENDING.sub("", bare(word)) for word in item.split()]
    return any(_is_name(word) or len(word) >= _LEAST_LETTERS_IN_A_RARE_WORD for word in words)


def _names(sentence: str) -> list[str]:
    """The words with a capital, but for one that only begins the sentence."""
    if sentence.isupper():
        return []
    words = [_ENDING.sub("", bare(word)) for word in sentence.split() if bare(word)]
    if words and not _has_capital(words[0][1:]):
        del words[0]
    return [word for word in words if _is_name(word)]


def _is_name(word: str) -> bool:
    has_usual_length = _LEAST_LETTERS_IN_A_NAME <= len(word) <= _MOST_CHARACTERS_IN_A_TERM
    return has_usual_length and _has_capital(word)


def _has_capital(text: str) -> bool:
    return text != text.lower()
