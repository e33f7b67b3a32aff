"""Families of pretrained models. Each is a folder that defines `FAMILY`, and is found by that.

Only a family's `layers` module imports TensorFlow.
"""

import functools
import importlib
import pkgutil
from collections.abc import Mapping
from typing import Any

from tfasr.families.family import Family
from tfasr.families.settings import check_choices
from tfasr.families.source import Source


@functools.cache
def all_families() -> tuple[Family, ...]:
    """One for each folder in this package."""
    folders = (module.name for module in pkgutil.iter_modules(__path__) if module.ispkg)
    return tuple(importlib.import_module(f"{__name__}.{name}").FAMILY for name in folders)


def family_of_source(source: Source) -> Family:
    """Refuses an architecture, or a variant of one, that no family reads."""
    by_type = {name: family for family in all_families() for name in family.model_types}
    model_type = source.config.get("model_type")
    check_choices(source, {"model_type": model_type}, {"model_type": tuple(by_type)})
    family = by_type[source.config["model_type"]]
    family.check(source)
    return family


def family_of_encoder(described: Mapping[str, Any]) -> Family | None:
    """The family of the `encoder` in a `model.json`; none for tfasr's own encoders or a user's."""
    return next((family for family in all_families() if family.name in described), None)
