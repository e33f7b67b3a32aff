"""What each of Parakeet's rules is worth: the scenarios that it serves, with the rule taken out.

Usage: python -m benchmarks.real_life.rules MODEL DATA

It runs on the dev part. The network runs once on each signal, whichever rules ask for it.
"""

import dataclasses
import functools
import math
import sys
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.harness import header, row
from benchmarks.real_life import scenarios
from benchmarks.real_life.material import Material
from tfasr.families.parakeet import repairs
from tfasr.families.parakeet.window_runs import WindowRuns
from tfasr.inference import Recognizer

recognizer = Recognizer(sys.argv[1], threads=1)
network, material = recognizer._network, Material(Path(sys.argv[2]), "dev")
encode = network.engine.encode


@functools.cache
def encoded(content: bytes) -> dict[str, np.ndarray]:
    return encode([np.frombuffer(content, np.float32)], np.zeros(0, np.float32))[0]


def plan_with(**changes: float) -> object:
    plan = dataclasses.replace(network.rules.plan, **changes)
    return mock.patch.object(network, "rules", dataclasses.replace(network.rules, plan=plan))


def method_as(owner: type, name: str, function: object) -> object:
    return mock.patch.object(owner, name, function)


network.engine.encode = lambda signals, mean: [encoded(signal.tobytes()) for signal in signals]
LONG_FILES = scenarios.dictation, scenarios.calls
WITHOUT = {
    "Short pauses": (plan_with(pause_seconds=math.inf), LONG_FILES),
    # A cut needs one frame of context.
    "Context at a cut": (plan_with(context_share=0.004), (*LONG_FILES, scenarios.lectures)),
    "Second runs of gaps": (mock.patch.object(repairs, "_MOST_ROUNDS", 0), LONG_FILES),
    "Second runs of unsure sentences": (
        method_as(repairs._Repairs, "_better_sentence", lambda *_: None),
        (*LONG_FILES, scenarios.changes_of_language),
    ),
    "Dropping words in noise": (
        method_as(repairs._Repairs, "_is_noise", lambda *_: False),
        (scenarios.noise,),
    ),
    "Dropping a word after the sound": (
        method_as(WindowRuns, "_without_word_after_sound", lambda _, piece, span: piece),
        (scenarios.pins, scenarios.calls),
    ),
    "The primer": (
        mock.patch.object(repairs, "_MOST_VOWEL_SECONDS_TO_PRIME", -1),
        (scenarios.digits, scenarios.pins),
    ),
}


@functools.cache
def usual_figures(scenario: object) -> dict[str, float]:
    return figures_of(scenario)


def figures_of(scenario: object) -> dict[str, float]:
    return scenario(material, lambda s, **options: recognizer.recognize(s.astype("f"), **options))


header("Rule", "Scenario", "Figure", "With", "Without")
for rule, (patch, served) in WITHOUT.items():
    for scenario in served:
        usual = usual_figures(scenario)
        with patch:
            changed = figures_of(scenario)
        for name in (name for name in usual if usual[name] != changed[name]):
            row(rule, scenario.__name__, name, float(usual[name]), float(changed[name]))
