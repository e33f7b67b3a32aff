"""A head's entry in `model.json`: the settings of its units, and those of its layer."""

from typing import Any

from tfasr.model_store.files import Description
from tfasr.model_store.info import TransducerInfo
from tfasr.units import Characters, ExternalClasses, Phones, Subwords, Tokens, Units

BUILT_IN_UNITS: dict[str, type[Units]] = {
    "characters": Characters,
    "phones": Phones,
    "subwords": Subwords,
    "tokens": Tokens,
    "external": ExternalClasses,
}


def describe_head(units: Units, layer: dict[str, Any], units_name: str = "") -> Description:
    """`layer` has the head's kind under `class`. Only a user's own units need `units_name`."""
    names = {kind: name for name, kind in BUILT_IN_UNITS.items()}
    return {**units.get_config(), "units": names.get(type(units), units_name), "layer": layer}


def units_config(described: Description) -> dict[str, Any]:
    """The arguments for `Units.from_config`."""
    return {key: value for key, value in described.items() if key not in ("units", "layer")}


def transducer_of(described: Description) -> TransducerInfo | None:
    """The settings of a transducer head; nothing for any other."""
    layer = described["layer"]
    if layer["class"] != "transducer":
        return None
    return TransducerInfo(
        layer["width"],
        layer["num_layers"],
        tuple(layer["durations"]),
        layer["max_symbols_per_frame"],
        layer.get("context", 0),
    )
