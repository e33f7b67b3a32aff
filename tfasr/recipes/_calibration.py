"""Fits the confidences of a search on the dev set."""

from collections.abc import Iterator, Sequence

import numpy as np

from tfasr.decoding.confidence import fit
from tfasr.decoding.pieces import Piece
from tfasr.decoding.scoring.word_alignment import align
from tfasr.formats.words import bare, caseless, without_punctuation
from tfasr.inference.searcher import Searcher, SegmentSearch
from tfasr.recipes._network_outputs import Encoded


def calibrate(searcher: Searcher, dev: Encoded) -> list[float] | None:
    """Returns the weights under which the confidences of dev's words are likeliest."""
    features, is_right = [], []
    for row, pieces in dev:
        found = [search.evidence() for search in _searches(searcher, pieces)]
        words = [word for own_words, _ in found for word in own_words]
        evidence = [own for _, own_evidence in found for own in own_evidence]
        verdicts = right_words(row.text, words, spaced=bool(searcher.space))
        for word, own, right in zip(words, evidence, verdicts, strict=True):
            # A number in digits may be right although the reference spells it out.
            if right or not any(map(str.isdigit, word)):
                features.append(own)
                is_right.append(right)
    return fit(np.array(features), np.array(is_right), searcher.weights) if is_right else None


def right_words(reference: str, words: Sequence[str], *, spaced: bool) -> list[bool]:
    """Whether each recognised word is right, whatever its capitals and punctuation."""
    said = without_punctuation(reference).split()
    slots = [((caseless(word),),) for word in (said if spaced else "".join(said))]
    pairs = align(slots, [caseless(bare(word)) or word for word in words])
    return [wanted == found for wanted, found in pairs if found]


def _searches(searcher: Searcher, pieces: Sequence[Piece]) -> Iterator[SegmentSearch]:
    """Yields the finished searches of one utterance."""
    search = None
    for piece in pieces:
        if search is None or piece.history is not None:
            yield from [search] if search else []
            search = searcher.begin(with_words=True, nbest=1, first=piece)
        search.advance(piece.outputs[searcher.head])
    yield from [search] if search else []
