"""Kaldi's tables, and its files of label counts."""
