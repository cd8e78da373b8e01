"""The interpolator: RIFE 4.25's structure and tensor names, with narrow and shallow blocks.

RIFE warps whole frames and then reduces them, which reads only the middle 2x2 pixels of each cell.
Training warps just those, by the flow at the cell's centre: nearly the same values, for far less work.
The coarse blocks have most to learn, so they start alone, on large batches of half-size frames.
"""

import functools
from collections.abc import Iterator, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import scenes
from .loop import Phase, mixed_precision, psnr
from .pictures import chance, uniform

WIDTHS = (48, 64, 48, 32, 16)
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
        self.mix[:6] *= 0.5
        self.mix[24:] *= 0.3
        self.energy = torch.zeros(())
        """Of the last activations. Unless it is in the loss, Muon lets them grow until FP16 overflows."""

    def first_weight(self) -> Tensor:
        return torch.einsum("omhw,mi->oihw", self.first.weight, self.mix)

    def forward(self, x: Tensor) -> Tensor:
        weight = self.first_weight()
        with mixed_precision():
            x = F.conv2d(x.contiguous(memory_format=torch.channels_last), weight, self.first.bias, 2, 1)
            x = F.leaky_relu(self.second(F.leaky_relu(x, 0.2)), 0.2)
            x = self.convblock(x)
            y = self.last(x)
        self.energy = x.float().square().mean() + y.float().square().mean()
        return F.pixel_shuffle(y.contiguous(), 2).float()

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
        # It starts as a blur of R, G, B and grey: the coarse blocks sample sparsely, and cannot learn from aliases.
        with torch.no_grad():
            for layer in (self.cnn0, self.cnn1, self.cnn2):
                layer.weight[:3] = torch.eye(3, layer.in_channels)[..., None, None] / 9
                layer.get_parameter("bias")[:3] = 0
            self.cnn3.weight.zero_()
            self.cnn3.weight[:3] = torch.cat([torch.eye(3), torch.full((3, 1), 1 / 3)], 1)[..., None, None] / 2
            self.cnn3.get_parameter("bias").fill_(-0.7)

    def forward(self, x: Tensor) -> Tensor:
        with mixed_precision():
            x = x.contiguous(memory_format=torch.channels_last)
            for layer in (self.cnn0, self.cnn1, self.cnn2):
                x = F.leaky_relu(layer(x), 0.2)
            return self.cnn3(x).float()


@functools.cache
def taps(source: int, target: int) -> Tensor:
    return F.interpolate(torch.eye(source)[None], target, mode="linear")[0]


def resize(x: Tensor, size: tuple[int, int]) -> Tensor:
    """Bilinear, as two matrix products: `interpolate` is slow on many small planes."""
    return x if x.shape[2:] == size else taps(x.shape[2], size[0]).T @ (x @ taps(x.shape[3], size[1]))


@functools.cache
def smoothing(side: int) -> Tensor:
    distance = (torch.arange(side) - torch.arange(side).view(-1, 1)).abs()
    box, tent = (distance <= 1) / 3, (2 - distance).clamp(min=0) / 4
    return box @ box @ tent


def first_features(frames: Tensor) -> Tensor:
    """Nearly what the untrained encoder gives, from frames of half the size."""
    blurred = smoothing(frames.shape[2]).T @ (frames @ (2 * smoothing(frames.shape[3]))) - 0.7
    return torch.cat([blurred, blurred.mean(1, keepdim=True)], 1)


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
    RATE, DECAY = 0.006, 0.05

    def __init__(self) -> None:
        super().__init__()
        self.encode = Encoder()
        self.blocks = [Block(28 if index else 15, width) for index, width in enumerate(WIDTHS)]
        for index, block in enumerate(self.blocks):
            self.add_module(f"block{index}", block)

    def forward(self, frames: Tensor, t: Tensor, blocks: int = len(SCALES)) -> Iterator[tuple[Tensor, Tensor]]:
        """After each block, its flow and its picture, on the grid of the next block that runs.

        Unless all blocks run, the frames and the flow are at half size.
        """
        whole = blocks == len(SCALES)
        features = self.encode(frames) if whole else first_features(frames)
        scales = SCALES if whole else SCALES[1 : blocks + 1]
        sizes = [(frames.shape[2] // scale, frames.shape[3] // scale) for scale in scales]
        flow, state = torch.zeros(len(t), 4, *sizes[0]), None
        warped, changes = sample(frames, flow), []
        for block, scale, size, following in zip(self.blocks, scales, sizes, [*sizes[1:], sizes[-1]], strict=False):
            parts = [warped.detach(), sample(features, flow.detach()), t.expand(-1, 1, *size)]
            x = torch.cat(parts if state is None else [*parts, state, flow.detach() / scale], 1)
            change, state = (in_mosaics(block, x) if self.training and state is None else block(x)).split([4, 9], 1)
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
        chunk = max(4, int(256 * share))
        bank = scenes.Bank.make(chunk // 2)
        chunks = [scenes.render(bank, chunk) for _ in range(max(4, int(96 * share)))]
        pool = [torch.cat(part) for part in zip(*chunks, strict=True)]

        def phase(until: float, batch: int, paces: tuple[float, ...]) -> Phase:
            """`paces` are the encoder's and then those of the blocks that run."""
            count = max(1, int(batch * share / 4)) * 4
            parts = dict(zip([self.encode, *self.blocks], paces, strict=False))
            return Phase(until, lambda: self.loss(pool, count, len(paces) - 1), parts)

        return [
            phase(0.28, 192, (0, 1, 1)),
            phase(0.52, 96, (0, 0.5, 0.6, 1.3)),
            phase(1, 28, (0.2, 0.2, 0.3, 0.6, 2, 2)),
        ]

    def loss(self, pool: list[Tensor], count: int, blocks: int) -> Tensor:
        whole = blocks == len(SCALES)
        frames, truth, exact, t = draw(pool, count, whole)
        total = torch.zeros(())
        for index, (flow, picture) in enumerate(self(frames, t, blocks)):
            size = (flow.shape[2], flow.shape[3])
            miss = ((flow - resize(exact, size)).unflatten(1, (2, 2)).square().sum(2) + 0.01).sqrt().mean()
            # Nearly a root mean square per scene, since PSNR is averaged over frames.
            error = ((picture - resize(truth, size)).square().mean((1, 2, 3)) + 1e-5).sqrt().mean()
            last = index == blocks - 1
            total = total + miss * (0.001 if whole else 0.025) + error * (2 if last else 0.3)
            total = total + 2e-5 * self.blocks[index].energy
        return total + unrest(frames, exact, flow, picture - truth) if whole else total

    def score(self, clips: Mapping[str, Tensor]) -> str:
        clip = clips["motion"]
        height, width = clip.shape[2:]
        padded = F.pad(clip, (0, -width % 64, 0, -height % 64))
        pairs = torch.stack([padded[:-2:2], padded[2::2]], 1)
        levels = [picture for _, picture in self(pairs.flatten(0, 1), torch.full((len(pairs), 1, 1, 1), 0.5))]
        return " ".join(f"{psnr(picture[..., :height, :width], clip[1::2]):.2f}" for picture in levels[3:]) + " dB"


def unrest(frames: Tensor, exact: Tensor, flow: Tensor, error: Tensor) -> Tensor:
    """A loss on pixels that neither move nor change, where the eye sees errors that are too small for PSNR."""
    rests = (exact == 0).all(1, keepdim=True) & ((frames[::2] - frames[1::2]).abs().amax(1, keepdim=True) < 0.01)
    drift = (flow.square().sum(1, keepdim=True) + 0.01).sqrt()
    return (rests * (1.5 * (error.square().mean(1, keepdim=True) + 1e-5).sqrt() + 0.004 * drift)).mean()


def draw(pool: list[Tensor], count: int, whole: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Pairs of frames, the frame between, the exact flow to both, and t; mirrored, reversed and recoloured.

    Unless `whole`, they are cropped a little and point-sampled to half size. One lookup does all of that.
    """
    (frames, velocities, times), full = pool, scenes.SIDE
    side = full if whole else full // 2
    chosen = torch.randint(len(frames), (count, 1, 1, 1))
    stride = torch.ones(count, 1, 1, 1) if whole else uniform(count, 1.55, 2)
    stride = stride * torch.where(uniform(count, 0, 1, 2) < 0.5, -1, 1)
    centre = (full - 1) / 2 + uniform(count, -0.5, 0.5, 2) * (full - side * stride.abs())
    x, y = (centre + stride * (torch.arange(side) - (side - 1) / 2)).round().long().clamp(0, full - 1).split(1, 1)
    backwards = chance(count, 0.5)
    order = torch.cat([backwards.long(), 1 - backwards.long(), torch.full_like(chosen, 2)], 1)
    planes = (chosen * 9 + order * 3 + torch.rand(count, 1, 3, 1).argsort(2)).view(count, 9, 1, 1)
    seen = frames.take(planes * full**2 + (y.mT * full + x)).view(count, 3, 3, side, side)
    planes = chosen * 2 + torch.arange(2).view(1, 2, 1, 1)
    velocity = velocities.take(planes * (full // 2) ** 2 + (y.mT // 2 * (full // 2) + x // 2))
    velocity = velocity * (torch.where(backwards, -1, 1) / stride)
    t = times.take(chosen)
    t = torch.where(backwards, 1 - t, t)
    gain = uniform(count, 0.6, 1) * uniform(count, 0.85, 1, 3) / 255
    pairs = (seen[:, :2] * gain[:, None]).flatten(0, 1)
    return pairs, seen[:, 2] * gain, torch.cat([velocity * -t, velocity * (1 - t)], 1), t
