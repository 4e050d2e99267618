"""Where compiled kernels are kept."""

import os
import subprocess
import sys

import pytest

FIRST_CALL = """
import logging
from sightd.pipeline.simd.jit import compiling, kernel

logging.basicConfig(level="INFO", format="%(message)s")

@kernel
def double(number):
    return 2 * number

with compiling():
    print(double(21))
"""


NO_HOME = """
import os, pwd

def no_such_user(uid):
    raise KeyError(uid)

pwd.getpwuid = no_such_user
os.environ.pop("HOME", None)
os.environ.pop("XDG_CACHE_HOME", None)
"""


def messages(script, cache):
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    run = subprocess.run(
        [sys.executable, script], env=env, cwd=script.parent, capture_output=True, text=True, timeout=120
    )
    assert run.stdout == "42\n", run.stderr
    return run.stderr


def test_compiling_is_announced_and_happens_once_unless_nothing_can_be_kept(tmp_path):
    script = tmp_path / "first_call.py"
    script.write_text(FIRST_CALL)
    assert "happens once" in messages(script, tmp_path / "cache")
    assert messages(script, tmp_path / "cache") == ""
    assert "is not writable, set NUMBA_CACHE_DIR" in messages(script, script / "not a folder")


def test_a_kernel_from_the_cache_can_be_compiled_into_a_new_one(tmp_path):
    script = tmp_path / "first_call.py"
    script.write_text(FIRST_CALL + "import numba\nassert numba.njit(lambda n: double(n) + 1)(2) == 5")
    messages(script, tmp_path / "cache")
    assert messages(script, tmp_path / "cache") == ""


def zero_machine_code(data):
    start = data.index(b"\x7fELF") + 64
    return data[:start] + bytes(256) + data[start + 256 :]


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [("nbi", lambda data: b""), ("nbc", lambda data: b""), ("nbc", zero_machine_code)],
    ids=["empty index", "empty data", "zeroed machine code"],
)
def test_a_damaged_cache_file_is_compiled_again(tmp_path, suffix, damage):
    script = tmp_path / "first_call.py"
    script.write_text(FIRST_CALL)
    messages(script, tmp_path / "cache")
    [file] = (tmp_path / "cache").rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert "happens once" in messages(script, tmp_path / "cache")
    assert messages(script, tmp_path / "cache") == ""


def test_a_user_without_a_home_folder_can_run(tmp_path):
    script = tmp_path / "first_call.py"
    script.write_text(NO_HOME + FIRST_CALL)
    assert "at every start" in messages(script, "")
    assert list(tmp_path.iterdir()) == [script]
    assert "happens once" in messages(script, tmp_path / "cache")
