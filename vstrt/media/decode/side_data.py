"""What a video track says beside its pictures. All that is not on the lists here is named as left out."""

import struct
from collections.abc import Buffer, Iterable, Mapping
from typing import Any, NamedTuple

from av import VideoFrame
from av.stream import Disposition
from av.video.stream import VideoStream

from vstrt.media.hdr import Hdr
from vstrt.media.info import SideData
from vstrt.media.omission import Omission
from vstrt.media.spherical import SphericalMetadata

# FFmpeg's names for a track's and a frame's side data, in lower case and without underscores.
_CARRIED = {
    "displaymatrix", "framecropping", "masteringdisplaymetadata", "contentlightlevel", "spherical", "stereo3d",
    "iccprofile", "palette", "filmgrainparams", "a53cc",
}  # fmt: skip
_OF_THE_OLD_ENCODING = {
    "newextradata", "paramchange", "cpbproperties", "qualitystats", "mpegtsstreamid", "prft", "seiunregistered",
    "panscan", "goptimecode", "motionvectors", "videoencparams", "viewid", "threedreferencedisplays",
    "3dreferencedisplays",
}  # fmt: skip
_SECOND_VIEW = Omission("a second view or layer, such as the other eye's", "layers")
_ONLY_DOLBY_VISION = Omission(
    "Dolby Vision of profile 5, whose colours are wrong in any other form", "dolby-vision", spoils_picture=True
)
_WORDS = {
    **dict.fromkeys(["doviconf", "dovimetadata", "dovirpubuffer", "hevcconf"], Omission("Dolby Vision data")),
    **dict.fromkeys(["dynamichdrplus", "dynamichdr10plus"], Omission("HDR10+ data")),
    "dynamichdrvivid": Omission("HDR Vivid data"),
    "afd": Omission("an active format description"),
    "ambientviewingenvironment": Omission("a description of the ambient light"),
    "s12mtimecode": Omission("time codes inside its video"),
    "lcevc": Omission("an LCEVC enhancement layer", "layers"),
    "exif": Omission("EXIF data"),
}
_MVC_PROFILES = ("Multiview High", "Stereo High")


def _plain(name: str) -> str:
    return name.lower().replace("_", "")


class OfTrack(NamedTuple):
    """The part that can be read only while the container is open."""

    data: Mapping[Any, bytes]
    has_second_view: bool


def of_track(stream: VideoStream) -> OfTrack:
    is_mvc = b"mvcC" in (stream.cctx.extradata or b"") or stream.cctx.profile in _MVC_PROFILES
    return OfTrack(stream.cctx.coded_side_data, is_mvc or bool(stream.disposition & Disposition.multilayer))


def read(track: OfTrack, first: VideoFrame, *, crops: bool) -> SideData:
    """Without `crops`, a crop in the container counts as lost."""

    def find(of_frame: str, of_track: str) -> Buffer | None:
        found = first.side_data.get(of_frame)
        return track.data.get(of_track) if found is None else found

    stereo = None if track.has_second_view else find("STEREO3D", "stereo_3d")  # One view alone is decoded.
    spherical, crop = SphericalMetadata.of(find("SPHERICAL", "spherical"), stereo), []
    lost = [_SECOND_VIEW] * (track.has_second_view and "yuva" not in first.format.name)
    lost += [*spherical.unknown, *[Omission("a tilt that is no quarter turn", "tilt")] * bool(first.rotation % 90)]
    dolby_vision = track.data.get("dovi_conf", b"")
    lost += [_ONLY_DOLBY_VISION] * (len(dolby_vision) > 7 and not dolby_vision[7])  # Its base layer fits nothing else.
    lost += [*_lost(track.data), *lost_in(first)]
    if any(hidden := track.data.get("frame_cropping", b"")):
        top, bottom, left, right = struct.unpack_from("<4I", hidden)
        if left + right >= first.width or top + bottom >= first.height:
            lost.append(Omission("a crop that leaves no picture"))
        elif crops:
            crop.append(f"crop=iw-{left + right}:ih-{top + bottom}:{left}:{top}:exact=1")
        else:
            lost.append(Omission("a crop in its container"))
    return SideData(
        hdr=Hdr.of(first, track.data), spherical=spherical, has_profile=find("ICC_PROFILE", "icc_profile") is not None,
        has_captions=first.side_data.get("A53_CC") is not None, crop=tuple(crop), lost=tuple(dict.fromkeys(lost)),
    )  # fmt: skip


def lost_in(frame: VideoFrame) -> list[Omission]:
    return _lost(kind.name for kind in frame.side_data)


def _lost(kinds: Iterable[str]) -> list[Omission]:
    unknown = (kind for kind in kinds if _plain(kind) not in _CARRIED and _plain(kind) not in _OF_THE_OLD_ENCODING)
    return [_WORDS.get(_plain(kind), Omission(f"side data of the kind {kind.lower()}")) for kind in unknown]
