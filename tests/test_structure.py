import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tfasr

ROOT = Path(__file__).parents[1]
PUBLIC_PACKAGES = (
    *tfasr._RECOGNITION_PACKAGES,
    *tfasr._TRAINING_PACKAGES,
    *tfasr._WHOLE_JOB_PACKAGES,
)


def test_recognition_and_importing_load_without_tensorflow():
    code = "import sys, tfasr.inference, tfasr.pretrained\n"
    code += "print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"False\n"


@pytest.mark.parametrize("package", PUBLIC_PACKAGES)
def test_the_api_page_lists_exactly_the_public_names(package):
    section = (ROOT / "docs/api.md").read_text().split(f"## `tfasr.{package}`")[1].split("\n## ")[0]
    cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    listed = re.findall(r"`(\w+)[^`]*`", cells)
    assert sorted(listed) == sorted(importlib.import_module(f"tfasr.{package}").__all__)
