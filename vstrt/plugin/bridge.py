"""The Python side of the shim. Arguments arrive as keywords, and answers go back as dictionaries."""

from collections.abc import Callable
from typing import Any

import vapoursynth as vs

from vstrt.errors import VstrtError
from vstrt.log import log
from vstrt.plugin import filters
from vstrt.plugin.terms import FilterTerms

# Before R80, the handler that vspipe and mpv install misspells `_parent`, and so raises on any thread of ours.
if vs.__version__.release_major < 80:
    vs.PythonVSScriptLoggingBridge.parent = property(lambda handler: handler._parent)  # type: ignore[attr-defined]


def offer(name: str) -> None:
    """The shim calls this for each call of `core.vstrt.<name>`, and takes the function that it is offered."""
    implementation = getattr(filters, name.lower())

    def create(**arguments: Any) -> dict[str, Any]:
        made = implementation(**{key: _as_text(value) for key, value in arguments.items()})
        return _for_shim(name, made) if isinstance(made, FilterTerms) else dict(made)

    core: Any = vs.core
    core.vstrt.Bridge(_explained(name, create))


def _as_text(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_text, value))
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value


def _for_shim(name: str, terms: FilterTerms) -> dict[str, Any]:
    fps = terms.fps
    optional = {"firsts": terms.firsts, "rules": terms.rules, "num_planes": terms.num_planes}
    return {key: value for key, value in optional.items() if value} | {
        "clips": terms.clips,
        "render": _explained(name, terms.render),
        "format": terms.format.id,
        "width": terms.width,
        "height": terms.height,
        "length": terms.length,
        "fps_num": fps.numerator,
        "fps_den": fps.denominator if fps else 0,
        "factor_num": terms.factor.numerator,
        "factor_den": terms.factor.denominator,
        "before": terms.before,
        "after": terms.after,
        "watched": terms.watched,
    }


def _explained(name: str, function: Callable[..., dict[str, Any]]) -> Callable[..., dict[str, Any]]:
    """Turns a failure into the one line that VapourSynth shows. Only a bug logs a traceback."""

    def call(**arguments: Any) -> dict[str, Any]:
        try:
            return function(**arguments)
        except VstrtError as error:
            reason = str(error)
        except Exception as error:
            log.exception("vstrt.%s failed unexpectedly", name)
            reason = repr(error)
        return {"error": f"vstrt.{name}: {reason}".encode(errors="backslashreplace")}

    return call
