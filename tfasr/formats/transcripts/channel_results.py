"""Merges what was recognised on each channel of a recording into one transcript."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Mapping

from tfasr.formats.transcripts.results import Alternative, Transcript, Word, main_language
from tfasr.formats.transcripts.turns import phrase_numbers

_Phrases = dict[int, list[str]]  # The words of some phrases, by the number of the phrase.


def merged(
    results: Mapping[int, Transcript],
    space: str,
    nbest: int,
    is_crosstalk: Callable[[int, Word], bool],
) -> Transcript:
    """The words in order of time, and the text phrase by phrase, so that an overlap stays readable.

    Args:
        results: By channel.
        is_crosstalk: Whether a word on a channel was really said on another. It is then left out.
    """
    spoken = sorted(
        (word.start, channel, index, word)
        for channel, result in results.items()
        for index, word in enumerate(result.words)
        if not is_crosstalk(channel, word)
    )
    words = [word for _, _, _, word in spoken]
    channels = [channel for _, channel, _, _ in spoken]
    phrase_of_word: dict[int, list[int | None]] = {
        channel: [None] * len(result.words) for channel, result in results.items()
    }
    best: _Phrases = defaultdict(list)
    numbers = phrase_numbers([(word.start, word.end) for word in words], channels)
    for (_, channel, index, word), number in zip(spoken, numbers, strict=True):
        phrase_of_word[channel][index] = number
        best[number].append(word.word)

    def text(phrases: _Phrases) -> str:
        return space.join(word for number in sorted(phrases) for word in phrases[number])

    # Each choice is a score, and for some channels the text that replaces their best one.
    choices: list[tuple[float, dict[int, str]]] = [(0.0, {})]
    for channel, result in results.items():
        others = [
            (score + other.score, {**texts, channel: other.text})
            for score, texts in choices
            for other in result.alternatives[1:]
        ]
        ranked = sorted(choices[1:] + others, key=lambda choice: -choice[0])
        choices = [choices[0], *ranked[: nbest - 1]]
    scores: dict[str, float] = {}
    for score, texts in choices if nbest > 1 else ():
        phrases = dict(best)
        for channel, other_text in texts.items():
            spare_number = len(best) + channel
            phrases |= _rephrased(
                results[channel], phrase_of_word[channel], other_text, space, spare_number
            )
        scores.setdefault(text(phrases), round(score, 3))
    alternatives = [Alternative(*pair) for pair in scores.items()]
    return Transcript(text(best), words, alternatives, channels, main_language(results.values()))


def _rephrased(
    result: Transcript, numbers: list[int | None], text: str, space: str, spare_number: int
) -> _Phrases:
    """Shares out an alternative, which has no times, among the phrases of its channel's result."""

    def tokens(text: str) -> list[str]:
        return text.split() if space else list(text)

    own = [token for word in result.words for token in tokens(word.word)]
    owners = [n for word, n in zip(result.words, numbers, strict=True) for _ in tokens(word.word)]
    other = tokens(text)
    if not own:
        return {spare_number: other}
    phrases: _Phrases = {number: [] for number in numbers if number is not None}
    for _, start, end, other_start, other_end in difflib.SequenceMatcher(
        None, own, other
    ).get_opcodes():
        for step, token in enumerate(other[other_start:other_end]):
            number = owners[max(0, min(start + step, end - 1))]
            if number is not None:
                phrases[number].append(token)
    return phrases
