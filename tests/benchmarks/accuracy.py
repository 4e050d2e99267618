"""Fails if a shipped model, or the stream path, scores worse than its figure in accuracy.toml.

python -m tests.benchmarks.accuracy SHARED
"""

import argparse
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.harness import Bench, Task, count_objects, detect

TOLERANCE = 0.005
"""CPUs round differently, which can turn a detection or two."""
LOWER_IS_BETTER = {"miss_rate"}
AT_DEFAULT_THRESHOLD = {"idf1", "objects"}


def measure(bench, case):
    """The figures that a case of accuracy.toml commits to."""
    source = bench.data / case["source"]
    truth = source / "labels.json" if source.is_dir() else source.with_suffix(".gt.txt")
    task = Task(source, truth, case.get("min_size"), case.get("shape", "person"))
    figures = {}
    if wanted := case["figures"].keys() - AT_DEFAULT_THRESHOLD:
        scores = bench.score(task, detect(task, "--model", case["model"], "--threshold", 0))
        figures |= {name: scores[name] for name in wanted}
    if wanted := case["figures"].keys() & AT_DEFAULT_THRESHOLD:
        lines = detect(task, "--model", case["model"])
        scores = {"idf1": 0, "objects": count_objects(lines)} | (
            bench.score(task, lines) if truth.exists() else {}
        )
        figures |= {name: scores[name] for name in wanted}
    return figures


def is_worse(name, value, committed):
    if name == "objects":
        return value != committed
    return (value - committed) * (1 if name in LOWER_IS_BETTER else -1) > TOLERANCE + 1e-9


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path, help="the folder of data/ and score.py")
    cases = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())["case"]
    shared, failures = parser.parse_args().shared.resolve(), 0
    with TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda case: measure(Bench(shared, Path(scratch)), case), cases)
        for case, figures in zip(cases, results, strict=True):
            for name, committed in case["figures"].items():
                failures += (worse := is_worse(name, figures[name], committed))
                verdict, subject = "WORSE" if worse else "ok", "{model} on {source}".format(**case)
                print(f"{verdict:6}{subject}: {name} {figures[name]}, committed {committed}")
    sys.exit(f"{failures} figures are worse than committed" if failures else 0)


if __name__ == "__main__":
    main()
