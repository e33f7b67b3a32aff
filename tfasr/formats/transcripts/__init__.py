"""Transcripts, results and alignments, as text, JSON, CTM, subtitles and TextGrids."""
