"""Stores every camera's sound as AAC, the one codec that MP4 holds and all players know."""

from fractions import Fraction

import av

from sightd.daemon.clips.encoder import detach, scratch_container
from sightd.daemon.clips.packets import ClipPacket

MAX_DRIFT_S = 0.25
"""Between the samples counted and the packets' times. More than this is a gap in the sound."""
PCM_BLOCK_S = 0.4
"""G.711 comes in packets of 20 to 40 ms, and a call for each costs more than its work. So they are joined."""
MAX_FAILED_PACKETS = 50
MAX_SAMPLE_RATE = 48_000
ASSUMED_SAMPLE_RATE = 32_000
"""RTSP doesn't state that of MPEG audio. The encoder resamples whatever comes."""
BITS_PER_SAMPLE = 3
MAX_BITS_PER_CHANNEL_S = 64_000


class AudioError(Exception):
    """The sound can't be stored. The video is stored without it."""


class AacConverter:
    """For consecutive packets of one track. AAC is copied. Raises AudioError."""

    def __init__(self, track: av.AudioStream) -> None:
        source = track.codec_context
        self.stream = track
        """The codec parameters of the packets that `convert` returns."""
        self._name = source.codec.canonical_name
        self._decoder: av.AudioCodecContext | None = None
        self._block: list[ClipPacket] = []
        self._failures = 0
        self._samples = 0
        self._origin: float | None = None
        if self._name != "aac":
            self._decoder = detach(track).codec_context
            self.stream = _aac_stream(source.sample_rate or ASSUMED_SAMPLE_RATE, source.channels)
        elif not (source.extradata and source.sample_rate):
            raise AudioError("its AAC has no configuration")

    def convert(self, packet: ClipPacket) -> list[ClipPacket]:
        if self._decoder is None:
            return [packet]
        is_full = self._block and not 0 <= packet.time - self._block[0].time < PCM_BLOCK_S
        converted = self._convert_block() if is_full else []
        self._block.append(packet)
        return converted if self._name.startswith("pcm_") else self._convert_block()

    def flush(self) -> list[ClipPacket]:
        """The end of the sound, which has been held back."""
        converted = self._convert_block()
        return [] if self._origin is None else converted + self._timed(self.stream.codec_context.encode(None))

    def _convert_block(self) -> list[ClipPacket]:
        block, self._block = self._block, []
        if not (block and self._decoder):
            return []
        try:
            frames = self._decoder.decode(av.Packet(b"".join(each.data for each in block)))
            converted = self._encode(frames, block[0].time)
        except (av.FFmpegError, ValueError):
            self._failures += 1
            if self._failures > MAX_FAILED_PACKETS:
                raise AudioError(f"its {self._name} cannot be decoded") from None
            return []
        self._failures = 0
        return converted

    def _encode(self, frames: list[av.AudioFrame], time: float) -> list[ClipPacket]:
        if not frames:
            return []
        origin = time - self._samples / frames[0].sample_rate
        if self._origin is None or abs(origin - self._origin) > MAX_DRIFT_S:
            self._origin = origin
        encoded = []
        for frame in frames:
            frame.pts, frame.time_base = self._samples, Fraction(1, frame.sample_rate)
            self._samples += frame.samples
            encoded += self.stream.codec_context.encode(frame)
        return self._timed(encoded)

    def _timed(self, packets: list["av.Packet[av.AudioStream]"]) -> list[ClipPacket]:
        origin, rate = self._origin or 0, self.stream.codec_context.sample_rate
        return [ClipPacket(bytes(each), origin + (each.pts or 0) / rate, True, True) for each in packets]


def _aac_stream(sample_rate: int, channels: int) -> av.AudioStream:
    rates = av.Codec("aac", "w").audio_rates or []
    rate = min(each for each in rates if each >= min(max(sample_rate, 8000), MAX_SAMPLE_RATE))
    container = scratch_container()
    options = {"aac_coder": "fast", "aac_tns": "0", "aac_pns": "0"}
    stream = container.add_stream("aac", rate, options, layout="stereo" if channels > 1 else "mono")
    codec = stream.codec_context
    codec.bit_rate = min(BITS_PER_SAMPLE * rate, MAX_BITS_PER_CHANNEL_S) * codec.channels
    codec.time_base = Fraction(1, rate)
    container.start_encoding()  # which fills in the stream's codec parameters
    return stream
