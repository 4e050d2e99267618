"""`make check-wheel`: the built wheel, in an environment of its own. It downloads, so it is no plain test."""

import os
import subprocess
import sys
import zipfile

import pytest

from tests.servers import ROOT

PACKAGES = ["daemon", "deploy", "models", "pipeline"]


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


def test_it_holds_every_file_of_the_packages_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    sources = run("git", "ls-files", "--cached", "--others", "--exclude-standard", *PACKAGES).splitlines()
    assert held == {f"sightd/{name}" for name in sources}


def test_it_runs_outside_the_checkout(wheel, tmp_path):
    uv, home = os.environ["UV"], tmp_path / "environment"
    locked = ["--locked", "--no-dev", "--no-install-project", "--python", sys.executable]
    run(uv, "sync", *locked, UV_PROJECT_ENVIRONMENT=str(home))
    run(uv, "pip", "install", "--no-deps", "--python", home, wheel)

    assert "person" in run(home / "bin/sightd", "demo", cwd=tmp_path, TMPDIR=str(tmp_path))
    run(home / "bin/sightd", "deploy", "files", cwd=tmp_path)
    assert f"ExecStart={home}/bin/sightd run" in (tmp_path / "files/sightd.service").read_text()
