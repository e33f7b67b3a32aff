"""From a model in transformers' layout to a model directory."""

import logging
from typing import Any

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.config import DecodeConfig
from tfasr.formats._hugging_face import Source
from tfasr.formats._words import is_marker, is_unspaced
from tfasr.frontend._frontend import WaveformFrontend
from tfasr.inference._graphs import Decoder, write_decoder
from tfasr.models import Head, SpeechModel, save_model
from tfasr.models._model import precision
from tfasr.models._wav2vec2 import Wav2Vec2
from tfasr.models._weight_names import assign_all, named_weights
from tfasr.pretrained._wav2vec2 import Renaming, architecture_of
from tfasr.units import Characters, ExternalClasses, Phones, Units

_LOG = logging.getLogger(__name__)

_ORIGIN = "imported_from.txt"
# Chosen for wav2vec2-base-960h and a trigram model, on LibriSpeech's dev-clean.
_SEARCH = DecodeConfig(lm_weight=0.36, open_vocabulary=True)


def import_model(source: PathLike, output: PathLike) -> None:
    """Writes a wav2vec 2.0, XLS-R or HuBERT model as a model directory. It needs no PyTorch.

    Args:
        source: A folder from transformers' `save_pretrained`, or a name on the Hugging Face Hub.
        output: The directory to write. A model in it is replaced only if it was imported too.
    """
    if not storage.exists(storage.join(output, _ORIGIN)):
        storage.claim(output, storage.names(storage.join(output)), ("model.json", "decoder.json"))
    model = _read(files := Source(source))
    storage.write(storage.join(output, _ORIGIN), f"{files.name}\n")
    save_model(model, output)
    write_decoder(output, Decoder(_SEARCH, {}))
    advice = "" if model.heads else " It has no CTC head: fine-tune it with --init_model."
    _LOG.info("Wrote %s weights to %s.%s", f"{model.count_params():,}", output, advice)


def _read(source: Source) -> SpeechModel:
    preprocessor = source.document("preprocessor_config.json") or source.document(
        "processor_config.json"
    ).get("feature_extractor", {})
    architecture = architecture_of(source.config, preprocessor, source.name)
    renaming = Renaming(source.weights(), source.name)
    renaming.encoder(architecture, source.config.get("conv_bias", False))

    heads, letters = {}, ""
    if count := renaming.num_classes():
        order, units = _classes(source, count)
        renaming.head(name := "text" if units.writes_words else "phones", order)
        heads[name], letters = Head(units), "".join(units.spellings)
    renaming.check_all_used()
    with precision("float32"):
        frontend = WaveformFrontend.at(preprocessor.get("sampling_rate", 16000))
        model = SpeechModel(frontend, Wav2Vec2(architecture), heads, uppercase=letters.isupper())
    assign_all(named_weights(model), renaming.weights, source.name)
    return model


def _classes(source: Source, count: int) -> tuple[list[int], Units]:
    """The source's classes with the blank first, and what they stand for."""
    blank = source.config.get("pad_token_id") or 0
    if blank not in range(count):
        raise InputError(f"The pad_token_id of {source.name} is not among its {count} classes.")
    order = [blank, *(k for k in range(count) if k != blank)]
    vocabulary = source.document("vocab.json") | source.document("added_tokens.json")
    if not vocabulary:
        _LOG.warning("%s has no vocab.json, so its classes are only numbers.", source.name)
        return order, ExternalClasses(count)
    if not all(isinstance(number, int) for number in vocabulary.values()):
        raise InputError(f"The vocab.json of {source.name} must map each token to a number.")

    tokenizer = source.document("tokenizer_config.json")
    tokens = {number: token for token, number in vocabulary.items()}
    symbols = [tokens.get(k, f"<class{k}>") for k in order[1:]]
    if "Phoneme" in tokenizer.get("tokenizer_class", ""):
        return order, Phones(symbols)
    space = _token(tokenizer.get("word_delimiter_token") or "|")
    letters = "".join(symbol for symbol in symbols if not is_marker(symbol))
    symbols = [" " if symbol == space and " " not in symbols else symbol for symbol in symbols]
    return order, Characters(symbols, spaced=not is_unspaced([letters]))


def _token(described: Any) -> str:
    return str(described["content"] if isinstance(described, dict) else described)
