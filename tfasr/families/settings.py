"""Reads and checks the settings in a checkpoint's JSON files."""

from collections.abc import Mapping
from typing import Any

from tfasr._errors import InputError
from tfasr.families.source import Source


def preprocessor_config(source: Source) -> dict[str, Any]:
    """The front end's settings, which transformers has kept in two files over time."""
    if source.is_at_hand("processor_config.json") and (config := _in_processor_config(source)):
        return config  # The other file need not be asked for, which matters offline.
    return source.document("preprocessor_config.json") or _in_processor_config(source)


def _in_processor_config(source: Source) -> dict[str, Any]:
    return dict(source.document("processor_config.json").get("feature_extractor", {}))


def check_choices(
    source: Source, config: Mapping[str, Any], choices: Mapping[str, tuple[Any, ...]]
) -> None:
    """Refuses a setting that has another value than one of its choices."""
    for key, supported in choices.items():
        if key in config and config[key] not in supported:
            wanted = " or ".join(map(str, supported))
            raise InputError(
                f"{source.name} has {key} {config[key]}, but tfasr imports only {wanted}."
            )


def with_defaults(
    source: Source, config: Mapping[str, Any], defaults: Mapping[str, Any]
) -> dict[str, Any]:
    """`config` with `defaults` where it is silent. Each value must be of its default's kind."""
    settings = {**defaults, **config}
    for key, default in defaults.items():
        if not _is_like(settings[key], default):
            raise InputError(f"The config of {source.name} is damaged: {key} is {settings[key]!r}.")
    return settings


def _is_like(value: Any, default: Any) -> bool:
    """Integers are sizes, and so must be positive."""
    if type(value) is not type(default):
        return False
    if isinstance(value, list):
        return all(_is_like(element, default[0]) for element in value)
    return type(value) is not int or value > 0
