import ast
import importlib
import re
import subprocess
import sys

import pytest

import tfasr
from tests.support.paths import ROOT

PUBLIC_PACKAGES = (
    *tfasr._RECOGNITION_PACKAGES,
    *tfasr._TRAINING_PACKAGES,
    *tfasr._WHOLE_JOB_PACKAGES,
)


def test_recognition_and_importing_load_without_tensorflow():
    code = "import sys, tfasr.inference, tfasr.pretrained\n"
    code += "print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"False\n"


def imported_names(path):
    """The dotted name of each module or member that a file imports."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_a_name_with_an_underscore_is_imported_only_within_its_folder():
    trespasses = []
    for path in (ROOT / "tfasr").rglob("*.py"):
        for name in imported_names(path):
            parts = name.split(".")
            for depth, part in enumerate(parts):
                is_private = parts[0] == "tfasr" and part.startswith("_")
                if is_private and not path.is_relative_to(ROOT.joinpath(*parts[:depth])):
                    trespasses.append(f"{path.relative_to(ROOT)} imports {name}")
    assert not trespasses


@pytest.mark.parametrize("package", PUBLIC_PACKAGES)
def test_the_api_page_lists_exactly_the_public_names(package):
    section = (ROOT / "docs/api.md").read_text().split(f"## `tfasr.{package}`")[1].split("\n## ")[0]
    cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    listed = re.findall(r"`(\w+)[^`]*`", cells)
    assert sorted(listed) == sorted(importlib.import_module(f"tfasr.{package}").__all__)
