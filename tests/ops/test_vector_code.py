"""The copies of each op for AVX2 and AVX-512 hold such instructions, whichever compiler made them.

A copy that fell back to baseline code would give the right results, so no other test would notice.
"""

import platform
import re
import subprocess
from pathlib import Path

import pytest

import tfasr
from tests.support.commands import require

LIBRARY = Path(tfasr.__file__).with_name("ops") / "libtfasr.so"
# These need no vector code. `D2Ev` ends the mangled name of a destructor.
SCALAR_FUNCTIONS = re.compile("Require|HasInvalidScore|SumOverPathsInLogDomain|D2Ev")


@pytest.fixture(scope="module")
def functions():
    """The instructions of each function in the library, by its mangled name."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("the library is disassembled only on Linux for x86-64")
    require("objdump")
    command = ["objdump", "--disassemble", "--no-show-raw-insn", LIBRARY]
    listing = subprocess.check_output(command, text=True)
    found = re.findall(r"^[0-9a-f]+ <(.+)>:\n((?:.+\n)+)", listing, re.MULTILINE)
    return [(name, code) for name, code in found if ".cold" not in name]


def is_copy(name):
    return re.match(r"_ZN5tfasr\d+RunWithAvx", name)


@pytest.mark.parametrize(("runner", "register"), [("RunWithAvx2", "ymm"), ("RunWithAvx512", "zmm")])
def test_each_copy_computes_in_its_widest_registers(functions, runner, register):
    arithmetic = re.compile(rf"\bv(add|mul|fmadd\d+|cmp\w*)p[sd] .*%{register}")
    copies = [(name, code) for name, code in functions if is_copy(name) and runner in name]
    assert copies
    assert [name for name, code in copies if not arithmetic.search(code)] == []


def test_no_copy_leaves_its_work_to_a_baseline_function(functions):
    """A function that this finds belongs after `TFASR_BEGIN_VECTOR_CODE` of custom_ops/cpu.h."""
    own_call = re.compile(r"(?:call|jmp) +[0-9a-f]+ <(_Z+NK?5tfasr[^+>]+)>")
    called = {each for name, code in functions if is_copy(name) for each in own_call.findall(code)}
    assert called
    assert [name for name in called if not (is_copy(name) or SCALAR_FUNCTIONS.search(name))] == []
