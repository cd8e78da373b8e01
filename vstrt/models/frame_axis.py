"""Models with a free frame axis. With `window` they become plain models of so many frames."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from vstrt.errors import UsageError
from vstrt.models.description import Description, ModelFile, Network

if TYPE_CHECKING:
    import onnx


def with_window(model: ModelFile, frames: int | None, reopen: Callable[..., ModelFile]) -> ModelFile:
    """If it gives every frame back, it is set to give the first; `making` chooses another. `reopen` is `open_model`."""
    if not model.description.free_frames:
        return model
    if frames is None:
        raise UsageError(
            f"{model.path.name} takes any number of frames at once; "
            "say with window (--window) how many it was trained on, or 1 for single frames"
        )
    about = reopen(model.path, channels=3 * frames).description
    if about.in_channels != 3 * frames:
        raise UsageError(f"{model.path.name} does not work on {frames} frames at once; give another window")
    if about.out_channels == about.in_channels:
        about = replace(about, out_channels=3, output_frame=0)
    return replace(model, description=about)


def making(model: ModelFile, index: int) -> ModelFile:
    """The model for this frame of its window."""
    about = model.description
    return model if about.output_frame is None else replace(model, description=replace(about, output_frame=index))


class NetworkForFrame(Network):
    """One of the frames that a network gives."""

    def __init__(self, inner: Network, description: Description) -> None:
        self._inner, self.description, self.data_files = inner, description, inner.data_files

    def graph(self, size: tuple[int, int] | None) -> "onnx.ModelProto":
        from vstrt.models.onnx.edit import rename
        from vstrt.models.onnx.ends import Wrapper

        model, first = self._inner.graph(size), 3 * (self.description.output_frame or 0)
        rename(model.graph, {"output": "window/output"})
        Wrapper(model.graph, "window").op("Slice", "window/output", [first], [first + 3], [1], to="output")
        end = model.graph.output[0]
        end.name, end.type.tensor_type.shape.dim[1].dim_value = "output", 3
        return model
