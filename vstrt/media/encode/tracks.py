"""Goes, with the `tracks` of `Machine`, once conversion.py no longer passes that."""

from vstrt.media.tracks.fates import plan_tracks

__all__ = ["plan_tracks"]
