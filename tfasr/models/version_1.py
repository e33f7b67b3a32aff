"""Reads models and checkpoints of format version 1, which stored weights by position."""

from collections.abc import Iterable
from typing import Any

from tfasr.models.model import Model
from tfasr.models.stacked_encoder import StackedEncoder

# Within a layer, version 1 stored its parts in this order. Lists went by their index, and heads as
# the description lists them.
_ORDER = (
    *("kernel", "bias", "taps", "scale", "shift", "mean", "variance", "prior"),
    *("seed_generator_state", "convolutions", "entry", "blocks", "hidden", "norm", "dropout"),
    *("directions", "projection", "expand", "contract", "projections", "encoder", "heads"),
)


def in_stored_order(model: Model, names: Iterable[str]) -> list[str]:
    """Sorts names from `named_variables`. Those of a user's encoder keep Keras's order."""
    heads = [getattr(head, "name", head) for head in model.heads]
    is_built_in = isinstance(getattr(model, "encoder", None), StackedEncoder)

    def position(name: str) -> list[int]:
        first, *rest = name.split("/")
        if first == "encoder" and not is_built_in:
            rest = []
        elif first in ("heads", "projections"):
            rest[0] = str(heads.index(rest[0]))
        return [int(part) if part.isdigit() else _ORDER.index(part) for part in (first, *rest)]

    return sorted(names, key=position)


def upgrade_identity(identity: dict[str, Any]) -> dict[str, Any]:
    """Puts the flat description in a checkpoint into today's terms."""
    upgraded = {
        k: v for k, v in identity.items() if k not in ("heads.text.kind", "heads.text.num_states")
    }
    if "heads.external" in upgraded:
        upgraded["heads.external.num_classes"] = upgraded.pop("heads.external")
    return upgraded | ({"kind": "enhancer"} if identity.get("sample_rate") else {})
