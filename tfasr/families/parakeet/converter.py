"""Reads a Parakeet model in transformers' layout."""

import json
import re
from typing import Any

from tfasr._errors import InputError
from tfasr.config import DecodeConfig
from tfasr.families.family import Converted
from tfasr.families.parakeet import weights
from tfasr.families.parakeet.architecture import SUBSAMPLING_KERNEL_SIZE, Architecture
from tfasr.families.renaming import Renaming
from tfasr.families.settings import check_choices, preprocessor_config, with_defaults
from tfasr.families.source import Source
from tfasr.units.tokens import Tokens

# Chosen for parakeet-tdt-0.6b-v3 and a trigram model, on dev speech of readers and of learners.
_SEARCH = DecodeConfig(lm_weight=0.3, word_penalty=-0.75, spelling_cost=1.0, open_vocabulary=True)

# What transformers assumes where a config is silent.
_ENCODER_DEFAULTS = {
    "hidden_size": 1024,
    "num_hidden_layers": 24,
    "num_attention_heads": 8,
    "intermediate_size": 4096,
    "attention_bias": True,
    "convolution_bias": True,
    "conv_kernel_size": 9,
    "subsampling_factor": 8,
    "subsampling_conv_channels": 256,
    "num_mel_bins": 80,
    "scale_input": True,
}
_FRONTEND_DEFAULTS = {
    "feature_size": 80,
    "sampling_rate": 16000,
    "hop_length": 160,
    "n_fft": 512,
    "win_length": 400,
    "preemphasis": 0.97,
}
_TRANSDUCER_DEFAULTS = {
    "decoder_hidden_size": 640,
    "num_decoder_layers": 2,
    "max_symbols_per_step": 10,
}
_ENCODER_CHOICES: dict[str, tuple[Any, ...]] = {
    "hidden_act": ("silu", "swish"),
    "subsampler_hidden_act": ("relu",),
    "subsampling_conv_kernel_size": (SUBSAMPLING_KERNEL_SIZE,),
    "subsampling_conv_stride": (2,),
    "subsampling_factor": (2, 4, 8, 16),
}
_ONLY_FOR_TRAINING = re.compile(r".*\.num_batches_tracked")


def check(source: Source) -> None:
    """Refuses a variant that tfasr cannot run."""
    read_architecture(source)
    if not _is_ctc(source):
        transducer_layer(source)


def convert(source: Source) -> Converted:
    """The encoder and its one head, which is named `text`."""
    architecture = read_architecture(source)
    if _is_ctc(source):
        count = with_defaults(source, source.config, {"vocab_size": 1025})["vocab_size"]
        blank = source.config.get("pad_token_id", 1024)
    else:
        count = with_defaults(source, source.config, {"vocab_size": 8193})["vocab_size"]
        blank = source.config.get("blank_token_id", 8192)
    renaming = Renaming(source.weights(), source.name)
    return convert_weights(source, renaming, architecture, count, blank)


def convert_weights(
    source: Source, renaming: Renaming, architecture: Architecture, num_classes: int, blank: int
) -> Converted:
    """Takes the encoder and the head from `renaming`, which must have no other weights left."""
    order, units = _classes(source, num_classes, blank)
    weights.add_encoder(renaming, architecture, _encoder_config(source))
    if _is_ctc(source):
        layer = {"class": "head"}
        weights.add_ctc_head(renaming, "heads/text", architecture.width, order)
    else:
        layer = transducer_layer(source)
        weights.add_transducer_head(renaming, "heads/text", architecture.width, order, layer)
    renaming.check_all_used(_ONLY_FOR_TRAINING)
    heads = {"text": (units, layer)}
    return Converted(architecture.sample_rate, architecture, heads, renaming.weights, _SEARCH)


def _is_ctc(source: Source) -> bool:
    return bool(source.config["model_type"] == "parakeet_ctc")


def _encoder_config(source: Source) -> dict[str, Any]:
    config = source.config.get("encoder_config") or {}
    check_choices(source, config, _ENCODER_CHOICES)
    return with_defaults(source, config, _ENCODER_DEFAULTS)


def read_architecture(source: Source) -> Architecture:
    """Returns the sizes of the encoder and its front end, or refuses them."""
    config = _encoder_config(source)
    frontend = with_defaults(source, preprocessor_config(source), _FRONTEND_DEFAULTS)
    architecture = Architecture(
        sample_rate=frontend["sampling_rate"],
        frame_size=frontend["win_length"],
        frame_shift=frontend["hop_length"],
        fft_size=frontend["n_fft"],
        preemphasis=frontend["preemphasis"],
        num_mel_bins=config["num_mel_bins"],
        subsampling_layers=config["subsampling_factor"].bit_length() - 1,
        subsampling_channels=config["subsampling_conv_channels"],
        width=config["hidden_size"],
        inner_width=config["intermediate_size"],
        num_heads=config["num_attention_heads"],
        kernel_size=config["conv_kernel_size"],
        num_layers=config["num_hidden_layers"],
    )
    faults = {
        "feature_size differs from num_mel_bins": (
            frontend["feature_size"] != config["num_mel_bins"]
        ),
        "subsampling_factor does not divide num_mel_bins": (
            config["num_mel_bins"] % config["subsampling_factor"]
        ),
        "num_attention_heads does not divide hidden_size": (
            architecture.width % architecture.num_heads
        ),
        "conv_kernel_size is even": architecture.kernel_size % 2 == 0,
        "win_length exceeds n_fft": architecture.frame_size > architecture.fft_size,
        "hop_length exceeds half of win_length": min(architecture.frame_padding) < 0,
    }
    for fault, is_present in faults.items():
        if is_present:
            raise InputError(f"{source.name} cannot be imported: its {fault}.")
    return architecture


def transducer_layer(source: Source) -> dict[str, Any]:
    """The settings of the head. Without durations, it is a plain RNN-T."""
    check_choices(source, source.config, {"hidden_act": ("relu",)})
    config = with_defaults(source, source.config, _TRANSDUCER_DEFAULTS)
    durations = []
    if config["model_type"] == "parakeet_tdt":
        durations = config.get("durations", [0, 1, 2, 3, 4])
        is_list = isinstance(durations, list) and len(durations) > 0
        if not is_list or not all(type(frames) is int and frames >= 0 for frames in durations):
            raise InputError(f"The config of {source.name} is damaged: durations is {durations!r}.")
    return {
        "class": "transducer",
        "width": config["decoder_hidden_size"],
        "num_layers": config["num_decoder_layers"],
        "durations": durations,
        "max_symbols_per_frame": config["max_symbols_per_step"],
    }


def _classes(source: Source, count: int, blank: int) -> tuple[list[int], Tokens]:
    """The source's classes with the blank first, and what they stand for."""
    import tokenizers  # Recognition loads this module too, and needs no tokenizer.

    if blank not in range(count):
        raise InputError(f"The blank of {source.name} is not among its {count} classes.")
    content = json.dumps(source.document("tokenizer.json"), ensure_ascii=False)
    try:
        tokenizer = tokenizers.Tokenizer.from_str(content)
    except Exception as error:  # The library has no class of its own for this.
        raise InputError(
            f"The tokenizer.json of {source.name} is missing or damaged: {error}."
        ) from None
    others = [k for k in range(count) if k != blank]
    symbols = [tokenizer.id_to_token(k) or f"<class{k}>" for k in others]
    return [blank, *others], Tokens(symbols, content)
