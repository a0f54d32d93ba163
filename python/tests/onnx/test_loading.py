import json
import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx_support import BACKENDS, check, expected_of, normal, one_node, parse, refused, run_graph

import tilewright as tw
import tilewright.onnx
from tilewright.onnx import load, prepare

SHAPES = {"x": (2, 5, 80)}


def block():
    """As exporters spell a layer: shape arithmetic, a norm from its parts, and an additive mask."""
    return parse(
        """
    g (float[batch, length, 80] x, int64[batch, length] mask) => (float[] y) {
      two = Constant <value_float = 2.0> ()  tiny = Constant <value_float = 1e-12> ()
      one = Constant <value_float = 1.0> ()  lowest = Constant <value_float = -3.4e38> ()
      squares = Pow (x, two)  variance = ReduceMean <axes = [-1]> (squares)
      safe = Add (variance, tiny)  deviation = Sqrt (safe)  normed = Div (x, deviation)
      ["/layer.0/dense/MatMul"] dense = MatMul (normed, w)
      outer = Shape <end = 2> (dense)  heads = Constant <value_ints = [4, -1]> ()
      shape = Concat <axis = 0> (outer, heads)  split = Reshape (dense, shape)
      kept = Cast <to = 1> (mask)  dropped = Sub (one, kept)  bias = Mul (dropped, lowest)
      last = Constant <value_ints = [2, 3]> ()  spread = Unsqueeze (bias, last)
      scores = Add (split, spread)
      ["/layer.0/Softmax"] y = Softmax <axis = 1> (scores)
    }""",
        17,
        w=normal(80, 64) / 9,
    )


def feed(batch=2, length=5):
    mask = np.arange(length) < np.arange(2, 2 + batch)[:, None]
    return {"x": normal(batch, length, 80), "mask": mask.astype(np.int64)}


def save_with_external_data(path):
    onnx.save(block(), path, save_as_external_data=True, location="weights.bin")
    return path.parent / "weights.bin"


def check_file(path):
    got = run_graph(load(path, SHAPES), feed(), "y")
    np.testing.assert_allclose(got, expected_of(block(), feed())[0], atol=1e-6)


def test_a_graph_has_only_the_inputs_and_outputs_as_variables():
    for shapes in SHAPES, {"mask": [2, 5]}, {"batch": 2, "length": 5}:
        graph = load(block(), shapes)
        variables = [(x.name, x.dtype, x.shape) for x in graph.variables()]
        assert variables == [
            ("x", tw.f32, (2, 5, 80)),
            ("mask", tw.i64, (2, 5)),
            ("y", tw.f32, (2, 5, 4, 16)),
        ]
        assert graph.program_names() == ["main"]


def test_a_prepared_model_runs_on_several_shapes():
    check(block(), feed(), feed(1, 7), feed())
    outputs = tilewright.onnx.run_model(block(), list(feed().values()), "CPU")
    np.testing.assert_allclose(outputs["y"], expected_of(block(), feed())[0], atol=1e-6)


def test_the_backend_interface():
    node = onnx.helper.make_node("Sub", ["a", "b"], ["c"])
    (c,) = tilewright.onnx.run_node(node, [np.int16([-32768, 5]), np.int16(1)], backend="reference")
    np.testing.assert_array_equal(c, np.int16([32767, 4]), strict=True)
    assert tilewright.onnx.supports_device("CPU")
    assert not tilewright.onnx.supports_device("CUDA:99")
    refused("CUDA:99", call=lambda: prepare(block(), "CUDA:99"))
    prepared = prepare(block(), backend="reference")
    refused("['x', 'mask']", call=lambda: prepared.run({"x": normal(2, 5, 80)}))
    refused("input 'mask'", call=lambda: prepared.run({**feed(), "mask": normal(2, 5)}))


def test_node_names_reach_reports_and_profiles():
    graph = load(block(), SHAPES, tw.Target.preset("wormhole"))
    assert "layer.0/dense/MatMul" in tw.estimate(graph).json()
    engine = tw.Engine(graph, profile=True)
    engine.run()
    assert "layer.0/dense/MatMul" in engine.profile().text()


@pytest.mark.parametrize(("dtype", "tolerance"), [(tw.f16, 3e-3), (tw.bf16, 2e-2), (tw.f64, 1e-6)])
def test_a_converted_model_keeps_its_squares_and_masks_finite(dtype, tolerance):
    inputs = feed()
    inputs["x"] *= 1000
    inputs["x"][0, 0] = 0
    graph = load(block(), SHAPES, dtype=dtype)
    assert graph.find("x").dtype == graph.find("y").dtype == dtype
    weights = [x for x in json.loads(tw.mapping_json(graph))["tensors"] if x["shape"] == [80, 64]]
    assert [x["dtype"] for x in weights if x["kind"] == "constant"] == [str(dtype)]
    got = run_graph(graph, inputs, "y").astype(np.float32)
    np.testing.assert_allclose(got, expected_of(block(), inputs)[0], atol=tolerance)


def test_shape_arithmetic_in_reals_is_not_converted():
    model = parse("""
    g (float[4099] x) => (float[] y) {
      n = Shape (x)  real = Cast <to = 1> (n)  one = Constant <value_float = 1.0> ()
      same = Mul (real, one)  shape = Cast <to = 7> (same)  y = Reshape (x, shape)
    }""")
    assert load(model, dtype=tw.f16).find("y").shape == (4099,)


def test_functions_take_attributes_and_nest_their_names():
    model = parse("""
    g (float[3] x) => (float[3] y) { [first] a = local.Leak <slope = 0.5> (x)  y = local.Leak (a) }
    <domain: "local", opset_import: ["": 18]>
    Leak <slope: float = 0.25> (u) => (v) { [inner] v = LeakyRelu <alpha: float = @slope> (u) }
    """)
    assert run_graph(load(model), {"x": np.float32([-8, 0, 8])}, "y").tolist() == [-1, 0, 8]
    assert "first/inner" in tw.estimate(load(model)).json()


def test_an_input_may_be_an_output_or_have_a_default():
    model = parse(
        "g (float[2] x, float[2] b) => (float[2] x, float[2] y) { y = Add (x, b) }", b=normal(2)
    )
    check(model, {"x": normal(2, seed=1)}, {"x": normal(2, seed=1), "b": normal(2, seed=2)})


def test_random_nodes_draw_anew_and_apart():
    model = parse("""
    g () => (float[4000] a, float[4000] b) {
      a = RandomNormal <shape = [4000], mean = 3.0, scale = 2.0> ()
      b = RandomUniformLike <low = -1.0> (a)
    }""")
    prepared = prepare(model, backend="reference")
    (a, b), (again, _) = prepared.run([]), prepared.run([])
    np.testing.assert_allclose(
        [a.mean(), a.std(), b.mean(), b.min(), b.max()], [3, 2, 0, -1, 1], atol=0.15
    )
    assert abs(np.corrcoef([a, b, again]) - np.eye(3)).max() < 0.06


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "name", ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float4_e2m1fn"]
)
def test_every_half_rounds_to_a_small_float_as_ml_dtypes_does(name, backend):
    x, dtype = (
        np.arange(1 << 16, dtype=np.uint16).view(np.float16),
        np.dtype(getattr(ml_dtypes, name)),
    )
    x = x[~np.isnan(x)]
    to = onnx.helper.np_dtype_to_tensor_dtype(dtype)
    (got,) = tilewright.onnx.run_model(
        *one_node("Cast", [x], opset=23, to=to, saturate=0), backend=backend
    )
    np.testing.assert_array_equal(got.astype("f"), x.astype(dtype).astype("f"))


def test_a_spelled_out_log_sum_exp_does_not_overflow():
    model = parse("g (float[2] x) => (float[1] y) { e = Exp (x)  s = ReduceSum (e)  y = Log (s) }")
    got = run_graph(load(model), {"x": np.float32([1000, 999])}, "y")
    np.testing.assert_allclose(got, [np.logaddexp(1000, 999)], 1e-7)


def test_uint64_above_the_signed_range():
    a, b = np.uint64([2**64 - 1, 2**63, 5]), np.uint64([1, 2**63 + 1, 2])
    for op in "Less", "Max", "Add":
        check(*one_node(op, [a, b]), tolerance=0)
    check(*one_node("BitShift", [a, np.uint64([1, 0, 2])], direction="RIGHT"), tolerance=0)
    check(*one_node("Cast", [a], to=onnx.TensorProto.DOUBLE), tolerance=0)
    refused("Div of UINT64", call=lambda: load(one_node("Div", [a, b])[0]))


def test_files_as_people_save_them(tmp_path):
    onnx.save(block(), tmp_path / "whole.onnx")
    onnx.save(block(), tmp_path / "text.json")
    save_with_external_data(tmp_path / "split.onnx")
    (tmp_path / "cache").mkdir()
    for name in "split.onnx", "weights.bin":  # as a download cache links them
        (tmp_path / "cache" / name).symlink_to(tmp_path / name)
    for name in "whole.onnx", "text.json", "split.onnx", "cache/split.onnx":
        check_file(tmp_path / name)


def test_a_broken_file_is_named(tmp_path):
    path, whole = tmp_path / "model.onnx", block().SerializeToString()
    refused("model.onnx", "cannot read", call=lambda: load(path))
    for length in (0, 1, 2, 50, len(whole) // 2, len(whole) - 3):
        path.write_bytes(whole[:length])
        refused("model.onnx", "cut short", call=lambda: load(path, SHAPES))
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    refused("git lfs pull", call=lambda: load(path))

    data = save_with_external_data(path)
    refused(
        "'w'", "model's path", call=lambda: load(onnx.load(path, load_external_data=False), SHAPES)
    )
    data.write_bytes(data.read_bytes()[:-1])
    refused("'w'", "weights.bin", "cut short", call=lambda: load(path, SHAPES))
    data.unlink()
    refused("'w'", "no file 'weights.bin'", call=lambda: load(path, SHAPES))


def test_external_data_outside_the_folder_is_refused(tmp_path):
    data, path = save_with_external_data(tmp_path / "model.onnx"), tmp_path / "inner" / "model.onnx"
    path.parent.mkdir()
    (path.parent / "link").symlink_to(data)
    model = onnx.load(tmp_path / "model.onnx", load_external_data=False)
    for location in "../weights.bin", str(data), "link":
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        refused(location, "outside the model's folder", call=lambda: load(path, SHAPES))


def test_one_error_lists_every_unsupported_op():
    model = parse("""
    g (float[2] x, bool c, string[1] s) => (float[2] y) {
      [first] a = local.Mystery (x)  [second] b = local.Mystery (a)  [call] d = local.Known (b)
      y = If (c) <then_branch = t () => (float[2] u) { [hidden] u = NonMaxSuppression (x, x) },
                  else_branch = e () => (float[2] v) { v = Neg (x) }>
    }
    <domain: "local", opset_import: ["": 18]>
    Known (u) => (v) { [inner] v = Invented (u) }
    """)
    words = ["local.Mystery, in nodes 'first', 'second'", "NonMaxSuppression, in node 'hidden'"]
    for entry in load, prepare:
        refused(
            *words, "Invented, in node 'inner'", "input 's'", call=lambda entry=entry: entry(model)
        )
    assert not tilewright.onnx.is_compatible(model)


def test_a_window_that_its_dilation_makes_too_large_says_so():
    model, _ = one_node("MaxPool", [normal(1, 1, 8, 5)], kernel_shape=[2, 3], dilations=[1, 3])
    refused("MaxPool", "dilation of 3", "spans 7", "have 5", call=lambda: load(model))


def test_a_malformed_node_is_named():
    x = normal(2, 3)
    refused("'y0' (Relu)", "novel", call=lambda: load(one_node("Relu", [x], novel=1)[0]))
    refused("'y0' (Elu)", "novel", call=lambda: load(one_node("Elu", [x], novel=1)[0]))
    refused("'y0' (MatMul)", "[2, 3]", call=lambda: load(one_node("MatMul", [x, x])[0]))
    refused("'y0' (Add)", call=lambda: load(one_node("Add", [x])[0]))
    refused("Add of opset 6", call=lambda: load(one_node("Add", [x, x], opset=6)[0]))
    refused("'nowhere'", call=lambda: load(parse("g () => (float y) { y = Neg (nowhere) }")))


def test_wrong_and_missing_shapes_are_named():
    refused(
        "'x' [batch, length, 80]", "'mask' [batch, length]", "shapes=", call=lambda: load(block())
    )
    refused("unbound", "length", call=lambda: load(block(), {"batch": 1}))
    refused("'x'", "[2, 5, 81]", call=lambda: load(block(), {"x": (2, 5, 81)}))
    refused("'X'", "'x'", call=lambda: load(block(), {"X": (2, 5, 80)}))


def test_a_shape_that_depends_on_data_is_named_or_given():
    model, inputs = one_node("Reshape", [normal(2, 6), [3, 4]])
    refused("'y0' (Reshape)", "input 'x1'", "values=", call=lambda: load(model))
    assert load(model, values={"x1": [4, -1]}).find("y0").shape == (4, 3)
    check(model, inputs, {**inputs, "x1": np.array([1, 12])}, inputs)
    refused("(NonZero)", "input 'x0'", call=lambda: load(one_node("NonZero", [normal(3)])[0]))


def test_checkpoints_are_the_safetensors_packages(tmp_path):
    graph, path = load(block(), SHAPES), tmp_path / "state.safetensors"
    safetensors.numpy.save_file(feed(), path)
    engine = tw.Engine(graph, backend="reference")
    engine.load(path)
    engine.run()
    engine.save(path)
    saved = safetensors.numpy.load_file(path)
    assert saved.keys() == {"x", "mask", "y"}
    np.testing.assert_allclose(saved["y"], expected_of(block(), feed())[0], atol=1e-6)


def test_the_command(tmp_path):
    def command(*arguments):
        words = [sys.executable, "-m", "tilewright", "onnx", "model.onnx", *arguments]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    onnx.save(block(), tmp_path / "model.onnx")
    flags = ["--shape", "x=2,5,80", "--target", "wormhole"]
    report = json.loads(
        command(*flags, "--json", "--save", "graph.json", "--html", "page.html").stdout
    )
    graph = tw.Graph.load(tmp_path / "graph.json")
    assert report["cycles"] == tw.estimate(graph).cycles > 0
    assert f"cycles        {report['cycles']}\n" in command(*flags).stdout
    assert "layer.0" in (tmp_path / "page.html").read_text()
    np.testing.assert_allclose(
        run_graph(graph, feed(), "y"), expected_of(block(), feed())[0], atol=1e-6
    )
    for arguments, status, word in [
        ((), 1, "--shape"),
        (("--shape", "x"), 2, "INPUT="),
        (("--save", "model.onnx"), 1, "different"),
    ]:
        result = command(*arguments)
        assert (result.returncode, word in result.stderr) == (status, True), result.stderr
    check_file(tmp_path / "model.onnx")
