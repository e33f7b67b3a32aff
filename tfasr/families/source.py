"""The files of a model in transformers' layout, in a folder or on the Hugging Face Hub."""

import json
import os
import re
import shlex
from http import HTTPStatus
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
_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*(/\w[\w.-]*)?)(@(?P<revision>\w[^\s@]*))?")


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
        if not Path(name).exists():
            self._repository = _Repository(self.name)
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

    def licence(self) -> str:
        """The name of the licence in the model's card, such as `cc-by-4.0`, if it states one."""
        from huggingface_hub import metadata_load

        card = self._file("README.md")
        try:
            return str(((card and metadata_load(card)) or {}).get("license") or "")
        except Exception as error:  # It passes on the errors of its YAML parser.
            raise InputError(f"Cannot read the model's card, {card}: {error}") from None

    def weight_files(self) -> list[Path]:
        """The safetensors files. Pickled weights are never opened."""
        if whole := self._file("model.safetensors"):
            return [whole]
        shards = self.document("model.safetensors.index.json").get("weight_map", {}).values()
        paths = {name: self._file(Path(name).name) for name in sorted(set(shards))}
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

    def _file(self, name: str) -> Path | None:
        if self._repository:
            return self._repository.file(name)
        note_input(path := Path(self.name, name))
        return path if path.is_file() else None


class _Repository:
    """One commit of a model on the Hub, read through huggingface_hub's cache."""

    def __init__(self, name: str) -> None:
        parts = _HUB_NAME.fullmatch(name)
        if not parts or ".." in name:
            raise InputError(
                f"There is no folder {name}, and it is no name of the form owner/model or "
                "owner/model@revision."
            )
        self.name = parts["repository"]
        config = self._download("config.json", parts["revision"] or "main")
        if not config:
            raise InputError(
                f"There is no folder {name}, and its config.json cannot be downloaded: the Hub has "
                "no such file. Name a model in transformers' layout."
            )
        self.commit = config.parent.name  # The cache keeps files in `snapshots/COMMIT/`.

    def file(self, name: str) -> Path | None:
        """None only if the Hub has said, now or earlier, that the commit has no such file."""
        import huggingface_hub

        cached = huggingface_hub.try_to_load_from_cache(self.name, name, revision=self.commit)
        if cached is huggingface_hub._CACHED_NO_EXIST:  # The library documents and exports it.
            return None
        return self._download(name, self.commit)

    def _download(self, name: str, revision: str) -> Path | None:
        import huggingface_hub
        from huggingface_hub import errors

        try:
            return Path(huggingface_hub.hf_hub_download(self.name, name, revision=revision))
        except errors.RevisionNotFoundError:
            raise InputError(
                f"{self.name} has no revision {revision}. Name a branch, a tag, a commit or "
                "refs/pr/N."
            ) from None
        except errors.RepositoryNotFoundError:
            raise InputError(
                f"There is no folder {self.name}, and its {name} cannot be downloaded: the Hub "
                "has no such model, or it is private or gated. Check the name, or set HF_TOKEN."
            ) from None
        except Exception as error:  # Its HTTP client, and so the kind of error, varies by version.
            cause = error if hasattr(error, "response") else error.__cause__ or error
            status = getattr(getattr(cause, "response", None), "status_code", None)
            if status == HTTPStatus.NOT_FOUND:
                return None
            if name == "config.json" and status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                raise InputError(
                    f"There is no such folder, and {name} of {self.name} cannot be downloaded: the "
                    f"Hub answered with status {status}. Check the name, or set HF_TOKEN."
                ) from None
            reason = str(cause).strip().partition("\n")[0].rstrip(".") or type(cause).__name__
            if status:
                reason = f"the Hub answered with status {status}"
            raise InputError(
                f"{name} of {self.name} cannot be downloaded: {reason}. Try again later, or "
                "import a folder that holds the model."
            ) from None
