"""Aligning transcripts with the scores along a transducer's greedy path."""

import numpy as np
import pytest

from tests.support.random_transducer import Pieces, RandomTransducer, ScriptedTransducer
from tfasr.decoding import greedy_search
from tfasr.decoding.alignment import align_transcript, written_words
from tfasr.decoding.transducer.frame_scores import SUBFRAMES, frame_scores

UNITS = Pieces(
    [" Mc", " mc", "Coy", "coy", " is", " well", "known", " known", " ha", "ha", *",.-", " not"]
)
MODEL = ScriptedTransducer(UNITS)
SPEECH = MODEL.frames(
    "", " Mc", "Coy", ",", "", " is", "", " well", "-", "known", ".", " ha", "ha", "ha", ""
)


def aligned(text):
    scores = frame_scores(MODEL, SPEECH, UNITS)
    return align_transcript([scores], written_words(text, UNITS), UNITS, 0.04)


def test_the_scores_spell_the_words_without_punctuation():
    scores = frame_scores(MODEL, SPEECH, UNITS)
    assert scores.shape == (SUBFRAMES * len(SPEECH), UNITS.num_classes)
    assert np.exp(scores).sum(axis=1) == pytest.approx(1)
    text = "".join(UNITS.spellings[k] for k in greedy_search(scores))
    assert text == " mccoy is well known hahaha"


@pytest.mark.parametrize("text", ["MCCOY IS WELL KNOWN HAHAHA", "McCoy, is well known. Hahaha!"])
def test_a_right_transcript_aligns_however_it_is_written(text):
    result = aligned(text)
    assert not result.mismatches and min(word.confidence for word in result.words) > 0.9
    assert result.words[0].frames == range(SUBFRAMES, 3 * SUBFRAMES)
    assert result.words[1].frames == range(5 * SUBFRAMES, 6 * SUBFRAMES)


def test_a_wrong_word_is_marked():
    (mismatch,) = aligned("mccoy not well known hahaha").mismatches
    assert (mismatch.kind, mismatch.words, mismatch.heard) == ("misread", range(1, 2), "is")


def test_more_tokens_than_subframes_in_the_last_frame_all_fit():
    frames = MODEL.frames("", "", "", " ha")
    frames[-1, -3] = 20  # The duration is 0, so the token comes three times.
    assert greedy_search(frame_scores(MODEL, frames, UNITS)) == [UNITS.spellings.index(" ha")] * 3


@pytest.mark.parametrize("count", [0, 1, 20])
def test_any_model_gives_probabilities(count):
    model = RandomTransducer(0, UNITS.num_classes, max_symbols_per_frame=5)
    scores = frame_scores(model, model.frames(count), UNITS)
    assert np.exp(scores).sum(axis=1) == pytest.approx(np.ones(SUBFRAMES * count), abs=1e-4)
