"""The functions by which ONNX defines some of its ops in terms of others."""

from collections.abc import Iterable, Sequence
from typing import Any

from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto, helper

import tilewright as tw

from .values import Edge

Schema = Any  # OpSchema's stub lacks what concerns functions


def has_function(schema: Schema) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def _type_proto(edge: Edge) -> TypeProto:
    if isinstance(edge, list):
        return helper.make_sequence_type_proto(_type_proto(edge[0] if edge else None))
    return helper.make_tensor_type_proto(edge.element, edge.tensor.shape) if edge else TypeProto()


def standard_function(
    schema: Schema,
    opset: int,
    node: NodeProto,
    attributes: Iterable[AttributeProto],
    inputs: Sequence[Edge],
) -> FunctionProto:
    # A body states the opsets that it is written in, so any of them will do.
    versions = [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]
    version = max((each for each in versions if each <= opset), default=min(versions))
    if version in schema.function_opset_versions:
        body = schema.get_function_with_opset_version(version)
    else:
        call = NodeProto(op_type=node.op_type, input=node.input, output=node.output)
        call.attribute.extend(attributes)
        body = schema.get_context_dependent_function_with_opset_version(
            version, call.SerializeToString(), [_type_proto(x).SerializeToString() for x in inputs]
        )
    if not body:
        raise tw.Error("ONNX defines no function for these inputs and attributes")
    function = FunctionProto()
    function.ParseFromString(body)
    return function
