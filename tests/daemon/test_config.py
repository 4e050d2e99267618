import pytest
from hypothesis import given
from hypothesis import strategies as st

from sightd.daemon.config import load_config
from sightd.models.errors import SightdError

CONFIG = """\
min_size = 60
models = ["person", "mine.sightd"]
metrics = "127.0.0.1:9000"

[events]
retention_days = 7

[cameras.Door]
source = "rtsp://cam/live"
username = "me"
password = "hush"
fps = 5
zones.Path = [[0, 0], [1, 0], [1, 1]]

[cameras.desk]
source = 0
models = "person"
min_size = 200
"""
URLS = ["rtsp://first/live", "rtsp://second/live"]


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "sightd.toml"

    def load(text, overrides=None, sources=()):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(path, overrides, sources)

    load.folder = path.parent
    return load


def test_cameras_inherit_what_they_do_not_set(load):
    door, desk = load(CONFIG).cameras.values()
    assert (door.min_size, door.fps, door.models) == (60, 5, ("person", str(load.folder / "mine.sightd")))
    assert (desk.min_size, desk.fps, desk.models) == (200, None, ("person",))
    assert (door.video.url, desk.video.url) == ("rtsp://me:hush@cam/live", "/dev/video0")
    assert "hush" not in repr(door)


def test_options_override_the_file_key_by_key(load):
    config = load(CONFIG, {"min_size": 80, "events": {"address": "tcp://127.0.0.1:1"}}, ["1"])
    assert {name: camera.min_size for name, camera in config.cameras.items()} == {
        "Door": 80,
        "desk": 200,
        "cam1": 80,
    }
    assert (config.events.address, config.events.retention_days) == ("tcp://127.0.0.1:1", 7)


@pytest.mark.parametrize("table", ["cameras.cam1", "Cameras.cam1", "cameras.Cam1"])
def test_a_source_on_the_command_line_never_takes_over_a_camera_of_the_file(load, table):
    cameras = load(
        CONFIG.replace("cameras.Door", table).replace("cameras.desk", table[:-1] + "3"), None, URLS
    ).cameras
    assert {name.lower(): camera.video.url for name, camera in cameras.items()} == {
        "cam1": "rtsp://me:hush@cam/live",
        "cam3": "/dev/video0",
        "cam2": URLS[0],
        "cam4": URLS[1],
    }


@pytest.mark.parametrize(
    ("url", "username"),
    [("mqtts://broker", "me"), ("mqtts://other", None), ("mqtts://broker:1", None), ("mqtt://broker", None)],
)
def test_the_login_of_the_files_broker_goes_to_no_other(load, url, username):
    mqtt = load(
        '[MQTT]\nurl = "mqtts://broker"\nUsername = "me"\npassword = "hush"', {"mqtt": {"url": url}}
    ).mqtt
    assert (mqtt.username, bool(mqtt.password)) == (username, bool(username))


def test_a_cameras_thresholds_add_to_those_at_the_top(load):
    text = "threshold = {person = 0.6, car = 0.5}\n" + CONFIG + "threshold = {car = 0.9}"
    door, desk = load(text).cameras.values()
    assert [door.threshold_for(label) for label in ("person", "car", "dog")] == [0.6, 0.5, None]
    assert [desk.threshold_for(label) for label in ("person", "car", "dog")] == [0.6, 0.9, None]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CONFIG,
        CONFIG.replace("\n", "\r\n"),
        CONFIG.replace("\n", "\r"),
        CONFIG.replace("[cameras", "[Cameras").replace("source", "SOURCE").replace("min_size", "Min-Size"),
    ],
)
def test_ordinary_ways_of_saving_and_typing_mean_the_same(load, saved):
    assert load(saved) == load(CONFIG)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CONFIG.replace("source = 0", "sorce = 0"), "cameras.desk.sorce: unknown key; did you mean source?"),
        (CONFIG + "zones.a = {pionts = 1}", "cameras.desk.zones.a.pionts: unknown key; did you mean points?"),
        (
            CONFIG + 'galleries = "http://me:hush@host/g"',
            "cameras.desk.galleries.0: expected a path, not a URL",
        ),
        (CONFIG.replace("source = 0", ""), "cameras.desk.source: missing"),
        (CONFIG.replace("fps = 5", "fps = -1"), "cameras.Door.fps: should be at least 0.1"),
        (CONFIG.replace("fps = 5", "fps = 5\nFPS = 6"), "cameras.Door.FPS: unknown key"),
        (CONFIG.replace("[1, 1]]", "[1, 2]]"), "cameras.Door.zones.Path.points.2: expected fractions"),
        (CONFIG.replace("rtsp:", "rtps:"), "cameras.Door: source: not a valid URL"),
        (CONFIG.replace('"hush"', "hush"), "not valid TOML: Invalid value (at line 11"),
        (CONFIG.replace("cameras.desk", 'cameras."a/b"'), "cameras.a/b: a name has"),
        (CONFIG.replace(":9000", ""), "metrics: expected HOST:PORT"),
        (CONFIG.replace("password =", "password_file ="), "cameras.Door: password_file: cannot read"),
        ('[[cameras]]\nsource = "0"', "cameras: expected a table, such as [cameras.door]"),
        ('workers.listen = "tcp://0.0.0.0:1"', "workers.listen: tcp://0.0.0.0:1 is open to the network"),
        ('events.replay = "tcp://*:1"', "or set events.public = true"),
        (CONFIG.encode("utf-16"), "not UTF-8 text"),
        (f"models = {['person'] * 17}", "models: more than the limit of 16"),
        ("".join(f"cameras.c{n}.source = 0\n" for n in range(257)), "cameras: more than the limit of 256"),
        ("#" * (1 << 21), "larger than the limit of 1 MB"),
        ("a = " + "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(SightdError) as refusal:
        load(text)
    assert message in str(refusal.value)
    assert "sightd.toml" in str(refusal.value)


def test_a_password_comes_from_systemd_or_else_from_beside_the_config(load, tmp_path, monkeypatch):
    text = CONFIG.replace('password = "hush"', 'password_file = "door"')
    text += '[mqtt]\nurl = "mqtt://broker"\nusername = "me"\npassword_file = "door"'
    (load.folder / "door").write_bytes(b"be side\r\n")
    (tmp_path / "door").write_text("credential")
    assert load(text).cameras["Door"].video.url == "rtsp://me:be%20side@cam/live"
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert load(text).cameras["Door"].video.url == "rtsp://me:credential@cam/live"
    assert load(text).mqtt.password.get_secret_value() == "credential"


VALUES = [
    "1",
    "-1",
    "1e999",
    "nan",
    "true",
    '""',
    '"x"',
    '"\\u0000"',
    '"~x/y"',
    '"a\\nb"',
    "[]",
    "[[]]",
    "{}",
    "{A = 1}",
    "[{A = 1}]",
    "2027-01-01",
]
KEYS = [
    "source",
    "models",
    "zones",
    "lines",
    "masks",
    "password_file",
    "state_dir",
    "workers",
    "cameras",
    "mqtt",
    "web",
    "galleries",
    "zones.a",
    "mqtt.url",
    "events.address",
    "X",
]
SETTINGS = st.builds("\n{} = {}\n".format, st.sampled_from(KEYS), st.sampled_from(VALUES))


@given(st.lists(st.tuples(st.integers(0, 17), st.booleans(), SETTINGS | st.text(max_size=3)), max_size=3))
def test_a_mutated_config_loads_or_is_refused_in_one_line(load, edits):
    lines = CONFIG.splitlines()
    for number, keep, insert in edits:
        lines[number] = lines[number] * keep + insert
    try:
        assert all(camera.models for camera in load("\n".join(lines)).cameras.values())
    except SightdError as error:
        assert "\n" not in str(error)
        assert "hush" not in str(error)
