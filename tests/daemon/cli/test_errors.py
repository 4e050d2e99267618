"""Whatever goes wrong outside sightd, a command ends with one line that names the cause and no secret."""

import os
import re
import subprocess
import sys

import cv2
import numpy as np
import pytest

from tests.support.servers import DEMO_CLIP, SIGHTD, need, sightd

URL = "rtsp://admin:hunter2@127.0.0.1:9/live?token=hunter2"


def assert_one_line(done, cause):
    assert done.returncode == 1, done.stderr
    assert done.stderr.startswith("sightd: ")
    assert done.stderr.count("\n") == 1, done.stderr
    assert cause in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "--config", URL],
        ["run", DEMO_CLIP, "--model", URL],
        ["run", DEMO_CLIP, f"--state-dir={URL}"],
        ["run", DEMO_CLIP, "--workers", URL],
        ["check", URL],
        ["status", URL],
        [URL],
    ],
    ids=lambda arguments: " ".join(map(str, arguments)).replace(URL, "URL").replace(str(DEMO_CLIP), "clip"),
)
def test_a_url_in_the_wrong_place_is_refused_without_its_secrets(arguments, tmp_path):
    done = sightd(*arguments, cwd=tmp_path)
    assert done.returncode != 0
    assert done.stderr
    assert "hunter2" not in done.stdout + done.stderr
    assert not list(tmp_path.iterdir())


@pytest.fixture(params=["read-only", "forbidden"])
def unwritable(request, tmp_path):
    """What to put before a command, so that even as root it can't write to the folder `out`."""
    if os.geteuid() != 0:
        pytest.skip("mounting and dropping capabilities need root")
    (tmp_path / "out").mkdir(0)
    if request.param == "forbidden":
        return [need("setpriv"), "--bounding-set=-dac_override,-dac_read_search"]
    return [need("unshare"), "--mount", "sh", "-c", 'mount -t tmpfs -o ro tmpfs out && exec "$@"', "sh"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["keys", "barn", "--role=worker", "--dir", "out"],
        ["deploy", "out"],
        ["run", DEMO_CLIP, "--state-dir", "out"],
        ["detect", "photo.png", "--draw", "out/drawn"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_folder_that_cannot_be_written_is_named(arguments, unwritable, tmp_path):
    cv2.imwrite(tmp_path / "photo.png", np.zeros((16, 16), np.uint8))
    done = subprocess.run([*unwritable, *SIGHTD, *arguments], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert re.match(r"sightd: .*out.*(Read-only file system|Permission denied)", done.stderr.splitlines()[-1])


@pytest.mark.parametrize(
    "arguments", [["--help"], ["keys", "barn", "--role=worker"], ["models", "list"]], ids=str
)
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_to_a_full_disk_is_an_error(arguments, unbuffered, tmp_path):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = subprocess.run(
            [*SIGHTD, *arguments],
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
            cwd=tmp_path,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
        )
    assert_one_line(done, "No space left on device")


@pytest.mark.parametrize(
    "arguments", [["--config", "missing.toml"], ["missing.mp4"]], ids=["config", "video"]
)
def test_a_failed_start_has_error_priority_in_the_journal(arguments, tmp_path):
    journal = tmp_path / "journal"
    with journal.open("w") as stream:
        env = os.environ | {"JOURNAL_STREAM": f"{journal.stat().st_dev}:{journal.stat().st_ino}"}
        command = [*SIGHTD, "run", *arguments, "--state-dir", tmp_path]
        assert subprocess.run(command, stderr=stream, env=env, cwd=tmp_path).returncode == 1
    assert journal.read_text().startswith("<3>sightd: ")


def test_a_user_without_a_home_is_asked_for_a_state_folder(tmp_path):
    without_home = (
        "import os, pwd; from sightd.daemon.__main__ import main;"
        "[os.environ.pop(name, None) for name in ('HOME', 'XDG_STATE_HOME', 'STATE_DIRECTORY')];"
        "pwd.getpwuid = lambda uid: {}[uid]; main()"
    )
    command = [sys.executable, "-c", without_home, "run", DEMO_CLIP]
    assert_one_line(subprocess.run(command, capture_output=True, text=True, cwd=tmp_path), "give --state-dir")
