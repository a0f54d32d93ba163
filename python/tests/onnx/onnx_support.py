"""Small models as text, and ONNX Runtime as the judge of them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import tilewright as tw
import tilewright.onnx

HOST_BACKENDS = ("reference", "simulator")
BACKENDS = (*HOST_BACKENDS, "opencl")


def parse(text, opset=18, **weights):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    model = onnx.parser.parse_model(f"{header} {text}")
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


def one_node(op, inputs, outputs=1, opset=19, **attributes):
    """A model and its feed. An input that is None is left out."""
    feed = {f"x{at}": np.asarray(x) for at, x in enumerate(inputs) if x is not None}
    names = ["" if x is None else f"x{at}" for at, x in enumerate(inputs)]
    node = helper.make_node(op, names, [f"y{at}" for at in range(outputs)], **attributes)
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feed.items()
    ]
    graph = helper.make_graph(
        [node], op, declared, [onnx.ValueInfoProto(name=y) for y in node.output]
    )
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10
    ), feed


def expected_of(model, feed):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def check(model, *feeds, backends=HOST_BACKENDS, tolerance=1e-4):
    for backend in backends:
        prepared = tilewright.onnx.prepare(model, backend=backend)
        for feed in feeds:
            for got, expected in zip(prepared.run(feed), expected_of(model, feed), strict=True):
                why = f"on {backend}: {onnx.printer.to_text(model.graph)}"
                np.testing.assert_allclose(
                    got, expected, tolerance, tolerance, err_msg=why, strict=True
                )


def run_graph(graph, feed, output, backend="reference"):
    engine = tw.Engine(graph, backend=backend)
    for name, array in feed.items():
        engine.write(graph.find(name), array)
    engine.run()
    return engine.read(graph.find(output))


def refused(*words, call):
    with pytest.raises(tw.Error) as caught:
        call()
    assert type(caught.value) is tw.Error
    assert [word for word in words if word not in str(caught.value)] == [], str(caught.value)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)
