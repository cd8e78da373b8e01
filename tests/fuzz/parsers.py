"""Our own parsers. Each function makes sound files in a folder, and returns one that reads a mutation of them.

That one may return or raise `VstrtError`. Where a checksum guards the file, it also asserts that no change is believed.
"""

import contextlib
import json
import math
import pickle
import struct
import zipfile
import zlib
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pi_heif
from PIL import Image, PngImagePlugin

from tests.fuzz.mutations import mutated, mutated_json
from tests.media.images.files import PIXELS, ball, heif_grid, nclx, profile_named
from tests.models.checkpoints.pickles import save_torch, state_dict
from tests.support import ROOT
from tests.weights import compact_tensors, rife_tensors, rrdb_tensors, save
from vstrt.backends.cuda.engine import engine_files
from vstrt.cache import CacheEntry
from vstrt.conversion.resume import facts, journal, segment_file
from vstrt.errors import VstrtError
from vstrt.media.encode import matroska, mp4
from vstrt.media.hdr import Hdr
from vstrt.media.images.chunks import PNG_SIGNATURE, png_chunks, png_file
from vstrt.media.images.kinds import JPEG, PNG, TIFF, WEBP, kind_of
from vstrt.media.images.read.reader import ImageReader
from vstrt.media.images.write.stills import ENCODERS, Style
from vstrt.media.spherical import SphericalMetadata
from vstrt.models.architectures.layers import Mismatch
from vstrt.models.architectures.table import detect_architecture
from vstrt.models.checkpoints.tensors import read_checkpoint
from vstrt.models.description import Description
from vstrt.stages.tiles import round_up
from vstrt.worker import bad_shapes

RELEASED = ROOT / "tests/data/released"
HDR = Hdr((0.68, 0.32, 0.265, 0.69, 0.15, 0.06, 0.3127, 0.329, 1000, 0.005), (1000, 400))


def checkpoints(folder):
    path, files, archives = folder / "model", [], []
    small = [compact_tensors(width=2), rrdb_tensors(width=2, growth=1), rife_tensors((2,) * 5, features=1, carried=1)]
    for tensors in small:
        saved = {"params": state_dict(tensors), "epoch": 3}
        files += [("pickle", save_torch(path, saved, legacy=True).read_bytes())]
        files += [("safetensors", save(path, tensors).read_bytes()), ("zip", save_torch(path, saved).read_bytes())]
        with zipfile.ZipFile(path) as archive:
            archives.append({name: archive.read(name) for name in archive.namelist()})

    def case(random):
        container, data = random.choices(files, [6] * 3 + [1] * 6)[0]
        if container == "zip" and random.random() < 0.7:  # The archive's own checksums would hide the pickle.
            with zipfile.ZipFile(path, "w") as archive:
                for name, content in archives[files.index((container, data)) // 3].items():
                    archive.writestr(name, mutated(content, random) if name.endswith(".pkl") else content)
        else:
            path.write_bytes(mutated(data, random))
        tensors = read_checkpoint(path, container)
        if architecture := detect_architecture(tensors):
            try:
                architecture.load(tensors, 1.0)
            except Mismatch as error:
                raise VstrtError(error) from error

    return case


def pickle_programs(folder):
    """Runs of opcodes that build, copy and nest, which changed bytes seldom add up to."""
    path = folder / "model"
    head = b"".join(pickle.dumps(part, 2) for part in (0x1950A86A20F9469CFC6C, 1001, {}))
    steps = [
        b"}", b"]", b")", b"(", b"K\1", b"N", b"2", b"0", b"\x85", b"2\x86", b"t", b"e", b"u", b"a", b"s", b"b", b"R",
        b"Q", b"q\0", b"h\0", b"\x94", b"h\0h\0\x86q\0", b"}h\0Ns", b"ccollections\nOrderedDict\n", b"\x8f", b"\x91",
        b"ctorch._utils\n_rebuild_tensor_v2\n", b"r\x80\xd1\xf0\x08", b"\x96" + (2**30).to_bytes(8, "little"),
    ]  # fmt: skip

    def case(random):
        body = b"".join(random.choice(steps) * random.choice([1, 1, 1, 1, 3, 60, 3000]) for _ in range(4))
        path.write_bytes(head + b"\x80\4})q\0" + body + random.choice([b"Ns.", b"."]) + pickle.dumps([], 2))
        read_checkpoint(path, "pickle")

    return case


def _packets(encoder):
    encoder.width = encoder.height = 16
    encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, 25)
    for number in range(4):
        frame = av.VideoFrame.from_ndarray(np.full((24, 16), 9 * number, np.uint8), "yuv420p")
        frame.pts = number
        yield from encoder.encode(frame)
    yield from encoder.encode(None)


def _headers(path, codec, complete):
    with av.open(path, "w") as output:
        video = output.add_stream(codec, 25)
        video.metadata["title"] = matroska.ROOM
        video.cctx.color_primaries = 9
        output.mux(list(_packets(video)))
    sound, spherical = path.read_bytes(), SphericalMetadata.of(bytes(36), struct.pack("2i", 1, 0))

    def case(random):
        path.write_bytes(damaged := mutated(sound, random))
        complete(path, spherical)
        assert path.stat().st_size == len(damaged)

    return case


def matroska_headers(folder):
    def complete(path, spherical):
        matroska.complete_header(path, matroska.Picture(16, 16, Fraction(4, 3), HDR, spherical))

    return _headers(folder / "out.mkv", "ffv1", complete)


def mp4_headers(folder):
    return _headers(folder / "out.mp4", "mpeg4", mp4.complete_header)


def hdr_data(folder):
    frame = av.VideoFrame(16, 16, "yuv420p10le")
    *colours, highest, lowest = HDR.display
    ratios = [part for value in (*colours, lowest, highest) for part in (round(value * 50000), 50000)]
    sound = {
        "mastering_display_metadata": struct.pack("22i", *ratios, 1, 1),
        "content_light_level": struct.pack("2I", *HDR.light),
    }

    def case(random):
        name = random.choice(list(sound))
        hdr = Hdr.of(frame, sound | {name: mutated(sound[name], random)})
        for codec in "libx264", "libx265", "libsvtav1":
            assert "(-" not in (text := " ".join(hdr.parameters(codec))) and ",-" not in text
        assert max(hdr.light or [0]) < 2**16 and max((hdr.display or [0])[:8]) <= 1

    return case


def segments(folder):
    path = folder / "0.segment"

    def packets():
        return [(it.pts, it.duration, it.is_keyframe, bytes(it)) for it in segment_file.read(path, Fraction(1))]

    segment_file.write(path, _packets(av.Codec("libx264", "w").create()), lambda: {"frames": 1})
    files = []
    for data in path.read_bytes(), min(RELEASED.glob("jobs/trimmed*/segments/*")).read_bytes():
        path.write_bytes(data)
        files.append((data, packets()))

    def case(random):
        data, right = random.choice(files)
        data, resealed = mutated(data, random), random.random() < 0.5 and data.endswith(b"2\n")
        path.write_bytes(data[:-20] + zlib.crc32(data[:-20]).to_bytes(4, "little") + data[-16:] if resealed else data)
        contents, read = segment_file.contents(path), packets()
        assert contents.frames == len(read)
        assert resealed or read == right

    return case


def journals(folder):
    paths = sorted(RELEASED.glob("jobs*/*/journal.json"))
    files = [path.read_bytes() for path in paths]
    for path in paths:
        replace(journal.Journal.read(path), path=folder / "journal.json", version=journal.VERSION).save()
        files.append((folder / "journal.json").read_bytes())

    def case(random):
        data = random.choice(files)
        (folder / "journal.json").write_bytes(mutated_json(data, random))
        read = journal.Journal.read(folder / "journal.json")
        assert all(span.end is None or span.start < span.end for span in read.spans)
        assert all(type(span.frames_before) is int and span.frames_before >= 0 for span in read.spans)
        assert read.segment(0).parent == folder / "segments"
        facts.differences(read.settings, json.loads(data)["settings"])

    return case


def engine_names(folder):
    plain = Description(architecture="TensorRT engine", kind="image", in_channels=3, out_channels=3)
    sound = b'{"architecture": "Compact", "multiple": 2, "receptive_field": 18}'

    def case(random):
        name = b"vstrt-engine 1 " + mutated_json(sound, random)
        described = engine_files.with_note(plain, name.decode(errors="replace"), "an.engine")
        assert (described.kind, described.in_channels, described.scale) == ("image", 3, 1)
        assert 100 <= round_up(100, described.multiple) < 10**5 and 0 <= (described.receptive_field or 0) < 10**6
        described.architecture.encode()

    return case


def cache_entries(folder):
    entry, content = CacheEntry("fuzz", "key"), bytes(range(100))
    entry.write(content)
    sound = entry.path.read_bytes()
    record = min(RELEASED.glob("cache/bad-shapes/*")).read_bytes()

    def case(random):
        entry.path.write_bytes(mutated(sound, random))
        assert entry.read() in (None, content)
        entry.path.write_bytes(mutated_json(record, random))
        assert bad_shapes.padding_in(entry.path) in range(bad_shapes.MAX_EXTRA_PADDING + 1)

    return case


def _is_small(path, kind):
    try:
        return math.prod(pi_heif.open_heif(path).size if kind == "heic" else Image.open(path).size) < 10**6
    except Exception:
        return kind != "gif"


def image_files(folder):
    """The libraries decode them, but we read their chunks, boxes and tags, and put animations together."""
    path, files, frames = folder / "image", [], [ball(left).resize((16, 12)) for left in (0, 20)]
    exif = Image.Exif()
    exif.update({0x112: 6, 0x10F: "Maker", 0x8769: {0x9003: "2020:01:02 03:04:05"}})
    notes = {"exif": exif.tobytes(), "dpi": (300, 200), "icc_profile": profile_named("p3")}
    texts = PngImagePlugin.PngInfo()
    texts.add(b"gAMA", struct.pack(">I", 62500))
    texts.add(b"cHRM", struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000))
    for kind in "PNG", "GIF", "WEBP", "AVIF", "TIFF":
        given = {} if kind == "AVIF" else notes  # Pillow crashes on an animated one with an orientation.
        frames[0].save(path, kind, save_all=True, append_images=frames[1:], duration=50, loop=2, blend=1, **given)
        files.append(path.read_bytes())
    for kind, given in ("PNG", {"pnginfo": texts}), ("JPEG", notes), ("AVIF", notes), ("BMP", {}):
        frames[0].convert("RGB").save(path, kind, **given)
        files.append(path.read_bytes())
    heif_grid(path, "heic", PIXELS, nclx(12, 13))
    files.append(path.read_bytes())

    def case(random):
        data = mutated(random.choice(files), random)
        path.write_bytes(png_file(*png_chunks(data)) if data.startswith(PNG_SIGNATURE) else data)  # Checksums anew.
        if kind := kind_of(path):
            reader = ImageReader([path], kind, Fraction(25))
            if _is_small(path, kind):  # A large picture does need memory.
                assert sum(timed.duration for timed in reader.frames(Fraction(0), 0)) <= reader.end
            form = random.choice([PNG, JPEG, TIFF, WEBP])
            style = Style(form=form, channels=3, bits=8, options={name: it[0] for name, it in form.options.items()})
            with contextlib.suppress(*[ValueError] * (form is JPEG)):  # For over 64 KB, which a plan leaves out.
                ENCODERS[form.name](PIXELS[:2, :2], style, reader.metadata)

    return case


PARSERS = [
    checkpoints,
    pickle_programs,
    matroska_headers,
    mp4_headers,
    hdr_data,
    segments,
    journals,
    engine_names,
    cache_entries,
    image_files,
]
