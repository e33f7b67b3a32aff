"""The credit and the licence that go with an imported model, and with its bundles."""

from tfasr.families.source import Source
from tfasr.model_store.credit import COPY_OF

_LICENCES = {
    "apache-2.0": "Apache License 2.0, https://www.apache.org/licenses/LICENSE-2.0",
    "cc-by-4.0": "CC BY 4.0, https://creativecommons.org/licenses/by/4.0/",
    "cc-by-nc-4.0": "CC BY-NC 4.0, https://creativecommons.org/licenses/by-nc/4.0/",
}


def notice_of(source: Source) -> str:
    """Says who made the model, under which licence, and how it was changed."""
    name = source.licence()
    licence = _LICENCES.get(name, name) or "not stated in the model's card; ask its makers"
    lines = [f"{COPY_OF} {source.origin}."]
    if source.hub_name:
        owner = source.hub_name.partition("/")[0]
        lines.append(f"Published by: {owner}, https://huggingface.co/{source.hub_name}")
    lines.append(f"Licence: {licence}")
    lines.append(
        "Changes: tfasr converted its weights to another layout, and may have rounded them."
    )
    return "".join(f"{line}\n" for line in lines)
