"""python random_calls.py SEED COUNT: calls the whole API with arguments that seldom suit it.

Each call may raise, but only the package's Error or a TypeError, and never for an internal error.
It writes files in the current folder.
"""

import random
import re
import sys
import warnings

import numpy as np

import tilewright as tw
from tilewright import _core

# These start MPI or OpenCL, or may take long with good arguments.
LEFT_OUT = {"world", "launched", "devices", "run", "compare_targets", "Engine", "Error"}


def values_by_type():
    """Arguments, under a word of the signatures that take them."""
    graph = tw.Graph(tw.Target.uniform(2))
    shapes = [(), (0,), (3,), (2, 3), (3, 3), (1, 1, 3, 3)]
    variables = [graph.variable(f"x{i}", d, shapes[i % 6]) for i, d in enumerate([*tw.DType] * 2)]
    program = [tw.assign(variables[8], variables[8] + 1), tw.to_host("main", variables[2])]
    graph.add_program("main", program)
    arrays = [np.zeros((2, 0)), np.ones((3, 3), ">i2"), [1, 2, 0], np.float16(2), 2.5, 1j, True, -1]
    tensors = [*variables, *arrays, tw.iota((2, 3), 1), tw.Graph().variable("x0", tw.f32, 3)]
    integers = [0, 1, 1, 2, 3, -1, -2, 7, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63)]
    short = [0, 1, 1, 2, 3, -1, 2**63 - 1]
    lists = [random.choices(short, k=random.randrange(5)) for _ in range(30)]
    return {
        "Callable": [lambda *given: given[0], lambda *given: given[0][0], lambda *_: None],
        "Sequence[tuple[int": [[(a, b)] * n for a in short for b in short for n in (1, 2)],
        "Sequence[tuple": [[random.choices(tensors, k=2)] for _ in range(9)],
        "Sequence[tilewright.types.TensorLike": [
            random.choices(tensors, k=n % 4) for n in range(30)
        ],
        "Interval": [[], [(0, 3), (5, 6)], [(4, 1)]],
        "Sequence[int": lists + integers,
        "DTypeLike": [*tw.DType, np.int16, "nonsense"],
        "ProgramLike": [program, [], [[], program[0]]],
        "TensorLike": tensors,
        "Tensor": variables,
        "ArrayLike": arrays,
        "Range": [slice(a, b, c) for a in short for b in (None, 2) for c in (None, *short)],
        "RegionCursor": [tw.RegionCursor(*random.choices(integers, k=3)) for _ in range(9)],
        "Graph": [graph],
        "Engine": [tw.Engine(graph, backend=backend) for backend in ["reference", "simulator"]],
        "Report": [tw.estimate(graph)],
        "Layout": [tw.Layout.linear(), tw.Layout.blocks((2, 1))],
        "Target": [graph.target()],
        "Boundary": [tw.Boundary.mirror(), [tw.Boundary.clamp()], []],
        "Schedule": [tw.Schedule(), tw.Schedule(all={"group_size": -1})],
        "str": ["main", "x2", "", "ij,jk", "a/b\0", "é"],
        "int": integers,
        "float": [0.0, np.nan, 1e308],
        "bool": [False, True],
    }


def callables():
    for scope in [_core, *(kind for kind in vars(_core).values() if isinstance(kind, type))]:
        for name, member in vars(scope).items():
            if name not in LEFT_OUT and not re.search("init__|repr|__str", name):
                for signature, *_ in getattr(member, "__nb_signature__", ()):
                    parameters = signature.partition("(")[2].rpartition(") ->")[0]
                    parameters = parameters.partition(", *,")[0].replace("self", scope.__name__)
                    yield member, re.split(r", (?=\*?\w+: )", parameters) if parameters else []


def main(seed, count):
    random.seed(seed)
    warnings.simplefilter("ignore")
    calls, returned = list(callables()), 0
    for at in range(count):
        if at % 200 == 0:
            pools = values_by_type()
            anything = [None, object(), *map(random.choice, pools.values())]
        function, parameters = random.choice(calls)
        suitable = [next((pools[w] for w in pools if w in p), anything) for p in parameters]
        arguments = [random.choice(p if random.random() < 0.95 else anything) for p in suitable]
        try:
            repr(function(*arguments))
            returned += 1
        except (tw.Error, TypeError) as error:
            assert not re.search("internal error|std::|vector::", str(error)), (function, arguments)
    print(returned)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
