"""Generated motion with exact flow: layers of pictures, each under its own smooth warp.

The point of a layer that is at p at the wanted time t is at p + (s - t) v(p) at time s.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .pictures import (
    blur,
    chance,
    graphics,
    hard_cover,
    log_uniform,
    noise,
    outline,
    overlays,
    paint,
    to_bytes,
    uniform,
)

SIDE = 256
CANVAS = 384
LAYERS = 6
KNOTS = 33


class Bank(NamedTuple):
    """What scenes are made of."""

    paintings: Tensor
    crisp: Tensor
    """Of the canvas's size, with hard edges and detail down to one pixel."""
    overlays: Tensor

    @classmethod
    def make(cls, count: int) -> "Bank":
        paintings = torch.cat([paint(count, 512) for _ in range(5)])
        fine = F.interpolate(paintings[: 2 * count], CANVAS) + noise(2 * count, CANVAS, (0, 1)) * grain(2 * count, 0.06)
        crisp = torch.cat([fine.clamp(0, 1), *(graphics(count, CANVAS) for _ in range(2))])
        return cls(paintings, crisp, torch.cat([overlays(count, SIDE) for _ in range(4)]))


def grain(count: int, most: float) -> Tensor:
    return log_uniform(count, most / 12, most)


def some(pictures: Tensor, count: int) -> Tensor:
    return pictures[torch.randint(len(pictures), (count,))]


class Motion:
    """A velocity field per scene, in pixels between the two frames: a shift, an affine part and a wave."""

    def __init__(self, pace: Tensor, camera: Tensor, moving: Tensor) -> None:
        count = len(pace)
        heading = F.normalize(torch.randn(count, 2, 1, 1) * torch.tensor([1.0, 0.55]).view(1, 2, 1, 1))
        speed = pace * uniform(count, 0.05, 1) * moving
        bend = (speed / 500 + 0.01 * moving).clamp(max=0.1) * uniform(count, 0, 1)
        self.shift = camera + heading * speed
        self.affine = torch.randn(count, 4, 1, 1).clamp(-2, 2) * bend
        self.wave = torch.randn(count, 2, 1, 1).clamp(-2, 2) / 60
        self.height = torch.randn(count, 2, 1, 1).clamp(-2, 2) * bend * 30
        self.phase = uniform(count, 0, 6.3)

    def at(self, points: Tensor) -> Tensor:
        swell = ((points * self.wave).sum(1, keepdim=True) + self.phase).sin() * self.height
        return self.shift + points[:, :1] * self.affine[:, :2] + points[:, 1:] * self.affine[:, 2:] + swell

    def origin(self, points: Tensor, elapsed: Tensor) -> Tensor:
        """Where the points were before `elapsed`, by fixed-point iteration."""
        start = points
        for _ in range(8):
            start = points - elapsed * self.at(start)
        return start


def spread(knots: Tensor) -> Tensor:
    return F.interpolate(knots, (SIDE, SIDE), mode="bilinear", align_corners=True)


def surface(bank: Tensor, count: int) -> Tensor:
    """A part of a picture, magnified, with a contrast of its own: motion cannot be learned from flat areas."""
    zoom = log_uniform(count, 0.25, 1).view(-1, 1, 1)
    placing = torch.cat([torch.eye(2) * zoom, (torch.rand(count, 2, 1) * 2 - 1) * (1 - zoom)], 2)
    grid = F.affine_grid(placing, [count, 3, CANVAS, CANVAS], align_corners=False)
    picture = F.grid_sample(some(bank, count), grid, padding_mode="border", align_corners=False)
    mean = picture.mean((2, 3), keepdim=True)
    contrast = (log_uniform(count, 0.04, 0.3) / (picture.std((2, 3)).mean(1).view(-1, 1, 1, 1) + 0.01)).clamp(max=4)
    return ((picture - mean) * contrast + mean * 0.5 + uniform(count, 0, 0.4)).clamp(0, 1)


def sheet(bank: Bank, layer: int, crisp: Tensor, streak: Tensor) -> Tensor:
    """A layer's premultiplied colour and its cover, [N, 4, CANVAS, CANVAS]. The first hides all."""
    count = len(crisp)
    cover = torch.ones(count, 1, CANVAS, CANVAS)
    if layer:
        inside = outline(count, CANVAS, log_uniform(count, 0.35, 1.5) * 260 * 0.68**layer, repeat=0.04)
        cover = torch.where(crisp, hard_cover(inside), torch.sigmoid(inside * 2) * uniform(count, 0.2, 6).clamp(max=1))
        cover = cover * chance(count, 0.7)
    colour = torch.where(crisp, some(bank.crisp, count), surface(bank.paintings, count))
    return blur(torch.cat([colour * cover, cover], 1), log_uniform(count, 0.2, 2.5) * ~crisp, streak)


def render(bank: Bank, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Frames at times 0, 1 and t as bytes [N, 3, 3, H, W]; velocity at t, at half size [N, 2, H/2, W/2]; t."""
    t = torch.where(chance(count, 0.4), 0.5, uniform(count, 0.02, 0.98))
    pace = torch.where(chance(count, 0.6), uniform(count, 30, 120), log_uniform(count, 2, 40))
    # In soft, grainy scenes it costs little to shift a still thing by half a pixel, so some are crisp and clean.
    tripod = chance(count, 0.16)
    clean = chance(count, 0.15) | (tripod & chance(count, 0.6))
    camera = torch.randn(count, 2, 1, 1) * pace * log_uniform(count, 0.03, 0.55) * (chance(count, 0.7) & ~tripod)
    shutter = uniform(count, -0.15, 0.5).clamp(min=0)
    axis = torch.linspace(-(SIDE - 1) / 2, (SIDE - 1) / 2, KNOTS)
    knots = torch.stack(torch.meshgrid(axis, axis, indexing="xy"))[None]
    frames = torch.zeros(count, 3, 3, SIDE, SIDE)
    velocity = torch.zeros(count, 2, SIDE, SIDE)
    for layer in range(LAYERS):
        motion = Motion(pace, camera, torch.where(tripod, chance(count, 0.15 * layer), chance(count, 0.65)))
        crisp = torch.where(tripod, chance(count, 0.65), chance(count, 0.06))
        drawn = sheet(bank, layer, crisp, motion.shift * shutter)
        offset = uniform(count, -1, 1, 2) * ~crisp
        flicker = noise(count, SIDE, (2.5, 3.5)) * uniform(count, -0.08, 0.08).clamp(min=0) * ~clean
        for index, elapsed in enumerate((-t, 1 - t, t - t)):
            grid = spread((motion.origin(knots, elapsed) + offset) * (2 / CANVAS)).permute(0, 2, 3, 1)
            seen = F.grid_sample(drawn, grid, padding_mode="reflection", align_corners=False)
            frames[:, index] = frames[:, index] * (1 - seen[:, 3:]) + seen[:, :3] * (1 + flicker * elapsed)
        velocity = torch.where(seen[:, 3:] > 0.5, spread(motion.at(knots)), velocity)
    frames += torch.randn_like(frames[:, :, :1]) * (grain(count, 0.012) * ~clean)[..., None]
    colour, cover = (some(bank.overlays, count) * chance(count, 0.08)).split([3, 1], 1)
    frames, velocity = frames * (1 - cover[:, None]) + colour[:, None], velocity * (cover <= 0.5)
    # A frame is padded with black on the right and below, so the network must be used to such bars.
    pixels = torch.arange(SIDE)
    shown = (pixels < SIDE - uniform(count, -400, 64)) & (pixels.view(-1, 1) < SIDE - uniform(count, -200, 64))
    return to_bytes(frames * shown[:, None]), (velocity * shown)[:, :, ::2, ::2].half(), t
