"""How many changes to a transcript the aligner marks, and how many other words.

Usage: python -m benchmarks.mismatches MODEL SET_FOLDER CACHE_FOLDER

The speakers of a LibriSpeech set are dealt into two halves. The aligner's costs were chosen on the
first half of dev-clean. Each half gives 100 utterances of 6 to 12 words, and each of those is
aligned with one word replaced, with one added, with one removed, with one letter replaced, as it
is, and with the text of another. New words are drawn from the running text, so many are short. The
model's scores are kept in CACHE_FOLDER.
"""

import random
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.harness import header, row, use_threads
from tfasr.decoding.alignment import align_transcript, written_words

UTTERANCES = 100
FEWEST_WORDS = 6
MOST_WORDS = 12
CHANGES = ("replaced", "added", "removed", "one letter", "none", "another text")
NEW_WORD = ("replaced", "added", "one letter")


def changed(words: list[str], change: str, pool: list[list[str]], draw: random.Random):
    """The new words, and the position of the change."""
    at = draw.randrange(len(words) + (change == "added"))
    new = draw.choice([word for text in pool for word in text if [word] != words[at : at + 1]])
    old = words[min(at, len(words) - 1)]
    letter = draw.randrange(len(old))
    other_letter = draw.choice([c for c in new + "AE" if c.isalpha() and c != old[letter]])
    misspelled = old[:letter] + other_letter + old[letter + 1 :]
    texts = {
        "replaced": [*words[:at], new, *words[at + 1 :]],
        "added": [*words[:at], new, *words[at:]],
        "removed": [*words[:at], *words[at + 1 :]],
        "one letter": [*words[:at], misspelled, *words[at + 1 :]],
        "none": words,
        "another text": draw.choice([text for text in pool if text != words]),
    }
    return texts[change], at


def marks(mismatches: list, change: str, at: int) -> tuple[bool, int]:
    """Whether the change is marked, and the other marks. One for added speech counts as a word."""
    is_marked, others = False, 0
    for mismatch in mismatches:
        words = mismatch.words
        if change in NEW_WORD and at in words:
            is_marked, others = True, others + len(words) - 1
        elif change == "removed" and mismatch.kind != "skipped" and words.start <= at <= words.stop:
            is_marked, others = True, others + len(words)
        elif change == "another text":
            others += len(words)
        else:
            others += max(len(words), 1)
    return is_marked, others


def measured(utterances: list, units, frame_seconds: float, change: str) -> tuple[float, float]:
    """The percentages of changes and of other words that are marked."""
    pool, draw, counts = [words for words, _ in utterances], random.Random(change), Counter()
    for words, scores in utterances:
        text, at = changed(words, change, pool, draw)
        written = written_words(" ".join(text), units)
        found = align_transcript([scores], written, units, frame_seconds)
        is_marked, others = marks(found.mismatches, change, at)
        other_words = len(text) - (change in NEW_WORD)
        counts.update(changes=is_marked, others=others, words=other_words)
    return 100 * counts["changes"] / len(utterances), 100 * counts["others"] / counts["words"]


def halves(folder: Path) -> list[list[tuple[Path, list[str]]]]:
    """The audio files and words of each half of the speakers."""
    speakers = sorted(path.name for path in folder.iterdir() if path.is_dir())
    short = [[], []]
    for listing in sorted(folder.glob("*/*/*.trans.txt")):
        for key, *words in map(str.split, listing.read_text().splitlines()):
            if FEWEST_WORDS <= len(words) <= MOST_WORDS:
                half = speakers.index(key.split("-")[0]) % 2
                short[half].append((next(listing.parent.glob(f"{key}.*")), words))
    return [random.Random(0).sample(half, UTTERANCES) for half in short]


def main(model_dir: str, folder: Path, cache: Path) -> None:
    use_threads(with_torch=False)
    from tfasr.inference.frame_searcher import graph_scores
    from tfasr.inference.loading import load_network

    network = load_network(model_dir)
    model, head = network.model, network.model.main_head

    def scores(audio: Path) -> np.ndarray:
        kept = cache / f"{audio.stem}.npy"
        if not kept.exists():
            np.save(kept, graph_scores(model.heads[head], network.run(audio)[head], 0.0))
        return np.load(kept)

    cache.mkdir(parents=True, exist_ok=True)
    header("Speakers", "Change", "Changes marked, %", "Other words marked, %")
    for name, half in zip(("First half", "Second half"), halves(folder), strict=True):
        utterances = [(words, scores(audio)) for audio, words in half]
        for change in CHANGES:
            found, others = measured(
                utterances, model.heads[head].units, model.frame_seconds, change
            )
            row(name, change, found if change in CHANGES[:4] else "", others)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
