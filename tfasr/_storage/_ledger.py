"""The hidden file in an output folder that lists what tfasr wrote there."""

import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from tfasr._storage import _files as files
from tfasr._storage._paths import PathLike, is_remote

LEDGER_NAME = ".tfasr_written"


class Ledger:
    """Lines of JSON, each with a file's name, the SHA-256 of its content, and what it was made of.

    A line is added before its file is put in place. So after a kill, the file is one of the
    versions that are listed for it.

    Attributes:
        versions: For each name, the source of each digest, with the newest last.
    """

    def __init__(self, folder: PathLike) -> None:
        self._path = files.join(folder, LEDGER_NAME)
        self.versions: dict[str, dict[str, str]] = defaultdict(dict)
        self._unsaved: list[str] = []
        self._read()

    def note(self, name: str, digest: str, source: str = "") -> None:
        """Lists a version of a file. The next `save` stores it."""
        self._list(name, digest, source)
        self._unsaved.append(json.dumps([name, digest, source]))

    def save(self) -> None:
        """Appends to the file. The first line break ends any line that a full disk cut short."""
        text = "".join(f"\n{line}" for line in self._unsaved)
        if is_remote(self._path):  # Objects cannot be appended to.
            before = files.read(self._path) if files.exists(self._path) else b""
            files.write(self._path, before + text.encode())
        else:
            with Path(self._path).open("a") as file:
                file.write(text)
        self._unsaved.clear()

    def shorten(self, present: dict[str, str]) -> None:
        """Sorts the lines. For the names in `present`, it keeps only the digest that is given."""
        self.versions.clear()
        self._read()  # The job may have opened the folder again, for other names.
        lines = [
            json.dumps([name, digest, source])
            for name, versions in sorted(self.versions.items())
            for digest, source in versions.items()
            if present.get(name, digest) == digest
        ]
        files.write(self._path, "".join(f"{line}\n" for line in lines))

    def _read(self) -> None:
        if not files.exists(self._path):
            return
        for line in files.read(self._path).splitlines():
            with suppress(ValueError, TypeError):
                self._list(*json.loads(line))

    def _list(self, name: str, digest: str, source: str) -> None:
        self.versions[name].pop(digest, None)
        self.versions[name][digest] = source
