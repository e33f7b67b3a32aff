"""Model directories.

`model.json` names the other files, whose names hold a hash of their content. Replacing `model.json`
therefore replaces the whole model at once, on object stores too.
"""

import hashlib
import io
import json
import re
from typing import Any

import numpy as np

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.models import _version_1 as version_1
from tfasr.models._dnn import Dnn, MaskingDnn
from tfasr.models._model import Model, precision
from tfasr.models._speech_model import SpeechModel
from tfasr.models._weight_names import assign_all, named_weights

_KINDS: dict[str, type[Model]] = {kind.kind: kind for kind in (SpeechModel, Dnn, MaskingDnn)}
_WEIGHTS = "weights.npz"  # Not Keras's HDF5, whose writer crashes the process on a full disk.
_STORED_NAME = re.compile(r"[0-9a-f]{16}-(weights\.npz|lexicon\.json)")


def save_model(model: Model, directory: PathLike) -> None:
    """Writes a model directory, which every command takes, in place of any model that is there."""
    if not isinstance(model, Model):
        raise InputError("save_model takes a model from build_model or load_model.")
    path = storage.join(directory, "model.json")
    description, texts = model.describe()
    arrays = {name: weight.numpy() for name, weight in named_weights(model).items()}
    np.savez(weights := io.BytesIO(), **arrays)
    files = {_WEIGHTS: weights.getvalue(), **{name: text.encode() for name, text in texts.items()}}
    stored = {name: _stored_name(name, content) for name, content in files.items()}
    with storage.model_folder(directory):
        for name, content in files.items():
            storage.write(storage.join(directory, stored[name]), content)
        _drop_unfit_decoder(directory, description, stored)
        storage.write(path, storage.encode_document("model", {**description, "files": stored}))
        for name in storage.names(storage.join(directory)):
            if _STORED_NAME.fullmatch(name) and name not in stored.values():
                storage.remove(storage.join(directory, name))


def load_model(directory: PathLike) -> Any:
    """Reads the Keras model in a model directory. It computes in float32."""
    return load_in_precision(directory, "float32")


def load_in_precision(directory: PathLike, policy: str) -> Any:
    """As `load_model`, under a Keras dtype policy."""
    path = storage.find_model(directory)
    description = storage.read_document("model", path)
    try:
        files = {name: _read(directory, name, at) for name, at in description["files"].items()}
        with np.load(io.BytesIO(files.pop(_WEIGHTS)), allow_pickle=False) as archive:
            weights = dict(archive)
        if description["version"] == 1:
            description = version_1.upgrade_description(description)
        texts = {name: content.decode() for name, content in files.items()}
        with precision(policy):
            model = _KINDS[description["kind"]].from_description(description, texts)
        if description["version"] == 1:
            names = version_1.in_stored_order(model, named_weights(model))
            weights = dict(zip(names, weights.values(), strict=True))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged: {repr(error)[:200]}.") from None
    assign_all(named_weights(model), weights, str(directory))
    return model


def load_weights(model: Model, directory: PathLike, *, prefix: str = "") -> list[str]:
    """Loads a part of a model: the weights whose names begin with `prefix`, such as `encoder/`.

    Those that the stored model lacks, or has in another shape, stay as they are.

    Returns:
        The names of the weights that were loaded. It is an error if there are none.
    """
    stored, variables = named_weights(load_model(directory)), named_weights(model)
    names = [
        name
        for name, variable in variables.items()
        if name.startswith(prefix) and name in stored and stored[name].shape == variable.shape
    ]
    if not names:
        raise InputError(f"{directory} has no weight of the model's that begins with `{prefix}`.")
    for name in names:
        variables[name].assign(stored[name].numpy())
    return names


def load_speech_model(directory: PathLike, policy: str = "float32") -> SpeechModel:
    """Like `load_model`, for commands that need a model of sequences."""
    if not isinstance(model := load_in_precision(directory, policy), SpeechModel):
        raise InputError(
            f"{directory} holds a frame-level DNN. Use tfasr_forward or tfasr_enhance with it."
        )
    return model


def _drop_unfit_decoder(directory: PathLike, new: dict[str, Any], files: dict[str, str]) -> None:
    """The stored search and graphs suit only the heads and the lexicon that they were made for."""
    decoder, path = (storage.join(directory, name) for name in ("decoder.json", "model.json"))
    if storage.is_document("decoder", decoder) and storage.exists(path):
        old = storage.read_document("model", path)
        old = version_1.upgrade_description(old) if old["version"] == 1 else old
        if _outputs(old, old["files"]) != _outputs(new, files):
            storage.remove(decoder)


def _outputs(described: dict[str, Any], files: dict[str, str]) -> str:
    heads = described["heads"] if isinstance(described["heads"], dict) else {}
    units = {name: {**head, "layer": None} for name, head in heads.items()}
    return json.dumps([units, files.get("lexicon.json")], sort_keys=True)


def _stored_name(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:16]}-{name}"


def _read(directory: PathLike, name: str, stored: str) -> bytes:
    if not _STORED_NAME.fullmatch(stored):
        raise ValueError(stored)
    content = storage.read(path := storage.join(directory, stored))
    if _stored_name(name, content) != stored:
        raise InputError(f"{path} is damaged: its content does not match its hash. Copy it again.")
    return content
