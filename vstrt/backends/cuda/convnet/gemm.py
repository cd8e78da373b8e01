"""One launch of gemm.cu, for a layer that no chain takes: its tiles, its weights and its arguments. It needs no GPU."""

import math
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vstrt.backends.cuda.convnet.source import PADDINGS, epilogue_source, halves
from vstrt.backends.cuda.device.driver import Buffer
from vstrt.backends.cuda.device.nvrtc import Defines
from vstrt.errors import VstrtError
from vstrt.models.lowering.program import Expression, Layer, Tensor, Term, Vector, View, inputs

_SHARED_BYTES = 60 << 10
"""What every card has for a block."""
_WEIGHT_MATRICES = 36
"""That a warp's registers hold beside its sums."""
_ENOUGH_BLOCKS = 200
"""To keep a large GPU busy."""
_PLANE = struct.Struct("Q3i4x")


class Tiling(NamedTuple):
    """How the work is dealt to blocks and warps; see gemm.cu."""

    rows: int
    n: int
    warps_down: int
    warps_across: int
    slice: int

    @property
    def warps(self) -> int:
        return self.warps_down * self.warps_across


@dataclass(frozen=True, eq=False)
class Gemm:
    layer: Layer
    precise: bool
    computed: Defines = field(default_factory=dict)
    """If the input is computed and not read: `INPUT`, the header that does it, and the defines of that."""

    @property
    def layers(self) -> list[Layer]:
        return [self.layer]

    @property
    def tensors(self) -> set[Tensor]:
        return {self.layer.target.tensor, *(() if self.computed else inputs(self.layer))}

    @cached_property
    def _used(self) -> list[tuple[Term, range]]:
        """Each term, and those of its chunks that have any weight."""
        if self.computed or self._is_diagonal:
            return [(term, range(term.view.tensor.chunks)) for term in self.layer.terms]
        used = [(term, term.weight.any(axis=(0, 2, 3)).nonzero()[0] // 8) for term in self.layer.terms]
        return [(term, range(chunks[0], chunks[-1] + 1)) for term, chunks in used]

    @cached_property
    def _is_diagonal(self) -> bool:
        first, *others = self.layer.terms
        outputs, inputs = np.nonzero(first.weight.any(axis=(2, 3)))
        is_square = len(first.weight) == first.weight.shape[1]
        return is_square and not others and not self.computed and bool((outputs // 16 == inputs // 16).all())

    @cached_property
    def tiling(self) -> Tiling:
        """The largest tiles that fit and still give enough blocks, if possible with slices of whole memory sectors."""
        fitting = [tiling for tiling in self._tilings() if self.shared_bytes(tiling) <= _SHARED_BYTES]
        if not fitting:
            raise VstrtError("one of its layers does not fit this GPU's shared memory")
        least = min(4, max(tiling.slice for tiling in fitting))
        fitting = [tiling for tiling in fitting if tiling.slice >= least]
        most = min(_ENOUGH_BLOCKS, max(math.prod(self.grid(tiling)) for tiling in fitting))
        return next(tiling for tiling in fitting if math.prod(self.grid(tiling)) >= most)

    def _tilings(self) -> Iterator[Tiling]:
        chunks, widest = self.layer.target.tensor.chunks, max(len(used) for _, used in self._used)
        if self.computed:  # Each block computes it anew, so one should make all the channels.
            n = next(n for n in (8, 6, 4, 2, 1) if chunks % n == 0)
            yield from (Tiling(1, n, down, 1, widest) for down in (8, 4))
        elif self._is_diagonal:
            across = 2 if chunks > 2 else 1
            yield from (Tiling(rows, 2, 4 // across, across, 2 * across) for rows in (8, 4, 2, 1))
            yield Tiling(2, 2, 2, 1, 2)
        else:
            most = min(chunks, _WEIGHT_MATRICES // self.layer.terms[0].axes[1].taps)
            slices = [size for size in (8, 6, 4, 2, 1) if size <= widest and (size <= 2 or widest % size == 0)]
            for rows, wanted in (4, 4), (4, 2), (2, 4), (2, 2), (1, 2):
                n = min(wanted, 1 << most.bit_length() - 1)
                across = 1 if -(-chunks // n) in (1, 3) else 2
                if rows > 1 or across == 1:
                    yield from (Tiling(rows, n, 4 // across, across, size) for size in slices)

    def _slices(self, tiling: Tiling) -> list[tuple[Term, range]]:
        return [
            (term, used[i : i + tiling.slice]) for term, used in self._used for i in range(0, len(used), tiling.slice)
        ]

    def shared_bytes(self, tiling: Tiling) -> int:
        across, down = self.layer.terms[0].axes
        width = -(-(15 * across.stride + across.span) // across.stride) * across.stride
        height = (tiling.rows * tiling.warps_down - 1) * down.stride + down.span
        windows = 1 if self._is_diagonal or len(self._slices(tiling)) == 1 else 2
        return 16 * width * height * (tiling.slice | 1) * windows

    def grid(self, tiling: Tiling) -> tuple[int, int, int]:
        (width, height), chunks = self.layer.size, self.layer.target.tensor.chunks
        return (
            -(-width // 16),
            -(-height // (tiling.rows * tiling.warps_down)),
            -(-chunks // (tiling.n * tiling.warps_across)),
        )

    @cached_property
    def _operands(self) -> list[Expression]:
        """Those after the bias."""
        return [*self.layer.constants, *(part for part in self.layer.parts if isinstance(part, View | Vector))]

    @cached_property
    def defines(self) -> Defines:
        def read(part: Expression) -> str:
            return f"in.{'at' if isinstance(part, View) else 'constant'}({1 + self._operands.index(part)})"

        tiling, (across, down) = self.tiling, self.layer.terms[0].axes
        all_columns = across.taps * down.taps * tiling.n <= _WEIGHT_MATRICES and not self.computed
        return {
            **self.computed, "COMPUTED": bool(self.computed), "DIAGONAL": self._is_diagonal,
            "TAPS_X": across.taps, "STRIDE_X": across.stride, "DILATION_X": across.dilation,
            "TAPS_Y": down.taps, "STRIDE_Y": down.stride, "DILATION_Y": down.dilation,
            "ROWS": tiling.rows, "N": tiling.n, "WARPS_DOWN": tiling.warps_down, "WARPS_ACROSS": tiling.warps_across,
            "SLICE": tiling.slice, "MOST_SLICES": self._most_slices, "COLUMNS": across.taps if all_columns else 1,
            "PADDING": PADDINGS[min(term.view.padding for term in self.layer.terms)],  # Zero comes last.
            "SUM": "float4" if self.precise else "uint2",
            "OPERANDS": 1 + len(self._operands), "EPILOGUE": epilogue_source(self.layer, read, precise=self.precise),
        }  # fmt: skip

    @property
    def _most_slices(self) -> int:
        """Rounded up, so that layers of other widths share the kernel."""
        return -(-len(self._slices(self.tiling)) // 16) * 16

    @property
    def _outputs(self) -> int:
        """With those that only fill the last block."""
        return 8 * self.tiling.n * self.tiling.warps_across * self.grid(self.tiling)[2]

    @cached_property
    def table(self) -> NDArray[np.float16]:
        """The bias and each constant, the weights, and room for the last read ahead of them."""
        tiling, outputs, parts = self.tiling, self._outputs, []
        for term, chunks in self._slices(tiling):
            weight = term.weight[:, 8 * chunks.start : 8 * chunks.stop]
            spare = (0, outputs - len(weight)), (0, 16 * -(-tiling.slice // 2) - weight.shape[1]), (0, 0), (0, 0)
            parts.append(np.pad(halves(weight), spare))
        weight = np.concatenate(parts, axis=1)
        if self._is_diagonal:
            weight = np.concatenate([weight[i : i + 16, i : i + 16] for i in range(0, outputs, 16)])
        # Outputs are [share][lane / 8][n][2], and inputs [step][half][lane % 4][2].
        matrices = weight.reshape(-1, 4, tiling.n, 2, weight.shape[1] // 16, 2, 4, 2, *weight.shape[2:])
        vectors = [self.layer.bias, *(part.values for part in self.layer.constants)]
        return np.concatenate([
            *(halves(np.pad(values, (0, outputs - len(values)))) for values in vectors),
            matrices.transpose(0, 4, 9, 8, 2, 1, 3, 6, 5, 7).ravel(),
            np.zeros(matrices[0, :, :, :, 0].size, np.float16),
        ])  # fmt: skip

    def arguments(self, table: Buffer, address: Callable[[View], Buffer]) -> bytes:
        """gemm.cu's `Arguments`."""

        def plane(view: View, chunks: range | None = None) -> bytes:
            chunks, pitch = chunks or range(view.tensor.chunks), view.zoom * view.tensor.chunks
            return _PLANE.pack(
                address(view).address + 16 * chunks.start, pitch, pitch * view.tensor.size[0], len(chunks)
            )

        tiling, first, count = self.tiling, self.layer.terms[0], 1 + len(self.layer.constants)
        slices, (across, down) = self._slices(tiling), first.axes
        steps = 1 if self._is_diagonal else len(slices) * -(-tiling.slice // 2)
        source_size = (length // first.view.zoom for length in first.view.tensor.size)
        numbers = across.before, down.before, len(slices), steps * across.taps * down.taps * tiling.n * 32
        head = struct.pack("8iQ", *self.layer.size, *source_size, *numbers, table.address + 2 * self._outputs * count)
        planes = [plane(self.layer.target)]
        planes += [_PLANE.pack(table.address + 2 * self._outputs * index, 0, 0, 0) for index in range(count)]
        read = (part for part in self._operands if isinstance(part, View | Vector))
        planes += [plane(part if isinstance(part, View) else View(part.tensor)) for part in read]
        sources = b"" if self.computed else b"".join(plane(term.view, chunks) for term, chunks in slices)
        return head + b"".join(planes) + sources.ljust(_PLANE.size * self._most_slices, b"\0")
