"""Training at the size of a shipped model. It takes as long as all other sections together."""

from tests.benchmarks.training import train_each


def run(bench):
    people, backgrounds = bench.data / "inria", bench.data / "backgrounds"
    jobs = {"people": ([people, "--backgrounds", backgrounds], [people, "--min-size", 100])}
    train_each(bench, "Training on INRIA and the backgrounds, once", jobs)
