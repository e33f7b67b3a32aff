"""Writes a Parakeet model in transformers' layout. `converter.py` reads it."""

import json
from typing import Any

from tfasr._errors import NotExportable
from tfasr.families.family import Checkpoint, Converted
from tfasr.families.parakeet import weights
from tfasr.families.parakeet.architecture import Architecture
from tfasr.families.restoring import Restoring
from tfasr.units import Tokens

_BLANK_TOKEN = "<blank>"
_MODEL_CLASSES = {"ctc": "ParakeetForCTC", "rnnt": "ParakeetForRNNT", "tdt": "ParakeetForTDT"}


def restore(model: Converted) -> Checkpoint:
    """Returns the checkpoint of a model with one head, or refuses it."""
    architecture: Architecture = model.architecture
    [(name, (units, layer))] = model.heads.items()
    if architecture.new_layers:
        raise NotExportable("transformers has no class with the layers that its new units needed")
    if not isinstance(units, Tokens):
        raise NotExportable("its units are not those of a Parakeet tokenizer")
    tokenizer, blank = _tokenizer_with_blank(units)
    order = [blank, *(k for k in range(units.num_classes) if k != blank)]

    encoder_config = _encoder_config(architecture)
    config = {"encoder_config": encoder_config, "vocab_size": len(order), "pad_token_id": blank}
    generation: dict[str, Any] = {"pad_token_id": blank}
    restoring = Restoring(model.weights)
    weights.add_encoder(restoring, architecture, encoder_config)
    if layer["class"] == "transducer":
        kind = "tdt" if layer["durations"] else "rnnt"
        config |= _transducer_config(layer, blank)
        generation |= _transducer_generation(len(order), len(layer["durations"]), blank)
        weights.add_transducer_head(restoring, f"heads/{name}", architecture.width, order, layer)
    else:
        kind = "ctc"
        weights.add_ctc_head(restoring, f"heads/{name}", architecture.width, order)

    identity = {"architectures": [_MODEL_CLASSES[kind]], "model_type": f"parakeet_{kind}"}
    documents = {
        "config.json": identity | config,
        "generation_config.json": generation,
        "processor_config.json": {
            "processor_class": "ParakeetProcessor",
            "blank_token": tokenizer.id_to_token(blank),
            "decoder_type": kind,
            "feature_extractor": _feature_extractor_config(architecture),
        },
        "tokenizer.json": json.loads(tokenizer.to_str()),
        "tokenizer_config.json": {
            "tokenizer_class": "ParakeetTokenizer",
            "processor_class": "ParakeetProcessor",
            "clean_up_tokenization_spaces": False,
            "pad_token": tokenizer.id_to_token(blank),
        },
    }
    return Checkpoint(documents, restoring.checkpoint)


def _tokenizer_with_blank(units: Tokens) -> tuple[Any, int]:
    """Returns a tokenizer that has a token for each class, and the number of the blank."""
    import tokenizers  # Recognition loads this module too, and needs no tokenizer.

    tokenizer = tokenizers.Tokenizer.from_str(units.get_config()["tokenizer"])
    symbols = units.symbols
    size = tokenizer.get_vocab_size()
    # The symbols are the tokenizer's tokens in their order, with the blank left out.
    moved = (k for k, symbol in enumerate(symbols[:size]) if tokenizer.id_to_token(k) != symbol)
    blank = next(moved, len(symbols))
    tokens = [*symbols[:blank], _BLANK_TOKEN, *symbols[blank:]]
    tokenizer.add_special_tokens(tokens[size:])
    return tokenizer, blank


def _encoder_config(architecture: Architecture) -> dict[str, Any]:
    """The import has given each layer a bias, and has put the input's scale into its weights."""
    return {
        "model_type": "parakeet_encoder",
        "hidden_size": architecture.width,
        "intermediate_size": architecture.inner_width,
        "num_hidden_layers": architecture.num_layers,
        "num_attention_heads": architecture.num_heads,
        "conv_kernel_size": architecture.kernel_size,
        "num_mel_bins": architecture.num_mel_bins,
        "subsampling_factor": 1 << architecture.subsampling_layers,
        "subsampling_conv_channels": architecture.subsampling_channels,
        "attention_bias": True,
        "convolution_bias": True,
        "scale_input": False,
    }


def _feature_extractor_config(architecture: Architecture) -> dict[str, Any]:
    return {
        "feature_extractor_type": "ParakeetFeatureExtractor",
        "feature_size": architecture.num_mel_bins,
        "sampling_rate": architecture.sample_rate,
        "win_length": architecture.frame_size,
        "hop_length": architecture.frame_shift,
        "n_fft": architecture.fft_size,
        "preemphasis": architecture.preemphasis,
        "return_attention_mask": True,
    }


def _transducer_config(layer: dict[str, Any], blank: int) -> dict[str, Any]:
    durations = list(layer["durations"])
    if not layer["num_layers"]:
        raise NotExportable("its prediction network is not an LSTM")
    if durations != list(range(len(durations))):
        raise NotExportable(f"its durations are {durations}, and transformers counts from 0 by 1")
    config = {
        "blank_token_id": blank,
        "decoder_hidden_size": layer["width"],
        "num_decoder_layers": layer["num_layers"],
        "max_symbols_per_step": layer["max_symbols_per_frame"],
    }
    return config | ({"durations": durations} if durations else {})


def _transducer_generation(num_classes: int, num_durations: int, blank: int) -> dict[str, Any]:
    """`generate` pads the finished rows of a batch only if it has an end token.

    A transducer has none, so it gets a number that is never generated.
    """
    return {
        "decoder_start_token_id": blank,
        "eos_token_id": num_classes,
        "suppress_tokens": list(range(num_classes, num_classes + num_durations)) or None,
    }
