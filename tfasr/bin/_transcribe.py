"""Recognises audio files, or all audio in folders. A file's id is its stem.

Usage: tfasr_transcribe --model=MODEL [--format=NAME] AUDIO...

`-` reads audio from standard input as it arrives. Search flags that are left out take the values
stored with the model, if it has any.
"""

import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from tfasr import _storage as storage
from tfasr._errors import some_of
from tfasr._progress import showing
from tfasr.audio.opening import measured_seconds, rereadable
from tfasr.audio.origins import origins_of
from tfasr.audio.reading import live_blocks
from tfasr.audio.sources import AudioSource
from tfasr.bin import _paths as check
from tfasr.bin._command import execute
from tfasr.bin._flags import Flags, UsageError
from tfasr.bin._help import KALDI_TOPIC
from tfasr.bin._model_inputs import add_engine_flags, add_input_flags, features_or_recordings
from tfasr.bin._printing import print_live
from tfasr.bin._recognizer_flags import add_recognizer_flags, chosen_model, chosen_recognizer
from tfasr.bin._result_files import ResultFiles, feature_origins
from tfasr.config import DecodeConfig
from tfasr.decoding.languages import seems_known
from tfasr.formats.kaldi.tables import Table
from tfasr.formats.text import read_keyed
from tfasr.formats.transcripts.results import FORMATS, Transcript, ctm_lines
from tfasr.model_store.files import COMPILED, DECODER, StoredModel

_LOG = logging.getLogger(__name__)


def main() -> None:
    flags = Flags(DecodeConfig)
    add_recognizer_flags(flags)
    flags.add("format", "text: lines of `id words`. json, ctm, srt and vtt have times.", "text")
    flags.add("nbest", "For text and json: the alternatives to list.", 1)
    flags.add(
        "output_dir",
        "Write a file for each input here. A rerun makes those that are missing or out of date.",
        check=check.output_directory,
    )
    flags.add("raw_rate", "Standard input is mono 16-bit samples at this rate, with no header.", 0)
    add_input_flags(flags)
    add_engine_flags(flags)
    flags.add(
        "utt2spk",
        "Lines of `id speaker`, for models that normalise by speaker.",
        check=check.existing,
    )
    flags.show_first("model", "format", "output_dir", "language", "hotwords")
    flags.group(KALDI_TOPIC, "utt2spk")
    flags.group("Search", "nbest")
    flags.group("Live audio", "raw_rate")

    def action(paths: list[str]) -> None:
        flags.config(DecodeConfig)  # A wrong value shows before the model loads.
        inputs: Any = features_or_recordings(flags, paths)
        _check_together(flags, paths, inputs)
        speakers = read_keyed(flags.utt2spk) if flags.utt2spk else None
        flags.check_paths()
        with ExitStack() as stack:
            if isinstance(inputs, str):
                inputs = stack.enter_context(closing(Table(inputs, allow_pipes=flags.allow_pipes)))
            if _is_live(flags, paths):
                _listen(flags, inputs["stdin"])
            elif flags.output_dir:
                with storage.output_folder(flags.output_dir, job="transcription") as folder:
                    _write_files(flags, folder, inputs, speakers)
            else:
                for _, content in _results(flags, chosen_recognizer(flags), inputs, speakers):
                    print(content, end="", flush=True)

    execute(__doc__, flags, action, positional=True)


def _listen(flags: Flags, source: AudioSource) -> None:
    recognizer = chosen_recognizer(flags)
    rate = recognizer.sample_rate
    stream: Any = sys.stdin.buffer
    blocks = live_blocks(
        stream,
        sample_rate=rate,
        channel=source.channel,
        track=source.track,
        raw_rate=flags.raw_rate,
    )
    print_live(recognizer.listen(nbest=flags.nbest), blocks, rate, flags.format)


def _write_files(
    flags: Flags,
    folder: storage.OutputFolder,
    inputs: Mapping[str, Any],
    speakers: Mapping[str, str] | None,
) -> None:
    suffix = "txt" if flags.format == "text" else flags.format
    origins = feature_origins(flags.features, inputs) if flags.features else origins_of(inputs)
    files = ResultFiles(folder, suffix, inputs, origins, _settings(flags), speakers)
    if files:
        recognizer = chosen_recognizer(flags)
        files.remove_stale()
        for key, content in _results(flags, recognizer, files, speakers):
            files.write(key, content)


def _results(
    flags: Flags,
    recognizer: Any,
    inputs: Mapping[str, Any],
    speakers: Mapping[str, str] | None,
) -> Iterator[tuple[str, str]]:
    unknown = []
    if len(inputs) == 1 and not flags.features:  # The length of a pipe shows once it has been read.
        inputs = {key: rereadable(source) for key, source in inputs.items()}

    def length_of(key: str) -> float | None:
        return None if flags.features else measured_seconds(inputs[key])

    with showing(len(inputs), length_of) as progress:
        results = recognizer.recognize_all(
            inputs,
            speakers=speakers,
            nbest=flags.nbest,
            with_words=flags.format != "text" or bool(recognizer.languages),
            with_language=flags.format not in ("text", "ctm"),
            progress=progress.update,
        )
        for key, result in results:
            progress.finish(key)
            source = None if flags.features else inputs[key]
            is_known = result.language or seems_known(result, recognizer.language)
            if recognizer.languages and not is_known:
                unknown.append(key)
            yield key, _formatted(flags, key, result, source)
    if unknown:
        _LOG.warning(
            "In %d of %d recordings, the model found no speech in a language that it knows, so any "
            "text is not to be trusted: %s.",
            len(unknown),
            len(inputs),
            some_of(unknown),
        )


def _settings(flags: Flags) -> str:
    """All that a result depends on but its input, or nothing if some of that comes from a pipe."""
    named = [flags.lexicon, flags.extra_lexicon, flags.lm, flags.hotwords, flags.grammar]
    digests = [path and storage.digest(path) for path in named]
    if "" in digests:
        return ""
    stored = StoredModel(chosen_model(flags))
    parts = filter(None, map(stored.part, (DECODER, COMPILED)))  # They name the other files.
    digests += [stored.digest, *map(storage.digest, parts)]
    search = flags.changes(DecodeConfig)
    return repr([digests, search, flags.nbest, flags.engine, flags.language, flags.look_ahead])


def _is_live(flags: Flags, paths: list[str]) -> bool:
    """A file that is redirected to standard input is read as any other."""
    if paths != ["-"] or flags.output_dir or (flags.nbest > 1 and flags.format == "text"):
        return False
    return bool(flags.raw_rate) or not Path("/dev/stdin").is_file()


def _check_together(flags: Flags, paths: list[str], inputs: Any) -> None:
    if flags.format not in FORMATS:
        raise UsageError(f"--format must be one of {', '.join(FORMATS)}; got {flags.format!r}.")
    if flags.nbest != 1 and flags.format not in ("text", "json"):
        raise UsageError("--nbest goes with --format=text or json.")
    if flags.raw_rate and not _is_live(flags, paths):
        raise UsageError("--raw_rate goes with `-` as the only input, printed as it comes.")
    is_several = isinstance(inputs, str) or len(inputs) > 1
    if flags.format in ("srt", "vtt") and is_several and not flags.output_dir:
        raise UsageError("Subtitles for several inputs need --output_dir.")


def _formatted(flags: Flags, key: str, result: Transcript, source: AudioSource | None) -> str:
    if flags.format == "ctm" and source and source.recording:  # As NIST's tools want a segment.
        return ctm_lines(result, *source.recording, source.start_seconds)
    return result.formatted(flags.format, key)
