"""The language model of a recipe, which must not have seen the text that it is judged on."""

import itertools
import logging
from collections.abc import Iterable

from tfasr._errors import InputError
from tfasr.config import LmConfig
from tfasr.data.dataset import Dataset
from tfasr.formats.arpa import ArpaFile, read_arpa
from tfasr.lm.estimation import NgramModel, estimate_ngrams
from tfasr.lm.leaks import HeldOutText
from tfasr.lm.word_stream import WordStream

_LOG = logging.getLogger(__name__)
_MOST_NGRAMS = 10_000_000


def recipe_lm(
    dataset: Dataset, given: ArpaFile | None, sentences: Iterable[str], *, is_users_lm: bool
) -> ArpaFile | None:
    """The `given` model, or else one of `sentences` and the training transcripts.

    A given model that was made from dev or test text is refused if the user named it. If it only
    came with the corpus, an estimated one takes its place.
    """
    held_out = _held_out_text(dataset)
    if given is None:
        return _as_arpa(_estimated(dataset, held_out, sentences))
    leak = held_out.find_leak(read_arpa(given))
    if leak is None:
        return given
    finding = (
        f"{given.name} was made from text that holds at least {len(leak.sentences)} sentences of "
        f"the {leak.set_name} set, such as `{leak.sentences[0][:80]}`. It would mislead the choice "
        "of the search, and flatter the scores."
    )
    if is_users_lm:
        raise InputError(
            f"{finding} Give its text as --lm_text instead, and those sentences will be left out. "
            "tfasr_transcribe --lm takes any model afterwards."
        )
    _LOG.warning("%s It is not used.", finding)
    return _as_arpa(_estimated(dataset, held_out, sentences))


def lm_and_its_text(
    dataset: Dataset, sentences: Iterable[str]
) -> tuple[ArpaFile | None, WordStream | None]:
    """Returns the n-gram model, and the text to train the neural one on."""
    model = _estimated(dataset, _held_out_text(dataset), sentences)
    return _as_arpa(model), WordStream.of(model) if model else None


def _held_out_text(dataset: Dataset) -> HeldOutText:
    description = dataset.description
    sets = {}
    if dataset.dev:
        sets["dev"] = [row.text for row in dataset.dev.rows]
    if "test" in description.splits:
        rows = dataset.split("test").rows
        texts = (row.text for row in rows)
        for name, size in (description.test_sets or {"test": len(rows)}).items():
            sets[name if name == "test" else f"{name} test"] = list(itertools.islice(texts, size))
    training = [row.text for row in dataset.train.rows]
    return HeldOutText(sets, training, unspaced=description.unspaced)


def _estimated(
    dataset: Dataset, held_out: HeldOutText, sentences: Iterable[str]
) -> NgramModel | None:
    is_unspaced = dataset.description.unspaced
    vocabulary = [] if is_unspaced else list(dataset.lexicon or ())
    allowed = itertools.chain(held_out.other_sentences(sentences), held_out.training_sentences())
    text = filter(None, allowed)
    first = next(text, None)
    _LOG.info("Estimating a language model.")
    if first is not None:
        config = LmConfig(order=5 if is_unspaced else 3, max_ngrams=_MOST_NGRAMS)
        model = estimate_ngrams(
            itertools.chain([first], text), config, extra_words=vocabulary, by_character=is_unspaced
        )
    elif vocabulary and held_out.left_out:  # All speakers read the same prompts.
        model = estimate_ngrams([" ".join(vocabulary)], LmConfig(order=1))
    else:
        model = None
    if held_out.left_out:
        _LOG.info(
            "Left %d lines out of the language model, since they hold dev or test text.",
            held_out.left_out,
        )
    return model


def _as_arpa(model: NgramModel | None) -> ArpaFile | None:
    return ArpaFile("the estimated model", b"".join(model.arpa_text())) if model else None
