"""Which architectures can be imported, and by which converter. This needs no TensorFlow."""

import importlib
from typing import TYPE_CHECKING, Any, NamedTuple

from tfasr._errors import InputError
from tfasr.formats._hugging_face import Source

if TYPE_CHECKING:
    from tfasr.config import DecodeConfig
    from tfasr.models import SpeechModel


class Family(NamedTuple):
    """Models that one converter reads.

    Attributes:
        converter: The module with `convert(source)`. It is imported only when it is used.
        supported: The values that keys of `config.json` may have, if they are present.
    """

    converter: str
    supported: dict[str, tuple[Any, ...]]

    def convert(self, source: Source) -> "tuple[SpeechModel, DecodeConfig]":
        """The model with its weights, and the search that suits it."""
        model, search = importlib.import_module(self.converter).convert(source)
        return model, search


_WAV2VEC2 = Family(
    "tfasr.pretrained._wav2vec2",
    {
        "hidden_act": ("gelu",),
        "feat_extract_activation": ("gelu",),
        "feat_extract_norm": ("group", "layer"),
        "add_adapter": (False,),
        "adapter_attn_dim": (None,),
        "conv_pos_batch_norm": (False,),
    },
)

# By `model_type` in `config.json`.
FAMILIES = {"wav2vec2": _WAV2VEC2, "hubert": _WAV2VEC2}


def family_of(source: Source) -> Family:
    """Refuses an architecture, or a variant of one, that no converter reads."""
    model_type = source.config.get("model_type")
    _check_setting(source, "model_type", model_type, tuple(FAMILIES))
    family = FAMILIES[source.config["model_type"]]
    for key, supported in family.supported.items():
        if key in source.config:
            _check_setting(source, key, source.config[key], supported)
    return family


def _check_setting(source: Source, key: str, value: Any, supported: tuple[Any, ...]) -> None:
    if value not in supported:
        wanted = " or ".join(map(str, supported))
        raise InputError(f"{source.name} has {key} {value}, but tfasr imports only {wanted}.")
