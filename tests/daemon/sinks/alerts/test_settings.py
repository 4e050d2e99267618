"""Rules as the config gives them, and mistakes in them. Nothing here is sent."""

import re
from contextlib import suppress

import pytest
from apprise.plugins import N_MGR

from sightd.daemon.config import load_config
from sightd.daemon.settings.validation import Problem
from sightd.daemon.sinks.alerts.checks import find_problems
from sightd.daemon.sinks.alerts.messages import describe_rule
from sightd.daemon.sinks.alerts.targets import AppriseTarget
from sightd.daemon.sinks.alerts.targets.apprise_urls import load_service
from sightd.models.errors import SightdError
from tests.support.specs import load_specs

CAMERAS = """
[cameras.door]
source = "rtsp://127.0.0.1/door"
zones.porch = [[0, 0], [1, 0], [1, 1]]
[cameras.yard]
source = "rtsp://127.0.0.1/yard"
models = ["face"]
lines.gate = [[0, 0], [1, 1]]
"""


@pytest.fixture
def load(tmp_path):
    def load(rule, cameras=CAMERAS):
        path = tmp_path / "sightd.toml"
        path.write_text(f'state_dir = "state"\n{cameras}\n[alerts.night]\n{rule}\n')
        return load_config(path)

    return load


def check_rules(rules, cameras, specs):
    """Raises for the first mistake, or returns the warnings."""
    problems = [Problem(name, *each) for name in rules for each in find_problems(rules[name], cameras, specs)]
    if fatal := [problem for problem in problems if problem.is_fatal]:
        raise fatal[0].as_error()
    return [str(problem.as_error()) for problem in problems]


def check(config):
    return check_rules(config.alerts, config.cameras, load_specs(config.cameras, config.state_dir))


@pytest.mark.parametrize(
    ("rule", "description"),
    [
        ("", "Anything on any camera"),
        (
            'Labels = ["person", "owl"]\ncameras = "door"\nzones = "porch"\n'
            'hours = "22:00-6:00"\ndays = "sat-sun"',
            "A person or an owl in zone porch on camera door, 22:00-06:00, starting on Sat and Sun",
        ),
        ('names = "ann"\nlines = "gate"\ndirection = "in"', "ann crossing line gate going in on any camera"),
        (
            'labels = "person"\nzones = "till"\nmin_count = 3\nmin_dwell = 30\nmodes = ["Open", "away"]',
            "3 or more people in zone till for 30 seconds on any camera, in mode open or away",
        ),
        ('labels = "car"\nzones = "drive"\nwhen = "Leaves"', "A car leaving zone drive on any camera"),
        ("offline-minutes = 5", "Any camera offline for 5 minutes"),
    ],
)
def test_a_rule_in_words(load, rule, description):
    assert describe_rule(load(rule).alerts["night"]) == description


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ('camera = "door"', "alerts.night.camera: unknown key; did you mean cameras?"),
        ('cameras = ["dor"]', "alerts.night.cameras: no camera is named 'dor'; did you mean 'door'?"),
        (
            'zones = ["proch"]',
            "alerts.night.zones: none of its cameras has the zone 'proch'; did you mean 'porch'?",
        ),
        ('cameras = "yard"\nzones = "porch"', "has the zone 'porch'; there are: none"),
        ('lines = ["gates"]', "has the line 'gates'; did you mean 'gate'?"),
        ('labels = ["car"]', "has a model for 'car'; there are: face, person, trigger"),
        ('names = ["Alice"]', "has a gallery with 'Alice'"),
        ('hours = "10pm-6am"', 'on the 24-hour clock, such as "22:00-06:00"'),
        ('hours = "25:00-06:00"', "24-hour clock"),
        ("hours = 22:00:00", "alerts.night.hours: expected a list"),
        ('days = ["mo"]', 'alerts.night.days: expected days such as ["sat", "sun"]'),
        ("days = [1]", "expected days such as"),
        ("cooldown = -1", "alerts.night.cooldown"),
        ('message = "{lable}"', "alerts.night.message: unknown placeholder {lable}; did you mean 'label'?"),
        ('message = "{label.__class__}"', "unknown placeholder"),
        ('message = "{}"', "unknown placeholder {}; there are: label"),
        ('message = "{label:>999999999}"', "nothing else between the braces"),
        ('message = "a { b"', "a brace has no partner"),
        ('when = "parks"', "alerts.night.when"),
        ('when = "leaves"\nmin_count = 2', 'does not go with "leaves"'),
        ("min_count = 0", "alerts.night.min_count"),
        ('modes = [" "]', "expected the name of a mode"),
        ('direction = "in"', "it applies to lines"),
        ('webhook_file = "missing"', "webhook_file: cannot read"),
        ('webhook = ""', "webhook: expected an http"),
    ],
)
def test_a_mistake_is_refused_by_name(load, rule, message):
    with pytest.raises(SightdError) as refusal:
        check(load(rule))
    assert message in str(refusal.value)


def test_names_match_in_any_case(load):
    assert check(load('cameras = "Door"\nzones = "PORCH"\nlabels = "Person"')) == []


def test_a_rule_that_no_one_camera_can_fire_is_warned_of(load):
    [warning] = check(load('labels = "face"\nzones = "porch"'))
    assert "can never fire" in warning


def test_modes_that_would_silence_a_rule_are_warned_of(load):
    assert check(load('modes = "awya"')) == [
        "alerts.night.modes: 'awya' is a mode of its own; did you mean 'away'?"
    ]
    [warning] = check(load('cameras = "yard"\nmodes = "home"', CAMERAS + 'modes = ["away", "night"]'))
    assert "its cameras are off in them" in warning


def test_disabling_a_camera_does_not_break_its_rules(load):
    [warning] = check(load('cameras = "yard"\nlabels = "face"', CAMERAS + "enabled = false"))
    assert "none of its cameras is enabled" in warning


@pytest.mark.parametrize(
    ("key", "url", "name"),
    [
        ("notify", "ntfys://user:SECRET@nas.example:8443/SECRET?token=SECRET", "ntfy at nas.example:8443"),
        ("notify", "ntfy://SECRET?mode=cloud", "ntfy at ntfy.sh"),
        ("notify", "ntfys://ntfy.sh/SECRET", "ntfy at ntfy.sh"),
        ("notify", "https://ntfy.sh/SECRET", "ntfy at ntfy.sh"),
        ("notify", "pushdeer://PDU1234SECRET5678", "PushDeer"),
        ("notify", "matrixs://user:SECRET@nas.example/#a:nas.example/#b", "Matrix"),
        ("notify", "slack://T1JJ3T3L2/A1BRTD4JD/SECRETdnlazkcOXrIdevi7FQ/#a/#b", "Slack"),
        ("notify", "signal://nas:8080/+15551234567?to=+15551234568,+15551234569", "Signal API at nas:8080"),
        ("notify", "tgram://123456:SECRET/@SECRET", "Telegram"),
        ("notify", "pover://SECRET@SECRET", "Pushover"),
        ("notify", "https://discord.com/api/webhooks/123456/SECRET", "Discord"),
        ("notify", "gotifys://nas.example/SECRET", "Gotify at nas.example"),
        ("notify", "mailtos://user:SECRET@mail.example", "E-Mail at mail.example"),
        ("webhook", "https://user:SECRET@nas.example/SECRET?key=SECRET", "webhook at nas.example"),
        ("webhook", "http://[::1]:8123/api/webhook/SECRET", "webhook at [::1]:8123"),
    ],
)
def test_a_target_is_shown_without_its_secrets(load, key, url, name):
    config = load(f'{key} = "{url}"')
    assert [target.name for target in config.alerts["night"].targets] == [name]
    assert "SECRET" not in f"{config!r} {config.alerts['night'].targets!r}"


@pytest.mark.parametrize(
    ("key", "url", "message"),
    [
        ("notify", "nfty://host/SECRET", "notify, URL 1: Apprise cannot use this URL"),
        ("notify", "SECRET", "Apprise cannot use this URL"),
        ("notify", "tgram://SECRET", "Apprise cannot use this URL"),
        ("notify", "https://nas.example/SECRET", "use webhook"),
        ("notify", "ntfy://user:SECRET#1@nas/topic", "percent-encoded"),
        ("notify", "ntfy://nas:8080", "does not name"),
        ("notify", "ntfy://user:SECRET@nas", "it needs a topic"),
        ("notify", "tgram://123456:SECRET", "it needs a chat id"),
        ("notify", "tgram://123456:SECRET/1/n!pe", "would leave it out"),
        ("notify", "mailto://user:SECRET@nas.example?to=nope", "would leave it out"),
        ("notify", "mailto://user:SECRET@nas.example?to=me@nas.example,nope", "would leave it out"),
        ("notify", "mailto://user:SECRET@nas.example?cc=me@nas.example,nope", "would leave it out"),
        ("notify", "mailto://user:SECRET@192.168.1?user=me@gmail.com", "its host is not valid"),
        ("notify", "ntfy://nas/SECRET/b!d", "would leave it out"),
        ("notify", "signal://nas/+15551234567?to=+15551234568,SECRET", "would leave it out"),
        ("notify", "signal://nas:80x/+15551234567", "host or port is not valid"),
        ("notify", "ntfy://nas/SECRET, tgram://1:SECRET/2", "expected one URL"),
        ("webhook", "ntfy://host/SECRET", "go in notify"),
        ("webhook", "http://user:12/SECRET@nas/hook", "percent-encoded"),
        ("webhook", "http://user:SECRET#@nas/hook", "percent-encoded"),
        ("webhook", "http://nas:SECRET/hook", "expected a URL such as"),
        ("webhook_file", "https://nas/SECRET", "expected a path, not a URL"),
        ("cameras", "rtsp://user:SECRET@nas", "expected a name, not a URL"),
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(load, daemon_log, key, url, message):
    with pytest.raises(SightdError) as refusal:
        load(f'{key} = "{url}"')
    assert message in str(refusal.value)
    assert "SECRET" not in f"{refusal.value} {daemon_log.getvalue()}"


@pytest.mark.parametrize(
    "host", ["192.168.1", "nas:80x", "nas:8080", "raspberrypi", "türklingel", "ntfy.sh.home", "myfluxer.app"]
)
def test_no_service_that_can_be_self_hosted_falls_back_to_its_public_one(host):
    """Each of Apprise's URL forms that has a host, also cut short. CUPS falls back to this machine."""
    values = {
        "host": host,
        "hostname": host,
        "path": "/a",
        "port": "8080",
        "project_id": "12",
        "webhook_id": "1234567890",
    }
    accepted = 0
    for plugin in N_MGR.plugins():
        if all("{host" in template for template in plugin.templates) and plugin.service_name != "E-Mail":
            continue
        values["schema"] = min(plugin.schemas(plugin))
        for template in filter(lambda each: "{host" in each, plugin.templates):
            url = re.sub(r"{(\w+)}", lambda name: values.get(name[1], "abcdef0123456789" * 2), template)
            for cut in range(url.count("/") - 1):
                with suppress(ValueError):
                    service = load_service(AppriseTarget.parse(url.rsplit("/", cut)[0]).url)
                    assert host.startswith(service.host or "?") or values["schema"] == "cups", template
                    assert getattr(service, "mode", None) != "cloud", template
                    accepted += 1
    assert accepted or host == "nas:80x"


def test_matrix_does_not_follow_its_server_to_another_host_unless_asked():
    url = "matrixs://user:pass@nas.example/#room"
    assert (load_service(url).discovery, load_service(f"{url}?discovery=yes").discovery) == (False, True)


def test_a_name_that_none_of_the_labels_can_have_is_refused(load):
    config = load('labels = "person"\nnames = "ann"')
    specs = load_specs(config.cameras, config.state_dir)
    vars(specs["yard"])["names_by_label"] = {"face": ["Ann"]}
    with pytest.raises(SightdError, match="never fire for 'ann', who is recognised only as a face"):
        check_rules(config.alerts, config.cameras, specs)
    assert check_rules(load('names = "ann"').alerts, config.cameras, specs) == []


def test_urls_come_from_files_and_credentials(load, tmp_path, monkeypatch):
    credentials = tmp_path / "credentials"
    credentials.mkdir()
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(credentials))
    (credentials / "hook").write_text("http://127.0.0.1/secret\n")
    (tmp_path / "phones").write_bytes(b"\xef\xbb\xbf# ours\r\nntfy://nas/one \r\n\r\nntfy://nas/two\r\n")
    rule = load('notify = "ntfy://nas/one"\nnotify_file = "phones"\nwebhook_file = "hook"').alerts["night"]
    assert [each.url for each in rule.targets] == [
        "ntfy://nas/one",
        "ntfy://nas/two",
        "http://127.0.0.1/secret",
    ]

    (tmp_path / "phones").write_text("ntfy://nas/one\nnfty://nas/two\n")
    with pytest.raises(SightdError, match="phones, line 2: Apprise cannot use"):
        load('notify_file = "phones"')


def test_the_number_of_targets_is_limited(load):
    rules = "".join(f'[alerts.rule{number}]\nwebhook = "http://nas"\n' for number in range(128))
    with pytest.raises(SightdError, match="limit of 128"):
        load(rules)
