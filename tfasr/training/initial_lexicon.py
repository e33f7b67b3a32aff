"""Lets a model's own lexicon serve when it is fine-tuned on data that has none."""

from tfasr._storage import PathLike
from tfasr.data.dataset import Dataset
from tfasr.formats.lexicon import Lexicon
from tfasr.model_store.files import StoredModel
from tfasr.training.checkpoints import identity_of_run
from tfasr.units import Phones


def use_initial_lexicon(dataset: Dataset, init_model: PathLike, save_dir: PathLike) -> None:
    """Sets the lexicon of a dataset without one, so that the model's phone head goes on learning.

    A run in `save_dir` that began without a lexicon goes on without one.
    """
    stored = StoredModel(init_model)
    has_phone_head = any(head["units"] == "phones" for head in stored.description["heads"].values())
    if dataset.lexicon or not has_phone_head or not (lexicon := stored.lexicon()):
        return
    identity = identity_of_run(save_dir)
    if identity and "the lexicon" not in identity:
        return
    if _suits(lexicon, dataset):
        dataset.lexicon = lexicon


def _suits(lexicon: Lexicon, dataset: Dataset) -> bool:
    """False for data in another language, or with another set of phones."""
    units = Phones(
        {phone for variants in lexicon.values() for phones in variants for phone in phones},
        lexicon=lexicon,
    )
    rows = dataset.labelled_rows
    if not {phone for row in rows for phone in row.phones or ()} <= set(units.symbols):
        return False
    words = [word for row in dataset.train.rows for word in row.text.split()]
    missing = set(lexicon.missing_words(" ".join(set(words))))
    if 2 * sum(word in missing for word in words) > len(words):
        return False
    splits = filter(None, (dataset.train, dataset.dev))
    return all(any(units.targets(row.text, row.phones) for row in split.rows) for split in splits)
