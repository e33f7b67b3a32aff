"""Passes a pretrained model's credit and licence on to the models that are trained from it."""

from collections.abc import Iterator
from contextlib import contextmanager

from tfasr import _storage as storage
from tfasr._storage import PathLike
from tfasr.model_store.files import CREDITS, NOTICE, ORIGIN
from tfasr.model_store.writing import JOB

COPY_OF = "This model is a copy of"
_FINE_TUNED = "This model was fine-tuned with tfasr from a model that has the notice below.\n\n"


def keep_credit(source: PathLike, trained: PathLike) -> None:
    """Adds the notice of the model in `source`, if it has one, to the notice in `trained`.

    `imported_from.txt` is not copied, since it marks a model that `tfasr_import` may replace. The
    notice names the same origin.
    """
    notice = read_notice(source)
    if not notice or not storage.exists(storage.join(trained, "model.json")):
        return
    if not notice.startswith(_FINE_TUNED):
        notice = _FINE_TUNED + notice
    present = _text(trained, NOTICE)
    if notice not in present:
        storage.write(storage.join(trained, NOTICE), f"{present}\n{notice}" if present else notice)


def copy_credit(source: PathLike, copy: PathLike) -> list[str]:
    """Gives a copy the notice of `source`, and returns the names of the files that it wrote.

    What a user added to the copy's notice stays.
    """
    if notice := read_notice(source):
        original = notice.removeprefix(_FINE_TUNED)
        added = _text(copy, NOTICE).replace(_FINE_TUNED, "").replace(original, "").strip()
        storage.write(storage.join(copy, NOTICE), f"{added}\n\n{notice}" if added else notice)
    return [NOTICE] if notice else []


@contextmanager
def guarding_credits(directory: PathLike) -> Iterator[storage.OutputFolder]:
    """Guards the credit files, for a job that replaces them whole."""

    def earlier() -> list[str]:
        if not storage.is_document("model", storage.join(directory, "model.json")):
            return []
        is_our_notice = _text(directory, NOTICE).startswith((_FINE_TUNED, COPY_OF))
        return [ORIGIN, NOTICE] if is_our_notice else [ORIGIN]

    with storage.output_folder(directory, CREDITS, job=JOB, earlier=earlier) as folder:
        yield folder


def read_notice(directory: PathLike) -> str:
    """Returns the credit that must go with a model. It is empty for a model that needs none."""
    notice = _text(directory, NOTICE)
    if not notice and (origin := _text(directory, ORIGIN).strip()):
        return f"{COPY_OF} {origin}.\n"
    return notice


def _text(directory: PathLike, name: str) -> str:
    path = storage.join(directory, name)
    return storage.read(path).decode(errors="replace") if storage.exists(path) else ""
