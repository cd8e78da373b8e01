"""The rule for what a picture has and its output would lack: what a viewer would miss needs `--discard`."""

from vstrt.errors import UsageError
from vstrt.media.encode import header
from vstrt.media.encode.target import Target
from vstrt.media.info import ClipInfo
from vstrt.media.omission import Omission
from vstrt.media.pixels import LOSES_ALPHA, UNTAGGED
from vstrt.options.settings import Settings
from vstrt.reasons import Reasons

_FOR_ALPHA = "a .mkv, .mov or .webm file with no --codec keeps it"


def mind_omissions(clip: ClipInfo, target: Target, settings: Settings, why: Reasons, *, keeps_alpha: bool) -> None:
    """Refuse, or say what is left out."""
    source, picture_alone = clip.source, target.is_picture_alone
    cures = dict.fromkeys(clip.omissions, "") | dict.fromkeys(header.not_held(clip, target), "a .mkv file keeps it")
    if source.side_data.has_profile and not target.is_images:
        is_told = clip.tags.primaries != UNTAGGED
        cures[Omission(f"an ICC profile{' beside its colour tags' * is_told}", None if is_told else "profile")] = ""
    if clip.is_transparent and not keeps_alpha:
        if picture_alone or settings.pix_fmt:
            why.warn("encoder", LOSES_ALPHA)
        else:
            cures[Omission("transparency", "alpha")] = _FOR_ALPHA
    refused = [
        each
        for each in cures
        if each.choice and each.choice not in settings.discard and (each.spoils_picture or not picture_alone)
    ]
    if refused:
        things = ", and ".join(each.words for each in refused)
        choices = ",".join(dict.fromkeys([*settings.discard, *(each.choice or "" for each in refused)]))
        ways = [*dict.fromkeys(filter(None, map(cures.get, refused))), f"--discard {choices} goes on without"]
        raise UsageError(f"{source.name} has {things}, which {target.name} would lack; {', and '.join(ways)}")
    for each in cures:
        why.say("omitted", f"left out: {each.words}")
