"""Reads the JSpeech Grammar Format (JSGF 1.0, W3C Note of 5 June 2000).

Tags are read and dropped. `[unk]`, which in plain JSGF is an optional word, stands for any speech.
"""

import bisect
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

from tfasr._errors import InputError
from tfasr.formats.text import Line

UNKNOWN = "[unk]"
MOST_LEVELS = 100  # Of brackets inside brackets, and of rules inside rules.

_SIGN_OF_JSGF = re.compile(r"(?i:#JSGF\b)|grammar\s+\S+\s*;|(public\s*)?<[^<>]+>\s*(=|$)")
_LEXEME = re.compile(
    r"""
      (?P<ignored> \s+ | //[^\n]* | /\*.*?\*/ )
    | (?P<name> <[^<>\n]+> )
    | (?P<quoted> "(?:\\.|[^"\\\n])*" )
    | (?P<tag> \{(?:\\.|[^}\\])*\} )
    | (?P<weight> /(?!\*)[^/\n]*/ )
    | (?P<mark> [;=|*+()\[\]] )
    | (?P<word> [^\s;=|*+<>()\[\]{}/"]+ )
    """,
    re.VERBOSE | re.DOTALL,
)
_WEIGHT = re.compile(r"/\s*((?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)[fFdD]?\s*/")
_CLOSING = {"(": ")", "[": "]"}
_UNCLOSED = {"/*": "comment", "/": "weight", '"': "quoted word", "{": "tag", "<": "rule name"}


@dataclass(frozen=True, slots=True)
class Phrase:
    """Words that are said in this order. Without any, it needs no speech."""

    words: Sequence[str]
    where: str


@dataclass(frozen=True, slots=True)
class Reference:
    """The name of a rule, which stands for its expansion."""

    name: str
    where: str


@dataclass(frozen=True, slots=True)
class Series:
    """Two or more expansions that are said in this order."""

    parts: Sequence["Expansion"]


@dataclass(frozen=True, slots=True)
class Choice:
    """Alternatives, each with its weight. Without any, it cannot be said."""

    alternatives: Sequence[tuple["Expansion", float]]


@dataclass(frozen=True, slots=True)
class Repetition:
    """An expansion that is said once or more."""

    part: "Expansion"


Expansion = Phrase | Reference | Series | Choice | Repetition


class Jsgf(NamedTuple):
    """A grammar's rules by name, the choice of its public ones, and its header's locale."""

    rules: dict[str, Expansion]
    public: Choice
    locale: str | None


def is_jsgf(lines: Sequence[Line]) -> bool:
    """Whether any line has JSGF's header, or begins one of its declarations."""
    return any(_SIGN_OF_JSGF.match(line) for _, line in lines)


def parse_jsgf(lines: Sequence[Line]) -> Jsgf:
    """Parses lines from `read_lines`. An error names its line. No other file is read."""
    return _Parser(lines).grammar()


def optional(part: Expansion) -> Choice:
    """Returns an expansion that may be left out."""
    return Choice([(part, 1.0), (Phrase((), ""), 1.0)])


class _Lexeme(NamedTuple):
    """`kind` is the name of a group of `_LEXEME`, the mark itself, or `end`."""

    kind: str
    text: str
    where: str


def _lexemes(lines: Sequence[Line]) -> Iterator[_Lexeme]:
    text = "\n".join(line for _, line in lines)
    ends = list(itertools.accumulate(len(line) + 1 for _, line in lines))
    position = 0
    while position < len(text):
        where = lines[bisect.bisect_right(ends, position)][0]
        match = _LEXEME.match(text, position)
        if not match:
            opening = next((mark for mark in _UNCLOSED if text.startswith(mark, position)), None)
            if opening:
                raise InputError(f"{where}: the {_UNCLOSED[opening]} at `{opening}` is not closed.")
            raise InputError(f"{where}: `{text[position]}` closes nothing.")
        if match.lastgroup != "ignored":
            kind = match[0] if match.lastgroup == "mark" else str(match.lastgroup)
            yield _Lexeme(kind, match[0], where)
        position = match.end()
    yield _Lexeme("end", "", lines[-1][0])


class _Parser:
    """A recursive descent, with one lexeme of look-ahead."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self._lexemes = _lexemes(lines)
        self._next = self._last = next(self._lexemes)
        self._name = ""
        self._references: list[Reference] = []

    def grammar(self) -> Jsgf:
        locale = self._header()
        rules: dict[str, Expansion] = {}
        public: list[tuple[Expansion, float]] = []
        while self._next.kind != "end":
            if self._next.text == "import":
                self._fail("a grammar can import no file. Copy the rules into this one")
            is_public = self._skip("public")
            name = self._expect("name", "a rule, such as `public <answer> = yes | no;`")
            rule = Reference(name.text[1:-1].strip(), name.where)
            if rule.name in rules or rule.name in ("NULL", "VOID"):
                raise InputError(f"{rule.where}: {name.text[:60]} is defined already.")
            self._expect("=", "`=`")
            rules[rule.name] = self._choice(0)
            if self._next.kind == "=":
                self._fail("the rule before this one lacks its `;`")
            self._expect(";", "`;`")
            if is_public:
                public.append((rule, 1.0))
        for reference in self._references:
            if reference.name not in rules:
                raise InputError(f"{reference.where}: there is no rule <{reference.name[:60]}>.")
        if not public:
            self._fail("the grammar has no public rule. Put `public` before the main one")
        return Jsgf(rules, Choice(public), locale)

    def _header(self) -> str | None:
        """Reads the header and the grammar's name, and returns the locale."""
        if self._next.text.upper() != "#JSGF":
            self._fail("JSGF must begin with `#JSGF V1.0;`")
        fields: list[str] = []  # `#JSGF`, the version, the encoding and the locale.
        while self._next.kind == "word" and self._next.text != "grammar" and len(fields) < 4:
            fields.append(self._take().text)
        if not self._skip(";"):
            raise InputError(f"{self._last.where}: the header lacks its `;`.")
        if not self._skip("grammar"):
            self._fail("the header must be followed by a name, as in `grammar commands;`")
        self._name = self._expect("word", "the grammar's name").text
        if not self._skip(";"):
            raise InputError(f"{self._last.where}: the grammar's name lacks its `;`.")
        return fields[3] if len(fields) > 3 else None

    def _choice(self, level: int) -> Expansion:
        if level > MOST_LEVELS:
            self._fail(f"brackets may be nested at most {MOST_LEVELS} deep")
        alternatives: list[tuple[Expansion, float]] = []
        while not alternatives or self._skip("|"):
            weight = self._weight() if self._next.kind == "weight" else 1.0
            parts = [self._item(level)]
            while self._next.kind in ("word", "quoted", "name", *_CLOSING):
                parts.append(self._item(level))
            alternatives.append((Series(parts) if parts[1:] else parts[0], weight))
        if not any(weight for _, weight in alternatives):
            raise InputError(f"{self._last.where}: some alternative needs a weight above 0.")
        return Choice(alternatives) if alternatives[1:] else alternatives[0][0]

    def _weight(self) -> float:
        match = _WEIGHT.fullmatch(self._next.text)
        if not match or not math.isfinite(float(match[1])):
            self._fail(f"a weight is a number from 0 up, as in /2.5/; got {self._next.text[:60]}")
        self._take()
        return float(match[1])

    def _item(self, level: int) -> Expansion:
        """Reads a word, a rule's name or a bracket, with the operators and tags after it."""
        item, operators = self._operand(level), set()
        while self._next.kind in ("*", "+", "tag"):
            operators.add(self._take().kind)
        if "*" in operators:
            return optional(Repetition(item))
        return Repetition(item) if "+" in operators else item

    def _operand(self, level: int) -> Expansion:
        kind, text, where = self._next
        if kind not in ("word", "quoted", "name", *_CLOSING):
            self._fail_for_lack_of("a word, a rule's name or a bracket")
        self._take()
        if kind == "word":
            return Phrase([text], where)
        if kind == "quoted":
            return Phrase(re.sub(r"\\(.)", r"\1", text[1:-1]).split(), where)
        if kind == "name":
            return self._reference(text[1:-1].strip(), where)
        inside = self._choice(level + 1)
        self._expect(_CLOSING[kind], f"the `{_CLOSING[kind]}` for the `{kind}` of {where}")
        if kind == "(":
            return inside
        if isinstance(inside, Phrase) and f"[{' '.join(inside.words).lower()}]" == UNKNOWN:
            return Phrase([UNKNOWN], where)
        return optional(inside)

    def _reference(self, name: str, where: str) -> Expansion:
        if name == "NULL":
            return Phrase((), where)
        if name == "VOID":
            return Choice(())
        grammar, _, rule = name.rpartition(".")
        is_qualified = grammar in (self._name, self._name.rpartition(".")[2])
        self._references.append(Reference(rule if is_qualified else name, where))
        return self._references[-1]

    def _take(self) -> _Lexeme:
        self._last, self._next = self._next, next(self._lexemes)
        return self._last

    def _skip(self, text: str) -> bool:
        """Takes the next lexeme if it is this one, and says whether it was."""
        return self._next.text == text and bool(self._take())

    def _expect(self, kind: str, wanted: str) -> _Lexeme:
        if self._next.kind != kind:
            self._fail_for_lack_of(wanted)
        return self._take()

    def _fail_for_lack_of(self, wanted: str) -> NoReturn:
        found = f"`{self._next.text[:60]}`" if self._next.text else "the end of the grammar"
        self._fail(f"expected {wanted}, but found {found}")

    def _fail(self, problem: str) -> NoReturn:
        raise InputError(f"{self._next.where}: {problem}.")
