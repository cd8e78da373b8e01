"""The demo: a short clip through `convert` with the built-in models, and pictures that show the difference."""

import itertools
import math
import tempfile
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from vstrt.cache import atomic_path
from vstrt.conversion.run import convert_file
from vstrt.errors import VstrtError
from vstrt.log import log
from vstrt.media.decode.clip import Clip, Span
from vstrt.media.decode.source import Source
from vstrt.media.encode.sinks import writing
from vstrt.options import RifeOptions, RunOptions
from vstrt.options.settings import Progress, Settings, Work
from vstrt.tools.compare.samples import picture_of
from vstrt.tools.scene import scene

_FOLDER = "vstrt-demo"
_SCENE_SIZE, _SCENE_FRAMES, _SCENE_RATE = (320, 180), 30, 15
_PIXELS = 1_700_000  # In all the source frames; about as many as the scene has.
_MOST_FRAMES = 120
_LARGEST_KEPT, _REDUCED_AREA = 640 * 360, 480 * 270
_BAR = 32
_GAP = 4


@dataclass(frozen=True)
class _Movie:
    frames: list[Image.Image]
    rate: Fraction
    sample_aspect: Fraction = Fraction(1)

    def __str__(self) -> str:
        width, height = self.frames[0].size
        return f"{len(self.frames)} frames of {width}x{height} at {float(self.rate):.5g} fps"


def demo(path: Path | None, start: Fraction | None, options: RunOptions, progress: Progress) -> dict[Path, str]:
    """Fill a new folder in the current one, and return what each file is."""
    source = _generated() if path is None else _excerpt(path, start)
    folder = _new_folder()
    names = "source.mp4", "result.mp4", "side-by-side.mp4", "comparison.png"
    source_path, result_path, both_path, picture_path = (folder / name for name in names)
    try:
        _write(source_path, source.frames, source.rate, source.sample_aspect)
        work = Work(rife="builtin", upscale=("builtin",), rife_options=RifeOptions(factor_num=2), options=options)
        convert_file(source_path, result_path, Settings(work=work, preset="fast", keep_fields=True), progress)
        result = _Movie(list(_read(Clip(Source(result_path), Settings(keep_fields=True)))), 2 * source.rate)
        enlarged = [frame.resize(result.frames[0].size, Image.Resampling.BICUBIC) for frame in source.frames]
        pairs = (_row({"source": enlarged[n // 2], "vstrt": frame}) for n, frame in enumerate(result.frames))
        _write(both_path, pairs, result.rate, source.sample_aspect)
        n = _lively(source.frames)
        blend = Image.blend(enlarged[n], enlarged[n + 1], 0.5)
        row = _row({"source": enlarged[n], "half a frame on: plain blend": blend, "vstrt": result.frames[2 * n + 1]})
        with writing(str(picture_path)), atomic_path(picture_path) as scratch:
            row.save(scratch, "PNG")
    except BaseException:
        with suppress(OSError):
            for name in names:
                (folder / name).unlink(missing_ok=True)
            folder.rmdir()
        raise
    return {
        source_path: str(source),
        result_path: str(result),
        both_path: "the two next to each other",
        picture_path: "a source frame, a plain blend, and the generated frame",
    }


def _read(clip: Clip) -> Generator[Image.Image]:
    return (picture_of(picture.planes, clip.intake) for picture in clip.pictures(Span(clip.info.origin), 0))


def _generated() -> _Movie:
    images = (scene(*_SCENE_SIZE, n / _SCENE_FRAMES).transpose(1, 2, 0) for n in range(_SCENE_FRAMES))
    return _Movie([Image.fromarray((image * 255).round().astype(np.uint8)) for image in images], Fraction(_SCENE_RATE))


def _excerpt(path: Path, start: Fraction | None) -> _Movie:
    """As much of the clip as a CPU can do in seconds."""
    clip = Clip(Source(path), Settings(start=start, keep_fields=True))
    form = clip.intake.layout.form
    area = form.width * form.height
    shrink = 1 if area <= _LARGEST_KEPT else math.sqrt(area / _REDUCED_AREA)
    width, height = (2 * max(1, round(side / shrink / 2)) for side in (form.width, form.height))
    count = min(_PIXELS // (width * height), _MOST_FRAMES)
    with closing(_read(clip)) as images:
        frames = [image.resize((width, height)) for image in itertools.islice(images, count)]
    if len(frames) < 2:
        raise VstrtError(f"{path} gives one frame, and the demo needs motion; name a video, or no file at all")
    movie = _Movie(frames, 1 / clip.info.period, clip.info.sample_aspect)
    log.info("to be quick the demo takes %s, with no sound; vstrt convert does whole files at full size", movie)
    return movie


def _new_folder() -> Path:
    """Nothing of an earlier run is overwritten."""
    folder, number = Path(_FOLDER), 1
    while True:
        try:
            folder.mkdir()
            return folder
        except FileExistsError:
            number += 1
            folder = Path(f"{_FOLDER}-{number}")
        except OSError as error:
            raise VstrtError(f"cannot make {folder.absolute()} ({error.strerror}); run in another folder") from error


def _write(path: Path, frames: Iterable[Image.Image], rate: Fraction, sample_aspect: Fraction) -> None:
    tags = f"setsar={sample_aspect}:65535,setparams=color_primaries=bt709:color_trc=bt709"
    encoding = {"codec": "x264", "crf": 14, "preset": "veryfast", "pix_fmt": "yuv420p", "matrix_out": "709"}
    settings = Settings.build({"source_fps": rate, "factor": 1, "keep_fields": True, "vf": tags} | encoding)
    with writing(str(path)), tempfile.TemporaryDirectory() as folder:
        for number, image in enumerate(frames):
            image.save(Path(folder, f"{number}.bmp"))
        convert_file(Path(folder, "%d.bmp"), path, settings, tell=lambda _: None)


def _lively(frames: list[Image.Image]) -> int:
    """The first frame of a pair that changes more than most, but not most of all, as a cut does."""
    changes = [np.abs(np.asarray(a, np.int16) - np.asarray(b)).mean() for a, b in itertools.pairwise(frames)]
    return int(np.argsort(changes)[(len(changes) - 1) * 3 // 4])


def _row(panels: Mapping[str, Image.Image]) -> Image.Image:
    """Pictures of one size in a row, each under its caption."""
    width, height = next(iter(panels.values())).size
    row = Image.new("RGB", (len(panels) * (width + _GAP) - _GAP, height + _BAR), (24, 24, 24))
    pen, font = ImageDraw.Draw(row), ImageFont.load_default(min(20, max(6, width // 15)))
    for index, (caption, panel) in enumerate(panels.items()):
        left = index * (width + _GAP)
        row.paste(panel, (left, _BAR))
        pen.text((left + width / 2, _BAR / 2), caption, "white", font, anchor="mm")
    return row
