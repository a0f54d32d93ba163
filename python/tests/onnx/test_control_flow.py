import numpy as np
import pytest
from onnx_support import BACKENDS, check, normal, parse, refused, run_graph

from tilewright.onnx import load

NEWTON = """
g (float[3] a, int64 most) => (float[3] root) {
  go = Constant <value = bool {1}> ()
  root = Loop (most, go, a) <body = b (int64 i, bool c, float[3] x) => (bool again, float[3] y) {
    half = Constant <value_float = 0.5> ()
    small = Constant <value_float = 0.001> ()
    q = Div (a, x)  s = Add (x, q)  y = Mul (s, half)
    d = Sub (y, x)  e = Abs (d)  worst = ReduceMax <keepdims = 0> (e)
    again = Greater (worst, small)
  }>
}"""

BRANCH = """
g (float[2, 3] x) => (float[] z) {
  total = ReduceSum <keepdims = 0> (x)
  zero = Constant <value_float = 0.0> ()
  c = Greater (total, zero)
  [choice] y = If (c) <then_branch = t () => (float[] a) { a = Exp (x) },
              else_branch = e () => (float[] b) { b = %s (x) }>
  z = Mul (y, total)
}"""


def test_a_while_loop_stays_in_the_program():
    model, a = parse(NEWTON), np.float32([2, 9, 1e4])
    feeds = [{"a": a, "most": np.array(most)} for most in (0, 2, 2**63 - 1)]
    check(model, *feeds, backends=BACKENDS)
    np.testing.assert_allclose(run_graph(load(model), feeds[-1], "root"), np.sqrt(a), 1e-6)


def test_a_branch_on_data_stays_in_the_program():
    model, x = parse(BRANCH % "Neg"), abs(normal(2, 3))
    check(model, {"x": x}, {"x": -x}, backends=BACKENDS)
    np.testing.assert_allclose(run_graph(load(model), {"x": -x}, "z"), -x * x.sum(), 1e-6)


def test_branches_of_two_shapes_are_compiled_for_each_input():
    model, x = parse(BRANCH % "Transpose"), abs(normal(2, 3))
    check(model, {"x": x}, {"x": -x}, {"x": x})
    refused("'choice' (If)", "depends on the data of input 'x'", call=lambda: load(model))


@pytest.mark.parametrize("count", [0, 1, 5])
def test_nested_loops_with_scanned_outputs_and_a_branch(count):
    model = parse(
        """
    g (float[9, 9] x) => (float[9, 9] last, float[] sums) {
      w = Tanh (x)
      last, sums = Loop (count, , x) <body = o (int64 i, bool c, float[9, 9] u)
          => (bool d, float[9, 9] v, float[9] s) {
        d = Identity (c)
        v = Loop (i, c, u) <body = n (int64 j, bool e, float[9, 9] p) => (bool f, float[9, 9] q) {
          f = Identity (e)
          one = Constant <value_int = 1> ()
          odd = BitwiseAnd (j, one)  is_odd = Cast <to = 9> (odd)
          q = If (is_odd) <then_branch = t () => (float[9, 9] a) { a = MatMul (p, w) },
                           else_branch = e () => (float[9, 9] b) { b = Sin (p) }>
        }>
        s = Gather (v, i)
      }>
    }""",
        count=np.array(count),
    )
    check(model, {"x": normal(9, 9)}, {"x": normal(9, 9, seed=1)}, tolerance=1e-3)
    assert load(model).find("sums").shape == (count, 9)


def test_a_loop_whose_state_grows_is_unrolled():
    model = parse(
        """
    g (float[2] x) => (float[] grown, float[] joined) {
      none = SequenceEmpty ()
      grown, items = Loop (count, , x, none) <body = b (int64 i, bool c, float[] u, seq(float[]) s)
          => (bool d, float[] v, seq(float[]) t) {
        d = Identity (c)  n = Cos (u)  v = Concat <axis = 0> (u, n)  t = SequenceInsert (s, n)
      }>
      joined = ConcatFromSequence <axis = 0> (items)
    }""",
        count=np.array(3),
    )
    check(model, {"x": normal(2)})
    assert load(model).find("grown").shape == (16,)


def test_a_scanned_output_that_ends_on_data_is_named():
    model = parse(
        """
    g (float x) => (float last, float[] all) {
      go = Constant <value = bool {1}> ()
      [doubling] last, all = Loop ("", go, x) <body = b (int64 i, bool c, float u)
          => (bool d, float v, float s) {
        v = Add (u, u)  s = Identity (v)
        top = Constant <value_float = 100.0> ()  d = Less (v, top)
      }>
    }"""
    )
    check(model, {"x": np.array(1, "f")}, {"x": np.array(30, "f")})
    refused("'doubling' (Loop)", "input 'x'", call=lambda: load(model))


def test_scan_along_other_axes_and_backward():
    model = parse("""
    g (float[4] h, float[4, 30] x, float[30, 4] y) => (float[4] last, float[4, 30] all) {
      e = Exp (x)
      last, all = Scan (h, e, y) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
          scan_input_directions = [1, 0], scan_output_axes = [1], scan_output_directions = [1],
          body = b (float[4] u, float[4] p, float[4] q) => (float[4] v, float[4] s) {
        m = Mul (u, q)  a = Add (m, p)  v = Sin (a)  s = Neg (v)
      }>
    }""")
    check(model, {"h": normal(4), "x": normal(4, 30), "y": normal(30, 4)}, backends=BACKENDS)
