"""From a model in transformers' layout to a model directory."""

import dataclasses
import logging
from pathlib import Path

from tfasr import _storage as storage
from tfasr._storage import PathLike
from tfasr.compiling.compiler import check_weights, compile_model
from tfasr.families import family_of_source
from tfasr.families.family import Family
from tfasr.families.source import Source
from tfasr.model_store.credit import guarding_credits
from tfasr.model_store.files import COMPILED, CREDITS, DECODER, NOTICE, ORIGIN, Parts
from tfasr.model_store.graphs import Decoder, place_decoder
from tfasr.model_store.heads import describe_head
from tfasr.model_store.writing import model_folder, write_model
from tfasr.pretrained._notice import notice_of

_LOG = logging.getLogger(__name__)


def import_model(
    source: PathLike,
    output: PathLike,
    *,
    weights: str = "auto",
    check_audio: PathLike | None = None,
) -> None:
    """Writes a pretrained model as a model directory. It needs neither PyTorch nor TensorFlow.

    Args:
        source: A folder from transformers' `save_pretrained`, or a name on the Hugging Face Hub.
            `NAME@REVISION` names a branch, a tag, a commit or `refs/pr/N`.
        output: The directory to write. A model in it is replaced only if it was imported too.
        weights: Those of the compiled network: `int8`, `float32`, or `auto` for int8 where that
            keeps the model's words.
        check_audio: A recording or a folder of them, to calibrate and check int8 on. By default,
            synthetic English digits serve.
    """
    check_weights(weights)
    if not storage.exists(storage.join(output, ORIGIN)):
        present = storage.names(storage.join(output))
        storage.claim(output, present, ("model.json", DECODER, COMPILED, NOTICE))
    checkpoint = Source(source)
    family = family_of_source(checkpoint)
    if kind := import_source(checkpoint, family, output, weights=weights, check_audio=check_audio):
        _LOG.info("%s is ready, with its network in %s.", output, kind)


def import_source(
    source: Source,
    family: Family,
    output: PathLike,
    *,
    weights: str = "auto",
    check_audio: PathLike | None = None,
    downloads: Path | None = None,
) -> str | None:
    """Writes the model directory. Returns its network's kind of weights, if it has a network.

    `downloads` takes the weights that the Hub's cache lacks, in place of that cache.
    """
    if source.hub_name:
        _LOG.info("Fetching the weights of %s.", source.hub_name)
    source.weight_files(downloads)  # They are fetched before the directory is made.
    with model_folder(output), guarding_credits(output) as folder:
        folder.check(CREDITS)
        if _write(source, family, output):
            return compile_model(output, weights=weights, check_audio=check_audio)
    _LOG.info("The model has no CTC head: fine-tune it with --init_model.")
    return None


def _write(source: Source, family: Family, output: PathLike) -> bool:
    """Returns whether the model has a head. Its weights are in memory only during this call."""
    notice = notice_of(source)
    _LOG.info("Converting the weights of %s.", source.origin)
    converted = family.convert(source)
    heads = converted.heads
    letters = "".join(text for units, _ in heads.values() for text in units.spellings)
    description = {
        "kind": "acoustic",
        "frontend": {"waveform_rate": converted.sample_rate},
        "encoder": {family.name: dataclasses.asdict(converted.architecture)},
        "heads": {name: describe_head(units, layer) for name, (units, layer) in heads.items()},
        "uppercase": letters.isupper(),
    }

    def place_parts() -> Parts:
        storage.write(storage.join(output, ORIGIN), f"{source.origin}\n")
        storage.write(storage.join(output, NOTICE), notice)
        return {
            ORIGIN: [],
            NOTICE: [],
            DECODER: place_decoder(output, Decoder(converted.search, {})),
        }

    write_model(output, description, converted.weights, {}, place_parts)
    count = sum(array.size for array in converted.weights.values())
    _LOG.info("Converted %s weights.", f"{count:,}")
    return bool(heads)
