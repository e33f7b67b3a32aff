"""Writes a wav2vec 2.0 model in transformers' layout. `converter.py` reads it."""

from typing import Any

from tfasr._errors import NotExportable
from tfasr.families.family import Checkpoint, Converted
from tfasr.families.restoring import Restoring
from tfasr.families.wav2vec2 import converter
from tfasr.families.wav2vec2.architecture import Architecture
from tfasr.units import Characters
from tfasr.units.kinds import SECOND_SPACE


def restore(model: Converted) -> Checkpoint:
    """Returns the checkpoint of a model with one head, or refuses it."""
    architecture: Architecture = model.architecture
    [(name, (units, layer))] = model.heads.items()
    if architecture.new_layers:
        raise NotExportable(
            "transformers has no class with the layers that fine-tuning added, which "
            "--new_layers=0 would leave out"
        )
    if layer["class"] != "head" or not isinstance(units, Characters):
        raise NotExportable("transformers takes wav2vec 2.0 only under a CTC head of characters")

    restoring = Restoring(model.weights)
    converter.add_encoder(restoring, architecture, has_conv_bias=True)
    # Of transformers' two classes, only HuBERT's can do without the projection's norm.
    kind = "Wav2Vec2" if architecture.has_projection_norm else "Hubert"
    encoder_keys = set(restoring.checkpoint)
    shape = architecture.width, units.num_classes
    restoring.dense(f"heads/{name}/projection", "lm_head", shape=shape)
    arrays = {
        f"{kind.lower()}.{key}" if key in encoder_keys else key: array
        for key, array in restoring.checkpoint.items()
    }

    vocabulary, tokenizer_config = _tokenizer(units)
    identity = {"architectures": [f"{kind}ForCTC"], "model_type": kind.lower()}
    classes = {"vocab_size": units.num_classes, "pad_token_id": 0}
    documents = {
        "config.json": identity | classes | _encoder_config(architecture),
        "preprocessor_config.json": {
            "feature_extractor_type": "Wav2Vec2FeatureExtractor",
            "processor_class": "Wav2Vec2Processor",
            "sampling_rate": model.sample_rate,
            "do_normalize": architecture.normalizes_waveform,
            "return_attention_mask": architecture.conv_norm == "layer",
        },
        "tokenizer_config.json": tokenizer_config,
        "vocab.json": vocabulary,
    }
    return Checkpoint(documents, arrays)


def _tokenizer(units: Characters) -> tuple[dict[str, int], dict[str, Any]]:
    """Returns the vocabulary, whose first token is the blank, and the tokenizer's settings."""
    blank, delimiter = _unused("<pad>", units), _unused("|", units)
    renamed = {" ": delimiter, SECOND_SPACE: " "}
    tokens = [blank, *(renamed.get(symbol, symbol) for symbol in units.symbols)]
    config = {
        "tokenizer_class": "Wav2Vec2CTCTokenizer",
        "processor_class": "Wav2Vec2Processor",
        "pad_token": blank,
        "word_delimiter_token": delimiter,
        "clean_up_tokenization_spaces": False,
    }
    return {token: number for number, token in enumerate(tokens)}, config


def _unused(token: str, units: Characters) -> str:
    """Returns a special token, in more angle brackets if the model has it as a symbol."""
    while token in units.symbols:
        token = f"<{token}>"
    return token


def _encoder_config(architecture: Architecture) -> dict[str, Any]:
    """The import has given each convolution a bias."""
    return {
        "conv_dim": architecture.conv_channels,
        "conv_kernel": architecture.conv_sizes,
        "conv_stride": architecture.conv_strides,
        "conv_bias": True,
        "feat_extract_norm": architecture.conv_norm,
        "feat_proj_layer_norm": architecture.has_projection_norm,
        "num_conv_pos_embeddings": architecture.position_size,
        "num_conv_pos_embedding_groups": architecture.position_groups,
        "hidden_size": architecture.width,
        "intermediate_size": architecture.inner_width,
        "num_attention_heads": architecture.num_heads,
        "num_hidden_layers": architecture.num_layers,
        "do_stable_layer_norm": architecture.norm_first,
        "layer_norm_eps": architecture.norm_floor,
    }
