"""Recordings as people really make them: dictation, calls, meetings, digits and other languages."""
