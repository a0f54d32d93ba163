"""Ctrl-C, and other threads, during long calls."""

import os
import signal
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from support import assert_same

import tilewright as tw

ENGINES = {
    "opencl": {},
    "two devices": {"devices": (0, 0)},
    "simulator": {"backend": "simulator"},
    "reference": {"backend": "reference"},
}


def is_busy(probe):
    try:
        probe()
    except tw.Error as error:
        return "in another call" in str(error)
    return False


@contextmanager
def interrupted_once(is_in_call):
    """Another thread sends SIGINT over and over, which it can do only while the GIL is free."""
    done = threading.Event()

    def on_signal(*_):
        if not done.is_set() and is_in_call():
            done.set()
            raise KeyboardInterrupt

    def send():
        while not done.wait(0.005):
            os.kill(os.getpid(), signal.SIGINT)

    usual = signal.signal(signal.SIGINT, on_signal)
    sender = threading.Thread(target=send)
    sender.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        done.set()
        sender.join()
        signal.signal(signal.SIGINT, usual)


@pytest.mark.parametrize("options", ENGINES.values(), ids=ENGINES)
def test_a_run_stops_after_a_whole_pass(options):
    graph = tw.Graph()
    u, passes = graph.variable("u", tw.i64, (37, 8)), graph.variable("passes", tw.i64, ())
    rolled = tw.shift(u, (1, 0), tw.Boundary.periodic())
    step = [tw.assign(u, rolled + 1), tw.assign(passes, passes + 1)]
    graph.add_program("step", step)
    graph.add_program("repeat", tw.repeat(10**15, step))
    graph.add_program("while", tw.while_loop(passes >= 0, step))
    graph.add_program("branch", tw.repeat(10**15, tw.if_else(passes >= 0, step)))
    engine = tw.Engine(graph, **options)
    start = np.arange(u.size).reshape(u.shape)
    engine.write(u, start)

    count = 0
    for program, times in [("step", 10**15), ("repeat", 1), ("while", 1), ("branch", 1)]:
        with interrupted_once(lambda: is_busy(engine.traffic)):
            engine.run(program, times)
        engine.run("step")
        assert engine.item(passes) > count
        count = engine.item(passes)
        assert_same(engine.read(u), np.roll(start, -count, 0) + count)


def test_planning_stops_and_leaves_the_graph_as_it_was():
    graph = tw.Graph(tw.Target.preset("ipu-mk2"))
    x = y = graph.variable("x", tw.f32, (4, 64))
    for layer in range(60):
        y = tw.softmax(y @ graph.variable(f"w{layer}", tw.f32, (64, 64 + layer))[:, layer:])
    graph.add_program("main", tw.assign(x, y))

    # Each would return at once, or hang, if the one before had left a plan or a lock behind.
    for plan in [tw.estimate, tw.auto_map, lambda graph: tw.Engine(graph, backend="simulator")]:
        with interrupted_once(lambda: is_busy(graph.target)):
            plan(graph)
    assert not any(graph.tile_mapping(x))
    engine = tw.Engine(graph, backend="reference")
    engine.run()
    assert_same(engine.read(x), np.full(x.shape, 1 / 64, np.float32))
