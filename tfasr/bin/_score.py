"""Prints the word and character error rates of a whole set, with a 95% interval.

Usage: tfasr_score --ref=FILE --hyp=FILE [--errors=FILE] [--normalize=english|basic]

Each file has lines of `id words`, as in Kaldi, or of `words (id)`, as in sclite's trn form. It may
also be a CSV or TSV table with columns named id and text.
"""

from tfasr._storage import write_file
from tfasr.bin import _paths as check
from tfasr.bin._command import execute
from tfasr.bin._flags import Flags
from tfasr.decoding import score
from tfasr.decoding.scoring import aligned_errors, summary
from tfasr.formats.transcripts.reading import read_transcripts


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
        "punctuation",
        "keep counts it as part of its word, and drop ignores it. "
        "auto counts it only if the references are punctuated.",
        "auto",
    )
    flags.add("normalize", "english or basic: put both sides through that normaliser of Whisper's.")
    flags.show_first("ref", "hyp", "errors")
    flags.group("What counts as an error", "normalize", "punctuation")

    def action(_: list[str]) -> None:
        flags.check_paths()
        texts = map(read_transcripts, (flags.ref, flags.hyp))
        result = score(*texts, punctuation=flags.punctuation, normalize=flags.normalize)
        if flags.errors:
            write_file(flags.errors, aligned_errors(result))
        print(summary(result))

    execute(__doc__, flags, action)
