"""From a model in transformers' layout to a model directory."""

import logging

from tfasr import _storage as storage
from tfasr._storage import PathLike
from tfasr.formats._hugging_face import Source
from tfasr.pretrained._families import family_of

_LOG = logging.getLogger(__name__)

_ORIGIN = "imported_from.txt"


def import_model(source: PathLike, output: PathLike) -> None:
    """Writes a wav2vec 2.0, XLS-R or HuBERT model as a model directory. It needs no PyTorch.

    Args:
        source: A folder from transformers' `save_pretrained`, or a name on the Hugging Face Hub.
            `NAME@REVISION` names a branch, a tag, a commit or `refs/pr/N`.
        output: The directory to write. A model in it is replaced only if it was imported too.
    """
    write_model(checked_source(source, output), output)


def checked_source(name: PathLike, output: PathLike) -> Source:
    """All of an import that needs no TensorFlow: its checks, and the download of the weights."""
    if not storage.exists(storage.join(output, _ORIGIN)):
        storage.claim(output, storage.names(storage.join(output)), ("model.json", "decoder.json"))
    source = Source(name)
    family_of(source)
    source.weight_files()
    return source


def write_model(source: Source, output: PathLike) -> None:
    """Converts what `checked_source` returned, and stores it."""
    # These load TensorFlow, which a source that is refused should not wait for.
    from tfasr.inference._graphs import Decoder, write_decoder
    from tfasr.models import save_model

    model, search = family_of(source).convert(source)
    with storage.model_folder(output):
        storage.write(storage.join(output, _ORIGIN), f"{source.origin}\n")
        save_model(model, output)
        write_decoder(output, Decoder(search, {}))
    advice = "" if model.heads else " It has no CTC head: fine-tune it with --init_model."
    weights = f"{model.count_params():,}"
    _LOG.info("Wrote %s weights of %s to %s.%s", weights, source.origin, output, advice)
