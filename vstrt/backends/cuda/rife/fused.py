"""The fused form of RIFE: its stacks of convolutions as lowered programs, and kernels for all that lies between."""

import struct
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import product

from vstrt.backends.cuda.context import Context, GpuImage, Stream, blocks
from vstrt.backends.cuda.convnet.launches import Launches
from vstrt.backends.cuda.device.driver import Buffer, pointers
from vstrt.backends.cuda.device.nvrtc import Size
from vstrt.backends.cuda.form import Interpolator, RifeForm
from vstrt.backends.cuda.rife.stack import ZERO, padded, stack_launches, stack_program
from vstrt.models.architectures.rife import RifeNetwork, RifeSpec
from vstrt.models.architectures.rife_export import padded_size

_CHOICE = struct.Struct("qqf4x")
_MOST_BLOCKS = 8
_MOST_PIXELS = 2**25
"""4320p. Up to there the kernels' 32-bit indices hold."""


def rife_obstacle(network: RifeNetwork, size: tuple[int, int]) -> str | None:
    """Why there is no fused form for this padded size, or None."""
    spec = network.spec
    fits = spec.features in (0, 4, 8, 16) and spec.carried in (0, 8) and len(spec.scales) <= _MOST_BLOCKS
    if not fits or spec.body == "prelu":
        return "there are no kernels for this version of RIFE"
    if size[0] * size[1] * max(1, network.flow_scale) ** 2 > _MOST_PIXELS:
        return "the frame is too large for RIFE's kernels"
    return None


def _block_inputs(spec: RifeSpec, first: bool) -> list[int]:
    """The checkpoint's input channel for each of input_rife.cuh."""
    timestep = 6 + 2 * spec.features
    a, b = (
        padded([*range(3 * side, 3 * side + 3), *range(6 + side * spec.features, 6 + (side + 1) * spec.features)], 8)
        for side in (0, 1)
    )
    if first:
        return [*a, *b, ZERO, ZERO, ZERO, ZERO, timestep]
    flow = timestep + 2 + spec.carried
    return [*a, *b, *padded([*range(flow, flow + 4), timestep, timestep + 1], 8), *range(timestep + 2, flow)]


def _block_outputs(spec: RifeSpec, last: bool) -> list[int]:
    """The channel of the plain head for each entry of a cell in rife.cuh."""

    def place(channel: int, y: int, x: int) -> int:
        if spec.shuffled:
            channel, y, x = 4 * channel + 2 * (y % 2) + x % 2, y // 2, x // 2
        return 4 * channel + 2 * y + x

    points = list(product(range(4 if spec.shuffled else 2), repeat=2))
    groups: list[Sequence[int]] = [range(4), range(5, 5 if last else 5 + spec.carried), [4]]
    return [place(channel, *point) for group in groups for point in points for channel in group]


class FusedRife(RifeForm):
    def __init__(
        self,
        context: Context,
        name: str,
        network: RifeNetwork,
        frame: tuple[int, int],
        size: tuple[int, int],
        *,
        precise: bool,
    ) -> None:
        spec, count, how = network.spec, len(network.blocks), network.conventions
        tile, size = size, padded_size(size, network.description.inner_multiple)
        scales = [scale / network.flow_scale for scale in spec.scales]
        texel = -(-(3 + spec.features) // 8)
        self.source_bytes = 16 * texel * size[0] * size[1]
        self._frame, self._size = frame, size
        self._padding = None if how.padding == "constant" or tile == size else (*tile, how.padding == "reflect")
        picture: dict[str, int | str] = {"WIDTH": Size(frame[0]), "HEIGHT": Size(frame[1])}
        encoded: dict[str, int | str] = {"WIDTH": Size(size[0]), "HEIGHT": Size(size[1])} if self._padding else picture
        shared: dict[str, int | str] = {
            "PADDED_W": Size(size[0]),
            "PADDED_H": Size(size[1]),
            "TEXEL": texel,
            "FEATURES": spec.features,
            "CARRIED": spec.carried,
            "MASK_ACCUMULATES": spec.mask_accumulates,
            "SIDE": 4 if spec.shuffled else 2,
            "BLOCKS": count,
            "CUTS_TIMESTEP": how.zero_pads_timestep,
            "TIMESTEP_W": Size(tile[0]),
            "TIMESTEP_H": Size(tile[1]),
        }
        shared |= {f"SCALE_{index}": f"{scale}f" for index, scale in enumerate((scales * _MOST_BLOCKS)[:_MOST_BLOCKS])}

        stacks = []
        for index, (block, scale) in enumerate(zip(network.blocks, scales, strict=True)):
            inputs, outputs = _block_inputs(spec, index == 0), _block_outputs(spec, index == count - 1)
            small = round(size[0] / scale), round(size[1] / scale)
            program = stack_program([*block.stem, *block.body, block.head], inputs, outputs, small)
            stacks.append((program, {**shared, "DONE": index, "INPUT": '"input_rife.cuh"'}))
        if network.encoder:
            features = [4 * channel + point for point in range(4) for channel in range(spec.features)]
            program = stack_program(network.encoder, range(3), features, size)
            stacks.append((program, {**encoded, "CLAMP": how.clamps_features, "INPUT": '"input_image.cuh"'}))
        launches = [stack_launches(*stack, context.gpu.shared_bytes, precise=precise) for stack in stacks]
        Launches.compile_ahead(context, [launch for each in launches for launch in each], name)
        self._stacks = [
            (Launches(context, each, {program.result.tensor}), program.result.tensor)
            for each, (program, _) in zip(launches, stacks, strict=True)
        ]
        """The blocks, and then the encoder if there is one."""
        self._count = count
        shared |= {"DONE": count, "CLAMP_PICTURES": how.clamps_pictures, "CLAMP_RESULT": how.clamps_result}
        self._texels = context.kernel("rife.cu", "texels", shared | encoded)
        self._choose, self._blend = (
            context.kernel("rife.cu", kernel, shared | picture) for kernel in ("choose", "blend")
        )
        self._pad = context.kernel("rife.cu", "pad", shared | picture) if self._padding else None

    def interpolator(self, stream: Stream, image: GpuImage) -> Interpolator:
        gpu, count = stream.context.gpu, self._count
        picture = stream.context.image(3, *self._size) if self._padding else image
        choice = gpu.allocate(_CHOICE.size)
        memories = [gpu.allocate(launches.size) for launches, _ in self._stacks]
        outputs = [
            memory.after(own.offsets[result]) for memory, (own, result) in zip(memories, self._stacks, strict=True)
        ]
        estimate = pointers(choice, *outputs[:count]).ljust(8 + 8 * _MOST_BLOCKS, b"\0")
        stacks = [
            launches.bind(stream, memories[index], estimate if index < count else pointers(picture.buffer))
            for index, (launches, _) in enumerate(self._stacks)
        ]
        padded_grid, frame_grid = blocks(*self._size), blocks(*self._frame)

        def encode_now(source: Buffer) -> None:
            if self._padding:
                stream.launch(self._pad, padded_grid, image.buffer, *self._padding, picture.buffer)
            for encoder in stacks[count:]:
                encoder()
            stream.launch(self._texels, padded_grid, picture.buffer, outputs[-1], source)
            stream.lap("rife encoder")

        def interpolate_now() -> None:
            for index, stack in enumerate(stacks[:count]):
                stack()
                stream.lap(f"rife block {index}")
            stream.launch(self._blend, frame_grid, estimate, image.buffer)
            stream.lap("rife blend")

        @cache
        def recorded_encode(source: Buffer) -> Callable[[], None]:
            return stream.capture(partial(encode_now, source))

        recorded = stream.capture(interpolate_now)

        def encode(source: Buffer) -> None:
            (partial(encode_now, source) if stream.laps else recorded_encode(source))()

        def interpolate(left: Buffer, right: Buffer, t: float) -> None:
            chosen = _CHOICE.pack(left.address - choice.address, right.address - choice.address, t)
            stream.launch(self._choose, (1, 1, 1), chosen, choice)
            (interpolate_now if stream.laps else recorded)()  # A graph cannot hold the events that time each step.

        return Interpolator(encode, interpolate)
