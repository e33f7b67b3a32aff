"""Automata, and building them from transcripts. Nothing here imports TensorFlow."""

from tfasr.automata._automata import Automata, concatenate
from tfasr.automata._denominator import denominator_automaton
from tfasr.automata._topology import Topology, transcript_automata

__all__ = ["Automata", "Topology", "concatenate", "denominator_automaton", "transcript_automata"]
