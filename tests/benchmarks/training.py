"""`sightd train` with its defaults, on all cores: time, memory, and the result on the test part."""

from tests.benchmarks.harness import SIGHTD, execute, json_lines, table


def run(bench):
    caltech, small = bench.data / "caltech101", ["--shape", "box", "--min-size", 48]
    signs = [bench.data / "label-formats/yolo-stop-signs", "--label", "Sign"]
    flowers, balls = (
        [caltech / name, "--backgrounds", caltech / "background"] for name in ("sunflower", "soccer_ball")
    )
    jobs = {"stop signs": (signs, [*signs, *small]), "sunflowers": (flowers, [*flowers, *small])}
    if not bench.quick:
        people = bench.data / "inria"
        jobs["soccer balls"] = balls, [*balls, *small]
        jobs["people"] = [people, "--backgrounds", bench.data / "backgrounds"], [people, "--min-size", 100]
    rows = []
    for name, (training, testing) in jobs.items():
        model = bench.scratch / "trained.sightd"
        cost = execute(*SIGHTD, "train", *training, "--out", model)
        [figures] = json_lines(*SIGHTD, "evaluate", *testing, "--model", model, "--json")
        accuracy = figures["ap"], figures["miss_rate"], figures["image_errors"]["total"]
        rows.append(
            [
                name,
                *(f"{value:.3f}" for value in accuracy),
                f"{cost.seconds:.0f}",
                f"{cost.peak_bytes / 1e9:.2f}",
            ]
        )
    table("Training, once each", ["Objects", "AP", "Miss rate", "Image error", "Seconds", "Peak GB"], rows)
