"""What the daemon refuses. docs/configuration.md lists these."""

from sightd.models.errors import SightdError

MOST_CAMERAS = 256
MOST_MODELS_A_CAMERA = 8
MOST_WORKERS = 256
LARGEST_CONFIG = 1 << 20
LARGEST_MODEL = 64 << 20
LONGEST_SIDE = 8192
MOST_PIXELS = 8192 * 4320


def check_frame_size(width: int, height: int) -> None:
    if max(width, height) > LONGEST_SIDE or width * height > MOST_PIXELS:
        limit = f"{LONGEST_SIDE}x{MOST_PIXELS // LONGEST_SIDE}"
        raise SightdError(f"frames of {width}x{height} are larger than the limit of {limit}")
