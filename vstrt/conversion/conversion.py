"""One conversion, planned in full before any frame is made, and the pipeline that makes its frames."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from fractions import Fraction

from av import VideoFrame

from vstrt.conversion import images
from vstrt.conversion.rates import least_step, time_base_of, usable_rate
from vstrt.conversion.resume.folder import first_release_settings
from vstrt.errors import UsageError
from vstrt.frames.guess import guess_matrix
from vstrt.media.decode.clip import Clip, Span
from vstrt.media.decode.source import Source
from vstrt.media.encode.encoding import ONE_MATRIX, Encoding, choose_mode, choose_tags
from vstrt.media.encode.target import Target
from vstrt.media.filters import graph as filters
from vstrt.media.pixels import FrameCanvas, Layout, family_of, has_alpha
from vstrt.media.threads import Producer, interruptibly
from vstrt.options.settings import DEFAULT_MODEL, Settings, Work
from vstrt.render.prepare import job_for
from vstrt.render.stream import Stream, timing_for
from vstrt.timeline.steps import Moment, SourceFrame
from vstrt.worker.host.session import Session

log = logging.getLogger("vstrt")

type Frames = Iterable[tuple[Moment, VideoFrame]]

_BYTES_QUEUED = 2**27
_MOST_QUEUED = 8
_FRAMES_OF_JITTER = 2
_SQUARE_ENOUGH = Fraction(1, 200)


class Conversion:
    """It holds no process and writes nothing. A cluster's workers each make an equal one."""

    def __init__(
        self, source: Source, target: Target, settings: Settings, has_rate: Callable[[Fraction], bool] | None = None
    ) -> None:
        """`has_rate` stands in for the clip's, which may read the whole file."""
        self.target = target
        begun = first_release_settings(target) if settings.in_segments else None
        if begun is not None:  # Its segments can be joined only to frames that are read, timed and packed alike.
            settings = replace(settings, pix_fmt=settings.pix_fmt or begun.get("--pix-fmt"))
        self.settings = settings
        self.clip = clip = interruptibly(lambda: Clip(source, settings, as_first_released=begun is not None))
        self._is_one_picture = images.is_one_picture(clip, target, settings.work)
        self.work = self._work().lean(has_rate or clip.has_rate)
        self.job = job_for(clip.intake.layout.form, self.work, sample_aspect=clip.sample_aspect)
        timing = timing_for(self.work, clip.origin, clip.period)
        rate = usable_rate(target, settings.codec, (timing.fps or timing.factor / clip.period) / self.work.slow)
        self.timing = replace(timing, fps=rate * self.work.slow) if target.needs_constant_rate else timing
        self._may_thin_out = target.needs_constant_rate and not timing.fps and timing.factor >= 1
        self.encoding, self._canvas = self._plan_output(rate)
        if clip.images and self.work.loop:
            clip.read_first_again()
        self.job = replace(self.job, output=self._canvas.layout.form)
        self.busy: Counter[str] = Counter()
        """Milliseconds that each stage has worked."""

    def _work(self) -> Work:
        work = self.settings.work
        if not self._is_one_picture or work.asks_for_rate:
            return work.with_defaults()
        return (work if work.restore or work.upscale else replace(work, upscale=(DEFAULT_MODEL,))).with_defaults()

    def _sample_aspect(self) -> Fraction:
        clip, form = self.clip, self.job.output
        aspect = clip.sample_aspect * Fraction(self.job.source.width * form.height, self.job.source.height * form.width)
        if self.work.square_pixels or isinstance(self.work.size, str):
            aspect = Fraction(1)
        elif aspect != clip.sample_aspect:
            aspect = Fraction(1) if abs(aspect - 1) < _SQUARE_ENOUGH else aspect.limit_denominator(4096)
        return aspect

    def _plan_output(self, rate: Fraction) -> tuple[Encoding, FrameCanvas]:
        clip, target, settings, form = self.clip, self.target, self.settings, self.job.output
        intake, aspect, still = clip.intake, self._sample_aspect(), self._is_one_picture or target.is_sequence
        images.check_limits(target, form.width, form.height, None if still else rate)
        layout = Layout(intake.layout.name, form)
        transparent = intake.layout.is_transparent(intake.planes(clip.first))
        if images.is_written_by_libraries(clip, target, settings, still=still, transparent=transparent):
            encoding = images.encoding_for(clip, target, settings, layout, aspect, rate, still=still)
            return encoding, self._canvas_for(encoding, layout)
        time_base = time_base_of(target, rate)
        step = least_step(target, rate, time_base)
        codec, pix_fmt, options = choose_mode(target, settings, clip, layout, rate, transparent=transparent)
        images.fit_for_ffmpeg(clip, target, codec, alpha=has_alpha(pix_fmt))
        tags = choose_tags(codec, pix_fmt, intake.layout, layout, intake.tags)
        if matrix := self.work.matrix_out:
            if family_of(pix_fmt) != "yuv" or (codec in ONE_MATRIX and matrix != tags.colour.matrix):
                raise UsageError(f"{codec} in {pix_fmt} has no choice of matrix; leave --matrix-out out")
            tags = tags.with_colour(replace(tags.colour, matrix=matrix), "yuv")
        if target.is_y4m and (clip.hdr or tags.colour.matrix != guess_matrix(form.width, form.height)):
            log.warning(
                "y4m carries no colour tags or HDR data; tell the encoder: matrix %d, primaries %d, transfer %d%s",
                tags.matrix, tags.primaries, tags.transfer, "".join(f", {it}" for it in clip.hdr.parameters("libx265")),
            )  # fmt: skip
        encoding = Encoding(
            codec=codec, options=options, pix_fmt=pix_fmt,
            width=form.width, height=form.height, sample_aspect=aspect, tags=tags, hdr=clip.hdr, rate=rate,
            time_base=time_base, least_step=step, zero=clip.zero, slow=self.work.slow,
        )  # fmt: skip
        profiled = filters.profile_alone(clip.first) if target.is_images else None
        return encoding, self._canvas_for(encoding, layout, profiled)

    def _canvas_for(self, encoding: Encoding, layout: Layout, profiled: VideoFrame | None = None) -> FrameCanvas:
        if not has_alpha(encoding.pix_fmt):
            layout, self.clip.intake.keeps_alpha = layout.without_alpha(), False
            self.clip.intake.planes(self.clip.first)  # So that its warning comes before the work.
        return FrameCanvas(layout.drawn_for(encoding.pix_fmt), encoding.tags, encoding.pix_fmt, profiled)

    @property
    def pace(self) -> str:
        """The stage that has worked longest."""
        return max(self.busy, key=self.busy.__getitem__, default="starting")

    def share_done(self, time: Fraction) -> float | None:
        """How much of the clip lies before a time, going by the header."""
        origin, end = self.clip.origin, self.clip.likely_end
        return None if end is None or end <= origin else min(1.0, max(0.0, float((time - origin) / (end - origin))))

    def _minding(self, pictures: Generator[SourceFrame]) -> Generator[SourceFrame]:
        """Warn once the source has gained a few frames on a constant rate that nobody asked for."""
        gained = Fraction(0)
        with closing(pictures):
            for picture in pictures:
                gained = max(Fraction(0), gained + 1 - picture.duration * self.work.slow * self.encoding.rate)
                if gained > _FRAMES_OF_JITTER and self._may_thin_out:
                    self._may_thin_out = False
                    log.warning(
                        "at %.2f s the source is faster than the %g frames a second of %s, so frames are left out; "
                        "give a higher --fps, or write a .mp4 file",
                        picture.time - self.clip.zero, self.encoding.rate, self.target.name,
                    )  # fmt: skip
                yield picture

    @contextmanager
    def running[T](self, span: Span, encode: Callable[[Frames], Generator[T]]) -> Iterator[Iterator[T]]:
        """Decode, infer and `encode` the span, each in a thread. The caller writes what comes out."""
        depth = max(2, min(_MOST_QUEUED, _BYTES_QUEUED // max(self.job.source.nbytes, self.job.output.nbytes)))
        with Session(self.job) as session:
            if self.job.stages:
                session.infos()  # An engine's build is no part of any stage's pace.
            colour, is_old = self.clip.intake.tags.colour, self.clip.as_first_released
            stream = Stream(session, self.work, self.timing, colour, self._canvas, as_first_released=is_old)
            began = time.perf_counter()
            pictures = self.clip.pictures(span, stream.before)
            decoding = Producer("decoding", self._minding(pictures) if self._may_thin_out else pictures, depth)
            wrap = self.clip.intake.planes(self.clip.first) if self.work.loop else None
            inference = Producer("inference", stream.frames(decoding, span.start, span.end, wrap), depth, decoding)
            encoding = Producer("encoding", encode(inference), depth, inference)
            try:
                yield iter(encoding)
                session.close(keep=True)
            finally:
                seconds = {"writing": time.perf_counter() - began - encoding.awaited.seconds}
                seconds |= {stage.name: stage.busy for stage in (decoding, inference, encoding)}
                self.busy.update({name: round(1000 * spent) for name, spent in seconds.items()})
                for stage in decoding, inference, encoding:
                    stage.stop()
                session.close()
                encoding.join()
                inference.join()
                decoding.join(0.2 if self.clip.source.is_pipe else 2)
