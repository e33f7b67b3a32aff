"""The one tuner counts errors as the recipe's rule of scoring does."""

from types import SimpleNamespace

import numpy as np
import pytest

from tfasr.recipes._scoring_rule import ScoringRule
from tfasr.recipes._tuning import DevTuner


def errors_of(rule, references, texts):
    """`texts` has each utterance's text under each setting, and stands in for its pieces."""
    rows = [SimpleNamespace(id=f"u{n}", text=text) for n, text in enumerate(references)]
    tuner = DevTuner(None, {}, list(zip(rows, texts, strict=True)), rule)
    return tuner.errors_of_each(lambda own_texts: own_texts).tolist()


@pytest.mark.parametrize(
    ("rule", "reference", "texts", "errors"),
    [
        (ScoringRule("auto"), "go { um / @ } on", ["GO on", "go um on", "go uh on"], [0, 0, 1]),
        (ScoringRule("auto"), "Yes, go on.", ["yes, go on.", "yes go on"], [0, 2]),
        (ScoringRule("drop"), "Yes, go on.", ["yes, go on.", "yes go on"], [0, 0]),
        (ScoringRule("drop", "en"), "twenty one cats", ["21 cats", "22 dogs"], [0, 3]),
        (ScoringRule("auto"), "その荷物を持ちます", ["その 荷物を持ちます", "あの荷物を"], [0, 5]),
    ],
)
def test_errors_follow_the_rule(rule, reference, texts, errors):
    assert errors_of(rule, [reference], [texts]) == errors


def test_each_setting_has_the_errors_of_its_own_score():
    random, rule = np.random.default_rng(0), ScoringRule("auto")

    def sentence():
        return " ".join(random.choice(["a", "b", "c"], random.integers(1, 4)))

    references = [sentence() for _ in range(30)]
    texts = [[sentence() for _ in range(4)] for _ in references]
    said = {str(number): text for number, text in enumerate(references)}
    wanted = [
        rule.score_texts(said, dict(zip(said, column, strict=True))).errors
        for column in zip(*texts, strict=True)
    ]
    assert errors_of(rule, references, texts) == wanted
