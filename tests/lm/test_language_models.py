import itertools
import math
from collections import Counter

import numpy as np
import pytest

from tests.support.commands import run, shell
from tfasr import InputError
from tfasr.config import LmConfig
from tfasr.formats.arpa import read_arpa
from tfasr.lm import build_lm


def markov_text(seed, sentences):
    """Each of 40 words has its own few likely successors."""
    successors = np.random.default_rng(0).dirichlet(np.full(41, 0.08), 41) * 0.9
    successors[:, 40] += 0.1
    random, lines = np.random.default_rng(seed), []
    for _ in range(sentences):
        words = [random.integers(40)]
        while (word := random.choice(41, p=successors[words[-1]])) < 40:
            words.append(word)
        lines.append(" ".join(f"w{word}" for word in words))
    return lines


def estimated(folder, lines, lexicon=None, **settings):
    (folder / "text").write_text("\n".join(lines))
    build_lm(folder / "text", folder / "lm.arpa", lexicon=lexicon, config=LmConfig(**settings))
    return {ngram.words: ngram for ngram in read_arpa(folder / "lm.arpa")}


def probability(model, words):
    if words in model:
        return 10 ** model[words].log_probability
    backoff = model[words[:-1]].backoff if words[:-1] in model else 0
    return 10**backoff * probability(model, words[1:])


def perplexity(model, lines):
    sentences = [("<s>", *line.split(), "</s>") for line in lines]
    ngrams = [s[max(end - 4, 0) : end] for s in sentences for end in range(2, len(s) + 1)]
    return math.exp(-np.mean([math.log(probability(model, ngram)) for ngram in ngrams]))


@pytest.mark.parametrize("settings", [{"order": 1}, {"order": 4}, {"order": 4, "max_ngrams": 300}])
@pytest.mark.parametrize("sentences", [1, 300])
def test_every_history_sums_to_one(tmp_path, settings, sentences):
    model = estimated(tmp_path, markov_text(1, sentences), **settings)
    words = [ngram for ngram in model if len(ngram) == 1 and ngram != ("<s>",)]
    for history in [(), *(ngram for ngram in model if ngram[-1] != "</s>")][::3]:
        assert sum(probability(model, history + w) for w in words) == pytest.approx(1, abs=1e-4)
    assert all(ngram[:-1] in model and ngram[1:] in model for ngram in model if ngram[1:])
    assert len(model) <= settings.get("max_ngrams", math.inf)


def test_bigrams_follow_the_formulas_of_chen_and_goodman(tmp_path):
    lines = markov_text(1, 100)
    model = estimated(tmp_path, lines, order=2)
    pairs = (itertools.pairwise(("<s>", *line.split(), "</s>")) for line in lines)
    counts = Counter(itertools.chain(*pairs))
    n = Counter(counts.values())
    discounts = [0, *(k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k] for k in (1, 2, 3))]
    for (history, word), count in counts.items():
        seen = [c for (h, _), c in counts.items() if h == history]
        spared = sum(discounts[min(c, 3)] for c in seen)
        kept = count - discounts[min(count, 3)] + spared * probability(model, (word,))
        assert probability(model, (history, word)) == pytest.approx(kept / sum(seen), rel=1e-4)


def test_pruning_keeps_what_predicts_new_text(tmp_path):
    text, held_out = markov_text(1, 600), markov_text(2, 100)
    whole = estimated(tmp_path, text)
    pruned, unigrams = (estimated(tmp_path, text, max_ngrams=n) for n in (len(whole) // 5, 43))
    assert perplexity(pruned, held_out) < 1.15 * perplexity(whole, held_out)
    assert perplexity(pruned, held_out) < 0.5 * perplexity(unigrams, held_out)


@pytest.mark.parametrize("max_ngrams", [0, 200])
def test_words_outside_the_lexicon_take_no_ngram_and_no_probability(tmp_path, max_ngrams):
    (tmp_path / "lexicon").write_text("".join(f"w{n} A\n" for n in range(25)))
    model = estimated(tmp_path, markov_text(1, 300), tmp_path / "lexicon", max_ngrams=max_ngrams)
    words = [(f"w{n}",) for n in range(25)] + [("</s>",)]
    assert {ngram[-1:] for ngram in model if ngram[1:]} <= set(words)
    assert [ngram for ngram in model if "<unk>" in ngram] == [("<unk>",)]
    for history in (ngram for ngram in model if ngram[-1] != "</s>"):
        assert 0.99 < sum(probability(model, history + word) for word in words) < 1.0001


def test_prose_gives_the_model_of_its_words(tmp_path):
    plain = estimated(tmp_path, ["it's late anna said", "go home"])
    assert estimated(tmp_path, ['"It\'s late," Anna said.', "", "[noise] GO--home!"]) == plain
    assert ("荷", "物") in estimated(tmp_path, ["その荷物はわたしが持ちましょう。"])


@pytest.mark.parametrize(
    ("lines", "settings", "message"),
    [
        (["..."], {}, "has no words"),
        (["a b c d"], {"max_words": 3}, "raise --max_words"),
        (["a b c d"], {"max_ngrams": 3}, "at least the 7 words"),
    ],
)
def test_faults_are_named(tmp_path, lines, settings, message):
    with pytest.raises(InputError, match=message):
        estimated(tmp_path, lines, **settings)
    assert not (tmp_path / "lm.arpa").exists()


def test_kaldi_compiles_what_the_command_writes(kaldi, tmp_path):
    (tmp_path / "text").write_text("\n".join(markov_text(1, 200)))
    run("lm", "--text=text", "--output=lm.arpa.gz", "--max_ngrams=500", cwd=tmp_path)
    printed = shell("zcat lm.arpa.gz | arpa2fst - G.fst 2>&1", cwd=tmp_path)
    assert "WARNING" not in printed and (tmp_path / "G.fst").stat().st_size > 5000
    assert (
        "its own input" in run("lm", "--text=text", "--output=text", cwd=tmp_path, status=1).stderr
    )


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ("19-198-{0:04} {1}", "begin with ids, such as `19-198-0000`"),
        ("LJ{0}|{1}", "begin with ids"),
        ("{1} (spk_{0})", "end with ids"),
        ('{{"text": "{1}"}}', "holds JSON"),
        ("path,text\nx,{1}", "is a table"),
    ],
)
def test_ids_and_columns_do_not_become_words(tmp_path, form, message):
    lines = [form.format(*pair) for pair in enumerate(markov_text(1, 20))]
    with pytest.raises(InputError, match=message):
        estimated(tmp_path, lines)


def test_prose_that_begins_like_a_table_or_with_numbers_is_read(tmp_path):
    lines = ["Text, audio, and more", "1984 was a year", "it is late", "go home"]
    assert ("1984", "was") in estimated(tmp_path, lines)
