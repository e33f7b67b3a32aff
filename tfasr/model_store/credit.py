"""Passes a pretrained model's credit and licence on to the models that are trained from it."""

from tfasr import _storage as storage
from tfasr._storage import PathLike
from tfasr.model_store.files import NOTICE, ORIGIN

_FINE_TUNED = "This model was fine-tuned with tfasr from a model that has the notice below.\n\n"


def keep_credit(source: PathLike, trained: PathLike) -> None:
    """Adds the notice of the model in `source`, if it has one, to the notice in `trained`.

    `imported_from.txt` is not copied, since it marks a model that `tfasr_import` may replace. The
    notice names the same origin.
    """
    notice = _notice(source)
    if not notice or not storage.exists(storage.join(trained, "model.json")):
        return
    if not notice.startswith(_FINE_TUNED):
        notice = _FINE_TUNED + notice
    present = _text(trained, NOTICE)
    if notice not in present:
        storage.write(storage.join(trained, NOTICE), f"{present}\n{notice}" if present else notice)


def copy_credit(source: PathLike, copy: PathLike) -> None:
    """As `keep_credit`, for a copy with the same weights. What a user added to its notice stays."""
    if notice := _notice(source):
        original = notice.removeprefix(_FINE_TUNED)
        added = _text(copy, NOTICE).replace(_FINE_TUNED, "").replace(original, "").strip()
        storage.write(storage.join(copy, NOTICE), f"{added}\n\n{notice}" if added else notice)


def _notice(directory: PathLike) -> str:
    notice = _text(directory, NOTICE)
    if not notice and (origin := _text(directory, ORIGIN).strip()):
        return f"This model is a copy of {origin}.\n"
    return notice


def _text(directory: PathLike, name: str) -> str:
    path = storage.join(directory, name)
    return storage.read(path).decode(errors="replace") if storage.exists(path) else ""
