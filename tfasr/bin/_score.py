"""Prints the word and character error rates of a whole set, with a 95% interval.

Usage: tfasr_score --ref=FILE --hyp=FILE [--errors=FILE] [--normalize=english|basic]

Each file may be Kaldi's `id words`, sclite's trn, STM or CTM, a CSV or TSV table with columns named
id and text, JSON lines, SRT or VTT. Its content tells which.
"""

import logging

from tfasr._storage import write_file
from tfasr.bin import _paths as check
from tfasr.bin._command import execute
from tfasr.bin._flags import Flags
from tfasr.decoding import score
from tfasr.decoding.scoring import aligned_errors, main_rate, summary
from tfasr.formats.transcripts.pairing import read_pair

_LOG = logging.getLogger(__name__)


def main() -> None:
    flags = Flags()
    flags.add("ref", "The reference transcripts.", required=True, check=check.existing)
    flags.add("hyp", "The hypotheses.", required=True, check=check.existing)
    flags.add(
        "errors",
        "Where the aligned errors go; - is standard output, empty is nowhere.",
        "-",
        check=check.output_file,
    )
    flags.add(
        "ids",
        "first: each line begins with an id. none: the files match line by line. "
        "auto looks for ids, and stops if it cannot tell them from words.",
        "auto",
    )
    flags.add(
        "punctuation",
        "keep counts it as part of its word, and drop ignores it. "
        "auto counts it only if the references are punctuated.",
        "auto",
    )
    flags.add("normalize", "english or basic: put both sides through that normaliser of Whisper's.")
    flags.show_first("ref", "hyp", "errors", "ids")
    flags.group("What counts as an error", "normalize", "punctuation")

    def action(_: list[str]) -> None:
        flags.check_paths()
        texts = read_pair(flags.ref, flags.hyp, flags.ids)
        result = score(*texts, punctuation=flags.punctuation, normalize=flags.normalize)
        if flags.errors:
            write_file(flags.errors, aligned_errors(result))
        if result.counts_punctuation and result.errors and flags.punctuation == "auto":
            _LOG.info(
                "Punctuation counts, since the references have it. "
                "With --punctuation=drop, the %s is %.2f%%.",
                *main_rate(score(*texts, punctuation="drop")),
            )
        print(summary(result))

    execute(__doc__, flags, action)
