"""Fetches a model's files from the Hugging Face Hub. Only a 404 means that a file is absent."""

import logging
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path

from tfasr._errors import InputError

_LOG = logging.getLogger(__name__)
_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*(/\w[\w.-]*)?)(@(?P<revision>\w[^\s@]*))?")
_SECONDS_BETWEEN_REPORTS = 10


class Repository:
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
        self._snapshot = config.parent  # The cache keeps files in `snapshots/COMMIT/`.
        self.commit = self._snapshot.name

    def is_cached(self, name: str) -> bool:
        """Whether the file needs no request."""
        return (self._snapshot / name).is_file()

    def file(self, name: str, downloads: Path | None = None) -> Path | None:
        """None only if the Hub has said, now or earlier, that the commit has no such file.

        A file that the Hub's cache lacks goes to that cache or, if it is given, to `downloads`.
        """
        if self.is_cached(name):
            return self._snapshot / name
        if self._is_known_to_be_absent(name):
            return None
        if not downloads:
            return self._download(name, self.commit)
        with _logging_growth(downloads):
            return self._download(name, self.commit, downloads)

    def _is_known_to_be_absent(self, name: str) -> bool:
        import huggingface_hub

        cached = huggingface_hub.try_to_load_from_cache(self.name, name, revision=self.commit)
        if cached is huggingface_hub._CACHED_NO_EXIST:  # The library documents and exports it.
            return True
        # Recent versions of `snapshot_download` keep the commit's list of files.
        if hasattr(huggingface_hub, "get_cached_repo_tree"):
            with suppress(huggingface_hub.errors.CachedRepoTreeNotFoundError):
                listed = huggingface_hub.get_cached_repo_tree(self.name, revision=self.commit)
                return name not in {file.path for file in listed}
        # Every repository has this file, and only a download of the whole fetches it.
        return huggingface_hub.constants.HF_HUB_OFFLINE and self.is_cached(".gitattributes")

    def _download(self, name: str, revision: str, cache: Path | None = None) -> Path | None:
        from huggingface_hub import errors, hf_hub_download

        try:
            return Path(hf_hub_download(self.name, name, revision=revision, cache_dir=cache))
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
            raise self._failure(name, status, cause) from None

    def _failure(self, name: str, status: int | None, cause: BaseException) -> InputError:
        reason = str(cause).strip().partition("\n")[0].rstrip(".") or type(cause).__name__
        if status:
            reason = f"the Hub answered with status {status}"
        problem = f"{name} of {self.name} cannot be downloaded: {reason}."
        if name != "config.json":
            return InputError(
                f"{problem} Try again later, or import a folder that holds the model."
            )
        is_refused = status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
        remedy = "set HF_TOKEN" if is_refused else "try again when the Hub can be reached"
        return InputError(f"There is no such folder, and {problem} Check the name, or {remedy}.")


@contextmanager
def _logging_growth(folder: Path) -> Iterator[None]:
    """Logs how much has been downloaded, since huggingface_hub draws bars only on a terminal."""
    is_done = threading.Event()

    def report() -> None:
        while not is_done.wait(_SECONDS_BETWEEN_REPORTS):
            with suppress(OSError):  # A finished file is renamed.
                size = sum(path.lstat().st_size for path in folder.rglob("*"))
                _LOG.info("Downloaded %d MB.", size // 1_000_000)

    if not (sys.stderr and sys.stderr.isatty()):
        threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        is_done.set()
