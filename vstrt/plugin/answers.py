"""Python's answer to the shim for one output frame: its picture, and the properties that change."""

import weakref
from collections.abc import Callable
from contextvars import ContextVar
from fractions import Fraction
from functools import partial

import vapoursynth as vs

from vstrt.errors import VstrtError
from vstrt.frames.colour import Colour
from vstrt.frames.guess import MATRIX_CODES, ColourReader, output_colour
from vstrt.log import WarnOnce
from vstrt.options.settings import Work
from vstrt.plugin.clips import NearbyFrames, listed, planes_of
from vstrt.plugin.rate import Rate
from vstrt.plugin.terms import Answer, ShimFrames
from vstrt.render.renderer import Drawn, Order, Renderer
from vstrt.stages.job import Job
from vstrt.worker.host.session import Input, Session

GENERATED = "VstrtGenerated"
_WIDEST_REMEMBERED = 24
"""Source frames. The facts of a wider window are long, and seldom come again."""


class Watcher:
    """Makes a filter's session and sees each call from the shim. The benchmark sets one of its own."""

    def session(self, job: Job) -> Session:
        return Session(job)

    def around(self, render: Callable[..., Answer]) -> Callable[..., Answer]:
        return render


watcher: ContextVar[Watcher] = ContextVar("watcher", default=Watcher())  # noqa: B039


class _Answerer:
    """A filter's Python half. Its session is closed as soon as VapourSynth frees it, so it must be in no cycle."""

    def __init__(self, job: Job, output: vs.VideoFormat) -> None:
        self._job = job
        self._format = output.id
        self._session = watcher.get().session(job)
        self._colours = ColourReader(job.source, job.options.matrix)
        self._warn_once = WarnOnce()
        self._resizes = (job.source.width, job.source.height) != (job.output.width, job.output.height)
        weakref.finalize(self, self._session.close, keep=True)

    def _blank(self) -> Drawn[vs.VideoFrame]:
        frame = vs.core.create_video_frame(self._format, self._job.output.width, self._job.output.height)
        return Drawn(frame, planes_of(frame))

    def _stale(self, window: NearbyFrames, own: int) -> list[str]:
        """The properties that do not fit the output."""
        source, output = self._job.source, self._job.output
        if window.has(own, "_Alpha") and (self._resizes or (source.bits, source.dtype) != (output.bits, output.dtype)):
            self._warn_once("the _Alpha property is dropped; split it off with core.std.PropToClip to keep it")
            return ["_Alpha"]
        return []


class PictureAnswerer(_Answerer):
    """RIFE, Upscale and Enhance. Without `rate`, each output frame shows the source frame of its number."""

    def __init__(self, job: Job, output: vs.VideoFormat, work: Work, rate: Rate | None) -> None:
        super().__init__(job, output)
        self._rate, self._matrix_out = rate, work.matrix_out
        matrix = work.matrix_out or (job.options.matrix if job.source.family != "yuv" else None)
        recolour = partial(output_colour, job.source, job.output, matrix=matrix)
        self._renderer: Renderer[vs.VideoFrame] = Renderer(self._session, work.rife_options, recolour)
        self._stretch = Fraction(job.source.width * job.output.height, job.source.height * job.output.width)
        timeline = self._renderer.timeline
        around = rate.span + timeline.margin if rate else 0
        self.rules, self.before, self.after = timeline.rules, max(timeline.before, around), max(timeline.after, around)

    def __call__(self, number: int, first: int, frames: ShimFrames, facts: list[int]) -> Answer:
        window, rate = NearbyFrames(first, frames, facts, self._colours), self._rate
        own = rate.own(number) if rate else number
        position, leads = (rate.position(number), rate.own(number - 1) < own) if rate else (Fraction(number), True)
        order = self._renderer.order(position, window, leads)
        answer = self._picture_properties(window, own, order)
        if rate:
            answer |= rate.properties(number, window) | self._scene_changes(window, rate, number)
            answer[GENERATED] = order.right is not None
        if not order.is_source:
            answer["picture"] = self._renderer.draw(number, order, self._blank()).frame
            if window.prop(own, "_FieldBased"):
                self._warn_once("the clip is marked as interlaced; deinterlace it first, or its fields will be mixed")
        if rate and not rate.firsts and not window.was_measured and len(window) <= _WIDEST_REMEMBERED:
            answer |= self._again(order, own)
        return answer

    def _again(self, order: Order, own: int) -> Answer:
        """How the shim makes the pictures of like frames. One that may be reused always comes through here."""
        if order.is_source:
            return {"again": True}

        def relative(source: Input) -> Input:
            return source._replace(key=source.key - own)

        if order.right is None:
            return {}
        lent = self._session.lend(order.left.each(relative), order.right.each(relative), order.t, order.colour)
        return {"again": True, "ring": lent[0], "call": lent[1]} if lent else {}

    def _scene_changes(self, window: NearbyFrames, rate: Rate, number: int) -> Answer:
        """Whether a cut lies between this output frame and the one before, and the one after."""
        earlier, own, later = (rate.own(number + step) for step in (-1, 0, 1))
        timeline, answer = self._renderer.timeline, {}
        spans = range(max(earlier, own - rate.span), own), range(own, min(later, own + rate.span))
        for name, span in zip(("_SceneChangePrev", "_SceneChangeNext"), spans, strict=True):
            is_cut = any(timeline.cut_after(each, window) for each in span)
            if is_cut or timeline.margin or window.has(own, name):  # With detection off, a 0 would be a guess.
                answer[name] = is_cut
        return answer

    def _picture_properties(self, window: NearbyFrames, own: int, order: Order) -> Answer:
        source, output, answer, drop = self._job.source, self._job.output, {}, self._stale(window, own)
        tagged = window.prop(own, "_Matrix") not in (None, 0, 2, 3)
        # At a new size, a player would guess another matrix.
        if source.family != output.family or (
            output.family == "yuv"
            and (self._matrix_out or (self._resizes and (self._job.options.matrix or not tagged)))
        ):
            answer["_Matrix"] = 0 if output.family == "rgb" else MATRIX_CODES[order.colour.matrix]
            drop += ["_ColorSpace"] * window.has(own, "_ColorSpace")
        if source.family != output.family:
            answer["_Range"] = order.colour.full_range
        if (source.sub_w, source.sub_h) != (output.sub_w, output.sub_h):
            if output.sub_w or output.sub_h:
                answer["_ChromaLocation"] = order.colour.chroma_location
            else:
                drop.append("_ChromaLocation")
        above, below = window.prop(own, "_SARNum") or 0, window.prop(own, "_SARDen") or 0
        if self._stretch != 1 and min(above, below) > 0:
            answer["_SARNum"], answer["_SARDen"] = (Fraction(above, below) * self._stretch).as_integer_ratio()
        return answer | {"drop": drop} if drop else answer


class FieldAnswerer(_Answerer):
    """Deinterlace: output frames 2n and 2n + 1 are made of the fields of source frame n."""

    def __init__(self, job: Job, output: vs.VideoFormat, rate: Rate, tff: bool | None) -> None:
        super().__init__(job, output)
        self._rate, self._tff = rate, tff

    def __call__(self, number: int, first: int, frames: ShimFrames, facts: list[int]) -> Answer:
        window, own, (before, after) = NearbyFrames(first, frames, facts, self._colours), number // 2, self._job.reach
        tff = {1: False, 2: True}.get(window.prop(own, "_FieldBased") or 0) if self._tff is None else self._tff
        if tff is None:
            raise VstrtError(f"frame {own} is not marked as interlaced; say with tff whether the top field is first")

        def fields(numbers: range) -> tuple[Input, ...]:
            return tuple(
                Input(n // 2, planes_of(listed(frames)[n // 2 - first]), Colour(field=(n + (not tff)) % 2))
                for n in numbers
                if n // 2 in window
            )

        earlier, later = fields(range(number - before, number)), fields(range(number + 1, number + 1 + after))
        source, made = fields(range(number, number + 1))[0]._replace(earlier=earlier, later=later), self._blank()
        self._session.render(number, source, None, 0.0, made.planes)
        answer = self._rate.properties(number, window) | {"picture": made.frame, "_FieldBased": 0, "drop": ["_Combed"]}
        lent = self._session.lend(source.each(lambda it: it._replace(key=it.key - own)), None, 0.0, source.colour)
        return answer | ({"again": True, "ring": lent[0], "call": lent[1]} if lent else {})


class RawAnswerer(_Answerer):
    """Model: the planes of every clip, as they are.

    With a `prefix`, each plane of the result is a gray frame in a property, and the picture is the first of them.
    """

    def __init__(self, job: Job, output: vs.VideoFormat, prefix: str) -> None:
        super().__init__(job, output)
        self._prefix = prefix

    def __call__(self, number: int, first: int, frames: ShimFrames, facts: list[int]) -> Answer:
        sources = listed(frames)
        made = [self._blank() for _ in range(self._job.output.raw_planes if self._prefix else 1)]
        given, planes = [it for frame in sources for it in planes_of(frame)], [it for _, own in made for it in own]
        self._session.render(number, Input(number, given, Colour()), None, 0.0, planes)
        stale = self._stale(NearbyFrames(first, sources[0], facts, self._colours), number)
        if len(made[0].frame) != len(sources[0]):
            stale += ["_Matrix", "_ChromaLocation"]
        answer: Answer = {"picture": made[0].frame} | ({"drop": stale} if stale else {})
        for index, (frame, _) in enumerate(made if self._prefix else []):
            # PropToClip gives a frame with its own properties.
            frame.props.update({key: value for key, value in sources[0].props.items() if key not in stale})
            answer[f"{self._prefix}{index}"] = frame
        return answer
