"""Repeats the experiments of docs/papers.md, and prints its tables.

python -m tests.benchmarks.papers SHARED [SECTION...] [--pictures DIR]
"""

import argparse
import sys
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from tests.benchmarks.papers import caltech, eyes, live, recognition

SECTIONS = {
    "cropped": caltech.cropped,
    "sliding": caltech.sliding,
    "negatives": caltech.negatives,
    "default": caltech.default,
    "patches": eyes.patches,
    "eyes": eyes.detectors,
    "orl": recognition.orl,
    "coil": recognition.coil,
    "daemon": live.daemon,
}
"""Each takes the folder of the data sets and a folder for pictures."""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path, help="the folder that holds data/")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--pictures", type=Path, default="build/papers", metavar="DIR", help="for the curves")
    options = parser.parse_intermixed_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no section is called {unknown.pop()}")
    if not (data := options.shared.resolve() / "data").is_dir():
        parser.error(f"{data} is not a folder")
    options.pictures.mkdir(parents=True, exist_ok=True)
    for name in options.sections or SECTIONS:
        started = time.process_time()
        with threadpool_limits(1):  # Idle BLAS threads spin.
            SECTIONS[name](data, options.pictures)
        print(f"({name} took {time.process_time() - started:.0f} s of CPU)", file=sys.stderr)


main()
