"""What a video track says beside its pictures. All that is not on the lists here is named as lost."""

import logging
import struct
from collections.abc import Buffer, Iterable

from av import VideoFrame
from av.stream import Disposition
from av.video.stream import VideoStream

from vstrt.media.hdr import Hdr
from vstrt.media.spherical import SphericalMetadata

log = logging.getLogger("vstrt")

# FFmpeg's names for a track's and a frame's side data, in lower case and without underscores.
_CARRIED = {
    "displaymatrix", "framecropping", "masteringdisplaymetadata", "contentlightlevel", "spherical", "stereo3d",
    "iccprofile", "palette", "filmgrainparams",
}  # fmt: skip
_OF_THE_OLD_ENCODING = {
    "newextradata", "paramchange", "cpbproperties", "qualitystats", "mpegtsstreamid", "prft", "seiunregistered",
    "panscan", "goptimecode", "motionvectors", "videoencparams", "viewid", "threedreferencedisplays",
    "3dreferencedisplays",
}  # fmt: skip
_DOLBY_VISION = "Dolby Vision data (without it, profile 5 has wrong colours)"
_SECOND_VIEW = "a second view or layer, such as the other eye's"
_WORDS = {
    **dict.fromkeys(["doviconf", "dovimetadata", "dovirpubuffer"], _DOLBY_VISION),
    **dict.fromkeys(["dynamichdrplus", "dynamichdr10plus"], "HDR10+ data"),
    "dynamichdrvivid": "HDR Vivid data",
    "a53cc": "closed captions inside its video",
    "afd": "an active format description",
    "ambientviewingenvironment": "a description of the ambient light",
    "s12mtimecode": "time codes inside its video",
    "lcevc": "an LCEVC enhancement layer",
    "exif": "EXIF data",
}
_MVC_PROFILES = ("Multiview High", "Stereo High")


def _plain(name: str) -> str:
    return name.lower().replace("_", "")


class SideData:
    """Make it while the container is open, and then give it the clip's `first` frame."""

    def __init__(self, name: str, stream: VideoStream | None) -> None:
        self._name = name
        self._of_track = stream.cctx.coded_side_data if stream else {}
        self._has_second_view = stream is not None and (
            bool(stream.disposition & Disposition.multilayer)
            or b"mvcC" in (stream.cctx.extradata or b"")
            or stream.cctx.profile in _MVC_PROFILES
        )
        self._named: set[str] = set()
        self.hdr, self.spherical, self.has_profile = Hdr(), SphericalMetadata(), False
        self.crop: list[str] = []
        """The filter that cuts off what the container hides, if it hides anything."""

    def first(self, frame: VideoFrame) -> None:
        def find(of_frame: str, of_track: str) -> Buffer | None:
            found = frame.side_data.get(of_frame)
            return {str(name): data for name, data in self._of_track.items()}.get(of_track) if found is None else found

        self.hdr = Hdr.of(frame, self._of_track)
        stereo = None if self._has_second_view else find("STEREO3D", "stereo_3d")  # One view alone is decoded.
        self.spherical = SphericalMetadata.of(find("SPHERICAL", "spherical"), stereo)
        self.has_profile = find("ICC_PROFILE", "icc_profile") is not None
        self.lose([_SECOND_VIEW] * (self._has_second_view and "yuva" not in frame.format.name))
        self.lose(self.spherical.unknown)
        self.lose(["a tilt that is no quarter turn"] * bool(frame.rotation % 90))
        self._mind(self._of_track)
        self.mind(frame)
        if hidden := self._of_track.get("frame_cropping"):
            top, bottom, left, right = struct.unpack_from("<4I", hidden)
            if left + right >= frame.width or top + bottom >= frame.height:
                self.lose(["a crop that leaves no picture"])
            elif any(hidden):
                self.crop = [f"crop=iw-{left + right}:ih-{top + bottom}:{left}:{top}:exact=1"]

    def lose_spherical(self) -> None:
        """For a picture that is turned or cut, which its projection and layout then no longer describe."""
        self.lose(self.spherical.names)
        self.spherical = SphericalMetadata()

    def mind(self, frame: VideoFrame) -> None:
        self._mind(kind.name for kind in frame.side_data)

    def _mind(self, kinds: Iterable[str]) -> None:
        unknown = (kind for kind in kinds if _plain(kind) not in _CARRIED and _plain(kind) not in _OF_THE_OLD_ENCODING)
        self.lose(_WORDS.get(_plain(kind), f"side data of the kind {kind.lower()}") for kind in unknown)

    def lose(self, things: Iterable[str]) -> None:
        for thing in things:
            if thing not in self._named:
                self._named.add(thing)
                log.warning("%s has %s, which cannot be kept", self._name, thing)
