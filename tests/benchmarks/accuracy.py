"""Fails if a shipped model, or tracking, scores worse than its figure in accuracy.toml.

python -m tests.benchmarks.accuracy SHARED
"""

import argparse
import sys
import tomllib
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks import scenes
from tests.benchmarks.harness import Bench, Task, count_objects, detect

TOLERANCE = 0.005
"""CPUs round differently, which can turn a detection or two. The camera scenes have their standard errors."""
LOOP_S = 60
LOWER_IS_BETTER = {"miss_rate", "false_people", "objects_in_loops", "first_object_s"}
EXACT = {"objects", "crossings"}


def measure(bench, case):
    """The figures that a case of accuracy.toml commits to, and the tolerances of any that have one."""
    network = bench.shared / "peers" / case["network"] if "network" in case else "none"
    if case["source"] == "cameras":
        lines = scenes.cross_validate(bench, None if network == "none" else network)
        return scenes.score(bench, lines), scenes.standard_errors(bench, lines)
    sources = sorted(path for pattern in case["source"].split() for path in bench.data.glob(pattern))
    source = sources[0]
    truth = source / "labels.json" if source.is_dir() else source.with_suffix(".gt.txt")
    task = Task(source, truth, case.get("min_size"), case.get("shape", "person"), case.get("frames"))
    models = [word for model in case["model"].split() for word in ("--model", model)]
    lines = cache(partial(detect, task, *models, "--network", network))

    def figure(name):
        match name:
            case "objects":
                return count_objects(lines())
            case "idf1":
                return bench.score(task, lines())[name]
            case "crossings":
                return scenes.crossings(source, network)
            case "first_object_s":
                return scenes.first_object_s(source, network)
            case "objects_in_loops":
                return sum(scenes.objects_in_loop(each, network, case["model"], LOOP_S) for each in sources)
            case _:
                return bench.score(task, lines("--threshold", 0))[name]

    return {name: figure(name) for name in case["figures"]}, {}


def measure_in(shared, scratch, case):
    return measure(Bench(shared, scratch), case)


def is_worse(name, value, committed, tolerance):
    if name in EXACT:
        return value != committed
    return (value - committed) * (1 if name in LOWER_IS_BETTER else -1) > tolerance + 1e-9


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path, help="the folder of data/, peers/ and the scorers")
    cases = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())["case"]
    shared, failures = parser.parse_args().shared.resolve(), 0
    with TemporaryDirectory() as scratch, ProcessPoolExecutor(2) as pool:
        results = pool.map(partial(measure_in, shared, Path(scratch)), cases)
        for case, (figures, tolerances) in zip(cases, results, strict=True):
            subject = f"{case['model']} ({case.get('network', 'built in')}) on {case['source']}"
            for name, committed in case["figures"].items():
                tolerance = tolerances.get(name, TOLERANCE)
                failures += (worse := is_worse(name, figures[name], committed, tolerance))
                print(
                    f"{'WORSE' if worse else 'ok':6}{subject}: {name} {figures[name]}, committed {committed}"
                )
    sys.exit(f"{failures} figures are worse than committed" if failures else 0)


if __name__ == "__main__":
    main()
