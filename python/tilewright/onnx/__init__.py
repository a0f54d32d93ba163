"""ONNX models as Tilewright graphs. `load` gives the graph, and the module is an `onnx.backend`."""

from .backend import Backend, PreparedModel
from .loading import load

is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device

__all__ = [
    "Backend",
    "PreparedModel",
    "is_compatible",
    "load",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]
