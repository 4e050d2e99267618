"""Simulated tampering, and harmless changes that resemble it.

Each function takes a random generator and a grey picture's shape, and returns one that changes a picture,
given the seconds since the change began.
"""

import cv2
import numpy as np

_NOISE = np.random.default_rng(0).standard_normal(2**21, np.float32)


def smooth_field(random, shape, across=4):
    """From 0 to 1."""
    field = cv2.resize(
        random.random((across, across), np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC
    )
    return field.clip(0, 1)


def spot(random, shape, radius):
    """A Gaussian near the middle, whose radius is a fraction of the picture."""
    y, x = (np.linspace(0, 1, side, dtype=np.float32) - random.uniform(0.3, 0.7) for side in shape)
    return np.exp(-(x**2 + y[:, None] ** 2) / radius**2).astype(np.float32)


def with_noise(random, picture, sigma):
    start = random.integers(len(_NOISE) - picture.size)
    noise = _NOISE[start : start + picture.size].reshape(picture.shape)
    return (picture + np.float32(sigma) * noise).clip(0, 255).round().astype(np.uint8)


def with_caption(picture, seconds):
    """A running clock and a name, as cameras draw them over whatever the lens shows."""
    captioned, (height, width) = picture.copy(), picture.shape
    for text, x, y in ((f"2024-08-28 21:18:{int(seconds) % 60:02}", 0.02, 0.08), ("Camera 01", 0.72, 0.93)):
        cv2.putText(
            captioned, text, (int(x * width), int(y * height)), cv2.FONT_HERSHEY_SIMPLEX, height / 600, 255
        )
    return captioned


def moved(picture, x=0.0, y=0.0, degrees=0.0):
    height, width = picture.shape
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    matrix[:, 2] += x * width, y * height
    return cv2.warpAffine(picture, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)


def black_cover(random, shape):
    level = random.uniform(0, 20)
    return lambda picture, _: with_noise(random, np.full(shape, level, np.float32), 1.5)


def hand_or_paper(random, shape):
    cover = random.uniform(30, 190) * (0.7 + 0.5 * smooth_field(random, shape))
    return lambda picture, _: with_noise(random, cover, 1.5)


def cloth(random, shape):
    cover = random.uniform(50, 150) * (0.5 + smooth_field(random, shape, 7) * smooth_field(random, shape, 40))
    return lambda picture, _: with_noise(random, cover + 0.03 * picture, 1.5)


def partial_cover(random, shape):
    """A tenth to a fifth of the width stays in view."""
    edge = np.linspace(0, 1, shape[1], dtype=np.float32)[:: random.choice([-1, 1])] - random.uniform(0.1, 0.2)
    hidden, cover = (edge * 20 + 0.5).clip(0, 1), hand_or_paper(random, shape)
    return lambda picture, _: with_noise(random, cover(picture, 0) * hidden + picture * (1 - hidden), 0)


def torch(random, shape):
    glare = random.uniform(400, 900) * spot(random, shape, random.uniform(0.5, 0.8))
    return lambda picture, _: with_noise(random, 0.3 * picture + glare, 1)


def defocus(random, shape):
    sigma = random.uniform(0.005, 0.02) * shape[1]
    return lambda picture, _: with_noise(random, cv2.GaussianBlur(picture, (0, 0), sigma), 0.7)


def pan_or_tilt(random, shape):
    angle, distance = random.uniform(0, 2 * np.pi), random.uniform(0.15, 0.5)
    return lambda picture, _: moved(picture, distance * np.cos(angle), distance * np.sin(angle))


def twist(random, shape):
    degrees = random.uniform(20, 180) * random.choice([-1, 1])
    return lambda picture, _: moved(picture, degrees=degrees)


def freeze(random, shape):
    held = {}
    return lambda picture, _: held.setdefault("picture", picture)


def dusk(random, shape):
    """To black in five minutes, which is several times quicker than the sky."""
    return lambda picture, seconds: with_noise(random, picture * np.float32(0.5 ** (seconds / 35)), 1.5)


def infrared(random, shape):
    """Surfaces reflect otherwise, a lamp lights the middle, and focus shifts. It starts with black."""
    tones = np.interp(
        np.arange(256), np.linspace(0, 255, 5), random.uniform(-50, 50, 5) + np.linspace(70, 200, 5)
    )
    light = (0.1 + spot(random, shape, random.uniform(0.3, 0.6))) * (
        0.6 + 0.5 * smooth_field(random, shape, 9)
    )

    def change(picture, seconds):
        lit = cv2.GaussianBlur(tones.astype(np.float32)[picture], (0, 0), 0.002 * shape[1]) * light
        return with_noise(random, lit * (seconds > 2), 2)

    return change


def light_off(random, shape):
    light = random.uniform(0.05, 0.3) * (0.3 + smooth_field(random, shape))
    return lambda picture, _: with_noise(random, picture * light, 2)


def light_on(random, shape):
    light = 1 + random.uniform(0.5, 2) * spot(random, shape, 0.5)
    return lambda picture, _: with_noise(random, picture * light, 1)


def headlights(random, shape):
    """Of a car that waits facing the camera, whose exposure drops."""
    glare = 600 * spot(random, shape, random.uniform(0.1, 0.25))
    return lambda picture, _: with_noise(random, 0.6 * picture + glare, 1)


def still_scene(random, shape):
    held = freeze(random, shape)
    return lambda picture, _: with_noise(random, held(picture, 0), 0.5)


def nudge(random, shape):
    x, y = random.uniform(-0.025, 0.025, 2)
    return lambda picture, _: moved(picture, x, y)


TAMPERING = {
    black_cover: "covered",
    hand_or_paper: "covered",
    cloth: "covered",
    partial_cover: "covered",
    torch: "blinded",
    defocus: "blurred",
    pan_or_tilt: "turned",
    twist: "turned",
    freeze: "frozen",
}
HARMLESS = (dusk, infrared, light_off, light_on, headlights, still_scene, nudge)
