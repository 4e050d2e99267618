import os
import subprocess
import sys

import pytest

from sightd.pipeline.simd.cache import CACHE_FOLDER
from tests.support.servers import ROOT

RERUN = """
import sys, pytest
from numba.core.registry import cpu_target

assert cpu_target.target_context.codegen().magic_tuple()[1:] == ("generic", "")
tests = "detection/kernels", "simd/test_vector.py", "simd/test_integer.py"
sys.exit(pytest.main(["-q", "-x", "-p", "no:cacheprovider", *(f"tests/pipeline/{each}" for each in tests)]))
"""


@pytest.mark.timeout(900)
def test_the_kernels_give_the_same_answers_without_vector_extensions():
    # A cache of its own, since Numba's index is not safe from other tests that compile at the same time.
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(CACHE_FOLDER)}
    command = [sys.executable, "-c", RERUN]
    run = subprocess.run(command, cwd=ROOT, env=os.environ | generic, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
