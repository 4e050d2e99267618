"""`make check-wheel`: the built wheel, installed by root with the system's Python and run by `nobody`.

It downloads, so `make test` leaves it out.
"""

import os
import re
import shlex
import shutil
import socket
import subprocess
import urllib.request
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from sightd.pipeline.video import read_video
from tests.support.servers import DEMO_CLIP, ROOT, free_port, need

PACKAGES = ["daemon", "deploy", "models", "pipeline"]

pytestmark = pytest.mark.timeout(600)
uses_wheel = pytest.mark.xdist_group("wheel")  # One process builds and installs it, beside the test of pip.


def run(*command, cwd=ROOT, **env):
    done = subprocess.run(command, cwd=cwd, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(os.environ["UV"], "build", "--out-dir", folder)
    (built,) = folder.glob("*.whl")
    return built


class Machine:
    """An installation, and the folders and environment that systemd would give its service."""

    def __init__(self, root, wheel):
        uv, self.root, self.sightd = os.environ["UV"], root, root / "opt/bin/sightd"
        root.chmod(0o755)
        locked = ["--frozen", "--no-dev", "--no-install-project", "--python", "/usr/bin/python3"]
        run(uv, "sync", *locked, UV_PROJECT_ENVIRONMENT=str(root / "opt"))
        run(uv, "pip", "install", "--no-deps", "--python", root / "opt", wheel)
        run(self.sightd, "deploy", root / "etc", cwd=root)
        for name in "state", "cache", "tmp":
            (root / name).mkdir(0o700)
            shutil.chown(root / name, "nobody")
        environment = [f"STATE_DIRECTORY={root}/state", f"TMPDIR={root}/tmp", "HOME=/nonexistent"]
        drop = [need("setpriv"), "--reuid=nobody", "--regid=nogroup", "--clear-groups", "--no-new-privs"]
        self.as_nobody = [*drop, "env", "-i", "-C", "/", *environment, *self.setting("Environment")]

    def setting(self, key):
        """The words of a line of the unit."""
        value = re.search(rf"^{key}=(.*)", (self.root / "etc/sightd.service").read_text(), re.M)[1]
        for usual, ours in ("/etc/sightd", "etc"), ("%C/sightd", "cache"):
            value = value.replace(usual, str(self.root / ours))
        return shlex.split(value)


@pytest.fixture(scope="module")
def machine(wheel):
    if os.geteuid():
        pytest.skip("running as another user needs root")
    with TemporaryDirectory(prefix="sightd-wheel-") as folder:
        yield Machine(Path(folder), wheel)


@uses_wheel
def test_it_holds_every_file_of_the_packages_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    sources = run("git", "ls-files", "--cached", "--others", "--exclude-standard", *PACKAGES).splitlines()
    assert held == {f"sightd/{name}" for name in sources}


@uses_wheel
def test_the_commands_of_the_unit_start_reload_and_stop_it(machine, start_process, subscribe, cleanup):
    metrics, events, replay = (f"127.0.0.1:{free_port()}" for _ in range(3))
    shutil.copy(DEMO_CLIP, machine.root / "etc")
    config = machine.root / "etc/sightd.toml"
    config.write_text(
        f'metrics = "{metrics}"\n[events]\naddress = "tcp://{events}"\nreplay = "tcp://{replay}"\n'
        '[cameras.drive]\nsource = "demo.mp4"\nloop = true\n'
    )
    manager = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind(str(machine.root / "notify"))
    (machine.root / "notify").chmod(0o666)
    manager.settimeout(120)

    notify = f"NOTIFY_SOCKET={machine.root}/notify"
    service = start_process(*machine.as_nobody, notify, *machine.setting("ExecStart"))
    while b"READY=1" not in manager.recv(4096):
        pass
    new = subscribe(f"tcp://{events}", "object/").wait_for(type="new")
    config.write_text(config.read_text() + "fps = 5\n")
    assert "changed drive" in run(*machine.as_nobody, *machine.setting("ExecReload"))
    assert service.stop() == 0
    assert "Traceback" not in service.output
    assert list((machine.root / "cache").rglob("*.nbc"))

    # An administrator's commands leave nothing that the service can't write.
    run(machine.sightd, "events", "mark", str(new["id"]), "right", "--state-dir", machine.root / "state")
    assert {path.owner() for path in (machine.root / "state").rglob("*")} == {"nobody"}


@uses_wheel
def test_the_demo_runs_outside_the_checkout(machine):
    assert re.search(r" new +person ", run(*machine.as_nobody, machine.sightd, "demo"))
    assert list((machine.root / "tmp").glob("*.jpg"))


@uses_wheel
def test_the_demo_with_the_page_runs_outside_the_checkout(machine, start_process):
    assert_demo_shows_alert_and_clip(start_process(*machine.as_nobody, machine.sightd, "demo", "--web"))


def test_pip_installs_it_from_git(tmp_path, start_process):
    """From the last commit, with the newest dependencies that pyproject.toml allows."""
    run("/usr/bin/python3", "-m", "venv", "--without-pip", tmp_path / "venv")
    run(os.environ["UV"], "pip", "install", "--python", tmp_path / "venv", "pip")
    run(tmp_path / "venv/bin/python", "-m", "pip", "install", "--quiet", f"git+file://{ROOT}", cwd=tmp_path)
    demo = "env", "-C", tmp_path, f"TMPDIR={tmp_path}", tmp_path / "venv/bin/sightd", "demo", "--web"
    assert_demo_shows_alert_and_clip(start_process(*demo))


def assert_demo_shows_alert_and_clip(demo):
    demo.wait_for_output("Clip of person", timeout=240)
    demo.wait_for_output("rule junction")
    link = re.search(r"Live page: (\S+)", demo.output)[1]
    object_id, saved = re.search(r"Clip of person (\d+), .*: (.*)", demo.output).groups()
    assert next(read_video(saved)).source_size == (768, 576)
    assert b"<html" in fetch(link)
    assert b"junction" in fetch(f"{link}api/v1/rules")
    assert b"ftyp" in fetch(f"{link}api/v1/objects/{object_id}/clip.mp4")[:12]
    assert demo.stop() == 0
    assert "Traceback" not in demo.output


def fetch(url):
    with urllib.request.urlopen(url, timeout=60) as reply:
        return reply.read()
