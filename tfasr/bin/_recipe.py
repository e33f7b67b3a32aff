"""Takes a corpus to a scored, exported model and a report. Run again, it resumes.

Usage: tfasr_recipe --workdir=DIR [--corpus=DIR] [--lexicon=FILE] [--lm=FILE | --lm_text=FILE]
       tfasr_recipe --workdir=DIR --corpus=DIR --init_model=DIR [--epochs=0] [--lm_text=FILE]
       tfasr_recipe --workdir=DIR --corpus=RECORDINGS --teacher=MODEL [--causal | --init_model=DIR]
       tfasr_recipe --workdir=DIR [--corpus=DIR] --task=hmm|enhance [--noise=DIR]

With --init_model, the report shows before and after, and a result that is worse on the dev set is
not kept. --epochs=0 then leaves the weights as they are, and fits only the language model, the
search and the confidences.

The help has the flags of the --task that is given, with the defaults of the --preset that is given,
or else of 1h.
"""

import dataclasses
import re
import sys
from collections.abc import Collection

import tfasr
from tfasr._frameworks import import_tensorflow
from tfasr.bin import _paths as check
from tfasr.bin._command import execute
from tfasr.bin._flags import Flags, UsageError
from tfasr.bin._init_model import add_init_model, check_init_model
from tfasr.bin._preset import add_preset
from tfasr.config import recipe_defaults
from tfasr.config.presets import PRESET_HOURS
from tfasr.config.recipe import TASK_STAGES, fields_of, with_changes


def _asked_about(flag: str, choices: Collection[str]) -> str:
    """Reads a choice that the help needs before flags are parsed. The first is the default."""
    named = re.findall(rf"(?:^| )--?{flag}[= ](\w+)", " ".join(sys.argv))
    return [next(iter(choices)), *filter(choices.__contains__, named)][-1]


def main() -> None:
    flags, task = Flags(), _asked_about("task", TASK_STAGES)
    shown = recipe_defaults(task, hours=PRESET_HOURS[_asked_about("preset", PRESET_HOURS)])
    for name in (*TASK_STAGES[task], *(field.name for field in dataclasses.fields(shown))):
        flags.add_config(getattr(shown, name), hidden=name not in TASK_STAGES[task])
    flags.add(
        "workdir",
        "Receives the model, the report and all else.",
        required=True,
        check=check.output_directory,
    )
    flags.add(
        "corpus",
        "By default, the embedded corpus of synthetic digits. It may be repeated.",
        [],
        check=check.corpus,
    )
    add_init_model(flags)
    flags.add("task", "ctc, transducer or hmm for a recogniser, or enhance.", "ctc")
    flags.add("lexicon", "Pronunciations; by default the corpus's own.", check=check.existing)
    flags.add(
        "lm",
        "An ARPA language model, not made from dev or test text; by default the corpus's own.",
        check=check.existing,
    )
    flags.add(
        "lm_text",
        "In its place: text with a sentence on each line. Dev and test sentences are left out.",
        check=check.existing,
    )
    flags.add(
        "noise", "A folder of noise recordings; by default synthetic noise.", check=check.existing
    )
    add_preset(flags, "By default it follows the hours of the corpus.")
    flags.group("Noise", "noise")
    flags.show_first("workdir", "corpus", "corpus_weights", "task")
    if task == "enhance":
        flags.show_first("noise", "num_iter")
    else:
        flags.show_first("init_model", "teacher", "lexicon", "lm", "lm_text")
        flags.show_first("preset", "causal", "epochs")

    def action(_: list[str]) -> None:
        defaults = recipe_defaults(flags.task)
        others = {name for other in TASK_STAGES for name in fields_of(other)} - set(
            fields_of(flags.task)
        )
        if unused := sorted(filter(flags.given, others)):
            raise UsageError(f"--{unused[0]} does not go with --task={flags.task}.")
        check_init_model(flags)
        changes: dict[str, object] = {"preset": flags.preset}
        for stage in TASK_STAGES[flags.task]:
            changes |= flags.changes(type(getattr(defaults, stage)))
        with_changes(defaults, flags.task, changes)  # A wrong value shows before TensorFlow loads.
        flags.check_paths()
        import_tensorflow()
        files = {
            name: getattr(flags, name) or None
            for name in ("corpus", "lexicon", "lm", "lm_text", "noise", "init_model")
        }
        tfasr.recipes.run_recipe(flags.workdir, task=flags.task, config=changes, **files)

    execute(__doc__, flags, action)
