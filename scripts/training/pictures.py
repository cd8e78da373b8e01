"""Generated pictures: textured shapes of every size, painted over each other. All are NCHW in 0..1."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def uniform(count: int, low: float, high: float, channels: int = 1) -> Tensor:
    """One value per picture and channel."""
    return torch.rand(count, channels, 1, 1) * (high - low) + low


def log_uniform(count: int, low: float, high: float) -> Tensor:
    return uniform(count, math.log(low), math.log(high)).exp()


def chance(count: int, probability: float) -> Tensor:
    return uniform(count, 0, 1) < probability


def frequencies(side: int) -> tuple[Tensor, Tensor]:
    """Cycles per pixel along x and y, laid out as `rfft2` gives them."""
    return torch.fft.rfftfreq(side).view(1, 1, 1, -1), torch.fft.fftfreq(side).view(1, 1, -1, 1)


def turned(x: Tensor, y: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Coordinates at a random angle. Many stay nearly upright, as built things do."""
    upright = torch.randint(2, (count, 1, 1, 1)) * (math.pi / 2) + uniform(count, -0.08, 0.08)
    angle = torch.where(chance(count, 0.4), upright, uniform(count, 0, math.pi))
    return x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()


def noise(count: int, side: int, slopes: tuple[float, float]) -> Tensor:
    """Noise of unit variance with a grain, whose amplitude falls as a power of the frequency."""
    along, across = turned(*frequencies(side), count)
    radius = (along * log_uniform(count, 1, 4)).square() + across.square() + log_uniform(count, 0.002, 0.04).square()
    amplitude = radius ** (-uniform(count, *slopes) / 2)
    field = torch.fft.irfft2(amplitude * torch.randn(amplitude.shape, dtype=torch.complex64))
    field = field - field.mean((2, 3), keepdim=True)
    return field / field.std((2, 3), keepdim=True)


def outline(count: int, side: int, radius: Tensor, repeat: float) -> Tensor:
    """Roughly the distance in pixels inside a shape: a box, an ellipse, a bar or a blob, some in rows."""
    axis = torch.arange(side, dtype=torch.float32)
    x, y = turned(axis - uniform(count, 0, side), axis.view(-1, 1) - uniform(count, 0, side), count)
    ripple = noise(count, side, (2.2, 3.5)) * radius.clamp(max=40) * uniform(count, -0.5, 0.5).clamp(min=0)
    wide, tall = radius * log_uniform(count, 0.7, 5), radius * log_uniform(count, 0.12, 1.2)
    rows = chance(count, repeat)
    pitch_x, pitch_y = wide * uniform(count, 2.2, 6), tall * uniform(count, 2.5, 6) + 3
    x = torch.where(rows, (x + ripple) % pitch_x - pitch_x / 2, x)
    y = torch.where(rows, (y - ripple) % pitch_y - pitch_y / 2, y)
    box = torch.minimum(wide - x.abs(), tall - y.abs())
    ellipse = (1 - torch.hypot(x / wide, y / tall)) * torch.minimum(wide, tall)
    return torch.where(chance(count, 0.5), box, ellipse) + ripple


def paint(count: int, side: int, coats: int = 28) -> Tensor:
    tint = uniform(count, -0.08, 0.08, 3)
    saturation = log_uniform(count, 0.04, 0.35)
    roughness = log_uniform(count, 0.01, 0.15)
    clutter = log_uniform(count, 0.12, 1.2)

    def fill() -> Tensor:
        colour = uniform(count, 0.03, 0.9) + tint + uniform(count, -1, 1, 3) * saturation
        grain = noise(count, side, (0.5, 2.2)) * roughness * log_uniform(count, 0.1, 1.5)
        return colour + grain * uniform(count, 0.7, 1.3, 3)

    picture = fill()
    for coat in range(coats):
        radius = log_uniform(count, 0.3, 1.5) * side * 0.3 * 0.06 ** (coat / coats)
        inside = outline(count, side, radius, repeat=0.5 * coat / coats)
        patch = noise(count, side, (1.6, 3.0))
        if coat % 4 == 3:
            slope = torch.hypot(*torch.gradient(patch, dim=(2, 3))) + 1e-4
            inside = (patch - uniform(count, 0.7, 2.2)) / slope
        inside = torch.where(chance(count, 0.2), log_uniform(count, 0.4, 2.5) - inside.abs(), inside)
        softness = torch.where(chance(count, 0.7), uniform(count, 0.25, 0.5), log_uniform(count, 0.5, 6))
        cover = torch.sigmoid(inside / softness) * uniform(count, 0.3, 2).clamp(max=1)
        if coat > coats // 3:
            cover = cover * torch.sigmoid(patch * 6 - uniform(count, -2, 7)) * (uniform(count, 0, 1) < clutter)
        picture = torch.lerp(picture, fill(), cover)
    light = 1 + noise(count, side, (2.0, 3.0)) * uniform(count, 0, 0.2)
    return (picture * light).clamp(0, 1)


def lettering(count: int, side: int) -> Tensor:
    """Roughly the distance in pixels inside strokes that run in lines, as those of text do."""
    size = log_uniform(count, 1, 4)
    fx, fy = frequencies(side)
    band = (-(((torch.hypot(fx, fy) * size - 0.09) / 0.04) ** 2)).exp()
    field = torch.fft.irfft2(band * torch.randn(band.shape, dtype=torch.complex64))
    strokes = size * uniform(count, 0.3, 0.8) - field.abs() / (torch.hypot(*torch.gradient(field, dim=(2, 3))) + 1e-9)
    rows = (torch.arange(side).view(-1, 1) + uniform(count, 0, side)) % (size * 18)
    block = outline(count, side, log_uniform(count, 30, 120), repeat=0.3)
    return strokes.minimum(size * 5 - (rows - size * 9).abs()).minimum(block)


def hard_cover(inside: Tensor) -> Tensor:
    """Edges one pixel wide, or with no smoothing at all."""
    return torch.where(chance(len(inside), 0.5), (inside > 0).float(), (inside + 0.5).clamp(0, 1))


def ink(count: int) -> Tensor:
    """A flat colour, often black, white or fully saturated."""
    return torch.where(chance(count, 0.35), uniform(count, -1, 2), uniform(count, -0.5, 1.5, 3)).clamp(0, 1)


def graphics(count: int, side: int, coats: int = 12) -> Tensor:
    """Flat shapes, lines and text with hard edges, as drawings, captions and screens have."""
    picture = ink(count) + noise(count, side, (2.5, 3.5)) * uniform(count, -0.2, 0.2).clamp(min=0)
    for coat in range(coats):
        radius = log_uniform(count, 0.3, 1.5) * side * 0.3 * 0.06 ** (coat / coats)
        inside = lettering(count, side) if coat % 6 == 5 else outline(count, side, radius, repeat=0.3)
        inside = torch.where(chance(count, 0.25), log_uniform(count, 0.5, 2.5) - inside.abs(), inside)
        picture = torch.lerp(picture, ink(count), hard_cover(inside) * chance(count, 0.7))
    return picture.clamp(0, 1)


def overlays(count: int, side: int) -> Tensor:
    """Outlined text, logos and black bars: premultiplied colour and cover, [N, 4, side, side]."""
    logo = outline(count, side, log_uniform(count, 8, 50), repeat=0)
    inside = torch.where(chance(count, 0.7), lettering(count, side), logo)
    face = torch.where(chance(count, 0.6), ink(count), graphics(count, side))
    cover = hard_cover(inside + uniform(count, 0, 2.5))
    colour = torch.lerp(ink(count) * chance(count, 0.3), face, hard_cover(inside)) * cover
    pixels = torch.arange(side)
    bars = (pixels < uniform(count, -300, 60)) | (pixels.view(-1, 1) < uniform(count, -120, 60))
    return torch.cat([colour * ~bars, cover.maximum(bars.float())], 1)


def blur(pictures: Tensor, sigma: Tensor, streak: Tensor | None = None) -> Tensor:
    """Defocus by `sigma` pixels, and smear along `streak` (x and y, in pixels) as an open shutter does."""
    fx, fy = frequencies(pictures.shape[-1])
    response = (-2 * math.pi**2 * sigma.square() * (fx.square() + fy.square())).exp()
    if streak is not None:
        response = response * torch.sinc(fx * streak[:, :1] + fy * streak[:, 1:])
    result: Tensor = torch.fft.irfft2(torch.fft.rfft2(pictures) * response)
    return result


def reduce(pictures: Tensor, side: int) -> Tensor:
    """Catmull-Rom bicubic, widened to the reduction."""
    return F.interpolate(pictures, (side, side), mode="bicubic", antialias=True)


def compress(pictures: Tensor, step: Tensor) -> Tensor:
    """The damage of a block codec: 8x8 cosine transforms quantised by `step`, with chroma at half size."""
    index = torch.arange(8.0)
    basis = torch.cos((2 * index + 1) * index.view(-1, 1) * math.pi / 16) / 2
    basis[0] /= math.sqrt(2)
    table = (1 + (index + index.view(-1, 1)) / 8).view(1, 1, 1, 1, 8, 8) * step[..., None, None]

    def quantise(planes: Tensor) -> Tensor:
        shift = (int(torch.randint(8, ())), int(torch.randint(8, ())))
        blocks = planes.roll(shift, (2, 3)).unfold(2, 8, 8).unfold(3, 8, 8)
        spectrum = basis @ blocks @ basis.T
        coarse = (spectrum / table).round() * table
        coarse[..., 0, 0] = torch.lerp(spectrum[..., 0, 0], coarse[..., 0, 0], 0.4)
        blocks = basis.T @ coarse @ basis
        return blocks.transpose(3, 4).reshape(planes.shape).roll((-shift[0], -shift[1]), (2, 3))

    luma = (pictures * torch.tensor([0.299, 0.587, 0.114]).view(1, 3, 1, 1)).sum(1, keepdim=True)
    chroma = quantise(F.avg_pool2d(pictures - luma, 2))
    smooth = F.interpolate(chroma, scale_factor=2, mode="bicubic")
    return quantise(luma) + torch.where(chance(len(pictures), 0.6), smooth, F.interpolate(chroma, scale_factor=2))


def to_bytes(pictures: Tensor) -> Tensor:
    return (pictures * 255).round().clamp(0, 255).to(torch.uint8)
