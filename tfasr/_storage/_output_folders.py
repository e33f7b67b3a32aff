"""The guard on files whose names tfasr chooses.

A job replaces or deletes only a file that the same job wrote for the same input, and that has not
been edited since. It opens its folder with `output_folder`. From then on every write and removal in
this package asks the guard first, whichever module calls it.
"""

import itertools
import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from fnmatch import fnmatchcase

from tfasr._errors import InputError, some_of
from tfasr._storage import _files as files
from tfasr._storage._ledger import LEDGER_NAME, Entry, Ledger, Origin
from tfasr._storage._locks import locked, locked_for_reading
from tfasr._storage._overwriting import NOT_WRITTEN_BY_TFASR, guarding, refusal
from tfasr._storage._paths import PathLike, is_remote

_LOG = logging.getLogger(__name__)
_BACKUP_NAME = re.compile(r".*\.~\d+~", re.DOTALL)
_LOCKED_BY_THIS_JOB: ContextVar[tuple[str, ...]] = ContextVar("locked_by_this_job", default=())
Names = Callable[[], Iterable[str]]


class OutputFolder:
    """Get one from `output_folder`. Names are relative to the folder.

    Attributes:
        origins: The input of each file that this job is to write for a single input.
    """

    def __init__(self, path: PathLike, patterns: Sequence[str], job: str, earlier: Names) -> None:
        self.path = path
        self.origins: dict[str, Origin] = {}
        self._patterns, self._job = patterns, job
        self._prefix = _absolute(path) + "/"
        self._ledger = Ledger(path)
        self._written: dict[str, str] = {}
        self._backups: list[str] = []
        if not self.was_used():
            for name in earlier():
                if digest := self._digest(name):
                    self._ledger.note(name, digest, Entry(job, Origin()))

    def was_used(self) -> bool:
        """Whether tfasr has written any of the guarded names here."""
        return any(map(self._is_guarded, self._ledger.versions))

    def check(self, names: Iterable[str]) -> None:
        """Refuses now, before the long work, if any of these files could not be replaced."""
        kept: dict[str, list[str]] = defaultdict(list)
        for name in names:
            if reason := self._why_kept(name):
                kept[reason].append(name)
        for reason, same_kind in kept.items():
            raise refusal(self.path, same_kind, reason)

    def may_replace(self, name: str) -> bool:
        """Whether the file is missing, or is as this job wrote it for this input."""
        return not self._why_kept(name)

    def has_written(self, name: str) -> bool:
        """Whether tfasr has ever written a file of this name."""
        return name in self._ledger.versions

    def is_edited(self, name: str) -> bool:
        """Whether the file differs from every version that tfasr wrote."""
        return self._digest(name) not in self._ledger.versions.get(name, {})

    def origin_of(self, name: str) -> Origin:
        """The input of a file that this job wrote, even if edited since. Otherwise it is empty."""
        entry = self._entry(name, self._digest(name))
        return entry.origin if entry and entry.job == self._job else Origin()

    def of_other_inputs(self) -> list[str]:
        """The files here that this job wrote earlier for inputs that it does not have now."""
        others = (name for name in self._ledger.versions if name not in self.origins)
        return [name for name in others if self.origin_of(name).place]

    def guards(self, path: PathLike) -> bool:
        """Whether `path` is one of the guarded names in this folder."""
        return _absolute(path).startswith(self._prefix) and self._is_guarded(self._name(path))

    def before_replacing(self, path: PathLike, digest: str) -> None:
        """Refuses, or lists the new content. A file that would stay the same loses nothing."""
        name = self._name(path)
        if self._digest(name) != digest:
            self.check([name])
            self._back_up_if_input_changed(name)
        self._ledger.note(name, digest, Entry(self._job, self.origins.get(name, Origin())))
        self._ledger.save()
        self._written[name] = digest

    def allows_removing(self, path: PathLike) -> bool:
        """Whether the file is this job's to delete. If not, a warning says that it stays."""
        name = self._name(path)
        if reason := self._why_kept(name):
            _LOG.warning("%s, %s, is left where it is.", path, reason)
            return False
        self._back_up_if_input_changed(name)
        return True

    def forget_replaced_versions(self) -> None:
        """Keeps the ledger from growing with every run."""
        if self._written:
            with suppress(InputError):  # The longer ledger is as true.
                self._ledger.shorten(self._written)

    def report_backups(self) -> None:
        """Says which results were kept under other names."""
        if self._backups:
            _LOG.warning(
                "%s held results that may be of other audio. They are kept as %s.",
                self.path,
                some_of(self._backups),
            )

    def _why_kept(self, name: str) -> str:
        """A clause for a message, or nothing if the file may be replaced."""
        if not (digest := self._digest(name)):
            return ""
        if not (entry := self._entry(name, digest)):
            return NOT_WRITTEN_BY_TFASR
        if entry.job not in ("", self._job):
            return f"which tfasr wrote for another job ({entry.job})"
        old, new = entry.origin, self.origins.get(name, Origin())
        if old.place and old.place != new.place and not old.has_content_of(new):
            return "which tfasr wrote for another input"
        if digest not in self._ledger.versions[name]:
            return "which changed after tfasr wrote it"
        return ""

    def _back_up_if_input_changed(self, name: str) -> None:
        """A path may hold a new recording, as on a memory card. The old result is then kept."""
        new, path = self.origins.get(name), files.join(self.path, name)
        if new and files.exists(path) and not self.origin_of(name).has_content_of(new):
            number = next(n for n in itertools.count(1) if not files.exists(f"{path}.~{n}~"))
            files.copy(path, f"{path}.~{number}~")
            self._backups.append(f"{name}.~{number}~")

    def _entry(self, name: str, digest: str) -> Entry | None:
        """The entry for this content or, for a file that was edited, the newest."""
        versions = self._ledger.versions.get(name)
        if not (digest and versions):
            return None
        return versions.get(digest) or list(versions.values())[-1]

    def _name(self, path: PathLike) -> str:
        return _absolute(path).removeprefix(self._prefix)

    def _is_guarded(self, name: str) -> bool:
        if LEDGER_NAME in name or _BACKUP_NAME.fullmatch(name):
            return False
        return any(fnmatchcase(name, pattern) for pattern in self._patterns)

    def _digest(self, name: str) -> str:
        return files.digest(files.join(self.path, name))


@contextmanager
def output_folder(
    path: PathLike,
    patterns: Sequence[str] = ("*",),
    *,
    job: str,
    earlier: Names = tuple,
    lock: bool = True,
) -> Iterator[OutputFolder]:
    """Locks a folder for this job, and guards the files in it.

    Args:
        path: The folder. It is made if it is missing. A job may open it again inside the block.
        patterns: The names to guard, with the shell's wildcards. `*` also matches subfolders.
        job: The kind of work, such as `transcription`. It is stored, so it must never change.
        earlier: Lists the files that a release without a ledger wrote here, if any.
        lock: False for a folder that other jobs may write other files into meanwhile.
    """
    with ExitStack() as stack:
        if lock and not _is_locked_by_this_job(path):
            stack.enter_context(locked(path))
            token = _LOCKED_BY_THIS_JOB.set((os.path.realpath(path), *_LOCKED_BY_THIS_JOB.get()))
            stack.callback(_LOCKED_BY_THIS_JOB.reset, token)
        folder = OutputFolder(path, patterns, job, earlier)
        stack.callback(folder.report_backups)
        with guarding(folder):
            yield folder
        if lock:
            folder.forget_replaced_versions()


def reading(path: PathLike) -> AbstractContextManager[None]:
    """Keeps writers out of a folder that this job reads for a long time."""
    return nullcontext() if _is_locked_by_this_job(path) else locked_for_reading(path)


def _is_locked_by_this_job(path: PathLike) -> bool:
    return os.path.realpath(path) in _LOCKED_BY_THIS_JOB.get()


def _absolute(path: PathLike) -> str:
    """Links are not followed: a link in the folder is guarded by its name there."""
    text = os.fspath(path) if is_remote(path) else os.path.abspath(path)  # noqa: PTH100
    return text.rstrip("/")
