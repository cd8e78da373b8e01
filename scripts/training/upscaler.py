"""The upscaler: a narrow 2x Compact (SRVGG), in Real-ESRGAN's tensor names."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .loop import Phase, mixed_precision, psnr
from .pictures import blur, chance, compress, log_uniform, paint, reduce, to_bytes, uniform

WIDTH = 32
DEPTH = 6
SIDE = 128
GAIN = 4
"""The input is magnified and the output reduced by this much while training; the saved weights include it."""


def examples(count: int) -> tuple[Tensor, Tensor]:
    """Small and large pictures, as bytes. Some small ones are damaged, and the network must not add to that."""
    painted = paint(count, 512)
    views = [reduce(painted, side).unfold(2, SIDE, SIDE).unfold(3, SIDE, SIDE) for side in (128, 256, 384, 512)]
    large = torch.cat([view.permute(0, 2, 3, 1, 4, 5).flatten(0, 2) for view in views])
    count = len(large)
    streak = torch.randn(count, 2, 1, 1) * 3 * chance(count, 0.15)
    large = blur(F.pad(large, (8,) * 4, mode="reflect"), uniform(count, -0.4, 1.2).clamp(min=0), streak)
    large = large[..., 8:-8, 8:-8] * uniform(count, 0.4, 1.2) + uniform(count, -0.05, 0.1)
    large = large + torch.randn_like(large[:, :1]) * log_uniform(count, 0.0005, 0.006)
    # Most real footage has been through a codec before, so that is part of the truth too.
    large = to_bytes(torch.where(chance(count, 0.6), compress(large, log_uniform(count, 0.003, 0.03)), large))
    small = reduce(large / 255, SIDE // 2)
    small = torch.where(chance(count, 0.3), compress(small, log_uniform(count, 0.01, 0.12)), small)
    return to_bytes(small), large


class Upscaler(nn.Module):
    RATE, DECAY = 0.008, 0.02

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs in (3, *[WIDTH] * DEPTH):
            conv = nn.Conv2d(inputs, WIDTH, 3, padding=1)
            nn.init.dirac_(conv.weight).data.add_(torch.randn_like(conv.weight) * 0.3 / (9 * inputs) ** 0.5)
            layers += [conv, nn.PReLU(WIDTH, 0.5)]
        last = nn.Conv2d(WIDTH, 12, 3, padding=1)
        last.weight.data *= 0.1
        self.body = nn.Sequential(*layers, last)

    def forward(self, x: Tensor) -> Tensor:
        with mixed_precision():
            detail = self.body((x * GAIN).contiguous(memory_format=torch.channels_last))
        return F.pixel_shuffle(detail.float() / GAIN**2, 2) + F.interpolate(x, scale_factor=2)

    def published(self) -> dict[str, Tensor]:
        last = f"body.{len(self.body) - 1}"
        factors = {"body.0.weight": GAIN, f"{last}.weight": GAIN**-2, f"{last}.bias": GAIN**-2}
        return {name: tensor * factors.get(name, 1) for name, tensor in self.state_dict().items()}

    def phases(self, share: float) -> list[Phase]:
        chunks = [examples(max(2, int(128 * share))) for _ in range(12)]
        small, large = (torch.cat(part) for part in zip(*chunks, strict=True))
        count = max(4, int(64 * share))

        def loss() -> Tensor:
            chosen = torch.randint(len(small), (count,))
            error = self(small[chosen] / 255) - large[chosen] / 255
            return (error.square().mean((1, 2, 3)) + 1e-6).sqrt().mean()

        return [Phase(1, loss, {self: 1})]

    def score(self, clips: Mapping[str, Tensor]) -> str:
        figures = []
        for name in sorted(clips.keys() - {"motion"}):
            small = to_bytes(F.interpolate(clips[name], scale_factor=0.5, mode="bicubic", antialias=True)) / 255
            figures.append(f"{name} {psnr(self(small), clips[name]):.2f} dB")
        return ", ".join(figures)
