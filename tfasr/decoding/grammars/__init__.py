"""Grammars, and the searches that are held to one."""
