import pytest
from hypothesis import given
from hypothesis import strategies as st

from sightd.daemon.config import load_config
from sightd.daemon.web.shapes import Shape, as_toml, shapes_of
from sightd.models.errors import SightdError

TRIANGLE, ENDS = [(0, 0), (1, 0.00001), (0.5, 0.75)], [(0.1, 0.2), (0.3, 0.4)]
names = st.text(min_size=1, max_size=64) | st.sampled_from(['a"b\\', "a.b", "x\n[mqtt]", "\x7f", "🚪"])


@pytest.mark.parametrize("camera", ["cam1", "Haustür 2.0"])
@given(zone=names, line=names, dwell=st.floats(0, 1e20))
def test_the_config_reads_what_was_drawn(tmp_path_factory, camera, zone, line, dwell):
    drawn = [
        Shape(kind="zone", name=zone, points=TRIANGLE, dwell=dwell),
        Shape(kind="line", name=line, points=ENDS),
        Shape(kind="mask", points=TRIANGLE),
    ]
    path = tmp_path_factory.getbasetemp() / "drawn.toml"
    path.write_text(as_toml(camera, drawn) + 'source = "rtsp://camera.invalid/"\n')
    assert [Shape(**each) for each in shapes_of(load_config(path).cameras[camera])] == drawn


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([("zone", "a", TRIANGLE)] * 2, "two zones are named a"),
        ([("line", "", ENDS)], "a line needs a name"),
        ([("line", "gate", [ENDS[0]] * 2)], "line gate: the two ends are the same point"),
        ([("mask", "", TRIANGLE), ("mask", "", [(0, 0), (0.5, 0.5), (1, 1)])], "mask 2: the corners lie on"),
        ([("zone", "yard", [*TRIANGLE, (2, 0)])], "zone yard: .*less than or equal to 1"),
        ([("mask", "", TRIANGLE)] * 65, "masks: .*at most 64"),
    ],
)
def test_what_the_config_would_refuse_is_named(shapes, message):
    with pytest.raises(SightdError, match=message):
        as_toml("cam1", [Shape(kind=kind, name=name, points=points) for kind, name, points in shapes])
