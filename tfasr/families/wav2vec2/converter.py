"""Reads a wav2vec 2.0 or HuBERT model in transformers' layout."""

import re
from typing import Any

import numpy as np

from tfasr._errors import InputError
from tfasr.config import DecodeConfig
from tfasr.families.family import Converted
from tfasr.families.renaming import Renaming
from tfasr.families.settings import check_choices, preprocessor_config, with_defaults
from tfasr.families.source import Source
from tfasr.families.wav2vec2 import graph
from tfasr.families.wav2vec2.architecture import Architecture
from tfasr.families.wav2vec2.vocabulary import probe_waveform, read_classes
from tfasr.litert.probing import run_once
from tfasr.litert.weights import Weights

# Chosen for wav2vec2-base-960h and a trigram model, on LibriSpeech's dev-clean.
_SEARCH = DecodeConfig(lm_weight=0.36, open_vocabulary=True)

# What transformers assumes where a config is silent.
_DEFAULTS = {
    "conv_dim": [512] * 7,
    "conv_kernel": [10, 3, 3, 3, 3, 2, 2],
    "conv_stride": [5, 2, 2, 2, 2, 2, 2],
    "conv_bias": False,
    "feat_extract_norm": "group",
    "feat_proj_layer_norm": True,
    "num_conv_pos_embeddings": 128,
    "num_conv_pos_embedding_groups": 16,
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_attention_heads": 12,
    "num_hidden_layers": 12,
    "do_stable_layer_norm": False,
    "layer_norm_eps": 1e-5,
}
_CHOICES: dict[str, tuple[Any, ...]] = {
    "hidden_act": ("gelu",),
    "feat_extract_activation": ("gelu",),
    "feat_extract_norm": ("group", "layer"),
    "add_adapter": (False,),
    "adapter_attn_dim": (None,),
    "conv_pos_batch_norm": (False,),
}
_ONLY_FOR_PRETRAINING = re.compile(r"(quantizer|project_q|project_hid|final_proj)\..*|label_emb.*")


def check(source: Source) -> None:
    """Refuses a variant that tfasr cannot run."""
    check_choices(source, source.config, _CHOICES)
    _architecture(source)


def convert(source: Source) -> Converted:
    """The encoder, and the CTC head if there is one."""
    architecture = _architecture(source)
    frontend = with_defaults(source, preprocessor_config(source), {"sampling_rate": 16000})
    sample_rate, prefix = frontend["sampling_rate"], f"{source.config['model_type']}."
    renaming = Renaming(
        {key.removeprefix(prefix): array for key, array in source.weights().items()}, source.name
    )
    add_encoder(renaming, architecture, has_conv_bias=source.config.get("conv_bias", False))
    if not (count := renaming.length("lm_head.weight")):
        renaming.check_all_used(_ONLY_FOR_PRETRAINING)
        return Converted(sample_rate, architecture, {}, renaming.weights, _SEARCH)

    kernel = renaming.take("lm_head.weight", count, architecture.width).T
    bias = renaming.take_bias("lm_head", count)
    renaming.check_all_used(_ONLY_FOR_PRETRAINING)
    # The encoder runs once, since its outputs show which class is the blank.
    encoder = Weights(renaming.weights) / "encoder"
    frames = run_once(
        lambda waveform: graph.encode(waveform, architecture, encoder), probe_waveform(sample_rate)
    )
    order, units = read_classes(source, frames @ kernel + bias)
    name = "text" if units.writes_words else "phones"
    renaming.add(f"heads/{name}/projection", kernel=kernel[:, order], bias=bias[order])
    renaming.add_uniform_prior(f"heads/{name}", count)
    heads = {name: (units, {"class": "head"})}
    return Converted(sample_rate, architecture, heads, renaming.weights, _SEARCH)


def add_encoder(renaming: Renaming, architecture: Architecture, *, has_conv_bias: bool) -> None:
    """Adds the weights under `encoder/`."""
    _add_convolutions(renaming, architecture, has_conv_bias)
    _add_transformer(renaming, architecture)


def _architecture(source: Source) -> Architecture:
    config = with_defaults(source, source.config, _DEFAULTS)
    if not len(config["conv_dim"]) == len(config["conv_kernel"]) == len(config["conv_stride"]) > 0:
        raise InputError(f"The config of {source.name} is damaged: its conv_ lists do not match.")
    for key in ("num_attention_heads", "num_conv_pos_embedding_groups"):
        if config["hidden_size"] % config[key]:
            raise InputError(f"The config of {source.name} is damaged: {key} is {config[key]}.")
    return Architecture(
        normalizes_waveform=bool(preprocessor_config(source).get("do_normalize", True)),
        conv_channels=config["conv_dim"],
        conv_sizes=config["conv_kernel"],
        conv_strides=config["conv_stride"],
        conv_norm=config["feat_extract_norm"],
        has_projection_norm=config["model_type"] == "wav2vec2" or config["feat_proj_layer_norm"],
        position_size=config["num_conv_pos_embeddings"],
        position_groups=config["num_conv_pos_embedding_groups"],
        width=config["hidden_size"],
        inner_width=config["intermediate_size"],
        num_heads=config["num_attention_heads"],
        num_layers=config["num_hidden_layers"],
        norm_first=config["do_stable_layer_norm"],
        norm_floor=config["layer_norm_eps"],
    )


def _add_convolutions(renaming: Renaming, architecture: Architecture, has_bias: bool) -> None:
    inputs = 1
    for number, channels in enumerate(architecture.conv_channels):
        ours, theirs = "encoder/convolutions", f"feature_extractor.conv_layers.{number}"
        size = architecture.conv_sizes[number]
        kernel = renaming.take(f"{theirs}.conv.weight", channels, inputs, size).T
        bias = renaming.take_bias(f"{theirs}.conv", channels, has_bias)
        renaming.add(f"{ours}/projections/{number}", kernel=kernel.reshape(-1, channels), bias=bias)
        if number == 0 or architecture.conv_norm == "layer":
            renaming.norm(f"{ours}/norms/{number}", f"{theirs}.layer_norm", channels)
        inputs = channels
    if architecture.has_projection_norm:
        renaming.norm("encoder/projection_norm", "feature_projection.layer_norm", inputs)
    shape = inputs, architecture.width
    renaming.dense("encoder/projection", "feature_projection.projection", shape=shape)


def _add_transformer(renaming: Renaming, architecture: Architecture) -> None:
    width, inner_width = architecture.width, architecture.inner_width
    vector = np.zeros(width, np.float32)
    if renaming.has("masked_spec_embed"):
        vector = renaming.take("masked_spec_embed", width)
    renaming.add("encoder/masking", vector=vector)
    _add_positions(renaming, architecture)
    renaming.norm("encoder/norm", "encoder.layer_norm", width)
    for number in range(architecture.num_layers):
        ours, theirs = f"encoder/blocks/{number}", f"encoder.layers.{number}"
        inputs = (f"{theirs}.attention.{part}_proj" for part in "qkv")
        renaming.dense(f"{ours}/attention_inputs", *inputs, shape=(width, width))
        for name, layer, shape in (
            ("attention_output", "attention.out_proj", (width, width)),
            ("expand", "feed_forward.intermediate_dense", (width, inner_width)),
            ("contract", "feed_forward.output_dense", (inner_width, width)),
        ):
            renaming.dense(f"{ours}/{name}", f"{theirs}.{layer}", shape=shape)
        renaming.norm(f"{ours}/attention_norm", f"{theirs}.layer_norm", width)
        renaming.norm(f"{ours}/feed_forward_norm", f"{theirs}.final_layer_norm", width)


def _add_positions(renaming: Renaming, architecture: Architecture) -> None:
    """The kernel is stored as a direction, and a length for each tap, under either name."""
    theirs, width, size = (
        "encoder.pos_conv_embed.conv",
        architecture.width,
        architecture.position_size,
    )
    lengths, directions = "weight_g", "weight_v"
    if renaming.has(f"{theirs}.parametrizations.weight.original0"):
        lengths = "parametrizations.weight.original0"
        directions = "parametrizations.weight.original1"
    inputs = width // architecture.position_groups
    kernel = renaming.take(f"{theirs}.{directions}", width, inputs, size).T  # [size, inputs, width]
    renaming.add("encoder/positions", kernel=kernel, bias=renaming.take_bias(theirs, width))
    renaming.fold_weight_norm("encoder/positions", f"{theirs}.{lengths}")
