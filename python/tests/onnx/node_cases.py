"""ONNX's own node tests on numeric tensors. As a program, it runs them all and counts:

python node_cases.py [BACKEND [SAMPLE [SEED]]]
"""

import collections
import functools
import random
import re
import sys
import warnings

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import tilewright as tw
import tilewright.onnx

# docs/onnx.md lists these too.
DIFFERING = {
    r"test_bernoulli.*|test_training_dropout(_default)?(_mask)?": "they expect NumPy's draws",
    r"test_dft_inverse(_opset19)?": "they expect NumPy's rounding error, 2e-7, where 0 is exact",
    r"test_attention_4d_causal_fp16.*": "they round each step of a softmax to f16",
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts as padding what ceil_mode lets a window hang past the image"
    ),
}


def is_numeric(case):
    types = [
        edge.type.tensor_type.elem_type
        for edge in (*case.model.graph.input, *case.model.graph.output)
    ]
    return not {onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING} & set(types)


@functools.cache
def numeric_cases():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    return sorted(filter(is_numeric, cases), key=lambda case: case.name)


def sample(count, seed):
    return random.Random(seed).sample(numeric_cases(), count)


def as_array(item):
    return onnx.numpy_helper.to_array(item) if isinstance(item, onnx.TensorProto) else item


def outcome(case, backend):
    """ "passed", "refused", "listed" or "wrong", and why."""
    try:
        prepared = tilewright.onnx.prepare(case.model, backend=backend)
        for inputs, expected in case.data_sets:
            outputs = prepared.run([*map(as_array, inputs)])
            Runner.assert_similar_outputs([*map(as_array, expected)], outputs, case.rtol, case.atol)
    except tw.Error as error:
        names_a_node = re.search(r"nodes? '", str(error))
        return "refused" if names_a_node and "not supported" in str(error) else "wrong", str(error)
    except AssertionError as error:
        reasons = [why for names, why in DIFFERING.items() if re.fullmatch(names, case.name)]
        return ("listed", reasons[0]) if reasons else ("wrong", str(error))
    return "passed", ""


def main(backend="reference", count=None, seed=0):
    totals = collections.Counter()
    for case in sample(int(count), int(seed)) if count else numeric_cases():
        verdict, why = outcome(case, backend)
        totals[verdict] += 1
        if why:
            print(verdict, case.name, " ".join(why.split())[:300], flush=True)
    print(
        ", ".join(
            f"{n} {verdict} ({n / totals.total():.1%})" for verdict, n in totals.most_common()
        )
    )
    return totals["wrong"] > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
