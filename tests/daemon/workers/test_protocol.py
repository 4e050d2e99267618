import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sightd.daemon.cameras.jobs import read_result
from sightd.daemon.workers.protocol import JobResult, ProtocolError, decode, digest_of, encode
from sightd.daemon.workers.runner import JobRunner
from sightd.models.catalog import load_model, read_model
from sightd.pipeline.detection.detector import Detector
from sightd.pipeline.detections import Detections, SearchStats
from sightd.pipeline.stream.scene import Scene
from sightd.pipeline.stream.settings import SceneSettings
from tests.support.servers import wait_until

PERSON = load_model("person")
JOB = {
    "type": "job",
    "id": 1,
    "models": [digest_of("person", read_model("person"))],
    "min_size": 50,
    "width": 96,
    "height": 128,
    "regions": {"0": [[10, 10, 80, 100, 50, 120]]},
    "patches": [[0, 0, 96, 64], [0, 64, 96, 128]],
    "recognition_crops": [[64, 64, False]],
}
PAYLOAD_BYTES = 96 * 128 + 64 * 64
RESULT = {
    "type": "result",
    "job": 1,
    "detections": [[0, "person", 0.999, [10, 10, 40, 90]]],
    "seconds": {"cascade": 0.1},
}
ODD_NUMBERS = [0, -1, 1, 0.001, 63, 97, 8193, 1e6, -1e6, 1e300, 2**64, float("nan")]
ODD_VALUES = st.sampled_from([None, True, "", "x\n", [], {}, [[]], *ODD_NUMBERS])


@st.composite
def mutated(draw, value):
    if not isinstance(value, dict | list) or draw(st.integers(0, 9)) == 5:
        return draw(ODD_VALUES)
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy = value.copy()
    copy[key] = draw(mutated(value[key]))
    return copy


@pytest.fixture(scope="module")
def runner():
    runner = JobRunner()
    runner.load("person", read_model("person"))
    wait_until(runner.collect_loaded, timeout=150)
    return runner


def run(runner, header, size=PAYLOAD_BYTES):
    return runner.run(*decode([json.dumps(header).encode(), np.random.default_rng(0).bytes(size)]))


@given(header=mutated(JOB), size=st.sampled_from([PAYLOAD_BYTES, PAYLOAD_BYTES, PAYLOAD_BYTES - 1, 0]))
def test_a_mutated_job_is_refused_or_answered(runner, header, size):
    try:
        result = run(runner, header, size)
    except ProtocolError as error:
        assert "\n" not in str(error)
    else:
        assert decode([encode(result), b""])[0].job == header["id"]


def test_a_model_that_cannot_be_loaded_fails_only_the_jobs_that_need_it(runner):
    runner.load("damaged", b"rubbish")
    wait_until(runner.collect_loaded)
    assert "model damaged: " in run(runner, JOB | {"models": [digest_of("damaged", b"rubbish")]}).error
    result = run(runner, JOB)
    assert (result.error, len(result.appearances)) == (None, 1)


@given(header=mutated(RESULT))
def test_a_mutated_result_is_refused_or_tracked(header):
    job, _ = decode([json.dumps(JOB | {"recognition_crops": []}).encode(), b""])
    try:
        result, _ = decode([json.dumps(header).encode(), b""])
        result.check_against(job, [PERSON.labels])
    except ProtocolError as error:
        assert "\n" not in str(error)
        return
    scene = Scene([PERSON], SceneSettings())
    for step in range(5):
        plan = scene.plan(np.zeros((128, 96), np.uint8), step / 10, step / 10, False, source_scale=(1, 1))
        tracked = scene.update(plan, read_result(result).detections, ())
        json.dumps([tracked.detections, tracked.changes], allow_nan=False)


@pytest.mark.parametrize(
    "frames",
    [
        [],
        [b"{}"],
        [b"\xff", b""],
        [b"[" * 100_000, b""],
        [b" " * (3 << 20), b""],
        [encode(JobResult(job=1)), b"", b""],
    ],
    ids=range(6),
)
def test_what_is_not_a_message_is_refused(frames):
    with pytest.raises(ProtocolError):
        decode(frames)


def test_a_result_that_the_daemon_would_refuse_fails_only_its_job(runner, monkeypatch):
    found = Detections.of_model(0, "person", np.float32([[0, 0, 9, 9]]), np.float32([np.nan]))
    monkeypatch.setattr(Detector, "search", lambda *_: (found, SearchStats()))
    result = run(runner, JOB)
    assert "detections" in result.error
    assert decode([encode(result), b""])[0] == result


@pytest.mark.parametrize("header", [JOB | {"models": ["z" * 64]}, RESULT | {"seconds": {"a b": 0.1}}])
def test_digests_and_stage_names_must_match_their_patterns(header):
    with pytest.raises(ProtocolError, match="regex"):
        decode([json.dumps(header).encode(), b""])
