"""Prunes Sphinx mixture weights, so that a PocketSphinx model compresses better.

Usage: tfasr_prune IN OUT AVERAGE MINIMUM
       tfasr_prune IN OUT --max_gzip_bytes=N
       tfasr_prune IN OUT [--method=NAME --keep=N]

IN is mixture_weights or a sendump. The first form is that of SphinxTrain's prune_mixw, and stands
for --method=entropy_min --keep=AVERAGE --min_keep=MINIMUM. --keep alone means entropy_min too.
"""

import sys
from pathlib import Path

import tfasr
from tfasr._frameworks import import_tensorflow
from tfasr.bin._command import execute
from tfasr.bin._flags import Flags, UsageError
from tfasr.bin._paths import output_file
from tfasr.config import PruneConfig
from tfasr.formats import read_mixture_weights


def main() -> None:
    flags = Flags(PruneConfig)
    flags.add(
        "output_format",
        "sendump or mixture_weights. auto is a sendump, unless OUT ends in mixture_weights.",
        "auto",
    )
    flags.show_first("max_gzip_bytes", "method", "keep")
    flags.group("Output", "output_format")

    def action(arguments: list[str]) -> None:
        if len(arguments) not in (2, 4):
            raise UsageError("Give IN and OUT, and optionally AVERAGE and MINIMUM.")
        if numbers := arguments[2:]:
            if any(map(flags.given, ("method", "keep", "min_keep"))):
                raise UsageError(
                    "AVERAGE and MINIMUM do not go with --method, --keep or --min_keep."
                )
            flags.parse([f"--keep={numbers[0]}", f"--min_keep={numbers[1]}"])
        if not flags.given("method") and (flags.given("keep") or flags.given("threshold")):
            flags.parse([f"--method={'entropy_min' if flags.given('keep') else 'threshold'}"])
        config = flags.config(PruneConfig)
        if not Path(arguments[0]).is_fifo():  # A fault shows without the wait for TensorFlow.
            read_mixture_weights(arguments[0])
        output_file(arguments[1])
        import_tensorflow(gpu=False)
        summary = tfasr.pruning.prune_file(
            *arguments[:2], config, output_format=flags.output_format
        )
        print(summary, file=sys.stderr if arguments[1] == "-" else sys.stdout)

    execute(__doc__, flags, action, positional=True)
