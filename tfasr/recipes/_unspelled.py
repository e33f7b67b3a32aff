"""Scores the initial model without running it on speech in a script that it cannot write."""

import functools
import logging
from dataclasses import replace

from tfasr._storage import PathLike
from tfasr.config import DecodeConfig
from tfasr.recipes._evaluation import Evaluation, Evaluator
from tfasr.recipes._initial_model import main_units
from tfasr.units import Units

_LOG = logging.getLogger(__name__)


def initial_model_on_test(evaluator: Evaluator, initial: PathLike) -> tuple[Evaluation, int]:
    """Returns the model's results, and the number of utterances that it was not run on.

    If the model has none of an utterance's letters or digits, every word of it is an error whatever
    the model writes. Such an utterance is scored as if the model had written nothing.
    """
    units, all_rows = main_units(initial), evaluator.test.rows
    if not (units and units.writes_words):
        return evaluator.on_test(initial), 0
    can_write = functools.cache(functools.partial(_can_write, units))
    rows = [
        row
        for row in all_rows
        if not any(map(str.isalpha, row.text)) or any(map(can_write, filter(str.isalnum, row.text)))
    ]
    if len(rows) == len(all_rows):
        return evaluator.on_test(initial), 0

    num_not_run = len(all_rows) - len(rows)
    _LOG.info("%s is not run on %d utterances, whose script it lacks.", initial, num_not_run)
    config, hypotheses = DecodeConfig(), {row.id: "" for row in all_rows}
    if rows:
        part = replace(evaluator, test=replace(evaluator.test, rows=rows)).on_test(initial)
        config, hypotheses = part.config, hypotheses | part.hypotheses
    return Evaluation(config, hypotheses, evaluator.rule.score(all_rows, hypotheses)), num_not_run


def _can_write(units: Units, character: str) -> bool:
    """A tokenizer turns a character that it lacks into a token that spells nothing."""
    symbols = units.split(character)
    return units.targets(character) is not None and bool(
        "".join(map(units.spelling, symbols)).strip()
    )
