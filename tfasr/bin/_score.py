"""Prints the word and character error rates of a whole set, with a 95% interval.

Usage: tfasr_score --ref=FILE --hyp=FILE [--errors=FILE]

Each file has lines of `id words`, as in Kaldi, or of `words (id)`, as in sclite's trn form.
"""

from tfasr.bin._command import execute
from tfasr.bin._flags import Flags
from tfasr.decoding._scoring import aligned_errors, score, summary
from tfasr.formats._output import write_file
from tfasr.formats._transcripts import read_transcripts


def main() -> None:
    flags = Flags()
    flags.add("ref", "The reference transcripts.", required=True)
    flags.add("hyp", "The hypotheses.", required=True)
    flags.add("errors", "Where the aligned errors go; - is standard output, empty is nowhere.", "-")

    def action(_: list[str]) -> None:
        result = score(read_transcripts(flags.ref), read_transcripts(flags.hyp))
        if flags.errors:
            write_file(flags.errors, aligned_errors(result))
        print(summary(result))

    execute(__doc__, flags, action)
