"""Interlaced HEVC codes each field as a picture of its own, and FFmpeg leaves them apart."""

import itertools
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import partial

from av import VideoFrame

from vstrt.media.clock import Timed
from vstrt.media.decode.video.shapes import shape_of
from vstrt.media.filters import graph
from vstrt.media.filters.fields import FieldOrder, flagged_order

_TALLEST_FIELD = 600
_NARROWEST_PIXEL = Fraction(3, 4)
_WHOLE_FRAMES = {(width, height) for width in (704, 720, 768) for height in (480, 486, 576)}
"""Encoders are often told to flag fields, and then given frames."""


def is_field(frame: VideoFrame) -> bool:
    """Of a frame from the HEVC decoder, which flags nothing else as interlaced."""
    is_small = frame.height <= _TALLEST_FIELD and (frame.width, frame.height) not in _WHOLE_FRAMES
    return frame.interlaced_frame and is_small


def frame_aspect(stated: Fraction) -> Fraction:
    """The standard gives the frame's sample aspect, but some files give the field's."""
    return 2 * stated if stated < _NARROWEST_PIXEL else stated


def woven(frames: Iterable[Timed], order: FieldOrder | None, usual_aspect: Fraction) -> Iterator[Timed]:
    """Whole frames, that begin with the field that `order` names, or else with the first. A lone field is doubled."""
    waiting: Timed | None = None
    joined = partial(_joined, usual_aspect=usual_aspect)
    for timed in itertools.chain(frames, [None]):
        parity = flagged_order(timed.frame) if timed and is_field(timed.frame) else None
        order = order or parity
        if waiting and order:
            if timed and parity not in (None, order) and graph.likeness(timed.frame) == graph.likeness(waiting.frame):
                yield Timed(joined(waiting.frame, timed.frame, order), waiting.time, waiting.duration + timed.duration)
                waiting = None
                continue
            yield waiting._replace(frame=joined(waiting.frame, waiting.frame, order))
        waiting = timed if parity and parity == order else None
        if timed and not waiting:
            yield timed._replace(frame=joined(timed.frame, timed.frame, order)) if parity and order else timed


def _joined(first: VideoFrame, second: VideoFrame, order: FieldOrder, usual_aspect: Fraction) -> VideoFrame:
    weaving = graph.build(first, [f"weave=first_field={'top' if order == 'tff' else 'bottom'}"])
    (frame,) = [*graph.push(weaving, first, 0), *graph.push(weaving, second, 1)]
    frame.key_frame = first.key_frame or second.key_frame
    if (aspect := frame_aspect(shape_of(first, usual_aspect).sample_aspect)) != usual_aspect:
        frame.opaque = aspect
    return frame
