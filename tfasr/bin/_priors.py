"""Counts labels, for turning a network's posteriors into likelihoods.

Usage: tfasr_priors --alignments=RSPECIFIER --num_labels=N --output=FILE [--format=NAME]
       tfasr_priors --data=DIR_OR_LIST --output=FILE
       tfasr_priors --model=DIR --output=FILE (--features=RSPECIFIER_OR_LIST | AUDIO...)

A LIST names a record file on each line, as the --train_list of tfasr_train_dnn does. The last form
sums the model's posteriors, and needs no alignments.
"""

from pathlib import Path

import numpy as np

import tfasr
from tfasr._errors import InputError
from tfasr._frameworks import import_tensorflow
from tfasr.bin import _paths as check
from tfasr.bin._command import execute
from tfasr.bin._flags import Flags, UsageError
from tfasr.bin._model_inputs import add_input_flags, features_or_recordings
from tfasr.formats import count_labels, write_counts
from tfasr.formats.label_counts import stored_label_counts

_MODEL_INPUTS = ("features", "wav_scp", "segments", "channel", "track")


def _list_or_data_directory(path: str) -> None:
    (check.existing if Path(path).is_file() else check.data_directory)(path)


def main() -> None:
    flags = Flags()
    flags.add(
        "output", "The file to write; - is standard output.", required=True, check=check.output_file
    )
    flags.add(
        "format", "kaldi: a text vector of each count plus 0.5. label_mean: raw counts.", "kaldi"
    )
    flags.add("label_offset", "1 keeps row 0 for padding, and puts label k in row k + 1.", 0)
    flags.add("num_labels", "The number of labels, without that row. Needed with --alignments.", 0)
    flags.add("alignments", "An rspecifier of pdf ids.", check=check.rspecifier)
    flags.add(
        "data",
        "What tfasr_prepare wrote from alignments, or a list of record files.",
        check=_list_or_data_directory,
    )
    flags.add("model", "A model directory.", check=check.model_directory)
    flags.add("head", "With --data or --model: the label stream; by default the first.")
    add_input_flags(flags, with_record_lists=True)
    flags.show_first("output", "alignments", "num_labels")
    flags.group("Other sources of counts", "data", "model", "head")
    flags.group("Output", "format", "label_offset")

    def counts(paths: list[str]) -> np.ndarray:
        if flags.alignments:
            return count_labels(flags.alignments, flags.num_labels, allow_pipes=flags.allow_pipes)
        if flags.data:
            options = {"stream": flags.head, "num_labels": flags.num_labels}
            if not Path(flags.data).is_file():  # A data directory needs no TensorFlow.
                return stored_label_counts(flags.data, **options)
            import_tensorflow(gpu=False)
            return tfasr.data.label_counts(flags.data, **options)
        inputs = features_or_recordings(flags, paths)
        import_tensorflow()
        sums = tfasr.inference.count_posteriors(
            flags.model, inputs, head=flags.head, allow_pipes=flags.allow_pipes
        )
        if flags.num_labels not in (0, len(sums)):
            raise InputError(f"--num_labels is {flags.num_labels}, but the model has {len(sums)}.")
        return sums

    def action(paths: list[str]) -> None:
        if sum(map(bool, (flags.alignments, flags.data, flags.model))) != 1:
            raise UsageError("Give one of --alignments, --data and --model.")
        if paths and not flags.model:
            raise UsageError(f"`{paths[0]}` is not a flag; write --name=value.")
        flags.refuse_without("model", *_MODEL_INPUTS)
        if flags.head and flags.alignments:
            raise UsageError("--head goes with --data or --model.")
        if flags.format not in ("kaldi", "label_mean"):
            raise UsageError(f"--format must be kaldi or label_mean; got {flags.format!r}.")
        flags.check_paths()
        write_counts(
            flags.output, counts(paths), format=flags.format, label_offset=flags.label_offset
        )

    execute(__doc__, flags, action, positional=True)
