"""Model directories.

`model.json` names the other files, whose names hold a hash of their content. Replacing `model.json`
therefore replaces the whole model at once, on object stores too.
"""

import hashlib
import io
import re
from typing import Any

import numpy as np

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.models._acoustic import AcousticModel
from tfasr.models._dnn import Dnn

Model = AcousticModel | Dnn
_KINDS: dict[str, type[Model]] = {"acoustic": AcousticModel, "dnn": Dnn}
_WEIGHTS = "weights.npz"  # Not Keras's HDF5, whose writer crashes the process on a full disk.
_STORED_NAME = re.compile(r"[0-9a-f]{16}-(weights\.npz|lexicon\.json)")


def save_model(model: Model, directory: PathLike) -> None:
    """Writes `model` into `directory`, in place of any model that is there."""
    description, texts = model.describe()
    np.savez(weights := io.BytesIO(), *model.get_weights())
    files = {_WEIGHTS: weights.getvalue(), **{name: text.encode() for name, text in texts.items()}}
    stored = {name: _stored_name(name, content) for name, content in files.items()}
    for name, content in files.items():
        storage.write(storage.join(directory, stored[name]), content)
    document = storage.encode_document("model", {**description, "files": stored})
    storage.write(storage.join(directory, "model.json"), document)
    for name in storage.names(storage.join(directory)):
        if _STORED_NAME.fullmatch(name) and name not in stored.values():
            storage.remove(storage.join(directory, name))


def load_model(directory: PathLike) -> Any:
    """Reads the Keras model that a trainer left in `directory`."""
    path = storage.find_model(directory)
    description = storage.read_document("model", path)
    try:
        files = {name: _read(directory, name, at) for name, at in description["files"].items()}
        model = _KINDS[description["kind"]].from_description(description, files)
        with np.load(io.BytesIO(files[_WEIGHTS]), allow_pickle=False) as weights:
            model.set_weights(list(weights.values()))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged: {repr(error)[:200]}.") from None
    return model


def load_acoustic_model(directory: PathLike) -> AcousticModel:
    """Like `load_model`, for commands that need a model of sequences."""
    if not isinstance(model := load_model(directory), AcousticModel):
        raise InputError(
            f"{directory} holds a frame-level DNN. Use tfasr_forward or tfasr_enhance with it."
        )
    return model


def _stored_name(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:16]}-{name}"


def _read(directory: PathLike, name: str, stored: str) -> bytes:
    if not _STORED_NAME.fullmatch(stored):
        raise ValueError(stored)
    content = storage.read(path := storage.join(directory, stored))
    if _stored_name(name, content) != stored:
        raise InputError(f"{path} is damaged: its content does not match its hash. Copy it again.")
    return content
