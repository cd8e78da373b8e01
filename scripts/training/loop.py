"""The optimiser, and a training loop that runs to the clock with each step captured in a CUDA graph."""

import functools
import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

LOSS_SCALE = 4096.0


@dataclass(frozen=True)
class Phase:
    until: float
    """The share of the time at which it ends."""
    loss: Callable[[], Tensor]
    """Draws a batch and gives its loss, with no synchronisation, so that it can be captured."""
    paces: Mapping[nn.Module, float]
    """The parts that learn, each with a factor on the rate."""


class Muon:
    """Orthogonalised momentum for the filters and Adam for the rest.

    All filters are padded into one batch of matrices, so that a step takes few launches.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], rate: float, decay: float) -> None:
        self.parameters, self.peak, self.decay = list(parameters), rate, decay
        self.rate = torch.zeros(())
        self.sizes = [parameter.numel() for parameter in self.parameters]
        total = sum(self.sizes)
        places = zip(torch.arange(total).split(self.sizes), self.parameters, strict=True)
        filters = [place.view(len(p), -1) for place, p in places if p.dim() == 4 and len(p) > 1]
        # Padding points at one spare element, which stays zero.
        self.index = torch.full((len(filters), *map(max, zip(*(f.shape for f in filters), strict=True))), total)
        for slot, place in zip(self.index, filters, strict=True):
            slot[: place.shape[0], : place.shape[1]] = place
        self.mean, self.square = torch.zeros(total + 1), torch.zeros(total + 1)

    def spread(self, paces: Mapping[nn.Module, float]) -> Tensor:
        """A factor for each weight, as `step` takes them."""
        known = {parameter: pace for part, pace in paces.items() for parameter in part.parameters()}
        return torch.cat([torch.full((p.numel(),), float(known.get(p, 0))) for p in self.parameters])

    def step(self, loss: Tensor, paces: Tensor) -> None:
        parts = torch.autograd.grad(loss * LOSS_SCALE, self.parameters, materialize_grads=True)
        with torch.no_grad():
            gradient = torch.cat([*(part.reshape(-1) for part in parts), torch.zeros(1)])
            gradient = torch.nan_to_num(gradient / gradient.norm(), 0, 0, 0)
            self.mean.lerp_(gradient, 0.07)
            self.square.lerp_(gradient.square(), 0.01)
            update = self.mean / (self.square.sqrt() + 1e-9) * 0.1
            x = torch.lerp(gradient, self.mean, 0.93)[self.index]
            x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
            for _ in range(5):
                gram = x @ x.mT
                x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
            update.scatter_(0, self.index.flatten(), x.flatten())
            weights = torch.cat([parameter.view(-1) for parameter in self.parameters])
            steps = ((update[:-1] + self.decay * weights) * paces * self.rate).split(self.sizes)
            torch._foreach_sub_(self.parameters, [s.view_as(p) for s, p in zip(steps, self.parameters, strict=True)])


@functools.cache
def capture_stream() -> torch.cuda.Stream:
    """One for all phases, since autograd remembers the stream on which it first met a parameter."""
    return torch.cuda.Stream()


def captured(step: Callable[[], None]) -> Callable[[], None]:
    """The step as one graph launch: these networks are so small that launches would cost more than arithmetic."""
    if torch.get_default_device().type != "cuda":
        return step
    stream = capture_stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    try:
        with torch.cuda.graph(graph, stream=stream):
            step()
    except RuntimeError as error:
        print(f"running without a CUDA graph: {error}", flush=True)
        return step

    def replay(_kept: object = step) -> None:
        """A graph holds only addresses, so the step's tensors must be kept alive for it."""
        graph.replay()

    return replay


def train(optimiser: Muon, phases: list[Phase], seconds: float, report: Callable[[str], None]) -> None:
    """The rate warms up and then falls in a line to zero at `seconds`. `report` is called ten times."""
    average = torch.zeros(())

    def stepper(phase: Phase) -> Callable[[], None]:
        paces = optimiser.spread(phase.paces)

        def step() -> None:
            loss = phase.loss()
            optimiser.step(loss, paces)
            average.lerp_(loss.detach(), 0.05)

        return captured(step)

    # Capture comes first, so that a failure in a late phase costs no training time.
    steppers = [stepper(phase) for phase in phases]
    start, steps, reports = time.monotonic(), 0, 1
    for phase, step in zip(phases, steppers, strict=True):
        while (done := (time.monotonic() - start) / seconds) < phase.until:
            optimiser.rate.fill_(optimiser.peak * min((steps + 10) / 100, 1 - done))
            for _ in range(10):
                step()
            steps += 10
            if not math.isfinite(loss := average.item()):
                raise SystemExit(f"the loss is {loss} at step {steps}; lower the model's RATE")
            if done * 10 >= reports and reports < 10:
                reports += 1
                report(f"{done:4.0%} step {steps} loss {loss:.5f}")
    report(f"done step {steps} loss {average.item():.5f}")


def mixed_precision() -> torch.autocast:
    return torch.autocast("cuda", torch.float16, torch.get_default_device().type == "cuda", cache_enabled=False)


def psnr(result: Tensor, truth: Tensor) -> float:
    """The mean over frames, after rounding to 8 bits."""
    error = ((result.clamp(0, 1) * 255).round() / 255 - truth).square().mean((1, 2, 3))
    return float((-10 * error.log10()).mean())
