"""What the CPU that kernels are compiled for can do."""

import numba
from numba.core.codegen import get_host_cpu_features


def _features() -> set[str]:
    listed = get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
    enabled = {name[1:] for name in listed.split(",") if name.startswith("+")}
    return enabled | {"ssse3"} if "avx2" in enabled else enabled


FEATURES = _features()
"""LLVM's names for its extensions."""

SHORTS = 32 if "avx512bw" in FEATURES else 16
"""The 16-bit lanes of a register, for kernels in which wider vectors would spill.

NEON's registers are half as wide as AVX2's, but twice as many.
"""
