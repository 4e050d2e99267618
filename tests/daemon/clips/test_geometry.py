"""A segment's size and shape come from the stream's headers alone."""

import av
import numpy as np
import pytest

from sightd.daemon.clips.geometry import read_geometry
from sightd.daemon.clips.packets import PacketCopier
from sightd.pipeline.video import VideoDecoder
from tests.support.clips import B_FRAMES, OPEN_GOP, write_clip

NOISE = [np.random.default_rng(0).integers(0, 256, (98, 130, 3), np.uint8)] * 6


def first_keyframe(path):
    with av.open(path) as container:
        copier = PacketCopier(container, VideoDecoder(container, "it"), None, has_timestamps=True)
        [keyframe] = copier.copy(next(container.demux()), 1)
        return copier.format, keyframe.data


@pytest.mark.parametrize(
    ("name", "codec", "options", "has_b_frames"),
    [
        ("a.mp4", "libx264", B_FRAMES, True),
        ("a.h264", "libx264", {"x264-params": "bframes=0:sps-id=5:intra-refresh=1"}, False),
        ("a.ts", "libx265", OPEN_GOP, True),
        ("a.mp4", "libx265", None, False),
        ("a.avi", "mjpeg", None, False),
        ("a.mp4", "mpeg4", {"bf": "2"}, True),
        ("a.webm", "libvpx-vp9", {"deadline": "realtime"}, False),
    ],
)
def test_no_picture_data_is_decoded(tmp_path, monkeypatch, name, codec, options, has_b_frames):
    stream_format, keyframe = first_keyframe(write_clip(tmp_path / name, NOISE, codec, options=options))
    decoders, given, create, packet = [], [], av.CodecContext.create, av.Packet

    class Spy:
        @staticmethod
        def create(*arguments):
            decoders.append(create(*arguments))
            return decoders[-1]

    monkeypatch.setattr(av, "CodecContext", Spy)
    monkeypatch.setattr(av, "Packet", lambda data: given.append(data) or packet(data))
    assert read_geometry(stream_format, keyframe, 0) == (130, 98, 1, None, has_b_frames)
    assert decoders[0].skip_frame == "ALL" or max(map(len, given)) <= 24


def test_a_file_cannot_start_before_the_parameter_sets(tmp_path):
    stream_format, keyframe = first_keyframe(write_clip(tmp_path / "a.h264", NOISE))
    stream_format.extradata = None
    assert read_geometry(stream_format, keyframe, 0) is None
