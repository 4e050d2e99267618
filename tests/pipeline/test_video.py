import subprocess
from concurrent.futures import ThreadPoolExecutor

import av
import cv2
import numpy as np
import pytest

from sightd.models.errors import SightdError
from sightd.pipeline.video import SUFFIXES, Frame, read_video
from tests.support.clips import VIDEO_FIXTURES
from tests.support.servers import need

FRAMES = 4


def pattern(number, width=96, height=64):
    """Smooth, so that every codec keeps it, and unlike itself under any rotation or flip."""
    image = np.zeros((height, width, 3), np.uint8)
    image[:, :, 1] = np.linspace(0, 255, width)
    cv2.circle(image, (20 + 8 * number, 18), 14, (255, 255, 255), -1)
    return cv2.GaussianBlur(image, (0, 0), 3)


def write(path, codec="ffv1", layout="yuv420p", size=(96, 64), stamps=range(FRAMES)):
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream(codec, 10, width=size[0], height=size[1], pix_fmt=layout)
        for number, stamp in enumerate(stamps):
            frame = av.VideoFrame.from_ndarray(pattern(number, *size), "bgr24")
            frame.pts = stamp
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def assert_shows(frames, expected):
    assert [frame.number for frame in frames] == list(range(len(expected)))
    for frame, image in zip(frames, expected, strict=True):
        luma = 16 + cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) * (219 / 255)
        assert frame.luma.dtype == np.uint8
        assert np.abs(frame.luma - luma).mean() < 2
        assert np.abs(frame.colour().astype(int) - image).mean() < 5
        crop = cv2.resize(image[8:40, 16:64], (24, 16), interpolation=cv2.INTER_AREA)
        assert np.abs(frame.colour_crop((16, 8, 64, 40), (24, 16)).astype(int) - crop).mean() < 5


@pytest.mark.parametrize(
    ("codec", "layout", "size"),
    [
        ("libx264", "yuv420p", (96, 64)),
        ("libx264", "yuv420p10le", (96, 64)),
        ("ffv1", "yuv420p", (97, 63)),
        ("ffv1", "bgr0", (97, 63)),
        ("rawvideo", "yuyv422", (96, 64)),
        ("rawvideo", "nv12", (96, 64)),
        ("mjpeg", "yuvj422p", (96, 64)),
    ],
)
def test_every_pixel_format_gives_the_same_image(tmp_path, codec, layout, size):
    frames = list(read_video(write(tmp_path / "a: clip.mkv", codec, layout, size)))
    assert_shows(frames, [pattern(number, *size) for number in range(FRAMES)])


def ffmpeg(*arguments):
    subprocess.run([need("ffmpeg"), "-v", "error", *arguments], check=True)


def patterns(width=96, height=64):
    return [cv2.resize(pattern(number), (width, height)) for number in range(FRAMES)]


@pytest.mark.parametrize("x_sign", [1, -1])
@pytest.mark.parametrize("y_sign", [1, -1])
@pytest.mark.parametrize("sideways", [False, True])
def test_video_is_rotated_and_mirrored_as_ffmpeg_shows_it(tmp_path, x_sign, y_sign, sideways):
    plain, phone, shown = write(tmp_path / "a.mp4", "libx264"), tmp_path / "b.mp4", tmp_path / "c.rgb"
    data = bytearray(plain.read_bytes())
    matrix = [0, x_sign, 0, y_sign, 0] if sideways else [x_sign, 0, 0, 0, y_sign]
    start = data.index(b"tkhd") + 44
    data[start : start + 20] = (np.array(matrix) << 16).astype(">i4").tobytes()
    phone.write_bytes(data)
    ffmpeg("-i", phone, "-f", "rawvideo", "-pix_fmt", "bgr24", shown)
    shape = (96, 64) if sideways else (64, 96)
    assert_shows(list(read_video(phone)), np.fromfile(shown, np.uint8).reshape(FRAMES, *shape, 3))


@pytest.mark.parametrize("rotate", [90, 180, 270])
@pytest.mark.parametrize("stated", [(0, False), (90, False), (90, True), (180, True)])
def test_rotate_turns_clockwise_what_a_player_would_show(tmp_path, rotate, stated):
    with av.open(write(tmp_path / "a.mp4", "libx264")) as plain, av.open(tmp_path / "b.mp4", "w") as phone:
        stream = phone.add_stream_from_template(plain.streams.video[0])
        stream.set_display_rotation(*stated)
        for packet in plain.demux():
            packet.stream = stream
            phone.mux([packet] if packet.size else [])
    shown = [np.rot90(frame.colour(), -rotate // 90).copy() for frame in read_video(tmp_path / "b.mp4")]
    assert_shows(list(read_video(tmp_path / "b.mp4", rotate=rotate)), shown)


def test_aspect_is_that_of_the_turned_picture(tmp_path):
    assert next(read_video(write(tmp_path / "a.mkv"), aspect=0.5, rotate=90)).size == (64, 128)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.h264"])
@pytest.mark.parametrize(("stored", "pixel_aspect"), [((48, 64), "2/1"), ((96, 32), "1/2")])
def test_non_square_pixels_are_stretched(tmp_path, name, stored, pixel_aspect):
    squeeze = "scale={}:{},setsar=".format(*stored) + pixel_aspect
    ffmpeg("-i", write(tmp_path / "plain.mkv"), "-vf", squeeze, "-crf", "10", tmp_path / name)
    frames = list(read_video(tmp_path / name))
    assert_shows(frames, patterns())
    assert (frames[0].source_size, frames[0].source_scale) == (stored, (stored[0] / 96, stored[1] / 64))


def test_the_containers_aspect_overrules_the_codecs_and_the_users_overrules_both(tmp_path):
    ffmpeg("-i", write(tmp_path / "a.mp4", "libx264"), "-c", "copy", "-aspect", "3", tmp_path / "b.mkv")
    assert next(read_video(tmp_path / "b.mkv")).size == (192, 64)
    assert next(read_video(tmp_path / "b.mkv", aspect=1)).size == (96, 96)


@pytest.mark.parametrize("matrix", range(18))
@pytest.mark.parametrize("layout", ["yuv420p", "yuv420p10le"])
def test_every_colour_matrix_converts_from_several_threads(matrix, layout):
    picture = av.VideoFrame.from_ndarray(pattern(0), "bgr24").reformat(format=layout)
    picture.colorspace, picture.color_trc, picture.color_primaries = matrix, matrix, matrix
    frame = Frame(0, 0, picture)
    with ThreadPoolExecutor(4) as threads:
        images = list(threads.map(lambda _: frame.colour().astype(int), range(8)))
    assert all(np.abs(image - pattern(0)).mean() < 12 for image in images)
    assert np.abs(frame.colour_crop((0, 0, 96, 64), (96, 64)) - images[0]).mean() < 2


def test_a_crop_is_black_outside_the_frame():
    crop = Frame(0, 0, av.VideoFrame.from_ndarray(pattern(0), "bgr24")).colour_crop(
        (48, -64, 144, 64), (96, 128)
    )
    assert crop[:60].max() == crop[:, 52:].max() == 0
    assert np.abs(crop[64:, :48].astype(int) - pattern(0)[:, 48:]).mean() < 5


def test_the_first_video_track_is_read(tmp_path):
    large, small = write(tmp_path / "a.mkv"), write(tmp_path / "b.mkv", size=(48, 32))
    tracks = ["-map", "0", "-map", "1", "-c", "copy", "-disposition:0", "0", "-disposition:1", "default"]
    ffmpeg("-i", large, "-i", small, *tracks, tmp_path / "c.mkv")
    assert next(read_video(tmp_path / "c.mkv")).size == (96, 64)


@pytest.mark.parametrize("suffix", [".264", ".h265", ".dav", ".3gp", ".asf"])
def test_the_formats_of_recorders_are_known(suffix):
    assert suffix in SUFFIXES


def test_metadata_need_not_be_utf_8(tmp_path):
    ffmpeg("-i", write(tmp_path / "a.mkv"), "-c", "copy", "-metadata", b"title=caf\xe9", tmp_path / "b.mkv")
    assert len(list(read_video(tmp_path / "b.mkv"))) == FRAMES


def read_with_damage(path):
    messages = []
    return [frame.number for frame in read_video(path, on_damage=messages.append)], " ".join(messages)


def test_lost_frames_are_reported_and_the_others_keep_their_numbers():
    numbers, message = read_with_damage(VIDEO_FIXTURES / "zeroed-middle.mp4")
    assert (len(numbers), numbers[-1]) == (52, 59)
    assert "zeroed-middle.mp4 is damaged: 8 of its frames could not be read" in message
    assert "only 2.1 s of its 6.0 s" in read_with_damage(VIDEO_FIXTURES / "truncated.mp4")[1]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".flv", ".ts"])
def test_damage_is_reported_in_each_container_and_only_when_there_is_some(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    sound = ["-f", "lavfi", "-t", "7", "-i", "sine", "-c:a", "aac", "-b:a", "8k"]
    video = ["-c:v", "libx264", "-preset", "ultrafast", "-g", "10", "-movflags", "faststart"]
    ffmpeg("-i", VIDEO_FIXTURES / "control-walk.mp4", *sound, *video, path)
    data = path.read_bytes()
    assert read_with_damage(path) == (list(range(60)), "")
    middle, length = len(data) // 2, len(data) // 6
    path.write_bytes(data[:middle] + bytes(length) + data[middle + length :])
    numbers, message = read_with_damage(path)
    assert "is damaged" in message
    if suffix != ".avi":  # whose packets have no times of their own
        assert len(numbers) < numbers[-1] == 59
    if suffix != ".ts":  # which states no length
        path.write_bytes(data[:middle])
        assert " s of its " in read_with_damage(path)[1]


def test_data_that_the_asf_demuxer_skips_is_reported(tmp_path):
    path = tmp_path / "a.asf"
    ffmpeg("-i", VIDEO_FIXTURES / "control-walk.mp4", "-vf", "noise=alls=30:allf=t", "-q:v", "4", path)
    data = path.read_bytes()
    assert read_with_damage(path) == (list(range(60)), "")
    middle, length = len(data) // 2, len(data) // 6
    path.write_bytes(data[:middle] + bytes(length) + data[middle + length :])
    numbers, message = read_with_damage(path)
    assert len(numbers) < numbers[-1] == 59
    assert f"{60 - len(numbers)} of its frames could not be read" in message


@pytest.mark.parametrize("new_program", [False, True])
def test_video_that_moves_to_another_track_is_reported(tmp_path, new_program):
    """As when recordings are joined with `cat`."""
    paths = [tmp_path / f"{number}.ts" for number in range(2)]
    for number, path in enumerate(paths):
        track_ids = ["-mpegts_start_pid", str(256 + 256 * number)]
        track_ids += ["-mpegts_pmt_start_pid", str(4096 + 256 * number * new_program)]
        ffmpeg("-stream_loop", "1", "-i", VIDEO_FIXTURES / "control-walk.mp4", "-c", "copy", *track_ids, path)
    paths[0].write_bytes(b"".join(path.read_bytes() for path in paths))
    numbers, message = read_with_damage(paths[0])
    assert numbers == list(range(120))
    assert "its video track ends 50% into the file" in message


def test_an_audio_track_may_come_first(tmp_path):
    silence = ["-f", "lavfi", "-t", "0.4", "-i", "anullsrc"]
    tracks = ["-i", write(tmp_path / "a.mkv"), "-map", "0", "-map", "1", "-c:v", "copy"]
    subprocess.run([need("ffmpeg"), "-v", "error", *silence, *tracks, tmp_path / "b.mkv"], check=True)
    assert_shows(list(read_video(tmp_path / "b.mkv")), [pattern(number) for number in range(FRAMES)])


def test_times_start_at_zero_and_follow_a_variable_rate(tmp_path):
    frames = read_video(write(tmp_path / "a.mkv", stamps=[50, 51, 55, 70]))
    assert [frame.time for frame in frames] == pytest.approx([0, 0.1, 0.5, 2])


def test_video_without_a_clock_gets_one(tmp_path):
    frames = read_video(write(tmp_path / "a.h264", "libx264"))
    assert [frame.time for frame in frames] == pytest.approx([0, 0.1, 0.2, 0.3])


def test_a_garbled_packet_costs_only_its_frame(tmp_path):
    path = write(tmp_path / "a.mkv", "mjpeg", "yuvj420p")
    with av.open(path) as container:
        second = [bytes(packet) for packet in container.demux()][1]
    path.write_bytes(path.read_bytes().replace(second, bytes(len(second))))
    assert len(list(read_video(path))) == FRAMES - 1


@pytest.mark.parametrize(("content", "cause"), [(None, "No such file"), (b"words", "Invalid data")])
def test_a_bad_file_is_named(tmp_path, content, cause):
    if content:
        (tmp_path / "bad.mp4").write_bytes(content)
    with pytest.raises(SightdError, match=f"bad.mp4: {cause}"):
        list(read_video(tmp_path / "bad.mp4"))
