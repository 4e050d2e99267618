#!/bin/sh
# Runs the kernel tests and `sightd detect` on 64-bit ARM, under qemu-user. Use `make test-arm`.
# Needs qemu-aarch64 (Debian's qemu-user) and micromamba, but neither root nor binfmt_misc.
set -eu
cd "$(dirname "$0")/../.."
UV=${UV:-build/uv/bin/uv}
ARM=$PWD/build/arm

if [ ! -e "$ARM/.ready" ] || [ uv.lock -nt "$ARM/.ready" ]; then
    rm -rf "$ARM"
    CONDA_OVERRIDE_GLIBC=2.28 micromamba create --quiet --yes --no-pyc --platform linux-aarch64 \
        --prefix "$ARM" --channel conda-forge python=3.11 sysroot_linux-aarch64=2.28 libstdcxx
    # The locked versions, as the wheels that pip would install on a Raspberry Pi.
    "$UV" export --quiet --frozen --no-hashes --no-emit-project --prune playwright --prune selenium \
        --prune mypy --prune ruff --prune import-linter --output-file "$ARM/requirements.txt"
    "$UV" pip install --quiet --python .venv/bin/python --python-platform aarch64-manylinux_2_28 \
        --python-version 3.11 --only-binary :all: --target "$ARM/lib/python3.11/site-packages" \
        --requirement "$ARM/requirements.txt"
    touch "$ARM/.ready"
fi

# qemu shows the host's /proc/cpuinfo, unless the sysroot has one. ONNX Runtime crashes on reading an x86 one.
SYSROOT=$ARM/aarch64-conda-linux-gnu/sysroot
mkdir -p "$SYSROOT/proc"
for number in $(seq 0 $(($(nproc --all) - 1))); do
    printf 'processor\t: %s\nFeatures\t: fp asimd evtstrm crc32 cpuid\nCPU implementer\t: 0x41\n' "$number"
    printf 'CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd08\nCPU revision\t: 3\n\n'
done > "$SYSROOT/proc/cpuinfo"

# A Cortex-A72 is the Raspberry Pi 4's core.
cat > "$ARM/python" <<END
#!/bin/sh
export PYTHONPATH="$PWD/build/links" NUMBA_CACHE_DIR="$ARM/numba" NUMBA_CPU_NAME=cortex-a72 NUMBA_CPU_FEATURES=+neon
exec qemu-aarch64 -cpu cortex-a72 -L "$SYSROOT" -E LD_LIBRARY_PATH="$ARM/lib" "$ARM/bin/python3.11" "\$@"
END
chmod +x "$ARM/python"

"$ARM/python" -m pytest -q -p no:cacheprovider --timeout 3600 \
    tests/pipeline/simd/test_vector.py tests/pipeline/simd/test_integer.py \
    tests/pipeline/detection/kernels tests/pipeline/stream/test_kernels.py
.venv/bin/python -m tests.arm.compare_detect "$ARM/python"
