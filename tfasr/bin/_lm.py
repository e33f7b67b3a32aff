"""Estimates an n-gram language model from plain text, and writes it in the ARPA format.

Usage: tfasr_lm --text=FILE --output=ARPA [--order=N] [--max_ngrams=N] [--lexicon=FILE]
"""

from tfasr.bin import _paths as check
from tfasr.bin._command import execute
from tfasr.bin._flags import Flags
from tfasr.config import LmConfig
from tfasr.lm import build_lm


def main() -> None:
    flags = Flags(LmConfig)
    flags.add(
        "text", "A sentence on each line; it may be gzipped.", required=True, check=check.existing
    )
    flags.add("output", "It is gzipped if it ends in .gz.", required=True, check=check.output_file)
    flags.add("lexicon", "The model has only its words.", check=check.existing)
    flags.show_first("text", "output", "order", "lexicon")

    def action(_: list[str]) -> None:
        flags.check_paths()
        build_lm(flags.text, flags.output, lexicon=flags.lexicon, config=flags.config(LmConfig))

    execute(__doc__, flags, action)
