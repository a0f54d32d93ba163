"""Walking a model's nodes, subgraphs and functions, and calling each op from the table."""

import functools
import re
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from onnx import (
    AttributeProto,
    GraphProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    helper,
)
from onnx.defs import OpSchema

import tilewright as tw

from .builder import Builder
from .elements import conformed, element_of
from .functions import has_function, standard_function
from .model import Model, Opsets, is_in_table, name_of_node, opsets_of, schema_of
from .node import Node
from .table import OPS, argument, wants_numbers
from .unsigned import on_signed_bits
from .values import FEW, Edge, Value, constant

Attributes = dict[str, AttributeProto]


class NodeError(Exception):
    """It names its node already."""


@dataclass(frozen=True)
class Scope:
    edges: ChainMap[str, Edge]
    opsets: Opsets
    # Within a function:
    attributes: Attributes = field(default_factory=dict)
    caller: Node | None = None
    is_standard: bool = False  # its nodes are not the user's, so they take the caller's name

    def find(self, name: str) -> Edge:
        if name and name not in self.edges:
            raise tw.Error(f"'{name}' is no input, initializer or output of an earlier node")
        return self.edges[name] if name else None


def _values_in(edges: Iterable[Any]) -> list[Value]:
    lists = (edge if isinstance(edge, list) else [edge] for edge in edges)
    return [value for each in lists for value in each if isinstance(value, Value)]


def _declared_element(schema: OpSchema, output: int, inputs: Sequence[Edge]) -> int | None:
    """The type of an input that the schema ties to this output."""
    wanted = schema.outputs[min(output, len(schema.outputs) - 1)].type_str
    for formal, edge in zip(schema.inputs, inputs, strict=False):
        if formal.type_str == wanted and isinstance(edge, Value):
            return edge.element
    return None


class Importer:
    def __init__(self, model: Model, builder: Builder) -> None:
        self._model, self._builder = model, builder

    def main_graph(self, inputs: Mapping[str, Value]) -> list[Edge]:
        scope = Scope(ChainMap({**self._model.weights, **inputs}), self._model.opsets)
        self._nodes(self._model.graph.node, scope)
        return [scope.find(output.name) for output in self._model.graph.output]

    def _subgraph(
        self, outer: Scope, graph: GraphProto, inputs: Sequence[Edge], around: Mapping[str, Edge]
    ) -> list[Edge]:
        if len(inputs) != len(graph.input):
            raise tw.Error(f"its subgraph takes {len(graph.input)} inputs, not {len(inputs)}")
        given = {each.name: edge for each, edge in zip(graph.input, inputs, strict=True)}
        own = {**around, **self._model.initializers(graph), **given}
        scope = replace(outer, edges=outer.edges.new_child(own))
        self._nodes(graph.node, scope)
        return [scope.find(output.name) for output in graph.output]

    def _nodes(self, protos: Iterable[NodeProto], scope: Scope) -> None:
        for proto in protos:
            node = self._node(proto, scope)
            try:
                results = self._results(proto, node, scope)
                if len(results) < node.outputs:
                    raise tw.Error(f"it has {node.outputs} outputs; {len(results)} are supported")
            except tw.Error as error:
                raise NodeError(f"{node.label}: {error}") from None
            except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
                fault = f"{node.label}: its inputs or attributes do not suit the op: {error}"
                raise NodeError(fault) from error
            scope.edges.update(zip(proto.output, results, strict=False))

    def _node(self, proto: NodeProto, scope: Scope) -> Node:
        own, schema = name_of_node(proto), schema_of(proto, scope.opsets)
        name, label = own.strip("/") or proto.op_type, f"node '{own}' ({proto.op_type})"
        if scope.caller:
            name = scope.caller.name if scope.is_standard else f"{scope.caller.name}/{name}"
            label = f"{scope.caller.label}, in its {label}"
        outputs = max((at + 1 for at, output in enumerate(proto.output) if output), default=0)
        version = schema.since_version if schema else 0
        import_graph = functools.partial(self._subgraph, scope)
        return Node(name, label, version, outputs, self._builder, scope.edges, import_graph)

    def _results(self, proto: NodeProto, node: Node, scope: Scope) -> Sequence[Edge]:
        inputs = [scope.find(name) for name in proto.input]
        attributes: Attributes = {}
        for each in proto.attribute:
            if not each.ref_attr_name:
                attributes[each.name] = each
            elif each.ref_attr_name in scope.attributes:
                attributes[each.name] = AttributeProto()
                attributes[each.name].CopyFrom(scope.attributes[each.ref_attr_name])
                attributes[each.name].name = each.name

        function, schema = self._model.local_function(proto), schema_of(proto, scope.opsets)
        is_standard = function is None
        if function is not None:
            defaults = {each.name: each for each in function.attribute_proto}
        elif schema and is_in_table(schema):
            return self._from_table(schema, node, inputs, attributes)
        elif schema and has_function(schema):
            if strangers := attributes.keys() - schema.attributes.keys():
                raise tw.Error(f"it has no attribute '{min(strangers)}'")
            opset = scope.opsets[schema.domain]
            function = standard_function(schema, opset, proto, attributes.values(), inputs)
            formals = schema.attributes.items()
            defaults = {name: it.default_value for name, it in formals if it.default_value.type}
        else:
            raise tw.Error("the op is not supported")
        edges = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        opsets = {**scope.opsets, **opsets_of(function.opset_import)}
        body = Scope(ChainMap(edges), opsets, defaults | attributes, node, is_standard)
        self._nodes(function.node, body)
        wanted = zip(function.output, proto.output, strict=False)
        return [body.find(inner) if outer else None for inner, outer in wanted]

    def _attribute(self, attribute: AttributeProto) -> Any:
        value = helper.get_attribute_value(attribute)
        if isinstance(value, TensorProto | SparseTensorProto):
            return self._model.constant(value)
        if attribute.type == AttributeProto.STRINGS:
            return [each.decode() for each in value]
        return value.decode() if isinstance(value, bytes) else value

    def _from_table(
        self, schema: OpSchema, node: Node, inputs: list[Edge], attributes: Attributes
    ) -> list[Edge]:
        op, precision = OPS[schema.name], self._builder.precision
        while len(inputs) > schema.min_input and inputs[-1] is None:
            inputs.pop()
        parameters = op.parameters_for(inputs)
        data = [None if wants_numbers(p) else x for p, x in zip(parameters, inputs, strict=True)]
        sources = frozenset[str]().union(*(value.sources for value in _values_in(data)))
        is_wide = precision.stays_wide(schema.name, data)
        operands, restore = on_signed_bits(schema.name, inputs)
        arguments: list[Any] = [node] if op.takes_node else []
        for parameter, edge, datum in zip(parameters, operands, data, strict=True):
            if sources and datum is not None and isinstance(edge, Value):
                edge = precision.operand(edge, is_wide, node.known)
            arguments.append(argument(parameter, edge, node.known))
        keywords = {_snake_case(name): self._attribute(each) for name, each in attributes.items()}

        given = set(_values_in(inputs))

        def finished(position: int, result: Any) -> Any:
            if isinstance(result, list):
                return [finished(position, each) for each in result]
            if result is None or (isinstance(result, Value) and result in given):
                return result
            if isinstance(result, tw.Tensor):
                element = _declared_element(schema, position, inputs) or element_of(result.dtype)
                if not (precision.converts(element) and (sources or result.size > FEW)):
                    result = conformed(result, element)
                result = restore(Value(result, element, sources))
            return self._named_or_folded(node, precision.result(result, is_wide))

        results = op.call(arguments, keywords)[: node.outputs]
        return [finished(position, result) for position, result in enumerate(results)]

    def _named_or_folded(self, node: Node, value: Value) -> Value:
        if value.sources:
            return replace(value, tensor=tw.named(value.tensor, node.name))
        if value.array is None and value.tensor.size <= FEW:
            return constant(node.known(value), value.element)
        return value


def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)
