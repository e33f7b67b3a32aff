"""Reads the description of a model of format version 1."""

from typing import Any


def upgrade_description(described: dict[str, Any]) -> dict[str, Any]:
    """In version 1, a head's name decided its behaviour, and an enhancer was a DNN with a rate."""
    if described["kind"] == "dnn":
        return {**described, "kind": "enhancer" if described["sample_rate"] else "dnn"}
    heads: dict[str, Any] = {}
    for name, stored in described["heads"].items():
        if name == "text":
            heads[name] = {"symbols": stored["symbols"], "units": "characters"}
        elif isinstance(stored, dict):
            heads[name] = {**stored, "units": "phones"}
        else:
            heads[name] = {"num_classes": stored, "units": "external"}
        heads[name]["layer"] = {"class": "head"}
    if {"text", "phones"} <= set(heads):
        isolate = described["encoder"].get("isolate_phone_layers", False)
        heads["phones"]["layer"] |= {"tap": "middle", "isolate": isolate}
    return {**described, "heads": heads}
