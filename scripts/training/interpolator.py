"""The interpolator: RIFE 4.25's structure and tensor names, with narrow and shallow blocks.

RIFE warps whole frames and then reduces them, which reads only the middle 2x2 pixels of each cell.
Training warps just those, by the flow at the cell's centre: nearly the same values, for far less work.
"""

import functools
from collections.abc import Iterator, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import scenes
from .loop import Phase, mixed_precision, psnr
from .pictures import paint, uniform

WIDTHS = (48, 48, 48, 32, 16)
SCALES = (16, 8, 4, 2, 1)
DEPTH = 4


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(torch.add(x, self.conv(x), alpha=0.5), 0.2)


class Block(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(inputs, width // 2, 3, 2, 1)
        self.second = nn.Conv2d(width // 2, width, 3, 2, 1)
        self.convblock = nn.Sequential(*(Residual(width) for _ in range(DEPTH)))
        self.last = nn.ConvTranspose2d(width, 52, 4, 2, 1)
        self.last.weight.data *= 0.1
        # The first layer learns on sums and magnified differences of the two frames, which is much quicker.
        self.mix = torch.eye(inputs)
        for left, right in [(c, c + 3) for c in range(3)] + [(c, c + 4) for c in range(6, 10)]:
            self.mix[left, right], self.mix[right, left], self.mix[right, right] = 1, 6, -6
        self.mix[24:] *= 0.3

    def first_weight(self) -> Tensor:
        return torch.einsum("omhw,mi->oihw", self.first.weight, self.mix)

    def forward(self, x: Tensor) -> Tensor:
        weight = self.first_weight()
        with mixed_precision():
            x = F.conv2d(x.contiguous(memory_format=torch.channels_last), weight, self.first.bias, 2, 1)
            x = F.leaky_relu(self.second(F.leaky_relu(x, 0.2)), 0.2)
            x = self.last(self.convblock(x))
        return F.pixel_shuffle(x.contiguous(), 2).float()

    def published(self) -> dict[str, Tensor]:
        renamed = {"first": "conv0.0.0", "second": "conv0.1.0", "last": "lastconv.0", "convblock": "convblock"}
        tensors = {}
        for name, tensor in self.state_dict().items():
            head, tail = name.split(".", 1)
            tensors[f"{renamed[head]}.{tail}"] = tensor
        betas = {f"convblock.{i}.beta": torch.full((1, self.second.out_channels, 1, 1), 0.5) for i in range(DEPTH)}
        return tensors | betas | {"conv0.0.0.weight": self.first_weight()}


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cnn0 = nn.Conv2d(3, 16, 3, 2, 1)
        self.cnn1 = nn.Conv2d(16, 16, 3, 1, 1)
        self.cnn2 = nn.Conv2d(16, 16, 3, 1, 1)
        self.cnn3 = nn.ConvTranspose2d(16, 4, 4, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        with mixed_precision():
            x = x.contiguous(memory_format=torch.channels_last)
            for layer in (self.cnn0, self.cnn1, self.cnn2):
                x = F.leaky_relu(layer(x), 0.2)
            return self.cnn3(x).float()  # type: ignore[no-any-return]


@functools.cache
def taps(source: int, target: int) -> Tensor:
    return F.interpolate(torch.eye(source)[None], target, mode="linear")[0]


def resize(x: Tensor, size: tuple[int, int]) -> Tensor:
    """Bilinear, as two matrix products: `interpolate` is slow on many small planes."""
    return x if x.shape[2:] == size else taps(x.shape[2], size[0]).T @ (x @ taps(x.shape[3], size[1]))


def sample(frames: Tensor, flow: Tensor) -> Tensor:
    """Frames [2N, C, H, W], left and right in turn, warped by flow [N, 4, h, w] and reduced to h x w."""
    (height, width), (rows, columns) = frames.shape[2:], flow.shape[2:]
    scale, moved = height // rows, flow.reshape(-1, 2, rows, columns)
    if scale > 1:
        moved = F.interpolate(moved, scale_factor=2)

    def axis(count: int, side: int, shift: Tensor, shape: tuple[int, int]) -> Tensor:
        index = torch.arange(count)
        pixel = index if scale == 1 else index // 2 * scale + scale // 2 - 1 + index % 2
        return torch.add((pixel * (2 / (side - 1)) - 1).view(shape), shift, alpha=2 / (side - 1))

    x, y = moved.unbind(1)
    grid = torch.stack([axis(x.shape[2], width, x, (1, -1)), axis(y.shape[1], height, y, (-1, 1))], 3)
    seen = F.grid_sample(frames, grid, padding_mode="border", align_corners=True)
    return (F.avg_pool2d(seen, 2) if scale > 1 else seen).reshape(len(flow), -1, rows, columns)


def in_mosaics(block: nn.Module, x: Tensor) -> Tensor:
    """Runs four samples as one picture. Alone, each is so small that the block would never be far from an edge."""
    count, _, rows, columns = x.shape
    joined = x.view(count // 4, 2, 2, -1, rows, columns).permute(0, 3, 1, 4, 2, 5)
    y: Tensor = block(joined.reshape(count // 4, -1, 2 * rows, 2 * columns))
    return y.view(count // 4, -1, 2, rows, 2, columns).permute(0, 2, 4, 1, 3, 5).reshape(count, -1, rows, columns)


class Interpolator(nn.Module):
    RATE = 0.012

    def __init__(self) -> None:
        super().__init__()
        self.encode = Encoder()
        self.blocks = [Block(28 if index else 15, width) for index, width in enumerate(WIDTHS)]
        for index, block in enumerate(self.blocks):
            self.add_module(f"block{index}", block)

    def forward(self, frames: Tensor, t: Tensor, blocks: int = len(SCALES)) -> Iterator[tuple[Tensor, Tensor]]:
        """After each block, its flow and its picture, on the grid of the next block that runs."""
        features = self.encode(frames)
        sizes = [(frames.shape[2] // scale, frames.shape[3] // scale) for scale in SCALES[:blocks]]
        flow, state = torch.zeros(len(t), 4, *sizes[0]), None
        warped, changes = sample(frames, flow), []
        for block, scale, size, following in zip(self.blocks, SCALES, sizes, [*sizes[1:], sizes[-1]], strict=False):
            parts = [warped.detach(), sample(features, flow.detach()), t.expand(-1, 1, *size)]
            x = torch.cat(parts if state is None else [*parts, state, flow.detach() / scale], 1)
            change, state = (in_mosaics(block, x) if self.training and scale == 16 else block(x)).split([4, 9], 1)
            changes.append(change * scale)
            flow = sum((resize(earlier, following) for earlier in changes[:-1]), resize(changes[-1], following))
            state, warped = resize(state, following), sample(frames, flow)
            yield flow, torch.lerp(warped[:, 3:], warped[:, :3], state[:, :1].sigmoid())

    def published(self) -> dict[str, Tensor]:
        tensors = dict(self.encode.state_dict(prefix="encode."))
        for index, block in enumerate(self.blocks):
            tensors |= {f"block{index}.{name}": tensor for name, tensor in block.published().items()}
        return tensors

    def phases(self, share: float) -> list[Phase]:
        """The three coarse blocks, which have most to learn and cost least, and then all five."""
        chunk = max(4, int(256 * share))
        bank = torch.cat([paint(chunk // 2, 512) for _ in range(8)])
        chunks = [scenes.render(bank, chunk) for _ in range(96)]
        pool = [torch.cat(part) for part in zip(*chunks, strict=True)]
        coarse, fine = (max(1, int(quarter * share)) * 4 for quarter in (12, 6))
        return [Phase(0.6, lambda: self.loss(pool, coarse, 3)), Phase(1, lambda: self.loss(pool, fine, 5))]

    def loss(self, pool: list[Tensor], count: int, blocks: int) -> Tensor:
        frames, truth, exact, t = draw(pool, count)
        total = torch.zeros(())
        for index, (flow, picture) in enumerate(self(frames, t, blocks)):
            size = (flow.shape[2], flow.shape[3])
            miss = ((flow - resize(exact, size)).unflatten(1, (2, 2)).square().sum(2) + 0.01).sqrt().mean()
            # Nearly a root mean square per scene, since PSNR is averaged over frames.
            error = ((picture - resize(truth, size)).square().mean((1, 2, 3)) + 1e-5).sqrt().mean()
            last = index == blocks - 1
            total = total + miss * (0.004 if blocks < len(SCALES) else 0.0012) + error * (2 if last else 0.3)
        return total

    def score(self, clips: Mapping[str, Tensor]) -> str:
        clip = clips["motion"]
        height, width = clip.shape[2:]
        padded = F.pad(clip, (0, -width % 64, 0, -height % 64))
        pairs = torch.stack([padded[:-2:2], padded[2::2]], 1)
        levels = [picture for _, picture in self(pairs.flatten(0, 1), torch.full((len(pairs), 1, 1, 1), 0.5))]
        return " ".join(f"{psnr(picture[..., :height, :width], clip[1::2]):.2f}" for picture in levels[3:]) + " dB"


def draw(pool: list[Tensor], count: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Pairs of frames, the frame between, the exact flow to both, and t; mirrored, reversed and recoloured."""
    chosen = torch.randint(len(pool[0]), (count,))
    frames, velocity, t = (part[chosen] for part in pool)
    half, velocity = count // 2, velocity.float()
    frames[:half], velocity[:half] = frames[:half].flip(4), velocity[:half].flip(3)
    velocity[:half, 0] *= -1
    frames[::2, :2], velocity[::2], t[::2] = frames[::2, :2].flip(1), -velocity[::2], 1 - t[::2]
    frames[::3] = frames[::3].roll(1, 2)
    gain = uniform(count, 0.6, 1) * uniform(count, 0.85, 1, 3) / 255
    pairs = (frames[:, :2] * gain[:, None]).flatten(0, 1)
    return pairs, frames[:, 2] * gain, torch.cat([velocity * -t, velocity * (1 - t)], 1), t
