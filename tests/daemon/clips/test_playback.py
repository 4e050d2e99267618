"""Playlists and their fragments, and moving previews."""

import io
import math
import subprocess

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

from sightd.daemon.clips import segments
from sightd.daemon.clips.library import ClipLibrary
from sightd.daemon.clips.playback import FIRST_TIMESTAMP_S, Rendition, cut_fragment, find_playlist
from sightd.daemon.clips.preview import make_preview
from tests.support.clips import B_FRAMES, OPEN_GOP, assert_plays, counting, numbers, store_clip, write_clip
from tests.support.servers import need

START = 1_800_000_000
INTRA_REFRESH = {"preset": "ultrafast", "x264-params": "intra-refresh=1:keyint=10:scenecut=0"}


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_S", 5.5)
    return ClipLibrary(tmp_path)


def play(library, time, **rendition):
    """The playlist, and its fragments in one file."""
    playlist = find_playlist(library, "door", START + time, Rendition(**rendition))
    first = playlist.fragments[0]

    def cut(each, header=False):
        return cut_fragment(library, "door", each.part, first.start, playlist.rendition, header=header)

    path = library.folder / "played.mp4"
    path.write_bytes(b"".join([cut(first, header=True), *map(cut, playlist.fragments)]))
    return playlist, path


def times(path, kind="video"):
    with av.open(path) as container:
        return np.array([frame.time for frame in container.decode(**{kind: 0})]) - FIRST_TIMESTAMP_S


@pytest.mark.parametrize(
    ("name", "codec", "options", "convert"),
    [
        ("a.ts", "libx264", None, False),
        ("a.ts", "libx264", B_FRAMES, False),
        ("a.ts", "libx264", B_FRAMES, True),
        ("a.ts", "libx264", INTRA_REFRESH, False),
        ("a.mkv", "libx265", OPEN_GOP, False),
        ("a.ts", "libx265", None, True),
        ("a.mkv", "mjpeg", None, True),
    ],
)
def test_fragments_hold_every_frame_at_its_time(tmp_path, library, name, codec, options, convert):
    store_clip(tmp_path, "door", write_clip(tmp_path / name, counting(150), codec, options=options), START)
    playlist, path = play(library, 3, convert=convert)
    assert len(playlist.fragments) >= 5
    assert playlist.fragments[-1].end - playlist.fragments[0].start == pytest.approx(15, abs=0.15)
    assert playlist.rendition.convert == (convert or options is INTRA_REFRESH)
    assert numbers(path) == list(range(150))
    assert times(path) == pytest.approx(np.arange(150) / 10, abs=0.01)


@pytest.mark.parametrize("convert", [False, True])
def test_sound_comes_only_on_request_and_has_no_hole(tmp_path, library, convert):
    video = write_clip(tmp_path / "a.mp4", counting(150))
    sound = ["-f", "lavfi", "-t", "15", "-i", "sine=r=8000", "-c:v", "copy", "-c:a", "pcm_alaw"]
    subprocess.run([need("ffmpeg"), "-v", "error", "-i", video, *sound, tmp_path / "a.mkv"], check=True)
    store_clip(tmp_path, "door", tmp_path / "a.mkv", START)
    assert len(assert_plays(play(library, 1, convert=convert)[1])) == 1
    heard = times(play(library, 1, sound=True, convert=convert)[1], "audio")
    assert heard[-1] - heard[0] > 14.5
    assert np.diff(heard) == pytest.approx(0.128, abs=0.01)


@pytest.mark.parametrize(
    ("codec", "options", "gop", "step"),
    [
        ("libx264", B_FRAMES, 10, 10),
        ("libx264", None, 100, 1),
        ("libx264", INTRA_REFRESH, 10, 1),
        ("mjpeg", None, 1, 10),
    ],
)
def test_high_speeds_get_only_keyframes_if_those_show_enough(tmp_path, library, codec, options, gop, step):
    store_clip(
        tmp_path, "door", write_clip(tmp_path / "a.mkv", counting(120), codec, gop, options=options), START
    )
    path = play(library, 1, keyframes=True)[1]
    shown = numbers(path)
    assert np.median(np.diff(shown)) == step
    assert times(path) == pytest.approx(np.array(shown) / 10, abs=0.01)


def test_a_playlist_ends_at_a_gap_or_a_new_codec_and_follows_one_of_two_recordings(tmp_path, library):
    for start, first, codec in (
        (0, 0, "libx264"),
        (12, 0, "libx265"),
        (30, 0, "libx264"),
        (33, 120, "libx264"),
    ):
        store_clip(
            tmp_path, "door", write_clip(tmp_path / "a.mp4", counting(120, first), codec), START + start
        )
    for time in 1, 13, 31:
        assert numbers(play(library, time)[1]) == list(range(120))
    assert find_playlist(library, "door", START + 27, Rendition()) is None
    assert library.next_start("door", START + 27) == pytest.approx(START + 30, abs=0.2)
    assert library.next_start("door", START + 50) is None


@pytest.mark.parametrize(("options", "gop"), [(None, 10), (B_FRAMES, 10), (None, 200), (INTRA_REFRESH, 10)])
def test_a_preview_spans_its_clip_upright(tmp_path, library, options, gop):
    images = [np.ascontiguousarray(np.rot90(each)) for each in counting(200, size=(640, 480))]
    store_clip(tmp_path, "door", write_clip(tmp_path / "a.ts", images, gop=gop, options=options), START, 90)
    preview = Image.open(io.BytesIO(make_preview(library.find("door", START + 4.9, START + 17.2))))
    assert preview.size == (320, 240)
    rows = [
        np.array(each.convert("L").resize((8, 1), Image.NEAREST)) for each in ImageSequence.Iterator(preview)
    ]
    shown = [int(np.packbits(row > 128)[0]) for row in rows]
    assert shown == sorted(shown)
    assert (len(shown), shown[0], shown[-1]) == (
        pytest.approx(11, abs=1),
        pytest.approx(55, abs=6),
        pytest.approx(165, abs=8),
    )
    assert library.find("door", START + 30, math.inf) is None
