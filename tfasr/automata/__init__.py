"""Automata, and building them from transcripts. Nothing here imports TensorFlow."""

from tfasr.automata.automata import Automata, concatenate
from tfasr.automata.denominator import denominator_automaton
from tfasr.automata.topology import Topology, transcript_automata

__all__ = ["Automata", "Topology", "concatenate", "denominator_automaton", "transcript_automata"]
