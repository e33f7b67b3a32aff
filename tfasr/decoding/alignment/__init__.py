"""Aligns a transcript with a model's scores for a recording, and reports where they differ."""

from tfasr.decoding.alignment._frame_alignment import align_transcript
from tfasr.decoding.alignment._times import timed_alignment
from tfasr.decoding.alignment._written_words import written_words

__all__ = ["align_transcript", "timed_alignment", "written_words"]
