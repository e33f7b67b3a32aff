"""From a model in transformers' layout to a model directory."""

import dataclasses
import logging

from tfasr import _storage as storage
from tfasr._storage import PathLike
from tfasr.compiling.compiler import check_weights, compile_model
from tfasr.families import family_of_source
from tfasr.families.family import Family
from tfasr.families.source import Source
from tfasr.model_store.files import NOTICE, ORIGIN, write_model
from tfasr.model_store.graphs import Decoder, write_decoder
from tfasr.model_store.heads import describe_head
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
        storage.claim(output, present, ("model.json", "decoder.json", "compiled.json", NOTICE))
    checkpoint = Source(source)
    family = family_of_source(checkpoint)
    checkpoint.weight_files()  # They are downloaded before the directory is made.
    with storage.model_folder(output):
        if _write(checkpoint, family, output):
            kind = compile_model(output, weights=weights, check_audio=check_audio)
            _LOG.info("%s is ready, with its network in %s.", output, kind)
        else:
            _LOG.info("The model has no CTC head: fine-tune it with --init_model.")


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
    storage.write(storage.join(output, ORIGIN), f"{source.origin}\n")
    storage.write(storage.join(output, NOTICE), notice)
    write_model(output, description, converted.weights, {})
    write_decoder(output, Decoder(converted.search, {}))
    count = sum(array.size for array in converted.weights.values())
    _LOG.info("Wrote %s weights to %s.", f"{count:,}", output)
    return bool(heads)
