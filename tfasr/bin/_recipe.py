"""Takes a corpus to a scored, exported model and a report. Run again, it resumes.

Usage: tfasr_recipe --workdir=DIR [--corpus=DIR] [--task=ctc|hmm] [--lexicon=FILE] [--lm=FILE]
       tfasr_recipe --workdir=DIR [--corpus=DIR] --task=enhance [--noise=DIR]

The demo corpus has smaller defaults. --help lists the flags of the --task that is given.
"""

import dataclasses
import re
import sys
from collections.abc import Iterable

import tfasr
from tfasr.bin import _paths as check
from tfasr.bin._command import execute, import_tensorflow
from tfasr.bin._flags import Flags, UsageError
from tfasr.config import RecipeConfig, recipe_defaults
from tfasr.config._recipe import TASK_STAGES


def _task_asked_about(arguments: list[str]) -> str:
    """The help text depends on the task, and so needs it before the flags are parsed."""
    return ["ctc", *re.findall(r"(?:^| )--?task[= ](\w+)", " ".join(arguments))][-1]


def main() -> None:
    stages = {f.name: getattr(RecipeConfig(), f.name) for f in dataclasses.fields(RecipeConfig)}
    flags = Flags()
    shown = TASK_STAGES.get(_task_asked_about(sys.argv), TASK_STAGES["ctc"])
    for name in sorted(stages, key=lambda name: name not in shown):
        flags.add_config(stages[name], hidden=name not in shown)
    flags.add(
        "workdir",
        "Receives the model, the report and all else.",
        required=True,
        check=check.output_directory,
    )
    flags.add(
        "corpus", "By default, the embedded corpus of synthetic digits.", check=check.existing
    )
    flags.add("task", "ctc or hmm for a recogniser, or enhance.", "ctc")
    flags.add("lexicon", "Pronunciations; by default the corpus's own.", check=check.existing)
    flags.add("lm", "An ARPA language model; by default the corpus's own.", check=check.existing)
    flags.add(
        "noise",
        "A folder of noise recordings, for enhance; by default synthetic noise.",
        check=check.existing,
    )

    def names(among: Iterable[str]) -> set[str]:
        return {field.name for stage in among for field in dataclasses.fields(stages[stage])}

    def action(_: list[str]) -> None:
        defaults = recipe_defaults(flags.task, demo=flags.corpus is None)
        used = TASK_STAGES[flags.task]
        if unused := sorted(filter(flags.given, names(stages) - names(used))):
            raise UsageError(f"--{unused[0]} does not go with --task={flags.task}.")
        config = RecipeConfig(**{stage: flags.config(getattr(defaults, stage)) for stage in used})
        flags.check_paths()
        import_tensorflow()
        files = {name: getattr(flags, name) for name in ("corpus", "lexicon", "lm", "noise")}
        tfasr.recipes.run_recipe(flags.workdir, task=flags.task, config=config, **files)

    execute(__doc__, flags, action)
