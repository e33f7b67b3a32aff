import itertools
import re
import shutil
from collections import defaultdict

import numpy as np
import pytest

from tests import reference
from tests.support import require, run, shell
from tfasr import InputError
from tfasr.decoding import greedy_search, prefix_beam_search, score
from tfasr.ops import ctc_loss


@pytest.mark.parametrize("blank", [0, 2])
def test_the_loss_and_all_searches_read_a_a_blank_a_a_as_two_letters(blank):
    log_probs = reference.log_softmax(30 * np.eye(3)[[1, 1, blank, 1, 1]])
    assert greedy_search(log_probs, blank=blank) == [1, 1]
    assert prefix_beam_search(log_probs, beam_size=4, blank=blank) == [1, 1]
    assert ctc_loss(log_probs[None], [5], [[1, 1]], [2], blank=blank) < 1e-6


def test_a_wide_prefix_search_finds_the_likeliest_labels():
    random = np.random.default_rng(0)
    for time in [0, 1, *[5] * 30]:
        log_probs, totals = reference.log_softmax(random.normal(size=(time, 3))), defaultdict(float)
        for path in itertools.product(range(3), repeat=time):
            labels = tuple(k for k, _ in itertools.groupby(path) if k)
            totals[labels] += np.exp(sum(log_probs[t, k] for t, k in enumerate(path)))
        assert tuple(prefix_beam_search(log_probs, beam_size=64)) == max(totals, key=totals.get)


def test_rates_are_over_the_corpus_and_an_empty_reference_counts_its_insertions():
    result = score({"a": "one two café four", "b": ""}, {"a": "ONE  too CAFE\u0301 four", "b": "x"})
    assert (result.wer, result.errors, result.words) == (50, 2, 4)
    assert (result.substitutions, result.insertions, result.deletions) == (1, 1, 0)
    assert result.cer == pytest.approx(100 * 2 / 17)


def test_a_missing_hypothesis_is_all_deletions_and_an_unknown_one_is_refused(caplog):
    assert score({"a": "x y", "b": "z"}, {"b": "z"}).deletions == 2
    assert "deleted: a" in caplog.text
    with pytest.raises(InputError, match="no reference: c"):
        score({"a": "x"}, {"c": "x"})


def test_the_interval_is_kaldis(shared):
    folder = shared / "kaldi/an4_tri/test"
    output = run("score", f"--ref={folder}/text", f"--hyp={folder}/gmm_hyp.txt").stdout
    assert "WER 7.37% [57 / 773, 19 ins, 0 del, 38 sub]" in output
    low, high = map(float, re.search(r"interval (\S+) to (\S+);", output).groups())
    assert (low, high) == pytest.approx((5.45, 9.28), abs=0.3)


def test_the_command_counts_the_same_errors_as_sclite(tmp_path):
    require("sclite" if shutil.which("sclite") else "sctk")
    random = np.random.default_rng(0)
    for name in ("ref", "hyp"):
        texts = [" ".join(random.choice(list("abcdeF"), random.integers(12))) for _ in range(2000)]
        (tmp_path / name).write_text("".join(f"{t} (s-{i})\n" for i, t in enumerate(texts)))
    sclite = "sclite" if shutil.which("sclite") else "sctk sclite"
    report = shell(f"{sclite} -r ref trn -h hyp trn -i rm -o rsum stdout", cwd=tmp_path)
    _, words, _, sub, dele, ins, errors, _ = re.findall(r"\d+", re.search(r"\| Sum .*", report)[0])
    output = run("score", "--ref=ref", "--hyp=hyp", "--errors=", cwd=tmp_path).stdout
    assert f"[{errors} / {words}, {ins} ins, {dele} del, {sub} sub]" in output
