"""Recordings: reading them, their channels, their analysis, and the windows for a network."""
