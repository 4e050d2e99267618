"""The code blocks of the README and the docs run as written.

Each page gets an empty folder, in which its blocks run in order on stand-ins for the files that they name.
Nothing here may reach the hosts and system folders of the examples. So `sightd run` stops once it has loaded
its config and models, and commands that would connect or install are only parsed.
"""

import ast
import configparser
import json
import os
import re
import subprocess
import sys
import tomllib
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import jsonschema
import pytest
import tomlkit
import trustme
import typer
import yaml

from sightd.daemon.cli import app
from sightd.daemon.config import load_config
from sightd.daemon.events.protocol import EVENTS_ADDRESS
from sightd.daemon.events.schema import json_schema
from sightd.models.network.store import DOWNLOADS
from tests.support.commands import invoke
from tests.support.docs_blocks import code_blocks, commands
from tests.support.docs_files import provide, write_dataset, write_people, write_photo
from tests.support.label_files import write
from tests.support.servers import DEMO_CLIP, ROOT, DaemonProcess, wait_until
from tests.support.specs import load_specs
from tests.support.toy_dataset import short_training
from tests.support.toy_network import write_toy_network

DOCS_ROOT = Path(os.environ.get("SIGHTD_DOCS_ROOT", ROOT))
"""Set it to a checkout of an earlier release, to see whether that release's examples still run."""
PAGES = [DOCS_ROOT / "README.md", *sorted((DOCS_ROOT / "docs").rglob("*.md"))]

OFFLINE_COMMANDS = {"detect", "train", "evaluate", "models", "gallery", "keys", "check", "deploy", "run"}
LOG_COMMANDS = {"events", "counts", "status"}
OUTPUT_OPTIONS = {"--out", "--draw", "--report"}
NAME_FILTERS = {"--camera", "--zone", "--label", "--line"}
PROSE_LANGUAGES = {"text", "mermaid", "csv"}


class LoadsConfigOnly:
    """In place of the daemon."""

    def __init__(self, read_file):
        load_files_of(read_file().validate())

    def run(self):
        pass


def load_files_of(config):
    config.read_key()
    load_specs(config.cameras, Path("state"))


@pytest.fixture(scope="module")
def live_daemon(tmp_path_factory):
    """Without a network, since it would find the page's toy ones, which see no people."""
    options = "--loop", "--workers", 1, "--network", "none"
    with DaemonProcess(tmp_path_factory.mktemp("daemon"), DEMO_CLIP, *options) as daemon:
        yield daemon.start()


class ExampleRunner:
    """Has a method for each language. The current folder is the page's own."""

    def __init__(self, request):
        self._request = request
        self._earlier_config = {}

    def run(self, block):
        if block.language not in PROSE_LANGUAGES:
            getattr(self, "sh" if block.language in ("bash", "shell") else block.language)(block)

    def sh(self, block):
        subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
        targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
        for arguments in commands(block, "make"):
            assert {each for each in arguments if "=" not in each} <= set(targets)
        for arguments in commands(block, "sightd"):
            names = parse(arguments)
            if names[0] in OFFLINE_COMMANDS and stays_in_folder(arguments):
                self._run_offline(names, arguments)
            elif len(names) == 1 and names[0] in LOG_COMMANDS and "--state-dir" not in arguments:
                self._run_on_daemon(arguments)

    def toml(self, block):
        """A block may leave out a camera's source, and may refer to cameras of the page's earlier blocks."""
        tables = tomllib.loads(block.text)
        cameras = self._earlier_config.get("cameras", {}) if "alerts" in tables else {}
        tables["cameras"] = cameras | tables.get("cameras", {})
        for name, camera in tables["cameras"].items():
            camera.setdefault("source", f"rtsp://192.0.2.10/{name}")
        self._earlier_config |= {key: value for key, value in tables.items() if value}
        if isinstance(web := tables.get("web"), dict) and "cert_file" in web:
            certificate = trustme.CA().issue_cert("sightd.example").private_key_and_cert_chain_pem
            for name in web["cert_file"], web.get("key_file", web["cert_file"]):
                certificate.write_to_path(name)
        for key, value in strings_in(tables):
            provide(value)
            if key.endswith("_file") and not os.path.isabs(value) and not Path(value).exists():  # noqa: PTH117
                write(Path(value), "ntfys://ntfy.example/secret" if "notify" in key else "secret")
        load_files_of(load_config(write(Path("example.toml"), tomlkit.dumps(tables))))

    def python(self, block):
        tree = ast.parse(block.text)
        if not any(isinstance(node, ast.Import | ast.ImportFrom) for node in tree.body):
            return  # a fragment
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                provide(node.value)
        if EVENTS_ADDRESS not in block.text:
            exec(compile(tree, str(block), "exec"), {"__name__": "__main__"})
            return
        daemon = self._request.getfixturevalue("live_daemon")
        start_process = self._request.getfixturevalue("start_process")
        subscriber = start_process(
            sys.executable, "-u", "-c", block.text.replace(EVENTS_ADDRESS, daemon.events)
        )
        subscriber.wait_for_output("person")
        assert "Traceback" not in subscriber.output

    def json(self, block):
        document = json.loads(block.text.replace("[...]", "[]"))
        if {"v", "type"} <= document.keys():
            jsonschema.validate(document, json_schema())

    def yaml(self, block):
        assert yaml.compose(block.text)

    def ini(self, block):
        configparser.ConfigParser(strict=False, interpolation=None).read_string(block.text)

    def _run_offline(self, names, arguments):
        provide_inputs(names, arguments)
        with (
            short_training(rounds=(2,)),
            patch("sightd.pipeline.training.haar.MAX_STAGES", 2),
            patch("sightd.daemon.app.Daemon", LoadsConfigOnly),
            patch("sightd.daemon.cli.exit.run_and_exit"),
            patch("sightd.daemon.cli.run._exit_on_sigterm"),
            patch("sightd.daemon.systemd.log_as_service"),
        ):
            result = invoke(*arguments)
        assert result.exit_code == 0, result.output

    def _run_on_daemon(self, arguments):
        """Without the names of the example's own cameras and zones."""
        daemon = self._request.getfixturevalue("live_daemon")
        wait_until(lambda: invoke("events", "--json", "--state-dir", daemon.state_dir).stdout, "an event")
        pairs = pairwise(["", *arguments])
        kept = [each for before, each in pairs if not NAME_FILTERS & {before, each}]
        result = invoke(*kept, "--state-dir", daemon.state_dir)
        assert result.exit_code == 0, result.output


def parse(arguments):
    """The names of the command and its subcommand. Raises if the command line would be refused."""
    command = typer.main.get_command(app)
    names = []
    rest = list(arguments)
    while rest and rest[0] in getattr(command, "commands", ()):
        names.append(rest.pop(0))
        command = command.commands[names[-1]]
    assert names, f"there is no command {arguments[0]}"
    if "--help" not in rest:
        command.make_context(names[-1], rest)
    return names


def stays_in_folder(arguments):
    """Whether a command needs nothing but files in the current folder, and has no placeholder."""
    leaves = any(each in ("fetch", "--probe") or each.startswith(("/", "~", "$")) for each in arguments)
    has_placeholder = any("..." in each or re.fullmatch(r"[A-Z]+", each) for each in arguments)
    return not leaves and not has_placeholder and arguments != ["check"]


def provide_inputs(names, arguments):
    """Files by their suffix, and folders by what the command expects there."""
    options = dict(pairwise(arguments))
    outputs = {options[option] for option in OUTPUT_OPTIONS & options.keys()}
    for argument in set(arguments) - outputs:
        provide(argument)
    positional = [Path(each) for each in arguments[len(names) :] if not each.startswith("-")]
    folder = next((each for each in positional[:2] if not each.suffix), None)
    if "--backgrounds" in options:
        write_photo(Path(options["--backgrounds"], "1.jpg"))
    if not folder or folder.exists():
        return
    if names[0] in ("train", "evaluate"):
        write_dataset(folder, options.get("--label", "object"))
    elif names in (["gallery", "build"], ["gallery", "add"]) and "--name" not in options:
        write_people(folder, ("Ann", "Bo") if "build" in names else ("Di",))
    elif names in (["detect"], ["gallery", "identify"]):
        write_photo(folder / "1.jpg")


def strings_in(value, key=""):
    """Each string in nested tables and lists, with its key."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict | list):
        for inner_key, inner in value.items() if isinstance(value, dict) else ((key, each) for each in value):
            yield from strings_in(inner, inner_key)


@pytest.mark.timeout(400)
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, request, tmp_path, monkeypatch):
    networks = tmp_path / "networks"
    networks.mkdir()
    for name in DOWNLOADS:
        write_toy_network(networks / f"{name}.onnx")
    monkeypatch.setenv("SIGHTD_NETWORKS", str(networks))
    monkeypatch.chdir(tmp_path)
    runner = ExampleRunner(request)
    for block in code_blocks(page):
        try:
            runner.run(block)
        except Exception as error:
            error.add_note(f"in the block at {block}:\n{block.text}")
            raise


@pytest.mark.parametrize(
    "block",
    [
        "    sightd status --no-such-option",
        "    sightd detect photo.jpg --model no-such-model",
        "    sightd run rtsp://camera/stream --web no-port",
        "    make no-such-target",
        "```toml\n[cameras.door]\nno_such_key = 1\n```",
        "```python\nfrom sightd.pipeline import no_such_name\n```",
        '```json\n{"v": 1, "type": "new"}\n```',
    ],
)
def test_a_wrong_example_is_caught(block, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [parsed] = code_blocks(write(tmp_path / "page.md", block))
    with pytest.raises(Exception, match=r"no.such|HOST:PORT|is not valid|required"):
        ExampleRunner(request).run(parsed)


@pytest.mark.parametrize("page", [*PAGES, DOCS_ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for target, heading in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), f"{page.name} links to {target}"
        if heading:
            titles = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert anchors.count(heading) == 1, f"{page.name} links to {target}#{heading}"


def test_the_readme_links_to_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(DOCS_ROOT)}" not in readme] == []


def test_the_pages_that_the_source_names_exist():
    folders = ("daemon", "pipeline", "models", "deploy", "recipes")
    files = [ROOT / "Dockerfile", *(file for folder in folders for file in (ROOT / folder).rglob("*.py"))]
    named = {name for file in files for name in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_every_command_and_option_is_documented():
    manual = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    missing = []
    for name, command in all_commands("sightd", typer.main.get_command(app)):
        options = [[*each.opts, *each.secondary_opts] for each in command.params if each.opts[0][0] == "-"]
        for spellings in [name], *options:
            if not any(each in manual for each in spellings):
                missing.append((name, spellings[0]))
    assert missing == []


def all_commands(name, command):
    for child_name, child in getattr(command, "commands", {}).items():
        yield f"{name} {child_name}", child
        yield from all_commands(f"{name} {child_name}", child)
