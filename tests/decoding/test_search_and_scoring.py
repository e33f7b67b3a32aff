import itertools
import re
import shutil
from collections import defaultdict

import numpy as np
import pytest

from tests.support import reference
from tests.support.commands import require, run, shell
from tfasr import InputError
from tfasr.decoding import greedy_search, prefix_beam_search, score
from tfasr.decoding.scoring import summary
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
    assert "WER 7.24% [56 / 773, 18 ins, 0 del, 38 sub]" in output  # Kaldi also counts one <UNK>.
    low, high = map(float, re.search(r"interval (\S+) to (\S+);", output).groups())
    assert (low, high) == pytest.approx((5.45, 9.28), abs=0.3)


def sclite_counts(folder):
    require("sclite" if shutil.which("sclite") else "sctk")
    sclite = "sclite" if shutil.which("sclite") else "sctk sclite"
    report = shell(f"{sclite} -r ref trn -h hyp trn -i rm -o rsum stdout", cwd=folder)
    _, words, _, sub, dele, ins, errors, _ = re.findall(r"\d+", re.search(r"\| Sum .*", report)[0])
    return f"[{errors} / {words}, {ins} ins, {dele} del, {sub} sub]"


def our_counts(folder):
    return re.search(
        r"\[.*\]", run("score", "--ref=ref", "--hyp=hyp", "--errors=", cwd=folder).stdout
    )[0]


@pytest.mark.parametrize(("count", "longest"), [(2000, 12), (10, 900)])
@pytest.mark.parametrize("alternatives", [(), ("{ a / b c }", "{d/e}", "{ c / { a / b } e }")])
def test_the_command_counts_the_same_errors_as_sclite(tmp_path, count, longest, alternatives):
    random = np.random.default_rng(0)
    for name, words in (("ref", [*"abcdeF", *alternatives]), ("hyp", list("abcdeF"))):
        texts = [" ".join(random.choice(words, random.integers(longest))) for _ in range(count)]
        (tmp_path / name).write_text("".join(f"{t} (s-{i})\n" for i, t in enumerate(texts)))
    assert our_counts(tmp_path) == sclite_counts(tmp_path)


@pytest.mark.parametrize(
    ("ref", "hyp"),
    [
        (";; a comment\none two (s-1)\nthree (s-2)", "one two (s-1)\nfour (s-2)"),
        ("i { um / uh / @ } go (s-1)\n{ @ / a b } (s-2)", "i go (s-1)\na (s-2)"),
        ("one two(S-1)", "one too(s-1)"),
        ("one two (s-1)", "one { too / two } (s-1)"),
    ],
)
def test_sclites_files_get_sclites_counts(tmp_path, ref, hyp):
    (tmp_path / "ref").write_text(ref + "\n")
    (tmp_path / "hyp").write_text(hyp + "\n")
    assert our_counts(tmp_path) == sclite_counts(tmp_path)


def test_one_odd_line_does_not_switch_the_form_of_a_file(tmp_path):
    (tmp_path / "ref").write_text("one (s-1)\ntwo\nthree (s-3)\n")
    assert (
        "ref:2: other lines end in"
        in run("score", "--ref=ref", "--hyp=ref", cwd=tmp_path, status=1).stderr
    )
    (tmp_path / "ref").write_text("a one (laughs)\nb two\nc three\n")
    assert "/ 4," in run("score", "--ref=ref", "--hyp=ref", cwd=tmp_path).stdout


def test_one_utterance_has_no_interval():
    result = score({"a": "x y"}, {"a": "x z"})
    assert np.isnan(result.interval).all() and "interval" not in summary(result)


def test_a_long_utterance_with_few_errors_is_aligned_exactly():
    reference = [f"w{n % 977}" for n in range(5000)]
    hypothesis = [*reference[:700], *reference[1000:4000], *["x"] * 400, *reference[4000:-1], "y"]
    result = score({"a": " ".join(reference)}, {"a": " ".join(hypothesis)})
    assert (result.deletions, result.insertions, result.substitutions) == (300, 400, 1)


def test_punctuation_counts_only_if_the_references_have_it():
    recognized = {"a": 'Well, "it\'s late."'}
    assert score({"a": "WELL IT'S LATE"}, recognized).errors == 0
    assert score({"a": "{ well / so } it's late"}, recognized).errors == 0
    assert score({"a": "well it's late"}, recognized, punctuation="keep").errors == 3
    assert score({"a": "Well, it's late!"}, recognized).errors == 2
    assert score({"a": "well it's late", "b": "mr. " + "x " * 99}, recognized).substitutions == 0
    assert score({"a": "tell 'em"}, {"a": "tell em"}).errors == 1
    assert score({"a": "その荷物は重い"}, {"a": "その荷物は、重い。"}).cer == 0


def test_whispers_normalisers_apply_to_both_sides(tmp_path):
    (tmp_path / "ref").write_text("u1 MISTER LEE'S COLOUR COSTS TWENTY FIVE DOLLARS\n")
    (tmp_path / "hyp").write_text("u1 Mr. Lee's color, um, costs $25.\n")
    arguments = "score", "--ref=ref", "--hyp=hyp"
    assert "[0 / 6," in run(*arguments, "--normalize=english", cwd=tmp_path).stdout
    assert "english or basic" in run(*arguments, "--normalize=x", cwd=tmp_path, status=1).stderr
    texts = {"a": "Schöne Grüße, E-Mail!"}, {"a": "schone grüße e mail"}
    assert score(*texts, normalize="basic").alignments["a"][0] == ("schöne", "schone")
    assert score(*texts, normalize="basic").wer == 25
    with pytest.raises(InputError, match="alternatives"):
        score({"a": "{ a / b }"}, {"a": "a"}, normalize="basic")


@pytest.mark.parametrize("normalize", [None, "basic", "english"])
@pytest.mark.parametrize(
    ("typeset", "typed"),
    [
        ("a hy\u00adphen\u00adated word", "a hyphenated word"),
        ("\u200eone\u200b two\u2060 th\u200dree\ufeff", "one two three"),
        ("می\u200cخواهم", "میخواهم"),  # noqa: RUF001
        ("He said, \u201cdon\u2019t \u2018go\u2019.\u201d", "He said, \"don't 'go'.\""),
        ("Quoi\u202f? «\u00a0Bien\u00a0!\u00a0» Il a 20 % ; oui", 'Quoi? "Bien!" Il a 20%; oui'),
        ("Well\u2026 a well\u2011known one\u2014yes.", "Well... a well-known one - yes."),
        ("It is \u22125, \u201ecold\u201c.", 'It is -5, "cold".'),
    ],
)
def test_typography_is_no_error(typeset, typed, normalize):
    for said, found in ((typeset, typed), (typed, typeset)):
        result = score({"a": said}, {"a": found}, normalize=normalize)
        assert result.wer == result.cer == 0


def test_a_stray_mark_does_not_make_punctuation_count():
    plain = "word " * 60
    for found in (plain + "end", "Word, " * 60 + "end!"):
        assert score({"a": plain + "end."}, {"a": found}).errors == 0
    said = {"a": "yes.", "b": "no", "c": "stop", "d": "go"}
    assert score(said, {key: f"{text.strip('.')}!" for key, text in said.items()}).errors == 0


@pytest.mark.parametrize("punctuation", ["auto", "keep", "drop"])
@pytest.mark.parametrize(
    ("said", "found"),
    [
        ("-5", "5"),
        (".5", "5"),
        ("Maße", "Masse"),
        ("10²", "102"),
        ("K\u0131r", "kir"),
        ("1.5", "15"),
    ],
)
def test_no_rule_lets_a_different_word_pass(said, found, punctuation):
    for pair in ((said, found), (found, said)):
        assert (
            score({"a": f"x {pair[0]}"}, {"a": f"x {pair[1]}"}, punctuation=punctuation).wer == 50
        )


@pytest.mark.parametrize(("said", "found"), [("किताब काम", "किताब कम"), ("ดี ป่า", "ดี ป้า")])
def test_the_basic_normaliser_keeps_vowel_signs_and_tones(said, found):
    result = score({"a": f"{said}!"}, {"a": found}, normalize="basic")
    assert result.alignments["a"] == list(zip(said.split(), found.split(), strict=True))
