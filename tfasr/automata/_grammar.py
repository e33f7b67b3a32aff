"""G: a language model as a transducer, over the words that can be pronounced."""

import logging
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

import kaldifst
import kaldilm

from tfasr._errors import InputError, some_of
from tfasr._logging import quiet_standard_error
from tfasr.formats._arpa import BEGIN, END, Ngram
from tfasr.formats._words import fold, is_marker

_LOG = logging.getLogger(__name__)
BACKOFF = 1  # The label of back-off arcs. Words have the labels from FIRST_WORD.
FIRST_WORD = 4


def grammar(
    ngrams: Iterable[Ngram], can_say: Callable[[str], bool]
) -> tuple[kaldifst.StdVectorFst, list[str]]:
    """Returns G and its folded words. Other words are dropped, with a warning."""
    try:
        with tempfile.TemporaryDirectory() as name:
            arpa, symbols = Path(name, "lm.arpa"), Path(name, "words.txt")
            words = _write_numbered(ngrams, can_say, arpa)
            numbers = map(str, range(FIRST_WORD, FIRST_WORD + len(words)))
            names = ["<eps>", "#0", BEGIN, END, *numbers]
            symbols.write_text("".join(f"{name} {label}\n" for label, name in enumerate(names)))
            with quiet_standard_error():  # It gets no file to write, since a failure would abort.
                text = kaldilm.arpa2fst(
                    str(arpa), disambig_symbol="#0", read_symbol_table=str(symbols)
                )
    except OSError as error:
        raise InputError(
            f"Cannot write the language model's temporary copy: {error.strerror}. "
            "Set TMPDIR to a folder with more room."
        ) from None
    fst = kaldifst.compile(text)
    kaldifst.arcsort(fst, "ilabel")
    return fst, words


def _write_numbered(
    ngrams: Iterable[Ngram], can_say: Callable[[str], bool], path: Path
) -> list[str]:
    """Writes a clean ARPA file with numbers for words. kaldilm aborts on any other."""
    names: dict[str, str] = {}
    words, missing, counts = list[str](), list[str](), Counter[int]()
    with tempfile.TemporaryFile("w+") as body:
        for ngram in ngrams:
            if (order := len(ngram.words)) == 1:
                if (word := fold(ngram.words[0])) in (BEGIN, END):
                    names[ngram.words[0]] = word
                elif not is_marker(word) and can_say(word):
                    names[ngram.words[0]] = str(FIRST_WORD + len(words))
                    words.append(word)
                elif not is_marker(word):
                    missing.append(ngram.words[0])
            labels = [names.get(word, "") for word in ngram.words]
            if all(labels) and BEGIN not in labels[1:] and END not in labels[:-1]:
                body.write("" if counts[order] else f"\n\\{order}-grams:\n")
                body.write(f"{ngram.log_probability} {' '.join(labels)}\t{ngram.backoff or ''}\n")
                counts[order] += 1
        if not words:
            raise InputError("The language model has no word that this model can pronounce.")
        if not {BEGIN, END} <= set(names.values()):
            raise InputError(f"The language model needs the unigrams {BEGIN} and {END}.")
        if len(counts) != max(counts):
            raise InputError("The language model has n-grams whose shorter beginnings are missing.")
        body.seek(0)
        with path.open("w") as arpa:
            arpa.write("\\data\\\n" + "".join(f"ngram {n}={counts[n]}\n" for n in sorted(counts)))
            is_highest = False
            for line in body:  # The highest order that is left must have no back-off weights.
                is_highest = is_highest or line == f"\\{len(counts)}-grams:\n"
                arpa.write(line.partition("\t")[0].rstrip() + "\n" if is_highest else line)
            arpa.write("\n\\end\\\n")
    if missing:
        _LOG.warning(
            "%d words of the language model have no pronunciation and cannot be recognised: %s.",
            len(missing),
            some_of(missing, 10),
        )
    return words
