"""Finds frames that are typical of speech, and rare in music, machines and other noise.

The pitch of a voice glides within a syllable, while a note holds its pitch and noise has none. A
whisper has no pitch either, but its syllables stand out far more than the bursts of most noise.
"""

import numpy as np

from tfasr.audio.analysis import FRAMES_PER_SECOND, HOPS_PER_FRAME, Analysis, with_neighbours

_BIN_HERTZ = FRAMES_PER_SECOND / HOPS_PER_FRAME
_ENVELOPE_HERTZ = 250  # The spectral envelope is the mean over a band of this width.
# Harmonics are compared at these frequencies. A change of pitch moves all by the same steps.
_LOG_SPACED_HERTZ = np.geomspace(200, 2200, 480)
_MOST_GLIDE_STEPS = 24  # This is 12% in the 40 ms between two frames that are compared.
SAME_HARMONICS = 0.6  # The correlation from which two frames count as the same sound.
_LEAST_GLIDE_GAIN = 0.1  # A glide correlates so much better than a steady pitch would.
_VOWEL_HERTZ = 1000  # Most of a vowel's power lies below this.
_FUNDAMENTAL_HERTZ = 350  # A speaking voice has some power below this, and a baby's cry has none.
_SYLLABLE_FRAMES = 12  # A syllable stands above the least level within so many frames on each side.
_VOICED_SYLLABLE_DB = 6
_WHISPERED_SYLLABLE_DB = 15


def fine_structure(powers: np.ndarray) -> np.ndarray:
    """Removes the envelope from `[..., bins]` spectra. The product of two is their correlation."""
    compressed = np.sqrt(np.sqrt(powers, dtype=np.float32))
    hertz = _BIN_HERTZ * np.arange(powers.shape[-1])
    is_near = np.abs(hertz[:, None] - hertz) <= _ENVELOPE_HERTZ / 2
    envelope = compressed @ (is_near / is_near.sum(axis=0)).astype(np.float32)
    return _normalized(compressed - envelope)


def speech_cues(analysis: Analysis, structure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns two `[time]`: which frames glide as a voice does, and which may be whispered.

    About a sixth of the frames of clean speech glide. The second cue is weaker, as a bark or a
    drum can give it too.

    Args:
        analysis: Of one channel.
        structure: `[time, bins]`, the `fine_structure` of its spectra.
    """
    hertz = _BIN_HERTZ * np.arange(analysis.powers.shape[1])
    totals = analysis.powers.sum(axis=1)
    vowel_db = 10 * np.log10(analysis.powers[:, hertz < _VOWEL_HERTZ].sum(axis=1))
    has_fundamental = analysis.powers[:, hertz < _FUNDAMENTAL_HERTZ].sum(axis=1) > totals / 100
    may_be_voiced = has_fundamental & (_prominence_db(vowel_db) > _VOICED_SYLLABLE_DB)
    may_be_whispered = _prominence_db(analysis.levels_db) > _WHISPERED_SYLLABLE_DB

    frames = np.flatnonzero(analysis.is_sound & (may_be_voiced | may_be_whispered))
    steady, best = _correlations_across(structure, frames)
    glides, is_breathy = np.zeros((2, len(analysis)), bool)
    glides[frames] = (best > SAME_HARMONICS) & (best > steady + _LEAST_GLIDE_GAIN)
    is_breathy[frames] = best < SAME_HARMONICS
    # A click fills three frames, so a whispered syllable must fill more.
    is_whispered = with_neighbours(is_breathy & may_be_whispered, HOPS_PER_FRAME, 0).all(axis=1)
    return glides & may_be_voiced, np.asarray(is_whispered)


def _prominence_db(levels_db: np.ndarray) -> np.ndarray:
    before = with_neighbours(levels_db, _SYLLABLE_FRAMES, 0).min(axis=1)
    after = with_neighbours(levels_db, 0, _SYLLABLE_FRAMES).min(axis=1)
    return np.asarray(levels_db - np.maximum(before, after))


def _correlations_across(
    structure: np.ndarray, frames: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Correlates the two neighbours of each frame: as they are, and at the best change of pitch."""
    before = _on_log_axis(structure[np.maximum(frames - 1, 0)])
    after = _on_log_axis(structure[np.minimum(frames + 1, len(structure) - 1)])
    padded = np.pad(after, [(0, 0), (_MOST_GLIDE_STEPS, _MOST_GLIDE_STEPS)])
    shifted = np.lib.stride_tricks.sliding_window_view(padded, before.shape[1], axis=1)
    correlations = np.einsum("tf,tsf->ts", before, shifted)  # [frames, shifts]
    return correlations[:, _MOST_GLIDE_STEPS], correlations.max(axis=1)


def _on_log_axis(structure: np.ndarray) -> np.ndarray:
    positions = np.minimum(_LOG_SPACED_HERTZ / _BIN_HERTZ, structure.shape[1] - 2)
    below, fractions = positions.astype(int), (positions % 1).astype(np.float32)
    return _normalized(structure[:, below] * (1 - fractions) + structure[:, below + 1] * fractions)


def _normalized(vectors: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(norms, np.finfo(np.float32).tiny))
