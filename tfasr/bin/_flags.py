"""absl flags, made from the fields of the configuration classes."""

import dataclasses
import io
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from absl import flags

from tfasr._errors import InputError
from tfasr.bin import _paths as paths
from tfasr.bin._help import LAST_TOPICS, MAIN_TOPIC, OTHER_TOPIC, help_text, topic_of
from tfasr.config.base import Config
from tfasr.formats.text import find_file, read_lines

C = TypeVar("C", bound=Config)
_MAX_FLAGFILE_DEPTH = 10
_FLAG = re.compile(r"--?[A-Za-z_]\w*(=.*)?")


class UsageError(InputError):
    """The command line is wrong."""


class Flags:
    """The flags of one command. After `parse`, each is an attribute."""

    def __init__(self, *configs: type[Config] | Config) -> None:
        self._values = flags.FlagValues()
        self._required: list[str] = []
        self._checks: dict[str, paths.Check] = {}
        self._shown: list[str] = []
        self._config_topics: dict[str, str] = {}
        self._chosen_topics: dict[str, str] = {}
        for config in configs:
            self.add_config(config)

    def add_config(self, config: type[Config] | Config, *, hidden: bool = False) -> None:
        """Adds a flag for each field that has none yet. The help leaves out the `hidden` ones."""
        defaults = config() if isinstance(config, type) else config
        for field in dataclasses.fields(defaults):
            if field.name not in self._values:
                choices = field.metadata["choices"]
                doc = field.metadata["doc"]
                doc += f" Choices: {', '.join(map(str, choices))}." if choices else ""
                self._define(field.name, getattr(defaults, field.name), doc)
                if not hidden:
                    self._shown.append(field.name)
                    self._config_topics[field.name] = topic_of(type(defaults))

    def add(
        self,
        name: str,
        doc: str,
        default: Any = None,
        *,
        required: bool = False,
        check: paths.Check | None = None,
    ) -> None:
        """Adds a flag of its default's type. One with a list as its default may be repeated."""
        self._define(name, default, doc)
        self._shown.append(name)
        self._required += [name] if required else []
        self._checks |= {name: check} if check else {}

    def group(self, topic: str, *names: str) -> None:
        """Lists these flags under a heading of the help, in place of the one that they had."""
        for name in names:
            self._chosen_topics.pop(name, None)
            self._chosen_topics[self._values[name].name] = topic

    def show_first(self, *names: str) -> None:
        """Opens the help with these flags, the few that most users need."""
        self.group(MAIN_TOPIC, *names)

    def check_paths(self) -> None:
        """Checks the inputs that were given, and then that no output would replace one."""
        for name, check in sorted(self._checks.items(), key=lambda item: item[1] in paths.OUTPUTS):
            value = self._values[name].value if self.given(name) else None
            for path in filter(None, value if isinstance(value, list) else [value]):
                check(path)

    def _define(self, name: str, default: Any, doc: str) -> None:
        define: Any = {
            bool: flags.DEFINE_boolean,
            int: flags.DEFINE_integer,
            float: flags.DEFINE_float,
            tuple: flags.DEFINE_list,
            list: flags.DEFINE_multi_string,
        }.get(type(default), flags.DEFINE_string)
        if isinstance(default, tuple):
            default = list(map(str, default))
        define(name, default, doc, flag_values=self._values)
        self._values[name].help = doc  # absl appends a garbled line to some.

    def parse(self, arguments: Sequence[str]) -> list[str]:
        """Sets the flags, and returns the positional arguments."""
        try:
            positional = self._values(["", *_expanded(arguments, Path(), 0)])[1:]
        except flags.Error as error:
            raise UsageError(str(error).rstrip(".?") + ".") from None
        if missing := [f"--{name}" for name in self._required if not self._values[name].value]:
            raise UsageError(f"Give {' and '.join(missing)}.")
        return positional

    def __getattr__(self, name: str) -> Any:
        return self._values[name].value

    def given(self, name: str) -> bool:
        """Whether the user set this flag."""
        return bool(self._values[name].present)

    def refuse(self, kind: type[Config], reason: str) -> None:
        """Raises if the user set any field of a class."""
        for name in self.changes(kind):
            raise UsageError(f"--{name} {reason}.")

    def config(self, defaults: type[C] | C) -> C:
        """`defaults`, with the values that the user set."""
        base = defaults() if isinstance(defaults, type) else defaults
        return dataclasses.replace(base, **self.changes(type(base)))

    def changes(self, kind: type[Config]) -> dict[str, Any]:
        """The values that the user set for the fields of a class."""
        changes = {}
        for name in (field.name for field in dataclasses.fields(kind)):
            if name in self._values and self.given(name):
                changes[name] = value = self._values[name].value
                if isinstance(value, list):
                    element = type(next(iter(getattr(kind, name)), ""))
                    try:
                        changes[name] = tuple(map(element, value))
                    except ValueError:
                        raise UsageError(f"--{name} takes numbers with commas between.") from None
        return changes

    def help(self) -> str:
        """The main flags, then those of each topic, and then the rest."""
        topics = [MAIN_TOPIC, *self._chosen_topics.values(), *self._config_topics.values()]
        topics = [topic for topic in topics if topic not in LAST_TOPICS] + list(LAST_TOPICS)
        groups: dict[str, list[flags.Flag]] = {topic: [] for topic in topics}
        for name in dict.fromkeys([*self._chosen_topics, *self._shown]):
            if name in self._shown:
                topic = self._chosen_topics.get(name) or self._config_topics.get(name, OTHER_TOPIC)
                groups[topic].append(self._values[name])
        return help_text(groups, self._required)


def _expanded(arguments: Sequence[str], folder: Path, depth: int) -> Iterator[str]:
    """Replaces each `--flagfile` by its content. absl's own reader trips on a byte-order mark."""
    remaining = iter(arguments)
    for argument in remaining:
        name, _, value = argument.partition("=")
        if argument == "--":
            yield from (argument, *remaining)
        elif name not in ("--flagfile", "-flagfile"):
            yield argument
        elif depth == _MAX_FLAGFILE_DEPTH:
            raise UsageError(f"The flag files in {folder} include each other in a circle.")
        else:
            path = find_file(value or next(remaining, ""), Path(), folder)
            yield from _expanded(list(_read_flag_file(path)), path.parent, depth + 1)


def _read_flag_file(path: Path) -> Iterator[str]:
    for where, line in read_lines(path):
        if line.startswith("//"):
            continue
        arguments: list[str] = []
        for word in _shell_words(where, line):
            if _FLAG.fullmatch(word):
                arguments.append(word)
            elif arguments and "=" not in arguments[-1] and not word.startswith(("=", "--")):
                arguments[-1] += f"={word}"
            else:
                raise UsageError(
                    f"{where}: write `--name=value`, with quotes around a value that holds "
                    f"spaces; got `{line}`."
                )
        yield from arguments


def _shell_words(where: str, line: str) -> Iterator[str]:
    """Splits a line as a shell does. Nothing is expanded."""
    stream = io.StringIO(line.removesuffix("\\"))  # Lines may be pasted from a long command.
    lexer = shlex.shlex(stream, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""  # shlex would begin a comment inside a word too, which no shell does.
    try:
        while not line[stream.tell() :].lstrip().startswith("#"):
            word = lexer.get_token()
            if word is None:
                return
            yield word
    except ValueError as error:
        raise UsageError(f"{where}: {error}. Quote `{line}` as in a shell.") from None
