"""Language models in the ARPA format."""

import itertools
import math
import re
import statistics
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tfasr._errors import InputError
from tfasr._storage import PathLike, note_input
from tfasr.formats.text import ascii_split, read_lines
from tfasr.formats.words import Vocabulary, fold

BEGIN, END = "<s>", "</s>"
NEVER = -99.0


class Ngram(NamedTuple):
    """The figures are logs to base 10."""

    words: tuple[str, ...]
    log_probability: float
    backoff: float = 0.0


class ArpaFile(NamedTuple):
    """A file's bytes, gzipped or not. They are read once, since a pipe cannot be read again."""

    name: str
    content: bytes

    @classmethod
    def load(cls, path: "PathLike | ArpaFile") -> "ArpaFile":
        """Reads the file, but does not parse it."""
        if isinstance(path, ArpaFile):
            return path
        note_input(path)
        try:
            return cls(str(path), Path(path).read_bytes())
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def read_arpa(source: PathLike | ArpaFile) -> Iterator[Ngram]:
    """Yields the n-grams, lowest order first, and checks their number against the header."""
    path, content = source if isinstance(source, ArpaFile) else (source, None)
    lines = read_lines(path, content=content, verbatim=True)
    promised, line = _read_header(path, lines)
    found: Counter[int] = Counter()
    order, where = 0, str(path)
    while line.lower() != "\\end\\":
        if line.startswith("\\") and re.fullmatch(rf"\\{order + 1}-grams:", line, re.IGNORECASE):
            order += 1
        else:
            yield _parse(where, line, order)
            found[order] += 1
        where, line = next(lines, (where, ""))
        if not line:
            raise InputError(f"{path} is cut short: it has no \\end\\ line.")
    for order in sorted({*promised, *found}):
        if found[order] != promised.get(order, 0):
            raise InputError(
                f"{path} promises {promised.get(order, 0)} {order}-grams, but has {found[order]}."
            )


def _read_header(path: PathLike, lines: Iterator[tuple[str, str]]) -> tuple[dict[int, int], str]:
    """Skips prose, which may quote a header. A true one has numbers and leads to the unigrams."""
    counts: dict[int, int] | None = None
    for _, line in lines:
        if line.lower() == "\\data\\":
            counts = {}
        elif counts and line.lower() == "\\1-grams:":
            return counts, line
        elif counts is not None and (
            match := re.fullmatch(r"ngram\s+(\d+)\s*=\s*(\d+)", line, re.I)
        ):
            counts[int(match[1])] = int(match[2])
        else:
            counts = None
    raise InputError(
        f"{path} is not an ARPA language model: it has no \\data\\ line followed by n-gram counts. "
        "Convert a binary model to text first."
    )


def _parse(where: str, line: str, order: int) -> Ngram:
    fields = ascii_split(line)
    try:
        numbers = [max(float(field), NEVER) for field in (fields[0], *fields[order + 1 :])]
        if len(fields) > order and len(numbers) <= 2 and all(n <= -NEVER for n in numbers):
            return Ngram(tuple(fields[1 : order + 1]), *numbers)
    except ValueError:
        pass
    raise InputError(
        f"{where}: expected a log probability, {order} words and an optional back-off weight, "
        f"with no number above {-NEVER:g}; got `{line[:80]}`."
    )


def uniform_model(vocabulary: Iterable[str]) -> list[Ngram]:
    """All words, and the end of the sentence, are equally likely."""
    words = sorted({*vocabulary, END} - {BEGIN})
    return [Ngram((BEGIN,), NEVER), *(Ngram((word,), -math.log10(len(words))) for word in words)]


def with_words(ngrams: Iterable[Ngram], words: Collection[str]) -> Iterator[Ngram]:
    """Adds those of `words` that the model lacks, each as likely as its median unigram."""
    for order, group in itertools.groupby(ngrams, lambda ngram: len(ngram.words)):
        if order > 1:
            yield from group
            continue
        yield from (unigrams := list(group))
        known = Vocabulary({fold(unigram.words[0]) for unigram in unigrams})
        median = statistics.median(unigram.log_probability for unigram in unigrams)
        yield from (Ngram((word,), median) for word in words if not known.find(word))
