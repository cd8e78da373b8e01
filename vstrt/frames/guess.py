"""The colour of a frame, from its tags and, where they are missing, from its size."""

from dataclasses import replace

from vstrt.errors import VstrtError
from vstrt.frames.colour import Colour
from vstrt.frames.format import FrameFormat
from vstrt.log import WarnOnce

MATRIX_CODES = {"709": 1, "fcc": 4, "601": 6, "240m": 7, "2020": 9}
"""The H.273 code to tag each matrix with."""

_MATRICES = {code: name for name, code in MATRIX_CODES.items()} | {5: "601"}
HDR_TRANSFERS = (16, 18)
"""H.273's codes for PQ and HLG."""
_UNTAGGED = (None, 0, 2, 3)  # Some sources leave RGB's 0 on YUV; 3 is reserved.


def guess_matrix(width: int, height: int) -> str:
    """What players assume: 601 up to the size of PAL video, and 709 above it."""
    return "709" if width > 1024 or height > 576 else "601"


def output_colour(source: FrameFormat, output: FrameFormat, colour: Colour, matrix: str | None) -> Colour:
    """What the output's samples mean, given the source's. `matrix` is the one that was asked for, if any."""
    if output.family == "rgb" != source.family:
        return replace(colour, full_range=True)
    if output.family == "yuv" != source.family:
        return Colour(
            matrix or guess_matrix(output.width, output.height), source.family == "gray" and colour.full_range
        )
    return replace(colour, matrix=matrix) if matrix else colour


class ColourReader:
    """Reads the tags of one clip's frames. `matrix` overrides them; a guess is logged once."""

    def __init__(self, form: FrameFormat, matrix: str | None = None) -> None:
        self._form = form
        self._matrix = matrix
        self._known: dict[tuple[int | None, bool | None, int | None, int | None], Colour] = {}
        self._warn_once = WarnOnce()

    def read(
        self, matrix: int | None, full_range: bool | None, chroma_location: int | None, transfer: int | None = None
    ) -> Colour:
        """From H.273 codes (chroma location 0 is left). None stands for a missing tag."""
        tags = (matrix, full_range, chroma_location, transfer)
        colour = self._known.get(tags)
        if colour is None:
            colour = self._known[tags] = Colour(
                self._matrix or self._matrix_of(matrix),
                self._form.family == "rgb" if full_range is None else bool(full_range),
                chroma_location if chroma_location is not None and 0 <= chroma_location <= 5 else 0,
                transfer in HDR_TRANSFERS,
            )
        return colour

    def _matrix_of(self, code: int | None) -> str:
        if code in _MATRICES:
            return _MATRICES[code]
        width, height = self._form.width, self._form.height
        guess = guess_matrix(width, height)
        if self._form.family != "yuv":
            return guess
        if code not in _UNTAGGED:
            raise VstrtError(
                f"the clip's matrix (H.273 code {code}) is not supported; "
                "convert it to RGB first, or set matrix to 601, 709 or 2020 if the tag is wrong"
            )
        self._warn_once("the clip has no matrix tag; guessing %s from its size, %dx%d", guess, width, height)
        return guess
