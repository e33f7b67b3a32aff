"""Finds words that match only by chance, as "the" does in a wholly other sentence."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from tfasr.decoding.alignment._matching import Match
from tfasr.decoding.alignment._written_words import WrittenWord

# A run that fits well is trusted if it has at least this many words and symbols.
_SURE_RUN_WORDS = 3
_SURE_RUN_SYMBOLS = 12
_MOST_WORDS_IN_A_SLIP = 3  # As in "X the Y", where a reader gets two words wrong.
# One word may fit poorly, but not every word of a run. In natural logs.
_MOST_LOSS_PER_RUN = 6.0
_MOST_LOSS_PER_WORD = 4.0


def chance_matches(
    words: Sequence[WrittenWord], frames: Mapping[int, np.ndarray], path: Match
) -> list[int]:
    """The positions of words that fit poorly as a run, or lie in a passage that mostly differs.

    Args:
        words: The transcript.
        frames: The frames of each word on the path, by its position, in order.
        path: The path through the whole recording.
    """
    found, sure_runs = set(), []
    for run in _runs(frames, path):
        loss = path.losses[frames[run[0]][0] : frames[run[-1]][-1] + 1].sum()
        if loss > _MOST_LOSS_PER_RUN + _MOST_LOSS_PER_WORD * len(run):
            found.update(run)
        elif len(run) >= _SURE_RUN_WORDS and _symbols(words, run) >= _SURE_RUN_SYMBOLS:
            sure_runs.append(run)

    for before, after in itertools.pairwise([[-1], *sure_runs, [len(words)]]):
        passage = range(before[-1] + 1, after[0])
        if sure_runs and len(passage) <= _MOST_WORDS_IN_A_SLIP:
            continue
        matched = [n for n in passage if n in frames and n not in found]
        missing = [n for n in passage if n in found or not (n in frames or words[n].is_wildcard)]
        start = frames[before[-1]][-1] if before[-1] in frames else 0
        end = frames[after[0]][0] if after[0] in frames else len(path.words)
        other_frames = path.is_other_speech[start:end].sum()
        other_frames += sum(len(frames[n]) for n in missing if n in frames)
        # A reader who stops early leaves much text unmatched too, but no speech.
        speech_differs = other_frames > sum(len(frames[n]) for n in matched)
        if speech_differs and _symbols(words, missing) > _symbols(words, matched):
            found.update(matched)
    return sorted(found)


def _runs(frames: Mapping[int, np.ndarray], path: Match) -> list[list[int]]:
    """Consecutive words with no other speech between them."""
    runs: list[list[int]] = []
    for position, own in frames.items():
        previous = frames.get(position - 1)
        if previous is None or path.is_other_speech[previous[-1] : own[0]].any():
            runs.append([])
        runs[-1].append(position)
    return runs


def _symbols(words: Sequence[WrittenWord], positions: list[int]) -> int:
    """Counts the symbols of some words, or the letters of those that the model cannot spell."""
    chosen = (words[position] for position in positions)
    return sum(min(map(len, word.variants), default=len(word.text)) for word in chosen)
