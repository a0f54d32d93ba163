"""What the tests share."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import tilewright as tw

ROOT = Path(__file__).resolve().parents[2]


def holding(*arrays, backend="reference"):
    """An engine, and a variable with the values of each array."""
    graph = tw.Graph()
    variables = [graph.variable(f"x{i}", a.dtype, a.shape) for i, a in enumerate(arrays)]
    engine = tw.Engine(graph, backend=backend)
    for variable, array in zip(variables, arrays, strict=True):
        engine.write(variable, array)
    return engine, *variables


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, np.asarray(expected), strict=True)


def run_python(source, folder=None):
    """What a new interpreter prints. It must end well, and say nothing on stderr."""
    command = [sys.executable, "-c", textwrap.dedent(source)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=folder)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout
