"""The output's size, from the ways in which users name it."""

from fractions import Fraction

from vstrt.errors import UsageError

_WIDESCREEN = Fraction(16, 9)
_SAME_SHAPE = Fraction(1, 36)  # A DVD's 16:9 may be 2.5% wider, by the rules of analogue video.


def _even(side: Fraction | int) -> int:
    return max(2, 2 * round(Fraction(side) / 2))


def _fitted(shape: Fraction, width: int, height: int) -> tuple[int, int]:
    return min(_even(width), _even(height * shape)), min(_even(height), _even(width / shape))


def output_size(
    asked: tuple[int, int] | Fraction | str | None, made: tuple[int, int], shape: Fraction, *, square_pixels: bool
) -> tuple[int, int]:
    """`made` is the source's size if one is `asked`, or else what the models give. `shape` is the picture's width over
    its height as it is displayed.

    Text gives square pixels. 1080p is the largest size within 1920x1080, or within 1080x1920 for an upright picture.
    """
    if isinstance(asked, tuple):
        if square_pixels and min(asked) > 0 and abs(Fraction(*asked) / shape - 1) > _SAME_SHAPE:
            raise UsageError(
                "square pixels at {}x{} would change the picture's shape; give --size {}x{}".format(
                    *asked, *_fitted(shape, *asked)
                )
            )
        return asked
    if isinstance(asked, Fraction):
        scaled = int if asked.denominator == 1 else _even
        made, asked = (scaled(made[0] * asked), scaled(made[1] * asked)), None
    if asked is None:
        if not square_pixels or Fraction(*made) == shape:
            return made
        return max(_even(made[0]), _even(made[1] * shape)), max(_even(made[1]), _even(made[0] / shape))
    side = _even(int(asked.strip("px")))
    if asked.endswith("p"):
        long = _even(side * _WIDESCREEN)
        return _fitted(shape, long, side) if shape >= 1 else _fitted(shape, side, long)
    return (side, _even(side / shape)) if asked.endswith("x") else (_even(side * shape), side)
