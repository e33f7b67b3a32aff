"""The files of a model in transformers' layout, in a folder or on the Hugging Face Hub."""

import json
import os
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from tfasr._errors import InputError
from tfasr._storage import PathLike, note_input
from tfasr.families.hub import Repository

_WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_CONVERSION = (
    "import sys, transformers as t; d = sys.argv[1]; "
    "getattr(t, t.AutoConfig.from_pretrained(d).architectures[0]).from_pretrained(d)"
    ".save_pretrained(d)"
)


class Source:
    """A folder, or else a name such as `facebook/wav2vec2-base-960h`, perhaps with `@REVISION`.

    Attributes:
        name: As the user gave it.
        config: The content of `config.json`.
        hub_name: `owner/model`; empty for a folder.
        origin: The folder, or `NAME@COMMIT`. All files from the Hub are those of this one commit.
    """

    def __init__(self, name: PathLike) -> None:
        self.name = self.origin = os.fspath(name)
        self.hub_name = ""
        self._repository = None
        self._weight_files: list[Path] = []
        if not Path(name).exists():
            self._repository = Repository(self.name)
            self.hub_name = self._repository.name
            self.origin = f"{self._repository.name}@{self._repository.commit}"
        self.config = self.document("config.json")
        if not self.config:
            raise InputError(f"{name} has no config.json. Name a folder from `save_pretrained`.")

    def document(self, name: str) -> dict[str, Any]:
        """The content of a JSON file; nothing if there is none."""
        if not (path := self._file(name)):
            return {}
        try:
            return dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError, OSError) as error:
            raise InputError(f"Cannot read {path} as a JSON object: {error}.") from None

    def is_at_hand(self, name: str) -> bool:
        """Whether the model has this file, and it can be read without a request."""
        return self._repository.is_cached(name) if self._repository else bool(self._file(name))

    def licence(self) -> str:
        """The name of the licence in the model's card, such as `cc-by-4.0`, if it states one."""
        from huggingface_hub import metadata_load

        card = self._file("README.md")
        try:
            return str(((card and metadata_load(card)) or {}).get("license") or "")
        except Exception as error:  # It passes on the errors of its YAML parser.
            raise InputError(f"Cannot read the model's card, {card}: {error}") from None

    def weight_files(self, downloads: Path | None = None) -> list[Path]:
        """The safetensors files, which the first call fetches. Pickled weights are never opened.

        Those that the Hub's cache lacks go to that cache or, if it is given, to `downloads`.
        """
        self._weight_files = self._weight_files or self._fetch_weights(downloads)
        return self._weight_files

    def _fetch_weights(self, downloads: Path | None) -> list[Path]:
        is_sharded = self.is_at_hand(_INDEX) and not self.is_at_hand(_WEIGHTS)
        if not is_sharded and (whole := self._file(_WEIGHTS, downloads)):
            return [whole]
        shards = self.document(_INDEX).get("weight_map", {}).values()
        paths = {name: self._file(Path(name).name, downloads) for name in sorted(set(shards))}
        if missing := [name for name, path in paths.items() if not path]:
            raise InputError(f"{self.name} lacks {missing[0]}, which its index names.")
        if not paths:
            folder, download = shlex.quote(self.name), ""
            if hub := self._repository:
                folder = shlex.quote(Path(hub.name).name)
                download = f"hf download {hub.name} --revision {hub.commit} --local-dir {folder}\n"
            raise InputError(
                f"{self.name} has no safetensors weights, and tfasr does not unpickle others. If "
                f"you trust it, install torch and transformers, convert it, and import {folder}:\n"
                f"{download}python -c {shlex.quote(_CONVERSION)} {folder}"
            )
        return list(filter(None, paths.values()))

    def weights(self) -> dict[str, np.ndarray]:
        """All arrays by name, as float32."""
        import ml_dtypes  # noqa: F401  It gives NumPy bfloat16.
        import safetensors.numpy

        arrays: dict[str, np.ndarray] = {}
        for path in self.weight_files():
            try:
                arrays |= safetensors.numpy.load_file(path)
            except (safetensors.SafetensorError, TypeError) as error:
                raise InputError(f"{path} is damaged ({error}). Download it again.") from None
        return {name: array.astype(np.float32, copy=False) for name, array in arrays.items()}

    def _file(self, name: str, downloads: Path | None = None) -> Path | None:
        if self._repository:
            return self._repository.file(name, downloads)
        note_input(path := Path(self.name, name))
        return path if path.is_file() else None
