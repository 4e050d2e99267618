"""Follows the parameter sets of an H.264 or H.265 stream in Annex B form, without decoding it."""

from typing import NamedTuple

_START_CODE = b"\0\0\1"


class _Syntax(NamedTuple):
    header_size: int
    type_shift: int
    type_mask: int
    slice_types: range
    sequence_types: tuple[int, ...]
    """VPS and SPS, which give the size of the picture."""
    pps_type: int


SYNTAXES = {
    "h264": _Syntax(1, 0, 0x1F, range(1, 6), (7,), 8),
    "hevc": _Syntax(2, 1, 0x3F, range(32), (32, 33), 34),
}


class ParameterSets:
    """A camera may send them only in its SDP, with each keyframe, or one at a time with any frame."""

    def __init__(self, codec: str, extradata: bytes | None) -> None:
        self._syntax = SYNTAXES[codec]
        self._units: dict[tuple[int, int], bytes] = {}
        """By type, and for a PPS by its id."""
        self._read(extradata or b"")

    @property
    def sequence(self) -> bytes:
        """It changes when the size or the profile does. Empty until the stream has sent all its sets."""
        units = [self._units.get((kind, 0), b"") for kind in self._syntax.sequence_types]
        return b"".join(units) if all(units) and len(self._units) > len(units) else b""

    def annex_b(self) -> bytes:
        return b"".join(b"\0" + _START_CODE + unit for _, unit in sorted(self._units.items()))

    def follow(self, frame: bytes, is_keyframe: bool) -> bytes:
        """The frame. A keyframe gets the sets that it lacks, so that a clip can start at any."""
        count, first_slice = self._read(frame)
        if is_keyframe and count < len(self._units):
            return frame[:first_slice] + self.annex_b() + frame[first_slice:]
        return frame

    def _read(self, data: bytes) -> tuple[int, int]:
        """Returns how many sets come before the first slice, and where that starts."""
        syntax = self._syntax
        found: set[tuple[int, int]] = set()
        position = data.find(_START_CODE)
        while 0 <= position < len(data) - len(_START_CODE):
            start = position + len(_START_CODE)
            kind = data[start] >> syntax.type_shift & syntax.type_mask
            if kind in syntax.slice_types:
                return len(found), position
            position = data.find(_START_CODE, start)
            if kind == syntax.pps_type or kind in syntax.sequence_types:
                unit = data[start : position if position >= 0 else None].rstrip(b"\0")
                key = kind, _pps_id(unit[syntax.header_size :]) if kind == syntax.pps_type else 0
                self._units[key] = unit
                found.add(key)
        return len(found), len(data)


def _pps_id(payload: bytes) -> int:
    """Its first field, an Exp-Golomb code of at most 255."""
    bits = int.from_bytes(payload[:3].ljust(3, b"\0"))
    leading_zeros = min(24 - bits.bit_length(), 8)
    return (bits >> (23 - 2 * leading_zeros)) - 1
