"""How transformers describes and names a wav2vec 2.0 model, and how tfasr does."""

import re
from typing import Any

import numpy as np
import tensorflow as tf

from tfasr._errors import InputError, some_of
from tfasr.config import DecodeConfig
from tfasr.formats._hugging_face import Source
from tfasr.frontend._frontend import WaveformFrontend
from tfasr.models import Head, SpeechModel
from tfasr.models._model import precision
from tfasr.models._wav2vec2 import Architecture, Wav2Vec2
from tfasr.models._weight_names import assign_all, named_weights
from tfasr.pretrained._vocabulary import probe_waveform, read_classes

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
_ONLY_FOR_PRETRAINING = re.compile(r"(quantizer|project_q|project_hid|final_proj)\..*|label_emb.*")


def convert(source: Source) -> tuple[SpeechModel, DecodeConfig]:
    """The model with its weights, and the search that suits it."""
    preprocessor = source.document("preprocessor_config.json")
    if not preprocessor:
        preprocessor = source.document("processor_config.json").get("feature_extractor", {})
    architecture = _architecture_of(source.config, preprocessor, source.name)
    renaming = _Renaming(source)
    renaming.encoder(architecture, source.config.get("conv_bias", False))
    projection = renaming.take_head()
    renaming.check_all_used()
    with precision("float32"):
        frontend = WaveformFrontend.at(preprocessor.get("sampling_rate", 16000))
        model = SpeechModel(frontend, Wav2Vec2(architecture), {})
        assign_all(named_weights(model), renaming.weights, source.name)
        if projection:
            model = _with_head(model, source, *projection)
    return model, _SEARCH


def _with_head(
    model: SpeechModel, source: Source, kernel: np.ndarray, bias: np.ndarray
) -> SpeechModel:
    """Adds the CTC head. The encoder runs first, since its outputs show which class is blank."""
    waveform = probe_waveform(model.frontend.rate)
    encoded = model.encoder((tf.constant(waveform[None]), tf.constant([len(waveform)])))
    frames = encoded.frames[0, : encoded.lengths[0]].numpy()
    if bias.ndim != 1 or kernel.shape != (frames.shape[1], len(bias)):
        raise InputError(f"The lm_head of {source.name} does not fit its hidden_size.")
    order, units = read_classes(source, frames @ kernel + bias)
    head = Head(units)
    heads = {"text" if units.writes_words else "phones": head}
    uppercase = "".join(units.spellings).isupper()
    model = SpeechModel(model.frontend, model.encoder, heads, uppercase=uppercase)
    weights = {
        "projection/kernel": kernel[:, order],
        "projection/bias": bias[order],
        "prior": np.full(len(order), 1 / len(order), "f"),
    }
    assign_all(named_weights(head), weights, source.name)
    return model


def _architecture_of(
    config: dict[str, Any], preprocessor: dict[str, Any], name: str
) -> Architecture:
    """From `config.json` and `preprocessor_config.json`."""
    c: dict[str, Any] = _DEFAULTS | config
    for key, default in _DEFAULTS.items():
        values = c[key] if isinstance(c[key], list) else [c[key]]
        is_size = all(type(value) is int and value > 0 for value in values)
        if type(c[key]) is not type(default) or (type(default) in (int, list) and not is_size):
            raise InputError(f"The config of {name} is damaged: {key} is {c[key]!r}.")
    return Architecture(
        normalizes_waveform=bool(preprocessor.get("do_normalize", True)),
        conv_channels=c["conv_dim"],
        conv_sizes=c["conv_kernel"],
        conv_strides=c["conv_stride"],
        conv_norm=c["feat_extract_norm"],
        has_projection_norm=c["model_type"] == "wav2vec2" or c["feat_proj_layer_norm"],
        position_size=c["num_conv_pos_embeddings"],
        position_groups=c["num_conv_pos_embedding_groups"],
        width=c["hidden_size"],
        inner_width=c["intermediate_size"],
        num_heads=c["num_attention_heads"],
        num_layers=c["num_hidden_layers"],
        norm_first=c["do_stable_layer_norm"],
        norm_floor=c["layer_norm_eps"],
    )


class _Renaming:
    """Takes the weights of a source one by one, and gives them tfasr's names and layouts."""

    def __init__(self, source: Source) -> None:
        prefix = f"{source.config['model_type']}."
        self._left = {key.removeprefix(prefix): array for key, array in source.weights().items()}
        self._name = source.name
        self.weights: dict[str, np.ndarray] = {}

    def encoder(self, architecture: Architecture, has_conv_bias: bool) -> None:
        """Adds the weights under `encoder/`."""
        for n, channels in enumerate(architecture.conv_channels):
            theirs, ours = f"feature_extractor.conv_layers.{n}", "encoder/convolutions"
            kernel = self._take(f"{theirs}.conv.weight").T  # [size, inputs, outputs]
            bias = self._take(f"{theirs}.conv.bias") if has_conv_bias else np.zeros(channels, "f")
            self._add(f"{ours}/projections/{n}", kernel.reshape(-1, kernel.shape[-1]), bias)
            if n == 0 or architecture.conv_norm == "layer":
                self._norm(f"{theirs}.layer_norm", f"{ours}/norms/{n}")
        if architecture.has_projection_norm:
            self._norm("feature_projection.layer_norm", "encoder/projection_norm")
        self._dense("encoder/projection", "feature_projection.projection")
        unmasked = np.zeros(architecture.width, "f")
        self.weights["encoder/masking/vector"] = self._left.pop("masked_spec_embed", unmasked)
        self._positions("encoder.pos_conv_embed.conv")
        self._norm("encoder.layer_norm", "encoder/norm")

        for n in range(architecture.num_layers):
            theirs, ours = f"encoder.layers.{n}", f"encoder/blocks/{n}"
            inputs = (f"{theirs}.attention.{part}_proj" for part in "qkv")
            self._dense(f"{ours}/attention_inputs", *inputs)
            self._dense(f"{ours}/attention_output", f"{theirs}.attention.out_proj")
            self._norm(f"{theirs}.layer_norm", f"{ours}/attention_norm")
            self._dense(f"{ours}/expand", f"{theirs}.feed_forward.intermediate_dense")
            self._dense(f"{ours}/contract", f"{theirs}.feed_forward.output_dense")
            self._norm(f"{theirs}.final_layer_norm", f"{ours}/feed_forward_norm")

    def take_head(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The CTC head's `[width, classes]` kernel and its bias, if there is a head."""
        if "lm_head.weight" not in self._left:
            return None
        return self._take("lm_head.weight").T, self._take("lm_head.bias")

    def check_all_used(self) -> None:
        """What is left would change the model's outputs, unless only pretraining needs it."""
        if unused := [key for key in self._left if not _ONLY_FOR_PRETRAINING.fullmatch(key)]:
            raise InputError(
                f"{self._name} has weights that tfasr would not use: {some_of(unused)}."
            )

    def _take(self, key: str) -> np.ndarray:
        if key not in self._left:
            raise InputError(f"{self._name} lacks the weight {key}, which its config calls for.")
        return self._left.pop(key)

    def _add(self, ours: str, kernel: np.ndarray, bias: np.ndarray) -> None:
        self.weights |= {f"{ours}/kernel": kernel, f"{ours}/bias": bias}

    def _dense(self, ours: str, *theirs: str) -> None:
        """Several layers with one input become one."""
        kernel, bias = (
            np.concatenate([self._take(f"{layer}.{part}") for layer in theirs])
            for part in ("weight", "bias")
        )
        self._add(ours, kernel.T, bias)

    def _norm(self, theirs: str, ours: str) -> None:
        self.weights[f"{ours}/scale"] = self._take(f"{theirs}.weight")
        self.weights[f"{ours}/shift"] = self._take(f"{theirs}.bias")

    def _positions(self, theirs: str) -> None:
        """The kernel is stored as a direction, and a length for each tap, under either name."""
        names = ("parametrizations.weight.original0", "parametrizations.weight.original1")
        names = ("weight_g", "weight_v") if f"{theirs}.weight_v" in self._left else names
        length, direction = (self._take(f"{theirs}.{name}") for name in names)
        norms = np.sqrt(np.square(direction).sum(axis=(0, 1), keepdims=True, dtype=np.float64))
        kernel = (direction * (length / norms)).astype(np.float32).T  # [size, inputs, outputs]
        self._add("encoder/positions", kernel, self._take(f"{theirs}.bias"))
