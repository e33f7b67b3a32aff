"""Names for a model's variables that are the same in every process.

A name is the path of attributes that leads to the variable, such as `encoder/blocks/0/taps`. A
layer that is no attribute, as in a functional model, goes by its own name. The names that Keras
makes up, such as `dense_7`, are numbered again within each parent.
"""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np

from tfasr._errors import InputError, some_of


def named_variables(layer: keras.layers.Layer) -> dict[str, keras.Variable]:
    """All weights and random states, in Keras's order."""
    names: dict[int, str] = {}
    for name, variable in _walk(layer):
        names.setdefault(id(variable), name)
    return {names[id(v)]: v for v in layer.variables if id(v) in names}


def named_weights(layer: keras.layers.Layer) -> dict[str, keras.Variable]:
    """All weights by name, in Keras's order, without the random states."""
    weights = set(map(id, layer.weights))
    return {name: v for name, v in named_variables(layer).items() if id(v) in weights}


def assign_all(variables: Mapping[str, Any], values: Mapping[str, np.ndarray], source: str) -> None:
    """Sets every variable, or none if a name or a shape differs."""
    shared = [name for name in variables if name in values]
    for fault, names in (
        ("lacks", [name for name in variables if name not in values]),
        ("has the unknown weights", [name for name in values if name not in variables]),
        (
            "has other sizes for",
            [n for n in shared if tuple(variables[n].shape) != values[n].shape],
        ),
    ):
        if names:
            raise InputError(f"{source} {fault} {some_of(names)}. Use the same model and flags.")
    for name in shared:
        variables[name].assign(values[name])


def _walk(layer: keras.layers.Layer) -> Iterator[tuple[str, keras.Variable]]:
    children = layer._flatten_layers(include_self=False, recursive=False)
    others = {id(v) for part in (*children, *layer.metrics) for v in part.variables}
    attributes = {id(value): name for name, value in reversed(list(_attributes(layer)))}
    uses: Counter[str] = Counter()

    def unique(name: str) -> str:
        uses[name] += 1
        return name if uses[name] == 1 else f"{name}_{uses[name] - 1}"

    for variable in layer.variables:
        if id(variable) not in others:
            is_made_up = re.fullmatch(r"variable(_\d+)?", variable.name)
            yield (
                unique(attributes.get(id(variable), "variable") if is_made_up else variable.name),
                variable,
            )
    for child in children:
        prefix = unique(attributes.get(id(child)) or _stable_name(child))
        yield from ((f"{prefix}/{name}", variable) for name, variable in _walk(child))


def _attributes(layer: keras.layers.Layer) -> Iterator[tuple[str, Any]]:
    """Its attributes and the items of those that are lists or dictionaries, but none of Keras's."""
    if not isinstance(layer, keras.Function | keras.Sequential):
        for name, value in sorted(vars(layer).items()):
            if name not in _keras_attributes():
                yield from _items(name, value)


def _items(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _items(f"{name}/{key}", item)
    else:
        yield name, value


@functools.cache
def _keras_attributes() -> frozenset[str]:
    names = [*vars(keras.layers.Layer(name="probe")), *vars(keras.Model(name="probe"))]
    tracking = (
        "_self_unconditional_checkpoint_dependencies",
        "_self_unconditional_dependency_names",
    )
    return frozenset([*names, *tracking, "_tracked"])


def _stable_name(layer: keras.layers.Layer) -> str:
    stem = re.sub(r"_\d+$", "", layer.name)
    is_made_up = stem.replace("_", "") == type(layer).__name__.lower().replace("_", "")
    return stem if is_made_up else str(layer.name)
