"""From a text file to an ARPA file."""

import gzip
import itertools
import logging
from contextlib import nullcontext

from tfasr._storage import PathLike, check_output, open_output, protecting_inputs
from tfasr.config import LmConfig
from tfasr.formats import read_lexicon
from tfasr.formats.words import is_unspaced
from tfasr.lm.estimation import estimate_ngrams
from tfasr.lm.sentences import read_sentences

_LOG = logging.getLogger(__name__)
_LINES_TO_TELL_THE_SCRIPT = 1000


def build_lm(
    text: PathLike,
    output: PathLike,
    *,
    lexicon: PathLike | None = None,
    config: LmConfig | None = None,
) -> None:
    """Estimates a model with modified Kneser-Ney smoothing, and writes it in the ARPA format.

    Args:
        text: A sentence on each line. Letter case, punctuation and markers are dropped. In a script
            without spaces, each character is a word.
        output: It is gzipped if its name ends in `.gz`.
        lexicon: The model has only its words.
        config: The order, and the size to prune to.
    """
    with protecting_inputs():
        known = read_lexicon(lexicon) if lexicon else None
        lines = read_sentences(text)
        first = list(itertools.islice(lines, _LINES_TO_TELL_THE_SCRIPT))
        check_output(output)
        model = estimate_ngrams(
            itertools.chain(first, lines),
            config or LmConfig(),
            only=known,
            by_character=is_unspaced(first),
        )
        with open_output(output) as file:
            is_packed = str(output).endswith(".gz")
            with gzip.GzipFile("", "wb", 6, file, 0) if is_packed else nullcontext(file) as stream:
                stream.writelines(model.arpa_text())
    _LOG.info("Wrote %s n-grams.", " + ".join(f"{len(order.words):,}" for order in model.orders))
