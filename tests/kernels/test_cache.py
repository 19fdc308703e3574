"""The cache of compiled kernels, in real processes."""

import os
import subprocess
import sys

import numba
import pytest

from penchant.kernels.compiler import kernel

SCRIPT = """
import logging, sys, tempfile
from penchant.kernels.compiler import kernel

@kernel
def double(x):
    return 2 * x

def refuse(*arguments, **options):
    raise PermissionError

if "read-only" in sys.argv:  # Numba tries a folder in this way; its mode would not stop root
    tempfile.TemporaryFile = refuse
logging.basicConfig(level="INFO", stream=sys.stdout, format="%(message).9s")
print(double(21))
"""
COMPILED, LOADED = "Compiling\n42\n", "42\n"


@pytest.fixture
def start(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)

    def start(*arguments, folder="cache"):
        folders = {"NUMBA_CACHE_DIR": folder, "XDG_CACHE_HOME": "user"}
        command = [sys.executable, "script.py", *arguments]
        return subprocess.Popen(
            command, cwd=tmp_path, env=os.environ | folders, stdout=subprocess.PIPE, text=True
        )

    return start


def output(process):
    return process.communicate(timeout=120)[0]


def test_two_first_runs_compile_at_once_and_a_third_finds_their_code(start):
    assert COMPILED in [output(process) for process in (start(), start())]
    assert output(start()) == LOADED


def test_a_damaged_file_is_rebuilt(start, tmp_path):
    output(start())
    (path,) = tmp_path.rglob("*.nbc")
    data = path.read_bytes()
    middle = len(data) // 2
    path.write_bytes(data[:middle] + bytes(byte ^ 1 for byte in data[middle:]))
    assert [output(start()), output(start())] == [COMPILED, LOADED]


@pytest.mark.parametrize("folder", ["cache", ""])
def test_a_read_only_folder_is_read_and_never_written(start, tmp_path, folder):
    assert output(start("read-only", folder=folder)) == COMPILED
    assert not list(tmp_path.rglob("*.nbc"))
    output(start(folder=folder))
    assert output(start("read-only", folder=folder)) == LOADED


def test_numba_still_has_the_private_parts_that_kernels_use():
    assert isinstance(numba.njit(lambda: 1)._cache, numba.core.caching.NullCache)
    assert callable(numba.core.compiler.CompileResult._reduce)
    assert callable(numba.core.compiler.CompileResult._rebuild)
    assert kernel(lambda: 1).targetoptions["_nrt"] is False
    assert "_nrt" in dir(numba.core.cpu.CPUTargetOptions)
