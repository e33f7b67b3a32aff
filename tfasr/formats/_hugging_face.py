"""The files of a model in transformers' layout, in a folder or on the Hugging Face Hub."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from tfasr._errors import InputError
from tfasr._storage import PathLike, note_input

_CONVERSION = (
    "import sys, transformers as t; d = sys.argv[1]; "
    "getattr(t, t.AutoConfig.from_pretrained(d).architectures[0]).from_pretrained(d)"
    ".save_pretrained(d)"
)


class Source:
    """A folder, or else a name such as `facebook/wav2vec2-base-960h`."""

    def __init__(self, name: PathLike) -> None:
        self.name, self._is_local = os.fspath(name), Path(name).exists()
        if not (self._is_local or re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", self.name)):
            raise InputError(
                f"There is no folder {name}, and it is no name of the form owner/model."
            )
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

    def weight_files(self) -> list[Path]:
        """The safetensors files. Pickled weights are never opened."""
        if whole := self._file("model.safetensors"):
            return [whole]
        shards = self.document("model.safetensors.index.json").get("weight_map", {}).values()
        paths = {name: self._file(Path(name).name) for name in sorted(set(shards))}
        if missing := [name for name, path in paths.items() if not path]:
            raise InputError(f"{self.name} lacks {missing[0]}, which its index names.")
        if not paths:
            folder = shlex.quote(self.name if self._is_local else Path(self.name).name)
            download = "" if self._is_local else f"hf download {self.name} --local-dir {folder} && "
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

    def _file(self, name: str) -> Path | None:
        if not self._is_local:
            return self._download(name)
        note_input(path := Path(self.name, name))
        return path if path.is_file() else None

    def _download(self, name: str) -> Path | None:
        import huggingface_hub
        from huggingface_hub import errors

        try:
            return Path(huggingface_hub.hf_hub_download(self.name, name))
        except Exception as error:  # Its HTTP client, and so the kind of error, varies by version.
            is_absent = isinstance(error, errors.EntryNotFoundError)
            # Offline, a file that is not in the cache counts as absent once the config was there.
            if is_absent and (name != "config.json" or not isinstance(error, FileNotFoundError)):
                return None
            reason = str(error).strip().splitlines()[0]
            raise InputError(
                f"There is no folder {self.name}, and its {name} cannot be downloaded: {reason}"
            ) from None
