"""The disk cache is never stale or mixed up, and never needed.

These tests run the compiler's source in a package of two small kernels, which compile quickly.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sklearn_hybrid.kernels import compiler

CALLER = """
from .callee import offset
from .compiler import kernel

@kernel
def shifted(x):
    return x + offset()
"""
CALLEE = """
from .compiler import helper

@helper
def offset():
    return {}
"""
CALL = """
from small.caller import shifted
print(shifted(1), shifted(0.5), len(shifted.stats.cache_hits))
"""


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "small"
    folder.mkdir()
    shutil.copy(compiler.__file__, folder)
    (folder / "caller.py").write_text(CALLER)
    (folder / "callee.py").write_text(CALLEE.format(1))
    return folder


def start(package, script, *arguments, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | variables
    command = [sys.executable, "-B", "-W", "error", "-c", script, *arguments]
    return subprocess.Popen(
        command, cwd=package.parent, env=environment, stdout=subprocess.PIPE, text=True
    )


def output(process):
    return process.communicate(timeout=600)[0].strip()


def test_a_change_in_another_file_reaches_a_cached_caller(package):
    assert output(start(package, CALL)) == "2 1.5 0"
    assert output(start(package, CALL)) == "2 1.5 2"
    (package / "callee.py").write_text(CALLEE.format(7))
    assert output(start(package, CALL)) == "8 7.5 0"


@pytest.mark.skipif(os.name != "posix", reason="sets the home folder the POSIX way")
def test_works_without_a_writable_folder(package):
    # No user, not even root, can make a folder where a file is.
    blocked = package / "__pycache__"
    blocked.touch()
    process = start(package, CALL, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert output(process) == "2 1.5 0"
    assert not list(Path(package.parent).rglob("*.nbi"))


def test_works_when_the_disk_is_full(package):
    script = """
import errno, os
def full(*paths):
    raise OSError(errno.ENOSPC, "No space left on device")
os.replace = full
"""
    assert output(start(package, script + CALL)) == "2 1.5 0"


def test_workers_that_fill_a_cold_cache_at_the_same_moment(package):
    # Each worker compiles another signature, and waits for the other before it stores a file.
    script = """
import os, sys, time
from pathlib import Path
from small.caller import shifted

def together(source, target, replace=os.replace):
    suffix = Path(target).suffix
    Path(sys.argv[1] + suffix).touch()
    while len(list(Path().glob("*" + suffix))) < 2:
        time.sleep(0.01)
    time.sleep(0.2 * ((suffix == ".nbi") == (sys.argv[1] == "1")))
    replace(source, target)

os.replace = together
print(shifted(eval(sys.argv[1])))
"""
    workers = [start(package, script, argument) for argument in ("1", "0.5")]
    assert [output(worker) for worker in workers] == ["2", "1.5"]
    assert output(start(package, CALL)) == "2 1.5 2"
