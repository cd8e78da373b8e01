"""The steps of a job in one stream: upload, to RGB, each stage, resize, to planes, download."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from vstrt.backends.cuda.context import Context, GpuImage, Stream
from vstrt.backends.cuda.device.driver import Buffer
from vstrt.backends.cuda.form import ImageForm, Interpolator, RifeForm
from vstrt.backends.cuda.frames.convert import (
    FiniteCheck,
    Flattener,
    LumaExchange,
    Packer,
    Picture,
    Resizer,
    Unpacker,
    channels_of,
)
from vstrt.backends.cuda.stages.color_fix import can_fix, colour_fixer
from vstrt.backends.cuda.stages.ensemble import both_ways
from vstrt.backends.cuda.stages.protect import Protector
from vstrt.frames.colour import Colour, loses_depth
from vstrt.stages.halving import by_halving
from vstrt.stages.job import Job, Stage


@dataclass(frozen=True)
class _Step:
    input: GpuImage
    run: Callable[[Colour], None]
    fix_colour: Callable[[], None] | None = None


class Pipeline:
    """Call `add` for each of the job's stages in turn. A call may be tried again after `TooLarge`.

    `images[i]` holds the picture after i stages; the interpolator writes over its input.
    """

    rife: Interpolator
    protector: Protector | None = None

    def __init__(self, context: Context, job: Job) -> None:
        self._job = job
        self.stream = Stream(context, context.gpu.stream())
        self.images = [context.image(channels_of(job.source), job.source.width, job.source.height)]
        self._steps: list[_Step] = []
        self._planes = context.gpu.allocate(max(job.source.nbytes, job.output.nbytes))
        self._unpack = Unpacker(self.stream, job.source, self._planes, self.images[0])
        self._check = FiniteCheck(self.stream) if len(job.stages) > 1 else None
        if not job.stages:
            self._add_output(Picture(self.images[0]))

    def add(self, form: RifeForm | ImageForm) -> None:
        job, stream, image = self._job, self.stream, self.images[-1]
        stage = job.stages[len(self._steps)]
        is_last, rife = stage is job.stages[-1], None
        if stage.role == "rife":
            assert isinstance(form, RifeForm)
            rife, picture, step = form.interpolator(stream, image), Picture(image), _Step(image, lambda _: None)
            if stage.model.description.halves_only:
                rife = _halving(stage, rife, [stream.context.gpu.allocate(form.source_bytes) for _ in range(2)])
            if stage.ensemble:
                rife = both_ways(stream, image, rife)
            if stage.protect:
                self.protector = Protector(stream, image)
        else:
            assert isinstance(form, ImageForm)
            picture, step = self._image_step(stage, form, image)
        if stage.color_fix and not can_fix(picture, stage.model.description.scale):
            picture, step = _flattened(stream, picture, step)
        if not is_last or picture.size != (job.output.width, job.output.height) or job.output.family == "raw":
            picture, step = _flattened(stream, picture, step)
        if stage.color_fix:
            own = 3 * stage.window.index(0)
            step = replace(step, fix_colour=colour_fixer(stream, step.input.part(own, own + 3), picture))
        if is_last:
            self._add_output(picture)
        if rife:
            self.rife = rife
        self.images.append(picture.image)
        self._steps.append(step)

    def _image_step(self, stage: Stage, form: ImageForm, image: GpuImage) -> tuple[Picture, _Step]:
        stream = self.stream
        if stage.window != (0,):
            image = stream.context.image(image.channels * len(stage.window), image.width, image.height)
        if stage.model.description.in_channels > 1 or image.channels == 1:
            upscaler = form.upscaler(stream, image)
            return upscaler.output, _Step(image, lambda _: upscaler.run())

        # Luma comes from the model, and colour from a plain resize.
        luma, exchange = stream.context.image(1, image.width, image.height), LumaExchange(stream)
        upscaler = form.upscaler(stream, luma)
        flattener, resizer = Flattener(stream, upscaler.output), Resizer(stream, image, *upscaler.output.size)

        def run(colour: Colour) -> None:
            exchange(image, luma, colour, replace=False)
            upscaler.run()
            flattener.run()
            resizer.run()
            exchange(resizer.output, flattener.output, colour, replace=True)

        return Picture(resizer.output), _Step(image, run)

    def _add_output(self, picture: Picture) -> None:
        output, resizer = self._job.output, None
        if picture.size != (output.width, output.height):
            resizer = Resizer(self.stream, picture.image, output.width, output.height)
            picture = Picture(resizer.output)
        dither = loses_depth(self._job.source, output)
        self._pack, self._resizer = Packer(self.stream, output, picture, self._planes, dither), resizer

    def take(self, host_address: int, colour: Colour) -> None:
        """Make the first image of a source frame."""
        self.stream.raw.upload(self._planes, host_address, self._job.source.nbytes)
        self.stream.lap("upload")
        self._unpack(colour)
        self.stream.lap("to RGB")

    def store(self, index: int, into: Buffer, colour: Colour) -> None:
        """Copy the picture that a stage reads, to be kept."""
        if self.protector and index == self._job.per_source:
            self.protector.keep(into, colour)
        else:
            self.stream.raw.copy(into, self.images[index].buffer)

    def load(self, index: int, kept: Buffer) -> None:
        image = self.images[index].buffer
        self.stream.raw.copy(image, Buffer(kept.address, image.size))

    def place(self, index: int, position: int, picture: Buffer) -> None:
        """Copy a picture to its position in the window that a stage reads."""
        self.stream.raw.copy(self._steps[index].input.buffer.after(position * picture.size), picture)

    def run(self, index: int, colour: Colour) -> None:
        """A stage other than the interpolator."""
        step = self._steps[index]
        step.run(colour)
        self.stream.lap(self._job.stages[index].name)
        if step.fix_colour:
            step.fix_colour()
            self.stream.lap("color_fix")

    def check(self, index: int, overflowed: Buffer) -> None:
        """Set `overflowed` if a stage's result holds NaN or infinity. `give` does that for the last."""
        if self._check and index + 1 < len(self._steps):
            self._check(self.images[index + 1], overflowed)

    def give(self, host_address: int, colour: Colour, overflowed: Buffer) -> None:
        if self._resizer:
            self._resizer.run()
            self.stream.lap("resize")
        self._pack(colour, overflowed)
        self.stream.lap("to planes")
        self.stream.raw.download(host_address, self._planes, self._job.output.nbytes)
        self.stream.lap("download")


def _halving(stage: Stage, rife: Interpolator, own_sources: list[Buffer]) -> Interpolator:
    def keep(side: int) -> Buffer:
        rife.encode(own_sources[side])
        return own_sources[side]

    def interpolate(left: Buffer, right: Buffer, t: float) -> None:
        by_halving(stage.model, left, right, t, lambda a, b: rife.interpolate(a, b, 0.5), keep)

    return replace(rife, interpolate=interpolate)


def _flattened(stream: Stream, picture: Picture, step: _Step) -> tuple[Picture, _Step]:
    flattener = Flattener(stream, picture)

    def run(colour: Colour) -> None:
        step.run(colour)
        flattener.run()

    return Picture(flattener.output), _Step(step.input, run)
