"""Turns the best path of a CTC or HMM head, a class for each frame, into a `Hypothesis`."""

from collections.abc import Sequence

import numpy as np

from tfasr.decoding.frames.forcing import Path
from tfasr.decoding.frames.search import token_spans
from tfasr.decoding.hypothesis import Hypothesis
from tfasr.decoding.hypothesis_words import SpelledWord, spelled_words
from tfasr.formats.words import without_markers
from tfasr.units import Tokens, Units


def hypothesis_of(
    classes: np.ndarray, log_probs: np.ndarray, symbols: np.ndarray | None = None
) -> Hypothesis:
    """Makes a token of each run of one class, other than the blank or silence.

    In an HMM, a token is a state. A token's score is the sum of its frames' log probabilities.

    Args:
        classes: `[time]`, the class of each frame on the path.
        log_probs: `[time, classes]`, the head's outputs.
        symbols: `[time]` numbers that change where a new symbol begins. They separate two equal
            phones in an HMM with one state for each phone.
    """
    starts, ends = token_spans(classes, symbols=symbols)
    frames = list(zip(starts.tolist(), ends.tolist(), strict=True))
    on_path = log_probs[np.arange(len(classes)), classes].tolist()
    scores = [sum(on_path[start:end]) for start, end in frames]
    return Hypothesis(classes[starts].tolist(), frames, scores)


def forced_words(words: Sequence[str], path: Path, hypothesis: Hypothesis) -> list[SpelledWord]:
    """Gives each word its tokens. `path` was forced through the words, and gave `hypothesis`."""
    positions: list[list[int]] = [[] for _ in words]
    for position, (start, _) in enumerate(hypothesis.frames):
        if path.words[start] >= 0:
            positions[path.words[start]].append(position)
    return [SpelledWord(word, own, own) for word, own in zip(words, positions, strict=True)]


def words_of_tokens(tokens: Sequence[int], units: Units) -> list[SpelledWord]:
    """The words that the tokens spell, without markers such as `<unk>`."""
    if isinstance(units, Tokens):
        words = spelled_words(tokens, units.spellings)
    else:
        words = _words_with_all_tokens(tokens, units)
    return [word for word in words if without_markers(word.text)]


def frames_of(word: SpelledWord, hypothesis: Hypothesis) -> np.ndarray:
    """The frames of the word's spoken tokens, without the blanks between them."""
    spans = (hypothesis.frames[position] for position in word.spoken)
    return np.array([frame for start, end in spans for frame in range(start, end)])


def classes_of_frames(hypothesis: Hypothesis, num_frames: int) -> np.ndarray:
    """Returns `[num_frames]` classes: the path that the hypothesis was made from."""
    classes = np.zeros(num_frames, int)
    for token, (start, end) in zip(hypothesis.tokens, hypothesis.frames, strict=True):
        classes[start:end] = token
    return classes


def _words_with_all_tokens(tokens: Sequence[int], units: Units) -> list[SpelledWord]:
    """Groups tokens into words, and counts every token except a space towards its word's time.

    So a phone keeps its later HMM states, which spell nothing. In a language without spaces, each
    symbol is a word.
    """
    texts: list[str] = []
    positions: list[list[int]] = []
    is_inside_word = False
    for position, token in enumerate(tokens):
        text = units.spellings[token]
        if text.strip():
            if not is_inside_word or text.startswith(" ") or not units.spaced:
                texts.append("")
                positions.append([])
            texts[-1] += text.strip()
        if text:
            is_inside_word = not text.endswith(" ")
        if positions and text != " ":
            positions[-1].append(position)
    return [SpelledWord(text, own, own) for text, own in zip(texts, positions, strict=True)]
