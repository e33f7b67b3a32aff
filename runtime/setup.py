"""Builds `tfasr-runtime` from the sources and the settings of the folder above."""

import runpy
import tomllib
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path("..")

full_setup = runpy.run_path(str(ROOT / "setup.py"))
settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
project, runtime = settings["project"], settings["tool"]["tfasr-runtime"]


def without_omitted(requirements: list[str]) -> list[str]:
    """Each requirement begins with `name>=`."""
    return [each for each in requirements if each.split(">=")[0] not in runtime["omit"]]


setup(
    python_requires=project["requires-python"],
    install_requires=without_omitted(project["dependencies"]),
    extras_require={name: project["optional-dependencies"][name] for name in runtime["extras"]},
    # The training commands are installed too, so that they can say what they need.
    entry_points={"console_scripts": [f"{k} = {v}" for k, v in project["scripts"].items()]},
    packages=find_packages(str(ROOT), include=["tfasr*"]),
    package_dir={"tfasr": str(ROOT / "tfasr")},
    # The demo corpus is among the data: tfasr_import calibrates int8 on it.
    package_data=settings["tool"]["setuptools"]["package-data"],
    ext_modules=[full_setup["search_library"](ROOT)],
    cmdclass=full_setup["COMMANDS"],
)
