"""Encoders, heads and units as JSON content. Users' own classes go through Keras's registry."""

import dataclasses
from typing import Any

import keras

from tfasr._errors import InputError
from tfasr.config import EncoderConfig
from tfasr.families import family_of_encoder
from tfasr.formats.lexicon import Lexicon
from tfasr.model_store import heads as stored_heads
from tfasr.model_store.heads import BUILT_IN_UNITS
from tfasr.models.encoder import MIDDLE, PretrainedEncoder, encoder_class
from tfasr.models.heads import BUILT_IN_HEADS, BaseHead
from tfasr.models.model import Description
from tfasr.models.stacked_encoder import StackedEncoder

_BUILT_IN: dict[str, type] = {**BUILT_IN_UNITS, **BUILT_IN_HEADS}


def describe_encoder(encoder: keras.layers.Layer) -> Description:
    """The settings of a built-in encoder, or else Keras's config under `keras`."""
    if isinstance(encoder, StackedEncoder):
        return dataclasses.asdict(encoder.config)
    if isinstance(encoder, PretrainedEncoder):
        return {encoder.family.name: dataclasses.asdict(encoder.architecture)}
    return {"keras": keras.saving.serialize_keras_object(encoder)}


def encoder_from(described: Description) -> EncoderConfig | keras.layers.Layer:
    """Undoes `describe_encoder`."""
    if family := family_of_encoder(described):
        return encoder_class(family)(family.architecture(**described[family.name]))
    if "keras" not in described:
        return EncoderConfig(**described)
    try:
        encoder = keras.saving.deserialize_keras_object(described["keras"], safe_mode=True)
    except (TypeError, ValueError):
        raise _not_registered(f"encoder, {described['keras']['class_name']}") from None
    return _with_named_tap(encoder) if isinstance(encoder, keras.Function) else encoder


def _with_named_tap(encoder: keras.Model) -> keras.Model:
    """A stored Keras model may have the phone head's frames as a third output, without a name."""
    match encoder.output:
        case (frames, lengths, keras.KerasTensor() as middle):
            outputs = frames, lengths, {MIDDLE: middle}
            return keras.Model(encoder.input, outputs, name=encoder.name)
    return encoder


def describe_head(head: BaseHead) -> Description:
    """The settings of its units, with their class under `units` and the head's under `layer`."""
    layer = {"class": _name_of(type(head)), **head.get_config()}
    return stored_heads.describe_head(head.units, layer, _name_of(type(head.units)))


def head_from(described: Description, lexicon: Lexicon | None) -> BaseHead:
    """Undoes `describe_head`."""
    config, layer = stored_heads.units_config(described), dict(described["layer"])
    units = _class_named(described["units"]).from_config(config).with_lexicon(lexicon)
    return _class_named(layer.pop("class"))(units, **layer)


def _name_of(kind: type) -> str:
    built_in = (name for name, known in _BUILT_IN.items() if known is kind)
    return next(built_in, None) or keras.saving.get_registered_name(kind)


def _class_named(name: str) -> Any:
    if not (kind := _BUILT_IN.get(name) or keras.saving.get_registered_object(name)):
        raise _not_registered(f"class, {name}")
    return kind


def _not_registered(part: str) -> InputError:
    return InputError(
        f"The model's {part}, cannot be rebuilt here. Load the model from Python, after importing "
        "classes marked with keras.saving.register_keras_serializable. Lambda layers do not load."
    )
