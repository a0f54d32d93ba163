"""The `onnx.backend` interface: a model is compiled for each set of shapes that it is run on."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper
from onnx.backend import base

import tilewright as tw

from .elements import Array, numpy_type, to_carrier
from .files import Source
from .loading import Imported, import_model
from .model import Model

_MOST_KEPT = 8  # each engine has its own copy of the weights on the device


@dataclass(frozen=True)
class _Compiled:
    imported: Imported
    engine: tw.Engine
    shapes: dict[str, tuple[int, ...]]
    decisive: dict[str, tuple[str, bytes]]


def _contents(array: Array) -> tuple[str, bytes]:
    return array.dtype.str, array.tobytes()


class PreparedModel(base.BackendRep):
    def __init__(self, model: Model, target: tw.Target | None, options: Mapping[str, Any]) -> None:
        self._model, self._target, self._options = model, target, options
        self._compiled: list[_Compiled] = []  # the latest used is first
        self._lock = threading.Lock()
        names = [output.name for output in model.graph.output]
        self._outputs = base.namedtupledict("Outputs", names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the model's order, or one array. The outputs have names too."""
        if kwargs:
            raise tw.Error(f"onnx: run takes no '{min(kwargs)}'; give options to prepare")
        arrays = self._by_name(inputs)
        with self._lock:
            compiled = self._compiled_for(arrays)
            engine = compiled.engine
            for name, array in arrays.items():
                try:
                    engine.write(compiled.imported.graph.find(name), array)
                except tw.Error as error:
                    raise tw.Error(f"{self._model.origin}: input '{name}': {error}") from None
            engine.run()
            return self._outputs(
                *(
                    np.asarray(engine.read(value.tensor)).astype(
                        numpy_type(value.element), copy=False
                    )
                    for value in compiled.imported.outputs
                )
            )

    def _by_name(self, inputs: Any) -> dict[str, Array]:
        model = self._model
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = model.required if len(listed) == len(model.required) else list(model.inputs)
            inputs = dict(zip(names, listed, strict=True)) if len(names) == len(listed) else None
        if inputs is None or not {*model.required} <= inputs.keys() <= model.inputs.keys():
            given = "another number of arrays" if inputs is None else list(inputs)
            raise tw.Error(f"{model.origin}: the model takes {model.required}, not {given}")
        return {
            name: to_carrier(np.asarray(array), model.inputs[name].tensor_type.elem_type)
            for name, array in inputs.items()
        }

    def _compiled_for(self, arrays: Mapping[str, Array]) -> _Compiled:
        shapes = {name: array.shape for name, array in arrays.items()}
        for compiled in self._compiled:
            if compiled.shapes == shapes and all(
                _contents(arrays[name]) == contents for name, contents in compiled.decisive.items()
            ):
                break
        else:
            options = self._options
            imported = import_model(
                self._model, shapes, self._target, samples=arrays, options=options
            )
            decisive = {name: _contents(arrays[name]) for name in imported.decisive}
            compiled = _Compiled(imported, tw.Engine(imported.graph, **options), shapes, decisive)
        others = [each for each in self._compiled if each is not compiled]
        self._compiled = [compiled, *others][:_MOST_KEPT]
        return compiled


def _opencl_devices(device: str) -> list[int]:
    """ONNX knows "CPU" and "CUDA", with an optional ":N". Any GPU counts as the second."""
    name, _, number = device.upper().partition(":")
    kind = {"CPU": tw.DeviceKind.cpu, "CUDA": tw.DeviceKind.gpu, "GPU": tw.DeviceKind.gpu}.get(name)
    matches = [at for at, each in enumerate(tw.devices()) if each.kind == kind]
    return matches[int(number or 0) :][:1] if (number or "0").isdigit() else []


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        # The simulator and the reference run on any machine's CPU.
        return device.upper() == "CPU" or bool(_opencl_devices(device))

    @classmethod
    def is_compatible(cls, model: Source, device: str = "", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except tw.Error:
            return False
        return True

    @classmethod
    def prepare(
        cls,
        model: Source,
        device: str = "",
        *,
        target: tw.Target | None = None,
        dtype: tw.DType | None = None,
        **options: Any,
    ) -> PreparedModel:
        """`options` are an Engine's, such as backend="simulator". No device means the best."""
        if device and not cls.supports_device(device):
            raise tw.Error(f"onnx: this machine has no device '{device}'; see tilewright.devices()")
        # ONNX's test runner passes its tolerances along.
        options = {key: value for key, value in options.items() if key not in ("rtol", "atol")}
        if device and "devices" not in options and "backend" not in options:
            options["devices"] = _opencl_devices(device)
        return PreparedModel(Model(model, dtype), target, options)

    @classmethod
    def run_node(
        cls,
        node: NodeProto,
        inputs: Any,
        device: str = "",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=False))
        arrays = {name: np.asarray(array) for name, array in inputs.items()}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        opset = options.pop("opset_version", onnx.defs.onnx_opset_version())
        model = helper.make_model(
            helper.make_graph([node], "node", declared, outputs),
            opset_imports=[helper.make_opsetid("", opset)],
        )
        return cls.run_model(model, arrays, device, **options)

    @classmethod
    def run_model(
        cls, model: Source, inputs: Any, device: str = "", **options: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **options).run(inputs)
