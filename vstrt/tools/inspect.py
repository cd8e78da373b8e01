"""All that can be said about a video without converting it, and about a model without running it."""

import os
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from vstrt.backends.cuda.fitting.choice import why_whole
from vstrt.backends.cuda.fitting.eight_bit import eight_bit_choice
from vstrt.conversion.report import source_as_data
from vstrt.errors import VstrtError
from vstrt.media.decode.reader import Reading
from vstrt.media.decode.source import Source
from vstrt.media.decode.video.shapes import light_of
from vstrt.media.names import numbered_files
from vstrt.media.pixels import Intake
from vstrt.media.survey import survey
from vstrt.models.description import Description
from vstrt.models.eight_bit.choice import Choice
from vstrt.models.loading import is_engine, load_network, network_of, open_model
from vstrt.models.onnx.findings import Row, find_custom_operators, int64_report
from vstrt.models.onnx.network import UnsupportedOperator
from vstrt.models.onnx.session import CpuSession
from vstrt.models.store.locate import MODEL_ENDINGS
from vstrt.options import RunOptions
from vstrt.stages.chain import check_source
from vstrt.stages.tiles import Limits, TilePlan, max_square_tile, padded_pixels, plan_tiles
from vstrt.worker.progress import ProgressLog


def is_media(path: Path) -> bool:
    """Whether it names numbered images, or a file that is no model by its name or its content."""
    if not os.path.isfile(path):  # noqa: PTH113
        return not os.path.lexists(path) and bool(numbered_files(path))
    try:
        is_engine(path)
    except VstrtError:
        return path.suffix.lower() not in MODEL_ENDINGS
    return False


def survey_media(path: Path) -> Row:
    found = survey(Source(path), None, None, Reading(containers=("matroska",)))  # So that tracks are read in full.
    with closing(found.later):
        info, tags = found.info, Intake(found.earliest.frame, None).tags
    side, moves = info.side_data, not info.images or info.stated_end != info.period
    tracks = [
        {"index": it.index, "type": it.type, "codec": it.codec, "language": it.language or None}
        | {
            "channels": it.sounds[0].layout if it.sounds else None,
            "title": it.tags.get("title") or it.tags.get("filename"),
        }
        for it in info.contents.tracks
    ]
    return source_as_data(info) | {
        "seconds": float(info.stated_end - info.zero) if moves and info.stated_end else None,
        "displayed_by": info.turns,
        "light": light_of(found.earliest.frame),
        "colour": {"matrix": tags.colour.matrix, "full_range": tags.colour.full_range}
        | {"primaries": tags.primaries, "transfer": tags.transfer},
        "hdr": {key: value for key, value in asdict(side.hdr).items() if value},
        "captions": list(info.captions.channels),
        "tracks": tracks,
        "chapters": len(info.contents.chapters),
        "cannot_be_kept": [*(each.words for each in side.lost), *(info.images.lost if info.images else ())],
        "notes": [each.text for each in info.reasons],
    }


def survey_graph(path: Path, size: tuple[int, int], options: RunOptions, flow_scale: float) -> Row:
    """A checkpoint or an ONNX file, also one whose custom operators keep it from running."""
    try:
        network = load_network(path, flow_scale)
    except UnsupportedOperator:
        custom = find_custom_operators(path)
        facts = _survey_description(custom.description, size, options) if custom.description else {}
        findings = {"int64": custom.int64, "custom_operators": custom.operators, "forced_copies": custom.copies}
        names = ", ".join(str(row["operator"]) for row in custom.operators)
        return _form(f"there is no kernel for {names}") | facts | findings | {"runnable": False}
    facts = _survey_description(network.description, size, options)
    facts = _form(why_whole(network, _plan(network.description, size, options, Limits(None)))) | facts
    graph = network.graph(_plan(network.description, size, options, Limits()).size)
    facts |= {"int64": int64_report(network.graph(None), graph), "custom_operators": [], "forced_copies": []}
    try:
        CpuSession(graph, path.name, once=True)  # Every back end is checked against it.
    except VstrtError as error:
        return facts | _form(str(error)) | {"runnable": False}
    if options.precision == "int8":
        network = network_of(open_model(path, flow_scale))  # With its identity, so that jobs share the calibration.
        plan = _plan(network.description, size, options, Limits(None))
        facts |= _eight_bits(eight_bit_choice(network, path.name, plan, ProgressLog()))
    return facts | {"runnable": True}


def survey_engine(description: Description, size: tuple[int, int], options: RunOptions) -> Row:
    facts = _form("it is a ready engine") | _survey_description(description, size, options)
    return facts | (_eight_bits(Choice("it is a ready engine")) if options.precision == "int8" else {})


def _eight_bits(choice: Choice) -> Row:
    if choice.obstacle:
        return {"int8": {"narrowed_layers": 0, "reason": choice.obstacle}}
    counts = {"narrowed_layers": choice.narrowed, "layers": choice.layers}
    return {"int8": counts | {"db": choice.mean_db, "least_db": choice.least_db, "db_by_picture": choice.db}}


def _form(reason: str | None) -> Row:
    return {"form": "whole" if reason else "fused", "reason": reason}


def _survey_description(description: Description, size: tuple[int, int], options: RunOptions) -> Row:
    """The description, and the tiles for a frame of `size` under the volume limit. Memory may make them smaller."""
    plan = _plan(description, size, options, Limits())
    pixels = padded_pixels(description, *plan.size)
    square = max_square_tile(description, Limits())
    return asdict(description) | {
        "fixed_size": description.fixed_size,
        "max_square_tile": square and min((square, *(description.max_size or ()))),
        "tiles": {
            "frame": size,
            "count": plan.count,
            "columns": len(plan.x.starts),
            "rows": len(plan.y.starts),
            "size": plan.size,
            "overlap": (plan.x.overlap, plan.y.overlap),
            "work_ratio": round(plan.count * pixels / (size[0] * size[1]), 3),
            "largest_tensor_elements": round(description.volume_per_pixel * pixels),
            "peak_fp16_bytes": round(description.live_per_pixel * pixels * Limits().element_bytes),
        },
    }


def _plan(description: Description, size: tuple[int, int], options: RunOptions, limits: Limits) -> TilePlan:
    check_source(*size)
    return plan_tiles(description, *size, limits, tile=options.tile, overlap=options.overlap)
