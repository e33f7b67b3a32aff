"""The guard on files whose names tfasr chooses: it replaces or deletes only its own, unedited.

A job opens its folder with `output_folder`. From then on every write and removal in this package
asks the guard first, whichever module calls it.
"""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from fnmatch import fnmatchcase

from tfasr._errors import InputError, some_of
from tfasr._storage import _files as files
from tfasr._storage._documents import is_document
from tfasr._storage._ledger import LEDGER_NAME, Ledger
from tfasr._storage._locks import locked, locked_for_reading
from tfasr._storage._overwriting import GUARDS, not_written_by_tfasr
from tfasr._storage._paths import PathLike, is_remote

_LOG = logging.getLogger(__name__)
_MODEL_DOCUMENTS = {"model.json": "model", "decoder.json": "decoder"}
Names = Callable[[], Iterable[str]]


class OutputFolder:
    """Get one from `output_folder`. Names are relative to the folder.

    Attributes:
        sources: For a file that is about to be written, a digest of all that it is made of.
        is_locked: Whether it was this opening that took the folder's lock.
    """

    def __init__(self, path: PathLike, patterns: Sequence[str], earlier: Names) -> None:
        self.path = path
        self.sources: dict[str, str] = {}
        self.is_locked = False
        self._patterns = patterns
        self._prefix = _absolute(path) + "/"
        self._ledger = Ledger(path)
        self._written: dict[str, str] = {}
        if not self.was_used():
            for name in earlier():
                if digest := self._digest(name):
                    self._ledger.note(name, digest)

    def was_used(self) -> bool:
        """Whether tfasr has written any of the guarded names here."""
        return any(map(self._is_guarded, self._ledger.versions))

    def check(self, names: Iterable[str]) -> None:
        """Refuses now, before the long work, if any of these files could not be replaced."""
        kept = [name for name in names if not self.may_replace(name)]
        if unknown := [name for name in kept if not self.has_written(name)]:
            raise not_written_by_tfasr(self.path, unknown)
        if kept:
            raise InputError(
                f"{self.path} holds {some_of(kept)}, which changed after tfasr wrote it and would "
                "be replaced. Move it away, or name another output."
            )

    def may_replace(self, name: str) -> bool:
        """Whether the file is missing, or is as tfasr wrote it."""
        digest = self._digest(name)
        return not digest or digest in self._ledger.versions.get(name, {})

    def has_written(self, name: str) -> bool:
        """Whether tfasr has ever written a file of this name."""
        return name in self._ledger.versions

    def is_made_of(self, name: str, source: str) -> bool:
        """Whether the file is there and was made of `source`, even if it has been edited since."""
        versions = self._ledger.versions.get(name)
        if not (source and versions and (digest := self._digest(name))):
            return False
        newest_source = list(versions.values())[-1]
        return versions.get(digest, newest_source) == source

    def guards(self, path: PathLike) -> bool:
        """Whether `path` is one of the guarded names in this folder."""
        return _absolute(path).startswith(self._prefix) and self._is_guarded(self._name(path))

    def before_replacing(self, path: PathLike, digest: str) -> None:
        """Refuses, or lists the new content. A file that would stay the same loses nothing."""
        name = self._name(path)
        if self._digest(name) != digest:
            self.check([name])
        self._ledger.note(name, digest, self.sources.get(name, ""))
        self._ledger.save()
        self._written[name] = digest

    def allows_removing(self, path: PathLike) -> bool:
        """Whether the file is tfasr's to delete. If not, a warning says that it stays."""
        if self.may_replace(self._name(path)):
            return True
        _LOG.warning("%s is not as tfasr wrote it, so it is left where it is.", path)
        return False

    def forget_replaced_versions(self) -> None:
        """Keeps the ledger from growing with every run."""
        if self._written:
            with suppress(InputError):  # The longer ledger is as true.
                self._ledger.shorten(self._written)

    def _name(self, path: PathLike) -> str:
        return _absolute(path).removeprefix(self._prefix)

    def _is_guarded(self, name: str) -> bool:
        if LEDGER_NAME in name:
            return False
        return any(fnmatchcase(name, pattern) for pattern in self._patterns)

    def _digest(self, name: str) -> str:
        return files.digest(files.join(self.path, name))


@contextmanager
def output_folder(
    path: PathLike, patterns: Sequence[str] = ("*",), *, earlier: Names = tuple, lock: bool = True
) -> Iterator[OutputFolder]:
    """Locks a folder for this job, and guards the files in it.

    Args:
        path: The folder. It is made if it is missing. A job may open it again inside the block.
        patterns: The names to guard, with the shell's wildcards. `*` also matches subfolders.
        earlier: Lists the files that a release without a ledger wrote here, if any.
        lock: False for a folder that other jobs may write other files into meanwhile.
    """
    needs_lock = lock and not _is_locked_by_this_job(path)
    with locked(path) if needs_lock else nullcontext():
        folder = OutputFolder(path, patterns, earlier)
        folder.is_locked = needs_lock
        token = GUARDS.set((folder, *GUARDS.get()))
        try:
            yield folder
        finally:
            GUARDS.reset(token)
        if lock:
            folder.forget_replaced_versions()


@contextmanager
def model_folder(path: PathLike) -> Iterator[None]:
    """Opens a model directory for writing. Its other files are named by their content."""

    def earlier() -> list[str]:
        kinds = _MODEL_DOCUMENTS.items()
        return [name for name, kind in kinds if is_document(kind, files.join(path, name))]

    with output_folder(path, tuple(_MODEL_DOCUMENTS), earlier=earlier) as folder:
        folder.check(_MODEL_DOCUMENTS)
        yield


def reading(path: PathLike) -> AbstractContextManager[None]:
    """Keeps writers out of a folder that this job reads for a long time."""
    return nullcontext() if _is_locked_by_this_job(path) else locked_for_reading(path)


def _is_locked_by_this_job(path: PathLike) -> bool:
    held = [os.path.realpath(folder.path) for folder in GUARDS.get() if folder.is_locked]
    return os.path.realpath(path) in held


def _absolute(path: PathLike) -> str:
    """Links are not followed: a link in the folder is guarded by its name there."""
    text = os.fspath(path) if is_remote(path) else os.path.abspath(path)  # noqa: PTH100
    return text.rstrip("/")
