"""The endings by which a folder's files are told, and those that their outputs get."""

from pathlib import Path

from vstrt.errors import UsageError

_MODERN = ".264 .265 .h264 .h265 .hevc .m2t .m2ts .m4v .mkv .mov .mp4 .mts .nut .ts .webm .y4m"
_OLD = ".3g2 .3gp .asf .avi .dv .f4v .flv .ivf .m2v .mpeg .mpg .mxf .ogv .vob .wmv"
"""These take no codec of today, or no other tracks, or only some rates."""
_ONLY_READ = ".divx .mod .ogm .qt .rm .rmvb .tod .vro"
_IMAGES = ".apng .avif .bmp .dpx .exr .gif .jfif .jpe .jpeg .jpg .png .ppm .tga .tif .tiff .webp"
_OTHER_ENDING = dict.fromkeys(f"{_OLD} {_ONLY_READ}".split(), ".mkv") | dict.fromkeys((".heic", ".heif"), ".png")

IMAGE_ENDINGS = {*_IMAGES.split(), ".heic", ".heif"}
ENDINGS = {*_MODERN.split(), *IMAGE_ENDINGS, *_OTHER_ENDING}


def container_ending(container: str | None) -> str | None:
    """`--container` as an ending."""
    if container is None:
        return None
    ending = "." + container.strip().lower().removeprefix("*").removeprefix(".")
    if ending not in f"{_MODERN} {_OLD} {_IMAGES}".split():
        raise UsageError(f"--container must be an ending such as mkv, mp4, mov, webm or png, not {container!r}")
    return ending


def usual_ending(source: Path) -> str:
    return _OTHER_ENDING.get(source.suffix.lower(), source.suffix)


def is_old(source: Path) -> bool:
    """Whether it is of an old kind that vstrt can also write."""
    return source.suffix.lower() in _OLD.split()
