"""Merges what was recognised on each channel of a recording into one transcript."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Mapping

from tfasr.formats.transcripts.results import Alternative, Transcript, Word, main_language

_PAUSE_SECONDS = 0.7
_TURN_SECONDS = 0.3  # A pause of this length ends a phrase if another speaker begins in it.

_Phrases = dict[int, list[str]]  # The words of some phrases, by each phrase's place in the text.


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
    places: dict[int, list[int | None]] = {
        channel: [None] * len(result.words) for channel, result in results.items()
    }
    best: _Phrases = defaultdict(list)
    for (_, channel, index, word), place in zip(spoken, _places(words, channels), strict=True):
        places[channel][index] = place
        best[place].append(word.word)

    def text(phrases: _Phrases) -> str:
        return space.join(word for place in sorted(phrases) for word in phrases[place])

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
            last_place = len(best) + channel
            phrases |= _rephrased(results[channel], places[channel], other_text, space, last_place)
        scores.setdefault(text(phrases), round(score, 3))
    alternatives = [Alternative(*pair) for pair in scores.items()]
    return Transcript(text(best), words, alternatives, channels, main_language(results.values()))


def _places(words: list[Word], channels: list[int]) -> list[int]:
    """Numbers each word's phrase. Phrases are numbered in the order in which they begin."""
    places = []
    count = 0
    latest_start = 0.0
    open_phrases: dict[int, tuple[int, float]] = {}  # By channel: the place, and the end so far.
    for word, channel in zip(words, channels, strict=True):
        place, end = open_phrases.get(channel, (None, 0.0))
        was_answered = place != count - 1 and end <= latest_start
        least_pause = _TURN_SECONDS if was_answered else _PAUSE_SECONDS
        if place is None or word.start - end >= least_pause:
            place = count
            count += 1
            latest_start = word.start
        open_phrases[channel] = (place, word.end)
        places.append(place)
    return places


def _rephrased(
    result: Transcript, places: list[int | None], text: str, space: str, last_place: int
) -> _Phrases:
    """Shares out an alternative, which has no times, among the phrases of its channel's result."""

    def tokens(text: str) -> list[str]:
        return text.split() if space else list(text)

    own = [token for word in result.words for token in tokens(word.word)]
    owners = [p for word, p in zip(result.words, places, strict=True) for _ in tokens(word.word)]
    other = tokens(text)
    if not own:
        return {last_place: other}
    phrases: _Phrases = {place: [] for place in places if place is not None}
    for _, start, end, other_start, other_end in difflib.SequenceMatcher(
        None, own, other
    ).get_opcodes():
        for step, token in enumerate(other[other_start:other_end]):
            place = owners[max(0, min(start + step, end - 1))]
            if place is not None:
                phrases[place].append(token)
    return phrases
