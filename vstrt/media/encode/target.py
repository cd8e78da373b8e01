"""The output of a conversion: what kind it is, and how it comes to be there only when whole."""

import hashlib
import io
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import av
import filelock
from av.container import OutputContainer
from av.format import Flags

from vstrt.errors import UsageError, VstrtError
from vstrt.log import log
from vstrt.media.containers import MP4_FORMATS, PROGRAM_STREAMS, has_flag
from vstrt.media.images.kinds import FORMATS
from vstrt.media.names import NUMBER, STANDARD_STREAM, numbered_files

_Y4M = "yuv4mpegpipe"
_IMAGE_CODECS = {
    ".png": "png", ".jpg": "mjpeg", ".jpeg": "mjpeg", ".tif": "tiff", ".tiff": "tiff", ".bmp": "bmp",
    ".webp": "libwebp", ".exr": "exr", ".dpx": "dpx", ".ppm": "ppm", ".tga": "targa", ".jpe": "mjpeg",
    ".jfif": "mjpeg", ".avif": "av1",
}  # fmt: skip
_ONE_RATE = (_Y4M, "avi", "mxf", *PROGRAM_STREAMS, "dv", "gxf", "ogg", "ogv", "rm", "wtv")
_LONGEST_NAME = 200
_LOCK = "lock"


class _Named(io.BytesIO):
    name = ""


class Target:
    """A stream (standard output, a pipe or a device) is written directly. Anything else is made in `folder`."""

    def __init__(self, path: Path, *, literal: bool = False) -> None:
        """With `literal`, a `%d` in the name is part of it, and no place for a number."""
        self.is_standard = str(path) == STANDARD_STREAM
        self.name = "standard output" if self.is_standard else str(path)
        if not self.is_standard and path.is_dir():
            raise UsageError(f"{path} is a folder; name a file, or numbered images as in {path / '%06d.png'}")
        self.is_stream = self.is_standard or (path.exists() and not path.is_file())
        self.path = path if self.is_stream else path.resolve()
        suffix = path.suffix.lower()
        if suffix in (".heic", ".heif", ".hif"):
            raise UsageError(f"HEIC is read, but cannot be written; write a .avif file, as in {path.stem}.avif")
        is_numbered = not literal and bool(NUMBER.search(path.name))
        self.image_format = FORMATS.get(suffix)
        """Set if the image libraries can write it."""
        self.is_images = suffix in _IMAGE_CODECS and (is_numbered or suffix != ".avif")  # FFmpeg has a muxer for that.
        self.is_sequence = self.is_images and is_numbered
        self.format = "image2" if self.is_images else _Y4M if self.is_stream and not suffix else self._guess(suffix)
        self.is_y4m = self.format == _Y4M
        self.is_matroska = self.format in ("matroska", "webm")
        self.is_mp4 = self.format in MP4_FORMATS
        self.only_codec = "rawvideo" if self.is_y4m else _IMAGE_CODECS[suffix] if self.is_images else None
        is_untimed = not self.is_images and has_flag(av.ContainerFormat(self.format, "w"), Flags.no_timestamps)
        self.needs_constant_rate = self.format in _ONE_RATE or is_untimed
        self.is_picture_alone = bool(self.only_codec or self.image_format or (is_untimed and not self._takes_sound()))
        """y4m, images and raw streams such as `.hevc` are chosen for that, and need no flag to leave the rest out."""
        name = self.path.name
        if len(os.fsencode(name)) > _LONGEST_NAME:
            name = name[:40] + hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
        self.folder = self.path.parent / f"{name}.vstrt"
        self.scratch = self.folder / "output.part"
        """A file, or a folder of numbered images."""
        self.written = self.path if self.is_stream else self.scratch

    def _guess(self, suffix: str) -> str:
        named = _Named()
        named.name = f"output{suffix}"
        with suppress(ValueError), av.open(named, "w") as container:
            if not container.format.no_file:
                return container.format.name
        raise UsageError(f"cannot tell what to write from the name {self.name}; end it in .mkv, .mp4, .y4m or .png")

    def _takes_sound(self) -> bool:
        with self.trial() as container:
            return container.default_audio_codec != "none"

    def trial(self) -> OutputContainer:
        """A container of this kind in memory, to find out what it holds."""
        return av.open(io.BytesIO(), "w", self.format)

    def image_name(self, number: int) -> str:
        return NUMBER.sub(lambda place: place[0] % number, self.path.name, 1)

    def existing(self) -> list[Path]:
        if self.is_sequence:
            return list(numbered_files(self.path).values())
        return [self.path] if not self.is_stream and self.path.exists() else []

    def check(self, inputs: Sequence[Path], *, overwrite: bool) -> None:
        """Refuse to write over the input, or over anything without leave."""

        def identity(status: os.stat_result) -> tuple[int, int]:
            return status.st_dev, status.st_ino

        existing = self.existing()
        if existing and {identity(path.stat()) for path in existing} & {identity(path.stat()) for path in inputs}:
            raise UsageError(f"{self.name} is the input, which is never overwritten; choose another name")
        if not self.is_stream and any(path.resolve().is_relative_to(self.scratch.resolve()) for path in inputs):
            raise UsageError(f"the input is {self.scratch}, where {self.name} is made; move it, or choose another name")
        if existing and not overwrite:
            name = existing[0] if self.is_sequence else self.name
            raise VstrtError(f"{name} exists; add --overwrite to replace it")
        if self.is_standard and os.isatty(1):
            raise UsageError("standard output is a terminal; pipe it into an encoder, or name a file")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the work folder against other runs. It is removed afterwards if nothing is left in it."""
        if self.is_stream:
            yield
            return
        lock = filelock.FileLock(self.folder / _LOCK, timeout=0)
        try:
            if self.is_sequence:
                self.path.parent.mkdir(exist_ok=True)
            self.folder.mkdir(exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise VstrtError(f"another run is writing {self.name}; wait for it, or choose another name") from None
        except OSError as error:
            raise VstrtError(f"cannot write in the folder {self.path.parent}: {error.strerror}") from error
        try:
            self._remove_scratch()
            yield
        finally:
            with suppress(OSError):
                self._remove_scratch()
            lock.release()
            with suppress(OSError):
                if [path.name for path in self.folder.iterdir() if path.name != _LOCK] == []:
                    (self.folder / _LOCK).unlink(missing_ok=True)
                    self.folder.rmdir()

    def _remove_scratch(self) -> None:
        if self.scratch.is_dir():
            shutil.rmtree(self.scratch)
        self.scratch.unlink(missing_ok=True)

    def publish(self, *, overwrite: bool) -> None:
        """Give the finished scratch its name. Numbered images replace those with the same numbers, and no others."""
        if self.is_stream:
            return
        old = self.existing()
        if old and not overwrite:
            kept = self.scratch.replace(self.folder / self.path.name)
            raise VstrtError(f"{self.name} appeared during the run and was left alone; the result is {kept}")
        if not self.is_sequence:
            with self.scratch.open("rb+") as file:
                os.fsync(file.fileno())
            self.scratch.replace(self.path)
            return
        new = {image.replace(self.path.with_name(image.name)) for image in sorted(self.scratch.iterdir())}
        if others := [image for image in old if image not in new]:
            log.warning(
                "images 1 to %d were written; %d older file(s) also fit %s and were left alone, the first being %s",
                len(new), len(others), self.name, others[0].name,
            )  # fmt: skip
