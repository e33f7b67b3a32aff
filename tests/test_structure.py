import ast
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tfasr

ROOT = Path(__file__).parents[1]


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_a_package_imports_only_from_those_before_it():
    assert {path.parent.name for path in ROOT.glob("tfasr/*/__init__.py")} == set(tfasr._PACKAGES)
    for position, package in enumerate(tfasr._PACKAGES):
        later = tuple(f"tfasr.{name}" for name in tfasr._PACKAGES[position + 1 :])
        forbidden = later if package == "bin" else (*later, "absl.flags")
        for path in (ROOT / "tfasr" / package).rglob("*.py"):
            assert not [name for name in imported_by(path) if name.startswith(forbidden)], path


@pytest.mark.parametrize("package", tfasr._PACKAGES)
def test_siblings_enter_a_package_by_the_modules_that_it_declares(package):
    others = [p for p in ROOT.glob("tfasr/*/**/*.py") if ROOT / "tfasr" / package not in p.parents]
    names = [name.split(".") for path in others for name in imported_by(path)]
    entered = {name[2] for name in names if name[:2] == ["tfasr", package] and name[2:]}
    module = importlib.import_module(f"tfasr.{package}")
    assert entered - {*getattr(module, "__all__", ())} == {*getattr(module, "_FOR_SIBLINGS", ())}


def test_the_first_packages_load_without_tensorflow():
    code = "import sys, tfasr.config, tfasr.formats, tfasr.automata, tfasr.decoding\n"
    code += "print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"False\n"


@pytest.mark.parametrize("package", tfasr._PACKAGES[1:-1])
def test_the_api_page_lists_exactly_the_public_names(package):
    section = (ROOT / "docs/api.md").read_text().split(f"## `tfasr.{package}`")[1].split("\n## ")[0]
    cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    listed = re.findall(r"`(\w+)[^`]*`", cells)
    assert sorted(listed) == sorted(importlib.import_module(f"tfasr.{package}").__all__)
