"""Dev and test text stays out of the language model that is judged on it."""

import textwrap
from types import SimpleNamespace

import numpy as np
import pytest

from tfasr import InputError
from tfasr.config import LmConfig
from tfasr.formats.arpa import ArpaFile, read_arpa
from tfasr.formats.corpora import read_corpus
from tfasr.lm.estimation import estimate_ngrams
from tfasr.lm.leaks import HeldOutText
from tfasr.recipes._language_model import recipe_lm
from tfasr.recipes._workdir import DEMO_CORPUS


def prose(seed, count):
    """Sentences whose words follow Zipf's law."""
    random = np.random.default_rng(seed)
    numbers = (random.zipf(1.3, random.integers(6, 16)) % 3000 for _ in range(count))
    return [" ".join(f"w{number}" for number in sentence) for sentence in numbers]


TRAIN, DEV, TEST = prose(0, 300), prose(1, 20), prose(2, 20)


def dataset(train, dev, test, lexicon=None):
    splits = {
        name: SimpleNamespace(rows=[SimpleNamespace(text=text) for text in texts])
        for name, texts in (("train", train), ("dev", dev), ("test", test))
    }
    description = SimpleNamespace(splits=splits, test_sets={"test": len(test)}, unspaced=False)
    return SimpleNamespace(description=description, lexicon=lexicon, split=splits.get, **splits)


def model_of(sentences, order=3):
    model = estimate_ngrams(sentences, LmConfig(order=order))
    return ArpaFile("given.arpa", b"".join(model.arpa_text()))


def test_held_out_sentences_are_left_out_of_the_users_text_and_of_the_transcripts():
    text = [f"{sentence.upper()}." for sentence in DEV + DEV] + prose(3, 50)
    found = recipe_lm(dataset(TRAIN + TEST, DEV, TEST), None, text, is_users_lm=False)
    assert found.content == model_of(prose(3, 50) + TRAIN).content


def test_passages_are_found_in_paragraphs_and_in_wrapped_lines():
    held_out = HeldOutText({"test": TEST}, TRAIN)
    assert not list(held_out.other_sentences([f"He said: {text}. So be it." for text in TEST]))
    first, *_ = lines = textwrap.wrap(" ".join(TEST), 25)
    assert list(held_out.other_sentences(lines)) == [first]


def test_a_short_sentence_is_left_out_only_as_often_as_it_is_held_out():
    held_out = HeldOutText({"dev": ["thank you"]}, ["thank you"])
    assert list(held_out.other_sentences(["Thank you!"] * 3)) == ["Thank you!"] * 2
    assert list(held_out.training_sentences()) == ["thank you"]


def test_unspaced_text_is_compared_by_its_characters():
    held_out = HeldOutText({"test": ["その荷物はわたしが持ちましょう"]}, [], unspaced=True)
    lines = ["はい。その荷物は、わたしが持ちましょう。", "その荷物は重い。"]
    assert list(held_out.other_sentences(lines)) == lines[1:]


@pytest.mark.parametrize("order", [2, 3, 4])
@pytest.mark.parametrize(("name", "leaked"), [("dev", DEV), ("test", TEST[:8])])
def test_a_model_of_held_out_text_is_refused_or_replaced(order, name, leaked, caplog):
    data, clean = dataset(TRAIN, DEV, TEST), model_of(TRAIN, order)
    assert recipe_lm(data, clean, (), is_users_lm=True) is clean
    with pytest.raises(InputError, match=f"given.arpa .* of the {name} set.* --lm_text"):
        recipe_lm(data, model_of(TRAIN + leaked, order), (), is_users_lm=True)
    replaced = recipe_lm(data, model_of(TRAIN + leaked, order), (), is_users_lm=False)
    assert replaced.content == model_of(TRAIN).content and "It is not used" in caplog.text


def test_where_all_speakers_read_the_same_prompts_all_words_are_equally_likely():
    data = dataset(DEV * 5, DEV, DEV, lexicon=["w1", "w2", "w3"])
    ngrams = read_arpa(recipe_lm(data, None, (), is_users_lm=False))
    assert len({n.log_probability for n in ngrams if n.words[0].startswith("w")}) == 1


def texts_of(corpus):
    return {name: [u.text for u in own] for name, own in read_corpus(corpus).splits.items()}


def test_digits_that_recur_by_nature_are_no_leak():
    texts = texts_of(DEMO_CORPUS)
    data, own = dataset(**texts), model_of(texts["train"])
    assert set(texts["train"]) & set(texts["test"])
    assert recipe_lm(data, None, (), is_users_lm=False).content == own.content
    assert recipe_lm(data, own, (), is_users_lm=True) is own
    assert recipe_lm(data, None, texts["dev"], is_users_lm=False).content == own.content


def test_an4_keeps_its_model_and_its_transcripts(shared):
    texts = texts_of(shared / "an4")
    train, dev = texts["train"][80:], texts["train"][:80]
    data = dataset(train, dev, texts["test"])
    for model in (ArpaFile.load(shared / "an4/etc/an4.lm"), model_of(train)):
        assert recipe_lm(data, model, (), is_users_lm=True) is model
    assert recipe_lm(data, None, (), is_users_lm=False).content == model_of(train).content
