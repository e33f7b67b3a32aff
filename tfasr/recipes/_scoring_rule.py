"""One rule of scoring for all of a recipe's figures, which is fair to the model it began from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Indel
from text_to_num import alpha2digit

from tfasr.data.dataset import Dataset
from tfasr.data.description import Row
from tfasr.decoding import Score, score
from tfasr.formats.words import caseless, fold, spoken
from tfasr.units import Tokens, Units

_TRANSCRIPTS_TO_TELL_THE_LANGUAGE = 2000
# These make up a sixth to a third of English text, and are rare in other languages.
_ENGLISH_WORD = re.compile(
    "the|and|of|that|with|you|it|this|have|his|she|they|not|but|what|are|were|from|there|would|"
    "he|my|your|be|at|can|had|will"
)
_LEAST_SHARE_OF_ENGLISH_WORDS = 0.1
_NUMBER_LANGUAGES = {
    "en": "English",
    "de": "German",
    "es": "Spanish",
    "fr": "French",
    "it": "Italian",
    "nl": "Dutch",
    "pt": "Portuguese",
}
_LEAST_NUMBER_WORDS = 8  # Different ones. Any language has a few that look like another's.
_MOST_WORDS_PER_DIGIT = 2
_DIGIT = re.compile(r"\d")


@dataclass(frozen=True)
class ScoringRule:
    """Letter case never counts.

    Attributes:
        punctuation: `auto` or `drop`, as for `score`.
        numbers: How digits are compared with number words. It is `written` for not at all,
            `whisper` for Whisper's English normaliser, the code of a language whose number words
            become digits, or `aligned` if digits pass for the words in their place.
    """

    punctuation: str
    numbers: str = "written"

    def score(self, rows: Sequence[Row], hypotheses: Mapping[str, str]) -> Score:
        """Scores these rows. `hypotheses` may hold others too."""
        said = {row.id: row.text for row in rows}
        found = {row.id: hypotheses[row.id] for row in rows}
        if self.numbers == "whisper":
            return score(said, found, normalize="english")
        if self.numbers == "aligned":
            found = {key: _with_numbers_as_said(said[key], text) for key, text in found.items()}
        elif self.numbers in _NUMBER_LANGUAGES:
            said = {key: _with_single_digits(text, self.numbers) for key, text in said.items()}
            found = {key: _with_single_digits(text, self.numbers) for key, text in found.items()}
        return score(said, found, punctuation=self.punctuation)

    @property
    def description(self) -> str:
        """The rule in words, for the log and the report."""
        if self.numbers == "whisper":
            return (
                "Both sides go through Whisper's English normaliser, so capitals, punctuation and "
                "the way that a number is written do not count."
            )
        if self.punctuation == "auto":
            return "Capitals do not count, and punctuation counts only if the references have it."
        rule = "Capitals and punctuation do not count."
        if self.numbers == "aligned":
            rule += " A number in digits passes for the words in its place, even if it is wrong."
        elif self.numbers in _NUMBER_LANGUAGES:
            language = _NUMBER_LANGUAGES[self.numbers]
            rule += (
                f" {language} number words become digits on both sides, and each digit is a word."
            )
        return rule


def scoring_rule(dataset: Dataset, initial_units: Units | None) -> ScoringRule:
    """The rule follows from the initial model's units and the transcripts, never from a result."""
    if not (isinstance(initial_units, Tokens) and _writes_digits_or_marks(initial_units)):
        return ScoringRule("drop" if dataset.description.punctuation == "drop" else "auto")
    rows = dataset.train.rows
    rows = rows[:: len(rows) // _TRANSCRIPTS_TO_TELL_THE_LANGUAGE + 1]
    words = [word for row in rows for word in _plain(row.text).split()]
    splits = map(dataset.split, dataset.description.splits)
    if any("{" in row.text for split in splits for row in split.rows):
        return ScoringRule("drop", "aligned")  # The other rules would garble sclite's alternatives.
    english_words = list(filter(_ENGLISH_WORD.fullmatch, words))
    if len(english_words) > _LEAST_SHARE_OF_ENGLISH_WORDS * len(words):
        return ScoringRule("drop", "whisper")
    return ScoringRule("drop", _language_of_numbers(set(words)) or "aligned")


def _writes_digits_or_marks(units: Units) -> bool:
    return bool(re.search(r"[\d.,?]", "".join(units.spellings)))


def _language_of_numbers(vocabulary: set[str]) -> str | None:
    counts = {
        language: sum(alpha2digit(word, language, threshold=0) != word for word in vocabulary)
        for language in _NUMBER_LANGUAGES
    }
    language = max(counts, key=counts.__getitem__)
    return language if counts[language] >= _LEAST_NUMBER_WORDS else None


def _plain(text: str) -> str:
    return fold(spoken(text, "drop"))


def _with_single_digits(text: str, language: str) -> str:
    """So "one two", "1, 2" and "12" are all the same."""
    return _DIGIT.sub(r" \g<0> ", alpha2digit(_plain(text), language, threshold=0))


def _with_numbers_as_said(reference: str, hypothesis: str) -> str:
    """Puts the reference's words in the place of each number that it does not have in digits."""
    if _DIGIT.search(reference) or not _DIGIT.search(hypothesis):
        return hypothesis
    said, found = spoken(reference, "drop").split(), spoken(hypothesis, "drop").split()
    edits = Indel.editops(list(map(caseless, said)), list(map(caseless, found)))
    words: list[str] = []
    said_done = found_done = 0
    for said_start, found_start, size in edits.as_matching_blocks():
        words += _filled_gap(said[said_done:said_start], found[found_done:found_start])
        said_done, found_done = said_start + size, found_start + size
        words += found[found_start:found_done]
    return " ".join(words)


def _filled_gap(said: list[str], found: list[str]) -> list[str]:
    """For the words between two matches. The numbers share those that are missing."""
    words: list[str] = []
    spare = max(len(said) - len(found), 0)
    for word in found:
        if digits := len(_DIGIT.findall(word)):
            extra = min(spare, _MOST_WORDS_PER_DIGIT * digits - 1)
            spare -= extra
            words += said[len(words) : len(words) + 1 + extra] or [word]
        else:
            words.append(word)
    return words
