"""Models that take a noise level as a last plane, such as DPIR. With `sigma` they become plain picture models."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from vstrt.errors import UsageError
from vstrt.models.description import Description, ModelFile, Network

if TYPE_CHECKING:
    import onnx


def with_sigma(model: ModelFile, sigma: float | None) -> ModelFile:
    """The model with its noise level set, if it has a plane for one: after RGB, or after luma."""
    about, name = model.description, model.path.name
    if (about.in_channels, about.out_channels) not in ((4, 3), (2, 1)):
        return model
    if model.is_engine:
        raise UsageError(f"{name} takes a noise level, which cannot be set in an engine; pass the ONNX file and sigma")
    if sigma is None:
        raise UsageError(
            f"{name} takes {about.in_channels} channels and gives {about.out_channels}; if the last is a noise level, "
            "give it with sigma (--sigma), from 0 to 255, or else pass its planes to core.vstrt.Model"
        )
    return replace(model, description=replace(about, in_channels=about.out_channels, free_channels=False, sigma=sigma))


class NetworkAtSigma(Network):
    """A 1x1 convolution adds the plane, which every back end and the lowering can run."""

    def __init__(self, inner: Network, description: Description) -> None:
        self._inner, self.description, self.data_files = inner, description, inner.data_files

    def graph(self, size: tuple[int, int] | None) -> "onnx.ModelProto":
        import onnx

        from vstrt.models.onnx.edit import rename

        model, planes = onnx.ModelProto(), self.description.in_channels
        model.CopyFrom(self._inner.graph(size))
        graph, level = model.graph, (self.description.sigma or 0) / 255
        rename(graph, {"input": "sigma/input"})
        graph.input[0].name, graph.input[0].type.tensor_type.shape.dim[1].dim_value = "input", planes
        weights = {"sigma/weight": np.eye(planes + 1, planes)[..., None, None], "sigma/bias": [0] * planes + [level]}
        graph.initializer.extend(
            onnx.numpy_helper.from_array(np.asarray(it, np.float32), key) for key, it in weights.items()
        )
        graph.node.insert(0, onnx.helper.make_node("Conv", ["input", *weights], ["sigma/input"], "sigma"))
        return model
