"""What is true of a model whatever its inputs' shapes: its ops, functions, inputs and weights."""

import functools
import numbers
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import onnx
from onnx import FunctionProto, GraphProto, NodeProto, OperatorSetIdProto, TensorProto
from onnx.defs import OpSchema

import tilewright as tw

from . import ops  # noqa: F401  (fills the table)
from .elements import carrier_of
from .files import ModelFile, Source
from .functions import has_function
from .precision import Precision
from .table import OPS
from .values import Value

Opsets = Mapping[str, int]
Shapes = Mapping[str, Sequence[int] | int]

# Before it, broadcasting was not NumPy's.
_OLDEST_OPSET = 7
_MOST_LISTED = 20


def opsets_of(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in imports}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


@functools.cache
def _schema(op_type: str, domain: str, opset: int) -> OpSchema | None:
    try:
        return onnx.defs.get_schema(op_type, opset, domain)
    except onnx.defs.SchemaError:
        return None


def schema_of(node: NodeProto, opsets: Opsets) -> OpSchema | None:
    domain = _domain(node.domain)
    return _schema(node.op_type, domain, opsets.get(domain, 0))


def name_of_node(node: NodeProto) -> str:
    return node.name or next(filter(None, node.output), node.op_type)


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def is_in_table(schema: OpSchema) -> bool:
    entry = OPS.get(schema.name)
    return not schema.domain and entry is not None and entry.since <= schema.since_version


def _lack(node: NodeProto, opsets: Opsets) -> str | None:
    """The op's name, if neither the table nor a function of ONNX's gives it."""
    domain, schema = _domain(node.domain), schema_of(node, opsets)
    name = f"{domain}.{node.op_type}" if domain else node.op_type
    versioned = f"{name} of opset {opsets.get(domain, 0)}"
    if schema is None:
        return versioned if name in OPS else name
    if not domain and opsets[""] < _OLDEST_OPSET:
        oldest = _schema(name, "", _OLDEST_OPSET)
        if oldest is None or oldest.since_version != schema.since_version:
            return versioned
    if is_in_table(schema) or has_function(schema):
        return None
    return versioned if name in OPS else name


class Model:
    def __init__(self, source: Source, dtype: tw.DType | None = None) -> None:
        self.precision = Precision(dtype)
        self.file = ModelFile(source)
        self.graph, self.origin = self.file.proto.graph, self.file.origin
        self.opsets = opsets_of(self.file.proto.opset_import)
        self._functions = {(f.domain, f.name, f.overload): f for f in self.file.proto.functions}
        self.inputs = {each.name: each.type for each in self.graph.input}
        defaults = {tensor.name for tensor in self.graph.initializer}
        self.required = [name for name in self.inputs if name not in defaults]
        self._refuse_unsupported()
        try:
            self.weights = self.initializers(self.graph)  # shared by every graph of the model
        except tw.Error as error:
            raise tw.Error(f"{self.origin}: {error}") from None

    def local_function(self, node: NodeProto) -> FunctionProto | None:
        return self._functions.get((node.domain, node.op_type, node.overload))

    def constant(self, tensor: TensorProto | onnx.SparseTensorProto) -> Value:
        dense = tensor if isinstance(tensor, TensorProto) else tensor.values
        return self.precision.weights(self.file.array(tensor), dense.data_type)

    def initializers(self, graph: GraphProto) -> dict[str, Value]:
        dense = {tensor.name: self.constant(tensor) for tensor in graph.initializer}
        return dense | {each.values.name: self.constant(each) for each in graph.sparse_initializer}

    def _check_text(self, *names: str | bytes) -> None:
        for name in names:
            if isinstance(name, bytes):  # as protobuf gives what it cannot decode
                raise tw.Error(f"{self.origin}: the name {name!r} is not UTF-8; is the file sound?")

    def _refuse_unsupported(self) -> None:
        users: dict[str, list[str]] = defaultdict(list)
        called: set[int] = set()

        def visit(nodes: Iterable[NodeProto], opsets: Opsets) -> None:
            for node in nodes:
                self._check_text(node.name, node.op_type, node.domain, *node.output)
                if (function := self.local_function(node)) is None:
                    if lack := _lack(node, opsets):
                        users[lack].append(f"'{name_of_node(node)}'")
                elif id(function) not in called:
                    called.add(id(function))
                    visit(function.node, {**opsets, **opsets_of(function.opset_import)})
                for graph in subgraphs(node):
                    visit(graph.node, opsets)

        visit(self.graph.node, self.opsets)
        faults = [
            f"{op}, in node{'s'[: len(nodes) - 1]} {_some(nodes)}" for op, nodes in users.items()
        ]
        for role, edges in ("input", self.graph.input), ("output", self.graph.output):
            for edge in edges:
                self._check_text(edge.name)
                kind = edge.type.WhichOneof("value")
                try:
                    if kind not in (None, "tensor_type"):
                        raise tw.Error(f"a {kind.removesuffix('_type')}, not a tensor")
                    if role == "input" or edge.type.tensor_type.elem_type:
                        carrier_of(edge.type.tensor_type.elem_type)
                except tw.Error as error:
                    faults.append(f"{role} '{edge.name}': {error}")
        if faults:
            raise tw.Error(
                f"{self.origin}: these are not supported:\n  "
                + "\n  ".join(faults)
                + f"\nExport the model with standard ops, at opset {_OLDEST_OPSET} or later, "
                "or cut these out with onnx.utils.extract_model"
            )

    def _dimensions(self, name: str) -> list[int | str] | None:
        tensor = self.inputs[name].tensor_type
        if not tensor.HasField("shape"):
            return None
        return [
            each.dim_value if each.HasField("dim_value") and each.dim_value >= 0 else each.dim_param
            for each in tensor.shape.dim
        ]

    def _described(self, name: str) -> str:
        dimensions = self._dimensions(name)
        listed = ["..."] if dimensions is None else [str(each) or "?" for each in dimensions]
        return f"'{name}' [{', '.join(listed)}]"

    def bound_shapes(self, given: Shapes) -> dict[str, tuple[int, ...]]:
        """Every input's shape. One that is given also binds its symbols in the other inputs."""
        shapes: dict[str, tuple[int, ...]] = {}
        symbols: dict[str, set[int]] = {
            each: set()
            for name in self.inputs
            for each in self._dimensions(name) or ()
            if each and isinstance(each, str)
        }
        for name, value in given.items():
            extents = _extents(name, value)
            if name in symbols and name not in self.inputs and len(extents) == 1:
                symbols[name].add(extents[0])
                continue
            if name not in self.inputs:
                inputs = ", ".join(map(self._described, self.required)) or "none"
                raise tw.Error(f"there is no input or dimension '{name}'; the inputs are {inputs}")
            declared = self._dimensions(name)
            pairs = list(zip(declared or (), extents, strict=False))
            if declared is not None and (
                len(declared) != len(extents)
                or any(isinstance(own, int) and own != extent for own, extent in pairs)
            ):
                raise tw.Error(f"input {self._described(name)} cannot have the shape {extents}")
            shapes[name] = tuple(extents)
            for own, extent in pairs:
                if own and isinstance(own, str):
                    symbols[own].add(extent)

        unbound = []
        for name in self.required:
            declared = self._dimensions(name)
            found = [{d} if isinstance(d, int) else symbols.get(d, set()) for d in declared or ()]
            if name not in shapes and (declared is None or any(len(each) != 1 for each in found)):
                unbound.append(name)
            elif name not in shapes:
                shapes[name] = tuple(min(each) for each in found)
        if unbound:
            raise tw.Error(
                f"there are unbound dimensions in {', '.join(map(self._described, unbound))}; "
                f"give shapes={{'{unbound[0]}': (...)}}, or --shape on the command line"
            )
        return {name: shapes[name] for name in self.inputs if name in shapes}


def _extents(name: str, value: Sequence[int] | int) -> list[int]:
    listed = list(value) if isinstance(value, Iterable) else [value]
    if not all(isinstance(each, numbers.Integral) and each >= 0 for each in listed):
        raise tw.Error(f"{value!r} is no shape for '{name}'; give whole numbers, such as (1, 128)")
    return [int(each) for each in listed]


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")
