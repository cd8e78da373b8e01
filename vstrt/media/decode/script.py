"""A VapourSynth script as a source. It runs in a process of its own, which pipes raw frames with their tags."""

import itertools
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import traceback
import weakref
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np

from vstrt.errors import VstrtError
from vstrt.interpreter import python_environment, python_program
from vstrt.media.clock import DEFAULT_RATE
from vstrt.media.pixels import UNTAGGED, Layout

ENDING = ".vpy"
CONTAINER = "matroska"
"""Unlike y4m and NUT, it carries the colour tags."""
ASPECT_TAG = "SAMPLE_ASPECT"
"""PyAV cannot set the field that Matroska has for it."""

_DEPTHS = (8, 9, 10, 12, 16)
_SUBSAMPLING = {(1, 1): "420", (1, 0): "422"}
_FIELD_ORDERS = {1: 3, 2: 2}  # From `_FieldBased` to FFmpeg's code.
_TICK = Fraction(1, 1000)


class RunningScript:
    """A script's process, whose frames come from the file descriptor `output`. It ends when this object is freed."""

    def __init__(self, path: Path) -> None:
        self._path, self._folder = path, tempfile.TemporaryDirectory()
        self._reason = Path(self._folder.name, "reason")
        command = [python_program(), "-P", "-m", __name__, str(path.absolute()), str(self._reason)]
        self._child = subprocess.Popen(
            command, env=python_environment(), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        )
        weakref.finalize(self, _end, self._child, self._folder)
        assert self._child.stdout
        self.output = self._child.stdout.fileno()

    def check_end(self) -> None:
        """For when the pipe has run dry: raise unless that was after the last frame."""
        if status := self._child.wait():
            reason = self._reason.read_text("utf-8") if self._reason.exists() else f"its process ended with {status}"
            raise VstrtError(f"{self._path} failed: {reason}")


def _end(child: subprocess.Popen[bytes], folder: tempfile.TemporaryDirectory[str]) -> None:
    with folder, child:
        child.kill()


def _output(script: Path) -> tuple[Any, Any]:
    """The clip and the alpha of output 0. As under vspipe, the script runs in its own folder."""
    import vapoursynth as vs

    os.chdir(script.parent)
    sys.argv = [str(script)]
    runpy.run_path(str(script), run_name="__vapoursynth__")
    output = vs.get_outputs().get(0)
    if not isinstance(output, vs.VideoOutputTuple):
        raise VstrtError("it has no video as output 0; end it with clip.set_output()")
    if not output.clip.format or not output.clip.width:
        raise VstrtError("its clip's format or size varies; make both constant with core.resize.Bicubic")
    return output.clip, output.alpha


def _in_layout(clip: Any, alpha: Any) -> tuple[list[Any], Layout]:
    """The clips of the planes, in the smallest format that FFmpeg and vstrt have and that holds theirs."""
    import vapoursynth as vs

    own, a = clip.format, "a" * bool(alpha)
    bits = next((each for each in _DEPTHS if each >= own.bits_per_sample and (each == 8 or not alpha)), 16)
    chroma = _SUBSAMPLING.get((own.subsampling_w, own.subsampling_h))
    family = {vs.YUV: f"yuv{a}{chroma or 444}p", vs.RGB: f"gbr{a}p", vs.GRAY: "yuva444p" if alpha else "gray"}
    layout = Layout.nearest(family[own.color_family] + (f"{bits}le" if bits > 8 else ""), clip.width, clip.height)
    form = layout.form
    wanted = vs.core.query_video_format(getattr(vs, form.family.upper()), vs.INTEGER, bits, form.sub_w, form.sub_h)
    clips = [clip if own.id == wanted.id else clip.resize.Bicubic(format=wanted.id)]
    if alpha:
        gray = wanted.replace(color_family=vs.GRAY, subsampling_w=0, subsampling_h=0)
        clips.append(alpha.resize.Point(format=gray.id, range_in_s="full", range_s="full"))
    return clips, layout


def _ratio(props: Any, name: str) -> Fraction | None:
    above, below = props.get(f"{name}Num", 0), props.get(f"{name}Den", 0)
    return Fraction(above, below) if min(above, below) > 0 else None


def _write(clips: list[Any], layout: Layout, pipe: BinaryIO) -> None:
    clip, time = clips[0], Fraction(0)
    frames = zip(*(each.frames() for each in clips), strict=False)
    props = (first := next(frames))[0].props
    with av.open(pipe, "w", CONTAINER, container_options={"strict": "unofficial"}) as container:  # For any format.
        stream: Any = container.add_stream("rawvideo", clip.fps or None, time_base=_TICK)
        encoder = stream.cctx
        encoder.width, encoder.height, encoder.pix_fmt = clip.width, clip.height, layout.name
        encoder.colorspace, encoder.color_primaries, encoder.color_trc = (
            int(props.get(name, UNTAGGED)) for name in ("_Matrix", "_Primaries", "_Transfer")
        )
        encoder.color_range = int(props.get("_Range", -1)) + 1
        encoder.chroma_sample_location = int(props.get("_ChromaLocation", -1)) + 1
        encoder.field_order = _FIELD_ORDERS.get(props.get("_FieldBased"), 1)
        container.metadata[ASPECT_TAG] = str(_ratio(props, "_SAR") or 1)
        for parts in itertools.chain([first], frames):
            frame = av.VideoFrame(clip.width, clip.height, layout.name)
            for target, plane in zip(layout.planes(frame), itertools.chain(*parts), strict=True):
                np.copyto(target, plane)
            duration = 1 / clip.fps if clip.fps else _ratio(parts[0].props, "_Duration") or 1 / DEFAULT_RATE
            frame.pts, frame.time_base, time = round(time / _TICK), _TICK, time + duration
            for packet in stream.encode(frame):
                packet.duration = round(time / _TICK) - frame.pts
                container.mux(packet)


def _main(script: Path, reason: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # What Ctrl-C does is for the host to decide.
    pipe = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # What the script prints must not get among the frames.
    try:
        _write(*_in_layout(*_output(script)), pipe)
    except (Exception, SystemExit) as error:
        lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == str(script)]
        text = str(error) if isinstance(error, VstrtError) else f"{type(error).__name__}: {error}"
        text = text.strip().splitlines()[-1] if "Traceback" in text else text  # VapourSynth quotes a callback's.
        reason.write_text(" ".join(text.split()) + (f" (line {lines[-1]})" if lines else ""), "utf-8", "replace")
        sys.exit(1)


if __name__ == "__main__":
    _main(*map(Path, sys.argv[1:]))
