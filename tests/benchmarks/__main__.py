"""Measures sightd beside its peers, and prints Markdown tables. Run it on a quiet machine.

python -m tests.benchmarks SHARED [SECTION[.PART]...] [--quick] [--rounds N]
"""

import argparse
import os
import re
import sys
import traceback
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.harness import Bench

SECTIONS = [
    "scenes",
    "photos",
    "avx2",
    "shipped",
    "streams",
    "sizes",
    "haar",
    "daemon",
    "idle",
    "clips",
    "recording",
    "timeline",
    "alerts",
    "tamper",
    "events",
    "zones",
    "page",
    "startup",
    "learning",
    "training",
    "retraining",
]
"""Each is a module here with a function `run(bench)`. SECTION.PART runs another function of it."""
ONLY_IF_NAMED = {"retraining"}


def describe_machine():
    cpu = dict(re.findall(r"^(model name|flags)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.M))
    vectors = next((name for name in ("avx512bw", "avx2") if name in cpu.get("flags", "").split()), "no AVX2")
    return f"{cpu.get('model name', os.uname().machine)} ({vectors}), {len(os.sched_getaffinity(0))} cores"


def run_section(name, bench):
    """Whether it ran to its end. One that fails doesn't cost the figures of the others."""
    print(f"\n## {name.capitalize()}", flush=True)
    before = os.times()
    try:
        section, _, part = name.partition(".")
        getattr(import_module(f"tests.benchmarks.{section}"), part or "run")(bench)
    except Exception:  # noqa: BLE001
        traceback.print_exc()
        return False
    after = os.times()
    wall, cpu = after.elapsed - before.elapsed, sum(after[:4]) - sum(before[:4])
    print(f"({name} took {wall:.0f} s, and {cpu:.0f} s of CPU)", file=sys.stderr)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path, help="the folder of data/, peers/ and score.py")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--quick", action="store_true", help="small subsets, and no training unless named")
    parser.add_argument("--rounds", type=int, help="turns for each contender (3, or 2 if quick)")
    parser.add_argument("--peers", type=Path, default="build/peers/bin/python", help="the peers' Python")
    options = parser.parse_intermixed_args()
    if unknown := {name.partition(".")[0] for name in options.sections} - set(SECTIONS):
        parser.error(f"no section is called {unknown.pop()}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("there must be at least one round")
    left_out = ONLY_IF_NAMED | ({"training"} if options.quick else set())
    sections = options.sections or [name for name in SECTIONS if name not in left_out]
    rounds = options.rounds or (2 if options.quick else 3)

    print(f"{describe_machine()}; load {os.getloadavg()[0]:.1f} at the start. One thread unless said.")
    print(f"Times and ratios are the median of {rounds} rounds, with the least and greatest in brackets.")
    if options.quick:
        print("A quick run: the accuracy figures are of small subsets.")
    failed = []
    with TemporaryDirectory(prefix="sightd-bench-") as scratch:
        bench = Bench(
            options.shared.resolve(), Path(scratch), options.peers.absolute(), options.quick, rounds
        )
        for name in sections:
            if not run_section(name, bench):
                failed.append(name)
    sys.exit(f"these sections failed: {', '.join(failed)}" if failed else 0)


main()
