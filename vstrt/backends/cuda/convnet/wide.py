"""One launch of wide.cu, for 3x3 layers that are wide or dilated: its tiles and its weights. It needs no GPU."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vstrt.backends.cuda.convnet.chain import RESERVED_SHARED
from vstrt.backends.cuda.convnet.siblings import Siblings, trimmed_terms
from vstrt.backends.cuda.convnet.winograd import WINOGRAD
from vstrt.backends.cuda.device.driver import Argument, Buffer
from vstrt.backends.cuda.device.nvrtc import Defines
from vstrt.models.lowering.program import Layer, View

_LEAST_CHUNKS = 4
"""Of inputs and of outputs. With fewer, the transforms cost more than they save."""
_MOST_GROUPED = 1 / 4
"""The share of its inputs that an output of a layer in groups reads. gemm.cu skips the others."""


class Tiling(NamedTuple):
    """How the work is dealt to blocks and warps; see wide.cu."""

    run: int
    n: int
    warps_down: int
    warps_across: int
    stages: int

    @property
    def size(self) -> tuple[int, int]:
        return 8 * self.run, 4 * self.warps_down

    @property
    def shared_bytes(self) -> int:
        at_once = 16 * self.warps_down * self.warps_across
        plane = -(-math.prod(length + 2 for length in self.size) // at_once) * at_once + 4
        return self.stages * 32 * (plane + self.warps_across * 96 * self.n)


def suits_winograd(layer: Layer) -> bool:
    """Whether wide.cu can and should run it. That changes the result's last bits, so no size or timing has a say."""
    terms = trimmed_terms(layer)
    across, down = terms[0].axes
    fits = across[:3] == down[:3] == (3, 1, across.dilation) and len({term.view.zoom for term in terms}) == 1
    is_wide = min(sum(term.view.tensor.chunks for term in terms), layer.target.tensor.chunks) >= _LEAST_CHUNKS
    return fits and is_wide and float(terms[0].weight.any(axis=(2, 3)).mean()) > _MOST_GROUPED


@dataclass(frozen=True, eq=False)
class Wide(Siblings):
    kernel = "wide"
    shared_bytes: int
    """Of a multiprocessor."""

    @cached_property
    def tiling(self) -> Tiling:
        """The largest that fits. All add up in the same order."""
        chunks, runs = self.layers[0].target.tensor.chunks, (2,) if self.precise else (4, 2)
        across = -(-chunks // 4)
        tilings = (Tiling(run, -(-chunks // across), 8 // across, across, stages) for run in runs for stages in (4, 2))
        return next(each for each in tilings if each.shared_bytes + RESERVED_SHARED <= self.shared_bytes)

    @cached_property
    def defines(self) -> Defines:
        run, n, down, across, stages = self.tiling
        return {
            **self._shared_defines,
            "RUN": run,
            "N": n,
            "WARPS_DOWN": down,
            "WARPS_ACROSS": across,
            "STAGES": stages,
            "ZOOM": self.terms[0].view.zoom,
        }

    @property
    def block(self) -> tuple[int, int]:
        return self.tiling.warps_down * self.tiling.warps_across, self.tiling.shared_bytes

    def grid(self, multiprocessors: int) -> tuple[int, int, int]:
        return min(self._jobs, multiprocessors), 1, 1

    def arguments(self, address: Callable[[View | Layer], Buffer]) -> tuple[Argument, ...]:
        bases = len(self.layers), self._dilation, self._tiles[0]
        jobs = struct.pack("7I", *(number for base in bases for number in (base, -(-(1 << 31) // base))), self._jobs)
        return *super().arguments(address), jobs

    @property
    def _dilation(self) -> int:
        return self.terms[0].axes[0].dilation

    @property
    def _tiles(self) -> list[int]:
        """Across and down, of the pixels that are `_dilation` apart."""
        return [-(-n // (tile * self._dilation)) for n, tile in zip(self.layers[0].size, self.tiling.size, strict=True)]

    @property
    def _jobs(self) -> int:
        return len(self.layers) * self._dilation**2 * math.prod(self._tiles)

    @property
    def _slice_chunks(self) -> int:
        return 2

    @property
    def _outputs(self) -> int:
        return 8 * self.tiling.n * self.tiling.warps_across

    def _arranged(self, weight: NDArray[np.float32]) -> NDArray[np.float32]:
        products: NDArray[np.float32] = WINOGRAD @ weight
        n = self.tiling.n
        # Outputs are [warp][lane / 8][n][2], and inputs [step][half][lane % 4][2].
        matrices = products.reshape(-1, 4, n, 2, weight.shape[1] // 16, 2, 4, 2, 12).transpose(
            4, 0, 8, 2, 1, 3, 6, 5, 7
        )
        return matrices.reshape(-1, 2, 32, 4).transpose(0, 2, 1, 3).ravel()
