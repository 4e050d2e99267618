"""From packets to segments, and from segments to one file."""

import asyncio
import math
import subprocess
import time
from functools import partial

import av
import numpy as np
import pytest

from sightd.daemon.clips import segments
from sightd.daemon.clips.export import export_clip
from sightd.daemon.clips.exports import ClipExports
from sightd.daemon.clips.library import ClipLibrary, Segment
from sightd.models.errors import SightdError
from sightd.pipeline.video import read_video
from tests.support.clips import (
    B_FRAMES,
    ENCODER_OPTIONS,
    OPEN_GOP,
    VIDEO_FIXTURES,
    assert_plays,
    counting,
    numbers,
    store_clip,
    write_clip,
)
from tests.support.servers import need

START = 1_800_000_000


def export(folder, start=0, end=math.inf, **options):
    clip = ClipLibrary(folder).find("door", START + start, START + end)
    return export_clip(clip, folder / "out.mp4", **options)


def ffmpeg(*arguments):
    subprocess.run([need("ffmpeg"), "-v", "error", *arguments], check=True)


@pytest.fixture(autouse=True)
def short_segments(monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_S", 1.5)


@pytest.mark.parametrize(
    ("name", "codec", "options", "stored_codec"),
    [
        ("a.mp4", "libx264", None, "h264"),
        ("a.ts", "libx264", B_FRAMES, "h264"),
        ("a.mp4", "libx264", B_FRAMES, "h264"),
        ("a.ts", "libx265", None, "hevc"),
        ("a.mkv", "libx265", OPEN_GOP, "hevc"),
        ("a.mkv", "mjpeg", None, "mjpeg"),
        ("a.h264", "libx264", None, "h264"),
        ("a.h264", "libx264", B_FRAMES, "h264"),
    ],
)
def test_packets_are_copied_exactly_across_segments(tmp_path, name, codec, options, stored_codec):
    source = write_clip(tmp_path / name, counting(50), codec, options=options)
    store_clip(tmp_path, "door", source, START)
    stored = ClipLibrary(tmp_path).segments("door")
    assert len(stored) >= 3
    assert [each.end for each in stored[:-1]] == [each.start for each in stored[1:]]
    for segment in stored:
        assert_plays(segment.path)
    exported = export(tmp_path)
    assert (exported.codec, exported.duration) == (stored_codec, pytest.approx(5, abs=0.15))
    assert exported.start == pytest.approx(START, abs=0.35)
    assert assert_plays(exported.path)[0]["nb_read_frames"] == "50"
    copies = list(read_video(exported.path))
    assert all(np.array_equal(a.luma, b.luma) for a, b in zip(read_video(source), copies, strict=True))
    if (name, options) != ("a.h264", B_FRAMES):  # which has no timestamps to keep
        assert [frame.time for frame in copies] == pytest.approx(np.arange(50) / 10, abs=0.005)


@pytest.mark.parametrize(("codec", "options"), [("libx264", B_FRAMES), ("libx265", OPEN_GOP)])
@pytest.mark.parametrize("convert", [False, True])
def test_a_span_starts_at_the_keyframe_before_it(tmp_path, codec, options, convert):
    store_clip(tmp_path, "door", write_clip(tmp_path / "a.ts", counting(60), codec, options=options), START)
    exported = export(tmp_path, 1.2, 4.45, convert=convert)
    assert_plays(exported.path)
    shown = numbers(exported.path)
    assert shown == list(range(10, shown[-1] + 1))
    assert 44 <= shown[-1] < 50


def test_raw_video_is_encoded(tmp_path):
    ffmpeg(
        "-i",
        write_clip(tmp_path / "a.mp4", counting(30)),
        "-c:v",
        "rawvideo",
        "-pix_fmt",
        "yuyv422",
        tmp_path / "a.avi",
    )
    store_clip(tmp_path, "door", tmp_path / "a.avi", START)
    assert export(tmp_path).codec == "h264"
    assert numbers(tmp_path / "out.mp4") == list(range(30))


def with_sound(folder, name, codec, rate, channels=1):
    sound = ["-f", "lavfi", "-t", "4", "-i", f"sine=440:r={rate}", "-ac", str(channels), "-strict", "-2"]
    ffmpeg(
        "-i", write_clip(folder / "a.mp4", counting(40)), *sound, "-c:v", "copy", "-c:a", codec, folder / name
    )
    return folder / name


@pytest.mark.parametrize(
    ("name", "codec", "rate", "channels", "convert"),
    [
        ("a.mkv", "aac", 16000, 1, False),
        ("a.ts", "aac", 16000, 1, True),
        ("a.mkv", "pcm_alaw", 8000, 1, False),
        ("a.mkv", "pcm_mulaw", 8000, 1, True),
        ("a.mkv", "mp3", 8000, 1, False),
        ("a.ts", "mp2", 32000, 2, False),
        ("a.mkv", "g726", 8000, 1, False),
        ("a.nut", "g722", 16000, 1, False),
        ("a.mkv", "pcm_s16be", 20000, 2, False),
        ("a.mkv", "libopus", 48000, 1, False),
        ("a.mkv", "ac3", 48000, 6, False),
    ],
)
def test_any_sound_is_stored_as_aac_without_a_break(tmp_path, name, codec, rate, channels, convert):
    store_clip(tmp_path, "door", with_sound(tmp_path, name, codec, rate, channels), START)
    assert len(ClipLibrary(tmp_path).segments("door")) > 1
    video, audio = assert_plays(export(tmp_path, convert=convert).path)
    assert (video["nb_read_frames"], audio["codec_name"]) == ("40", "aac")
    assert float(audio["duration"]) == pytest.approx(4, abs=0.3)
    with av.open(tmp_path / "out.mp4") as container:
        frames = list(container.decode(audio=0))
    rate = frames[0].sample_rate
    assert np.diff([frame.time for frame in frames]).max() < 1.5 * 1024 / rate
    samples = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    assert np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples) == pytest.approx(440, abs=3)


def test_a_clips_sound_lasts_as_long_as_its_video(tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_S", 60)
    store_clip(tmp_path, "door", with_sound(tmp_path, "a.mkv", "pcm_alaw", 8000, 1), START)
    video, audio = assert_plays(export(tmp_path, end=2.5).path)
    assert float(audio["duration"]) == pytest.approx(float(video["duration"]), abs=0.2)


@pytest.mark.parametrize("fault", ["unknown codec", "noise"])
def test_sound_that_cannot_be_decoded_never_costs_the_video(tmp_path, fault):
    source = with_sound(tmp_path, "a.mkv", "ac3", 48000)
    old, new = (b"A_AC3", b"A_XYZ") if fault == "unknown codec" else (b"\x0b\x77", b"\0\0")
    source.write_bytes(source.read_bytes().replace(old, new))
    assert store_clip(tmp_path, "door", source, START).buffer.format.audio_error
    assert numbers(export(tmp_path).path) == list(range(40))


def test_a_stream_with_intra_refresh_is_recorded_past_its_first_segment(tmp_path):
    options = {"preset": "ultrafast", "x264-params": "intra-refresh=1:keyint=20:scenecut=0"}
    store_clip(tmp_path, "door", write_clip(tmp_path / "a.ts", counting(80), options=options), START)
    assert len(ClipLibrary(tmp_path).segments("door")) == 4
    assert numbers(export(tmp_path).path) == list(range(80))


@pytest.mark.parametrize(
    ("suffix", "codec", "change", "pps"),
    [("hevc", "libx265", "signhide", 34 << 1), ("h264", "libx264", "cabac", 0x68)],
)
def test_a_pps_that_is_sent_alone_and_once_serves_all_later_frames(tmp_path, suffix, codec, change, pps):
    def units(first, count, value):
        options = dict(ENCODER_OPTIONS[codec], profile="main")
        options[f"{codec[3:]}-params"] += f":{change}={value}"
        noise = np.random.default_rng(first).integers(0, 40, (48, 64, 3), np.uint8)
        images = [image ^ np.roll(noise, index, 0) for index, image in enumerate(counting(count, first))]
        return (
            write_clip(tmp_path / f"a.{suffix}", images, codec, options=options).read_bytes().split(b"\0\0\1")
        )

    parameter_sets = {32 << 1, 33 << 1, 34 << 1} if suffix == "hevc" else {0x67, 0x68}
    later = units(10, 50, 1)[1:]
    new_pps = next(unit for unit in later if unit[0] == pps)
    stream = [*units(0, 10, 0), new_pps, *(unit for unit in later if unit[0] not in parameter_sets)]
    source = tmp_path / f"b.{suffix}"
    source.write_bytes(b"\0\0\1".join(stream))
    store_clip(tmp_path, "door", source, START)
    originals = [frame.luma for frame in read_video(source)]
    assert numbers(source) == list(range(60))
    for start in 0, 1.9:
        assert_plays(export(tmp_path, start).path)
        copies = [frame.luma for frame in read_video(tmp_path / "out.mp4")]
        assert len(copies) == 60 if start == 0 else 10 <= len(copies) <= 50
        assert np.array_equal(copies, originals[-len(copies) :])


@pytest.mark.parametrize("codec", ["libx264", "libx265", "mjpeg"])
def test_a_change_of_resolution_starts_a_segment_and_is_exported_whole(tmp_path, codec):
    suffix = {"libx264": "h264", "libx265": "hevc", "mjpeg": "mjpeg"}[codec]
    small = write_clip(tmp_path / f"a.{suffix}", counting(10), codec).read_bytes()
    large = write_clip(tmp_path / f"b.{suffix}", counting(10, 10, (128, 96)), codec).read_bytes()
    (tmp_path / f"c.{suffix}").write_bytes(small + large)
    store_clip(tmp_path, "door", tmp_path / f"c.{suffix}", START)
    assert [assert_plays(each.path)[0]["width"] for each in ClipLibrary(tmp_path).segments("door")] == [
        64,
        128,
    ]
    assert_plays(export(tmp_path).path)
    assert numbers(tmp_path / "out.mp4") == list(range(20))


@pytest.mark.parametrize("jump", [-900, -3, 4, 9000])
def test_timestamps_may_jump(tmp_path, jump):
    parts = []
    for first, offset in (0, 1000), (20, 1002 + jump):
        source = write_clip(tmp_path / "a.mp4", counting(20, first))
        ffmpeg("-y", "-i", source, "-c", "copy", "-output_ts_offset", str(offset), tmp_path / "a.ts")
        parts.append((tmp_path / "a.ts").read_bytes())
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    store_clip(tmp_path, "door", tmp_path / "a.ts", START)
    assert export(tmp_path).duration == pytest.approx(4, abs=0.15)
    assert numbers(tmp_path / "out.mp4") == list(range(40))


def test_a_reconnection_with_another_codec_is_joined_without_its_gap(tmp_path):
    store_clip(tmp_path, "door", write_clip(tmp_path / "a.mp4", counting(10)), START)
    store_clip(tmp_path, "door", write_clip(tmp_path / "b.mkv", counting(10, 10), "mjpeg"), START + 30)
    spans = ClipLibrary(tmp_path).spans("door", 0, math.inf)
    assert np.subtract(spans, START) == pytest.approx(np.array([[0, 1], [30, 31]]), abs=0.05)
    assert export(tmp_path).duration == pytest.approx(2, abs=0.15)
    assert numbers(tmp_path / "out.mp4") == list(range(20))


@pytest.mark.parametrize("convert", [False, True])
@pytest.mark.parametrize(
    ("name", "aspect"), [("anamorphic.mp4", None), ("mirrored.mp4", None), ("control-walk.mp4", 3)]
)
def test_a_clip_looks_like_its_source(tmp_path, name, aspect, convert):
    store_clip(tmp_path, "door", VIDEO_FIXTURES / name, START, aspect=aspect)
    copy = next(read_video(export(tmp_path, end=0.3, convert=convert).path))
    original = next(read_video(VIDEO_FIXTURES / name, aspect))
    assert copy.size == original.size
    assert np.abs(copy.luma.astype(int) - original.luma).mean() < 1.5


@pytest.mark.parametrize("convert", [False, True])
@pytest.mark.parametrize(
    ("name", "rotate"), [("control-walk.mp4", 90), ("anamorphic.mp4", 180), ("mirrored.mp4", 270)]
)
def test_the_clips_of_a_rotated_camera_are_upright(tmp_path, name, rotate, convert):
    store_clip(tmp_path, "door", VIDEO_FIXTURES / name, START, rotate)
    upright = np.rot90(next(read_video(VIDEO_FIXTURES / name)).luma, -rotate // 90)
    segment = ClipLibrary(tmp_path).segments("door")[0]
    for path in segment.path, export(tmp_path, end=0.3, convert=convert).path:
        assert np.abs(next(read_video(path)).luma.astype(int) - upright).mean() < 3


def test_a_clip_across_a_change_of_rotation_is_upright_throughout(tmp_path):
    store_clip(tmp_path, "door", write_clip(tmp_path / "a.mp4", counting(10)), START)
    upside_down = [np.ascontiguousarray(image[::-1, ::-1]) for image in counting(10, 10)]
    store_clip(tmp_path, "door", write_clip(tmp_path / "b.mp4", upside_down), START + 2, rotate=180)
    assert numbers(export(tmp_path).path) == list(range(20))


@pytest.mark.parametrize("kept", [0.0, 0.1, 0.7, 1.0])
def test_a_segment_that_was_cut_off_plays_or_is_removed(tmp_path, monkeypatch, kept):
    monkeypatch.setattr(segments, "SEGMENT_S", 60)
    store_clip(tmp_path, "door", write_clip(tmp_path / "a.mp4", counting(50)), START)
    [finished] = ClipLibrary(tmp_path).segments("door")
    data, path = finished.path.read_bytes(), finished.path.with_stem(finished.path.stem.split("-")[0])
    finished.path.unlink()
    path.write_bytes(data[: int(kept * len(data))] + bytes(100 if kept == 1 else 0))
    segments.recover(Segment(finished.start, finished.start, path))
    left = ClipLibrary(tmp_path).segments("door")
    assert len(left) == (kept > 0.5)
    for segment in left:
        assert int(assert_plays(segment.path)[0]["nb_read_frames"]) >= 50 * kept - 15
        assert segment.is_finished


def test_an_objects_clip_has_its_margins_and_no_name_leaves_the_folder(tmp_path):
    store_clip(tmp_path, "door", write_clip(tmp_path / "a.mp4", counting(2) * 150), START)
    library = ClipLibrary(tmp_path)
    event = {"camera": "door", "start_time": START + 10, "end_time": START + 12}
    clip = library.for_object(event)
    assert (clip.start, clip.end) == (START + 3, START + 17)
    assert library.for_object(event | {"end_time": None}).end == pytest.approx(START + 30, abs=0.1)
    assert library.for_object(event | {"start_time": START + 33, "end_time": START + 34}) is None
    assert library.find("../clips/door", 0, math.inf) is None


def test_the_clip_of_an_object_that_a_crash_interrupted_runs_until_the_crash(tmp_path):
    video = write_clip(tmp_path / "a.mp4", counting(200))
    for start in START, START + 60:
        store_clip(tmp_path, "door", video, start)
    end = {"camera": "door", "start_time": START + 2, "end_time": START + 3, "interrupted": True}
    export_clip(ClipLibrary(tmp_path).for_object(end), tmp_path / "out.mp4")
    assert numbers(tmp_path / "out.mp4") == list(range(200))


def test_the_page_gets_cached_copies_and_conversions(tmp_path):
    store_clip(tmp_path, "door", write_clip(tmp_path / "a.mkv", counting(10), "mjpeg"), time.time() - 10)
    clip = ClipLibrary(tmp_path).find("door", 0, math.inf)

    async def fetch():
        get = partial(ClipExports(tmp_path).get, clip)
        return await asyncio.gather(get(), get(), get(convert=True))

    copy, again, converted = asyncio.run(fetch())
    assert copy == again
    assert [assert_plays(each.path)[0]["codec_name"] for each in (copy, converted)] == ["mjpeg", "h264"]
    assert converted.path.is_relative_to(tmp_path / "clips")


def test_a_failed_export_names_the_file_and_leaves_nothing(tmp_path):
    store_clip(tmp_path, "door", write_clip(tmp_path / "a.mp4", counting(5)), START)
    with pytest.raises(SightdError, match=r"cannot write .*out\.mp4: No such file"):
        export_clip(ClipLibrary(tmp_path).find("door", 0, math.inf), tmp_path / "missing/out.mp4")
    with pytest.raises(SightdError, match="not a regular file"):
        export_clip(ClipLibrary(tmp_path).find("door", 0, math.inf), tmp_path)
