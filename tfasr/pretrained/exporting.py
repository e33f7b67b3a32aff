"""From a model directory back to transformers' layout."""

import json
import logging
from pathlib import Path

import numpy as np
import safetensors.numpy

from tfasr import _storage as storage
from tfasr._errors import InputError, NotExportable
from tfasr._storage import PathLike
from tfasr.config import DecodeConfig
from tfasr.families import family_of_encoder, family_of_source
from tfasr.families.family import Checkpoint, Converted
from tfasr.families.source import Source
from tfasr.model_store.exporting import explaining_refusal, export_folder, exported_head
from tfasr.model_store.files import StoredModel
from tfasr.model_store.locating import locate_model

_LOG = logging.getLogger(__name__)

_WEIGHTS = "model.safetensors"
_FILES = (
    _WEIGHTS,
    "generation_config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
    "config.json",
)
_TOLERANCE = 1e-5  # Undoing a norm and folding it in again rounds the last digits.


def export_transformers(model: PathLike, output: PathLike) -> None:
    """Writes a Parakeet or wav2vec 2.0 model as a folder for transformers' `from_pretrained`.

    The folder is first imported again, and must give the model's own weights and units. It needs
    neither PyTorch nor TensorFlow.

    Args:
        model: A model directory, or a name on the Hugging Face Hub.
        output: The directory to write. An earlier export in it is replaced.
    """
    stored = StoredModel(locate_model(model, trainable=True))
    with explaining_refusal(model, "transformers"):
        with stored.reporting_damage():
            name, units, layer = exported_head(stored)
            family = family_of_encoder(stored.description["encoder"])
            if not family or not family.restore:
                raise NotExportable("its encoder is neither Parakeet nor wav2vec 2.0")
            architecture = family.architecture_of(stored.description["encoder"])
            rate = stored.description["frontend"]["waveform_rate"]
        with export_folder(stored, output, _FILES, job="transformers export") as staging:
            _LOG.info("Converting the weights of %s.", model)
            with stored.weights() as arrays:
                weights = dict(arrays)
            heads = {name: (units, layer)}
            converted = Converted(rate, architecture, heads, weights, DecodeConfig())
            _write(family.restore(converted), staging, output)
            _check(staging, converted)
    _LOG.info("Wrote a model for transformers to %s.", output)


def _write(checkpoint: Checkpoint, folder: Path, output: PathLike) -> None:
    for name, document in checkpoint.documents.items():
        storage.write(str(folder / name), json.dumps(document, ensure_ascii=False, indent=2) + "\n")
    try:
        safetensors.numpy.save_file(checkpoint.weights, folder / _WEIGHTS, {"format": "pt"})
    except safetensors.SafetensorError as error:
        raise InputError(f"Cannot write {output}: {error}. Is the disk full?") from None


def _check(folder: Path, model: Converted) -> None:
    """Refuses a folder whose import is not the model."""
    source = Source(folder)
    found = family_of_source(source).convert(source)
    [(name, (units, _))] = model.heads.items()
    [(found_name, (found_units, _))] = found.heads.items()
    if found_units.symbols != units.symbols:
        raise InputError("The export's tokens differ from the model's. Nothing was written.")
    for key, array in found.weights.items():
        wanted = model.weights[key.replace(f"heads/{found_name}/", f"heads/{name}/")]
        is_same = key.endswith("/prior") or np.array_equal(array, wanted)
        if not is_same and not np.allclose(array, wanted, rtol=_TOLERANCE):
            raise InputError(f"The export's {key} differs from the model's. Nothing was written.")
