"""Compiles custom_ops/ into the package. All other settings are in pyproject.toml."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext


def ops_library(root: Path) -> Extension:
    """TensorFlow is not linked: its symbols are found when the library is loaded."""
    return _library("tfasr.ops.libtfasr", root / "custom_ops", ["*.cc", "tensorflow/*.cc"])


def search_library(root: Path) -> Extension:
    """All the native code that recognition needs. runtime/setup.py builds only this."""
    globs = ["search/*.cc", "automaton.cc", "parallel.cc", "viterbi.cc"]
    return _library("tfasr.decoding.libsearch", root / "custom_ops", globs)


def _library(name: str, folder: Path, globs: list[str]) -> Extension:
    return Extension(
        name,
        sources=sorted(str(path) for glob in globs for path in folder.glob(glob)),
        depends=sorted(map(str, folder.rglob("*.h"))),
        language="c++",
        extra_compile_args=[
            *("-std=c++17", "-O3", "-g0", "-Wall", "-Wextra", "-fvisibility=hidden", "-fno-wrapv"),
            *("-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast"),
        ],
        extra_link_args=["-pthread"] if sys.platform == "linux" else [],
    )


class _BuildLibrary(build_ext):
    """Builds plain shared libraries, which TensorFlow or ctypes loads and Python never imports."""

    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split("."))) + ".so"

    def build_extensions(self) -> None:
        """setuptools would compile a library's sources one after another."""
        compile_in_turn = self.compiler.compile

        def compile_at_once(sources: list[str], **options: object) -> list[str]:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                jobs = [pool.submit(compile_in_turn, [source], **options) for source in sources]
            return [job.result()[0] for job in jobs]

        self.compiler.compile = compile_at_once
        super().build_extensions()


class _Wheel(bdist_wheel):
    """The libraries do not use Python's C API, so one wheel serves all Python versions."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


COMMANDS = {"build_ext": _BuildLibrary, "bdist_wheel": _Wheel}

if __name__ == "__main__":
    setup(ext_modules=[ops_library(Path()), search_library(Path())], cmdclass=COMMANDS)
