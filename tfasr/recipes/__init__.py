"""Whole jobs, from a corpus to a report."""

from tfasr.recipes._recipe import run_recipe

__all__ = ["run_recipe"]
