"""The command line and the table that the benchmarks of scenarios share."""

import argparse
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from benchmarks.harness import header, row
from benchmarks.real_life.material import Material


def parsed_arguments(usage: str) -> argparse.Namespace:
    """Reads MODEL DATA dev|test [--peer] [SCENARIO...]."""
    parser = argparse.ArgumentParser(usage=usage)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=("dev", "test"))
    parser.add_argument("scenarios", nargs="*")
    parser.add_argument("--peer", action="store_true")
    return parser.parse_intermixed_args()


def print_figures(
    arguments: argparse.Namespace, scenarios: Mapping[str, Callable], system: Callable
) -> None:
    """Runs the scenarios that the arguments name, or else all, and prints their figures."""
    if unknown := set(arguments.scenarios) - set(scenarios):
        sys.exit(f"There is no scenario {unknown.pop()}. Choose from {', '.join(scenarios)}.")
    header("Scenario", "Figure", "Value")
    for name in arguments.scenarios or scenarios:
        start = time.process_time()
        figures = scenarios[name](Material(arguments.data, arguments.part), system)
        for figure, value in {**figures, "CPU seconds": time.process_time() - start}.items():
            row(name, figure, float(value))
