"""One rule of scoring for all of a recipe's figures, which is fair to the model it began from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import babel

from tfasr.data.dataset import Dataset
from tfasr.data.description import Row
from tfasr.decoding import Score, score
from tfasr.decoding.scoring.word_alignment import parse_alternatives
from tfasr.recipes._number_words import language_of_numbers, plain_words, with_numbers_as_in
from tfasr.units import Tokens, Units

_TRANSCRIPTS_TO_TELL_THE_LANGUAGE = 2000  # From each set.
# These make up a sixth to a third of English text, and are rare in other languages.
_ENGLISH_WORD = re.compile(
    "the|and|of|that|with|you|it|this|have|his|she|they|not|but|what|are|were|from|there|would|"
    "he|my|your|be|at|can|had|will"
)
_LEAST_SHARE_OF_ENGLISH_WORDS = 0.1


@dataclass(frozen=True)
class ScoringRule:
    """Says which differences between a reference and a hypothesis are errors.

    Attributes:
        punctuation: `auto` or `drop`, as for `score`.
        number_language: The language whose number words match the same number in digits, if any.
        uses_whisper: Whether both sides then go through Whisper's English normaliser.
    """

    punctuation: str
    number_language: str | None = None
    uses_whisper: bool = False

    def score(self, rows: Sequence[Row], hypotheses: Mapping[str, str]) -> Score:
        """Scores these rows. `hypotheses` may hold others too."""
        return self.score_texts({row.id: row.text for row in rows}, hypotheses)

    def score_texts(self, references: Mapping[str, str], hypotheses: Mapping[str, str]) -> Score:
        """Scores texts by id. `hypotheses` may hold others too."""
        said = dict(references)
        found = {key: hypotheses[key] for key in references}
        if self.number_language:
            for key, text in said.items():
                reference = plain_words(text)
                found[key] = with_numbers_as_in(
                    reference, plain_words(found[key]), self.number_language
                )
                said[key] = text if _has_alternatives(text) else reference
        if self.uses_whisper:
            return score(said, found, normalize="english")
        return score(said, found, punctuation=self.punctuation)

    @property
    def description(self) -> str:
        """The rule in words, for the log and the report."""
        if self.uses_whisper:
            return (
                "Both sides go through Whisper's English normaliser, so capitals, punctuation and "
                "the way that a number is written do not count."
            )
        if self.punctuation == "auto":
            return "Capitals do not count, and punctuation counts only if the references have it."
        rule = "Capitals and punctuation do not count."
        if not self.number_language:
            return f"{rule} A number in digits differs from the same number in words."
        code = self.number_language.partition("_")[0]
        name = babel.Locale("en").languages.get(code, code)
        return f"{rule} A number in digits matches the {name} words for that number."


def scoring_rule(dataset: Dataset, initial_units: Units | None) -> ScoringRule:
    """Chooses the rule by the initial model's units and the transcripts, never by a result."""
    if not (isinstance(initial_units, Tokens) and _writes_digits_or_marks(initial_units)):
        return ScoringRule("drop" if dataset.description.punctuation == "drop" else "auto")
    sets = [dataset.split(name).rows for name in dataset.description.splits]
    sample = (
        row for rows in sets for row in rows[:: len(rows) // _TRANSCRIPTS_TO_TELL_THE_LANGUAGE + 1]
    )
    words = [word for row in sample for word in plain_words(row.text).split()]
    english_words = list(filter(_ENGLISH_WORD.fullmatch, words))
    if len(english_words) <= _LEAST_SHARE_OF_ENGLISH_WORDS * len(words):
        return ScoringRule("drop", language_of_numbers(set(words)))
    # Whisper's normaliser would take sclite's alternatives for words.
    has_alternatives = any(_has_alternatives(row.text) for rows in sets for row in rows)
    return ScoringRule("drop", "en", uses_whisper=not has_alternatives)


def _writes_digits_or_marks(units: Units) -> bool:
    return bool(re.search(r"[\d.,?]", "".join(units.spellings)))


def _has_alternatives(text: str) -> bool:
    return "{" in text and any(slot[1:] for slot in parse_alternatives(text))
