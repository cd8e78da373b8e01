"""Seeded clips of every kind of scan, made from real footage.

`python -m tests.media.filters.corpus ASSETS [COUNT]` scores the survey on them.

Each is a crop of 36 frames, with a camera move, noise and a coding chosen at random. Progressive ones also get what
looks most like combing.
"""

import itertools
import sys
from collections import Counter
from functools import cache
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from PIL import Image

from tests.media.filters.footage import VIDEO, decoded, frame_of, interlaced, on_a_dvd, telecined, timed, woven
from vstrt.media.filters.scan import scan_of

FRAMES, WIDTH, HEIGHT = 36, 160, 112
KINDS = ("progressive", "interlaced", "progressive", "telecined", "progressive", "twos", "shifted", "mixed")


class Sample(NamedTuple):
    kind: str
    order: str | None
    frames: list[av.VideoFrame]
    recipe: str


@cache
def _footage(assets, name):
    pictures = decoded(assets / name)
    return [np.array(Image.fromarray(it).reduce(3)) for it in pictures] if len(pictures[0]) > 300 else pictures


def _shot(rng, assets, count):
    name = rng.choice(["bigbuckbunny.mp4", "bikes.mp4", "carphone.mp4"])
    source = _footage(assets, name)
    start, room = rng.integers(len(source) - count), np.array(source[0].shape) - (HEIGHT, WIDTH)
    speed = np.array([(0, 0), (0, 0), (0, 0), (0, 1), (0, 3), (1, 0), (2, 0), (1, 2)][rng.integers(8)])
    corner = rng.integers(room + 1)
    corners = (np.abs((corner + speed * number + room) % (2 * room) - room) for number in range(count))
    pictures = [it[y : y + HEIGHT, x : x + WIDTH] for it, (y, x) in zip(source[start:], corners, strict=False)]
    return pictures, f"{name} from {start}, moving {speed}"


def _like_combing(rng, pictures):
    rows, numbered = np.arange(HEIGHT)[:, None], list(enumerate(pictures))
    text = np.where(rng.random((400, WIDTH // 2)) < 0.3, 235, 0).repeat(2, 1) * (np.arange(400)[:, None] % 12 < 7)
    ways = {
        "plain": lambda: pictures,
        "scan lines": lambda: [it * np.where(rows % 2, 0.5, 1) for it in pictures],
        "fading scan lines": lambda: [it * np.where(rows % 2, 0.8, 1) * abs(1 - n / 18) for n, it in numbered],
        "a striped shirt": lambda: [np.where(it > np.median(it), 40 + rows % 2 * 180, it) for it in pictures],
        "moving blinds": lambda: [it * np.where((rows + n) % 3, 1, 0.4) for n, it in numbered],
        "credits": lambda: [np.maximum(it // 4, text[2 * n :][:HEIGHT]) for n, it in numbered],
        "doubled lines": lambda: [it[::2].repeat(2, 0) for it in pictures],
        "sharpened": lambda: [3.0 * it - np.roll(it, 1, 0) - np.roll(it, -1, 0) for it in pictures],
        "flashes": lambda: [it + 60.0 * (n % 3 == 0) for n, it in numbered],
        "repeats": lambda: [pictures[n * 4 // 5] for n in range(len(pictures))],
    }
    way = rng.choice(list(ways))
    return [np.clip(it, 0, 255).astype(np.uint8) for it in ways[way]()], way


def sample(assets, seed):
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    order, phase = str(rng.choice(["tff", "bff"])), rng.integers(5)
    truth, recipe = _shot(rng, assets, 2 * FRAMES)
    if kind == "progressive":
        (stored, way), order = _like_combing(rng, truth[:FRAMES]), None
        recipe += f", {way}"
    elif kind == "interlaced":
        stored = interlaced(truth, order)
    elif kind == "shifted":
        stored = [woven(*pair, order) for pair in itertools.pairwise(truth)]
    elif kind == "mixed":
        stored = telecined(truth, order)[phase:][: FRAMES // 2] + interlaced(truth[FRAMES:], order)
    else:
        stored = telecined([truth[n - n % 2] for n in range(FRAMES)] if kind == "twos" else truth, order)[phase:]
    noise, quantiser = rng.choice([0, 0, 2, 5]), rng.choice([0, 2, 4, 8])
    stored = [np.clip(it + rng.normal(0, noise, it.shape), 0, 255).astype(np.uint8) for it in stored[:FRAMES]]
    frames = on_a_dvd(stored, quantiser) if quantiser else list(map(frame_of, stored))
    return Sample(kind, order, frames, f"{recipe}, noise {noise}, quantiser {quantiser}")


def outcome(clip):
    scan = scan_of([timed(clip.frames, VIDEO)], VIDEO)
    if scan.order is None:
        return "right" if clip.order is None else "missed"
    if clip.order is None:
        return "false alarm"
    return "right" if (scan.kind, scan.order) == (clip.kind.replace("twos", "telecined"), clip.order) else "mistaken"


if __name__ == "__main__":
    tally = Counter()
    for seed in range(int(sys.argv[2]) if sys.argv[2:] else 400):
        clip = sample(Path(sys.argv[1]), seed)
        tally[clip.kind, result := outcome(clip)] += 1
        if result != "right":
            print(f"{seed}: {clip.kind}, {result}: {clip.recipe}")
    print(*(f"{kind}, {result}: {count}" for (kind, result), count in sorted(tally.items())), sep="\n")
