"""Reading grammars, and the word strings that they allow."""

import itertools
import math
import random
import re

import pytest

from tfasr._errors import InputError
from tfasr.decoding.grammars.grammar import Grammar, as_grammar
from tfasr.decoding.grammars.readings import ways_to_say
from tfasr.formats.numerals import number_languages

HEADER = "#JSGF V1.0;\ngrammar com.acme.menu;\n"


def jsgf(rules):
    return Grammar.from_text(HEADER + rules)


def phrases_of(grammar, most_words=4):
    """The cost of each word string of up to so many words."""
    automaton, found = grammar.automaton, {}
    waiting = [((), automaton.start, 0.0)]
    while waiting:
        words, state, cost = waiting.pop()
        options = automaton.options(state)
        if options.final_cost < math.inf:
            found[" ".join(words)] = cost + options.final_cost
        for word in options.words if len(words) < most_words else ():
            after, word_cost = automaton.after(state, word)
            waiting.append(((*words, word), after, cost + word_cost))
    return found


@pytest.mark.parametrize(
    ("rules", "phrases"),
    [
        ("public <a> = x y | z;", "x y,z"),
        ("public <a> = x (y | z) [w];", "x y,x z,x y w,x z w"),
        ("public <a> = x y*;", "x,x y,x y y,x y y y"),
        ("public <a> = (x y)+;", "x y,x y x y"),
        ("public <a> = x | x and <a>;", "x,x and x"),
        ("public <a> = x | y <b>;\n<b> = z <a>;", "x,y z x"),
        ("public <a> = x <NULL> | y <VOID> | <NULL>;", "x,"),
        ("public <a> = <com.acme.menu.b> <menu.b>;\n<b> = x;", "x x"),
        ('public <a> = "New York" {a \\} tag} {2} | "\\"x";', 'New York,"x'),
        ("/** Doc.\n */ public <a> = x // y\n | /* z */ w;", "x,w"),
        ("public <a> = /0/ x | /3.14e3/ y | /8f/ z;", "y,z"),
        ("public <a> = x;\npublic <b> = y;\n<c> = z;", "x,y"),
        ("public <a> = public | import | grammar;", "public,import,grammar"),
        ("public <a> = [UNK] x;", "x,[unk] x"),
    ],
)
def test_jsgf_allows_what_its_specification_says(rules, phrases):
    assert set(phrases_of(jsgf(rules))) == set(phrases.split(","))


def test_an_alternative_costs_what_it_weighs_less_than_the_heaviest():
    found = phrases_of(jsgf("public <a> = /10/ x y | /1/ x z | /5/ x (/2/ z | /1/ w);"))
    wanted = {"x y": 0, "x z": math.log(2), "x w": math.log(4)}
    assert found == pytest.approx(wanted, abs=1e-3)


def random_expansion(rng, depth, rules):
    """JSGF, and a regular expression for the same strings of the words a, b and c."""
    kind = rng.choice(["word", "rule"] if depth == 0 else ["series", "choice", "[]", "*", "+"])
    if kind in ("word", "rule"):
        return rng.choice(rules if kind == "rule" and rules else [(w, w) for w in "abc"])
    parts = [random_expansion(rng, rng.randrange(depth), rules) for _ in range(2)]
    texts, patterns = zip(*parts, strict=True)
    if kind in ("series", "choice"):
        mark = "|" * (kind == "choice")
        return f"({f' {mark} '.join(texts)})", f"(?:{mark.join(patterns)})"
    if kind == "[]":
        return f"[{texts[0]}]", f"(?:{patterns[0]})?"
    return f"({texts[0]}){kind}", f"(?:{patterns[0]}){kind}"


def random_grammar(seed):
    rng = random.Random(seed)
    inner, inner_pattern = random_expansion(rng, 2, [])
    outer, pattern = random_expansion(rng, 4, [("<inner>", f"(?:{inner_pattern})")])
    return f"{HEADER}public <outer> = {outer};\n<inner> = {inner};\n", pattern


STRINGS = [words for count in range(1, 5) for words in itertools.product("abc", repeat=count)]


def test_random_grammars_allow_what_a_regular_expression_does():
    for text, pattern in map(random_grammar, range(100)):
        wanted = {" ".join(words) for words in STRINGS if re.fullmatch(pattern, "".join(words))}
        assert set(phrases_of(Grammar.from_text(text))) - {""} == wanted, text


def test_random_grammars_allow_what_they_do_in_pocketsphinx():
    pocketsphinx = pytest.importorskip("pocketsphinx")
    decoder = pocketsphinx.Decoder(lm=None, loglevel="FATAL")
    for text, _ in map(random_grammar, range(100)):
        peer = decoder.parse_jsgf(text)
        wanted = set(filter(peer.accept, map(" ".join, STRINGS)))
        assert set(phrases_of(Grammar.from_text(text))) - {""} == wanted, text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("public <a> = x;", ":1: JSGF must begin with"),
        ("#JSGF V1.0\ngrammar a;\npublic <a> = x;", ":1: the header lacks"),
        ("#JSGF V1.0;\n\npublic <a> = x;", ":3: the header must be followed"),
        (HEADER + "import <other.*>;", ":3: a grammar can import no file"),
        (HEADER + "public <a> = x\n| <other.b>;", ":4: there is no rule <other.b>"),
        (HEADER + "public <a> = x\n<b> = y;", ":4: the rule before this one lacks its `;`"),
        (HEADER + "public <a> = x;\n\n<a> = y;", ":5: <a> is defined already"),
        (HEADER + "public <a> = (x\n| y;", r":4: expected the `\)` for the `\(` of grammar:3"),
        (HEADER + "public <a> = x | | y;", ":3: expected a word"),
        (HEADER + "public <a> = x;\n/* y\nz", ":4: the comment"),
        (HEADER + 'public <a> = "x;\n<b> = "y";', ":3: the quoted word"),
        (HEADER + "public <a> = /-1/ x | /1/ y;", ":3: a weight is a number"),
        (HEADER + "public <a> = /0/ x | /0/ y;", ":3: some alternative needs"),
        (HEADER + "<a> = x;", ":3: the grammar has no public rule"),
        (HEADER + "public <a> = x <VOID>;", "allows no word"),
        (HEADER + "public <a> = x |\n<a> y;", ":4: <a> refers to itself"),
        (HEADER + "public <a> = x | y <b> z;\n<b> = <a>;", ":4: <a> refers to itself"),
        ("yes\n\nno | never", r":3: `\|` has no meaning"),
        ('["yes", "no"]', r":1: `\[` has no meaning"),
        ("# Only a comment\n", "allows no word"),
    ],
)
def test_a_bad_grammar_is_refused_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        Grammar.from_text(text)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("public <a> = " + "(" * 5000 + "x" + ")" * 5000 + ";", "nested at most 100"),
        ("public <0> = <1>;" + "".join(f"<{n}> = <{n + 1}>;" for n in range(1, 999)), "nested"),
        (
            "public <0> = <1>;" + "".join(f"<{n}> = <{n + 1}> <{n + 1}>;" for n in range(1, 40)),
            "200",
        ),
        ("public <a> = " + "x " * 600_000 + ";", "at most 1,000,000 characters"),
    ],
    ids=["brackets", "rules", "doubling", "length"],
)
def test_a_grammar_past_a_limit_is_refused(rules, message):
    last_rule = f"<{rules.count('=')}> = x;"
    with pytest.raises(InputError, match=f"grammar:3: .*{message}"):
        jsgf(rules + last_rule)


def test_a_list_allows_one_phrase_and_with_a_line_of_unk_any_number():
    assert set(phrases_of(as_grammar(["Yes, please", "# A comment", "no -"]))) == {
        "Yes, please",
        "no",
    }
    assert {"x x", "[unk] x", "x [unk]"} <= set(phrases_of(as_grammar(["x", "[unk]"])))


def test_vosks_list_allows_its_words_in_any_order():
    found = phrases_of(Grammar.from_words(["x y", "x"]), 2)
    assert set(found) == {"x", "y", "x x", "x y", "y x", "y y"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_as_a_clean_one(tmp_path, encoding):
    (path := tmp_path / "a").write_bytes(
        (HEADER + "public <a> = sí | no;").replace("\n", "\r\n").encode(encoding)
    )
    assert set(phrases_of(as_grammar(path))) == {"sí", "no"}


def test_a_text_is_never_taken_for_a_path(tmp_path):
    (path := tmp_path / "a").write_text("secret")
    assert set(phrases_of(Grammar.from_text(str(path)))) == {str(path)}


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("yes\nno", "en"),
        ("1\n2", "en"),
        ("Licht einschalten\nLicht ausschalten\ndie Heizung wärmer stellen", "de"),
        ("#JSGF V1.0 UTF-8 fr_CA;\ngrammar a;\npublic <a> = 1;", "fr"),
    ],
)
def test_a_grammar_shows_its_language(text, language):
    assert Grammar.from_text(text).language_among(number_languages()) == language


@pytest.mark.parametrize(
    ("word", "language", "said"),
    [
        ("21", "en", "twenty-one"),
        ("101", "en", "one oh one"),
        ("1984", "en", "nineteen eighty-four"),
        ("1,000", "en", "a thousand"),
        ("3rd", "en", "third"),
        ("2.5", "en", "two point five"),
        ("50%", "en", "fifty percent"),
        ("$20", "en", "twenty dollars"),
        ("B12", "en", "B twelve"),
        ("21", "de", "einundzwanzig"),
    ],
)
def test_a_numeral_may_be_said_in_words(word, language, said):
    assert said in ways_to_say(word, language)
