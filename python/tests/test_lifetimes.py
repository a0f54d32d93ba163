"""Nothing crashes, whichever object goes first and whichever thread calls."""

import gc
import itertools
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from support import ROOT, run_python

import tilewright as tw


@pytest.mark.parametrize("backend", tw.Backend)
def test_each_object_outlives_the_others(backend):
    def make():
        graph = tw.Graph(tw.Target.uniform(2))
        x = graph.variable("x", tw.f32, 4)
        program = tw.assign(x, x + np.float32([1, 2, 3, 4]))
        graph.add_program("main", program)
        engine = tw.Engine(graph, backend=backend)
        engine.run()
        return {
            "graph": lambda: tw.estimate(graph).cycles > 0,
            "engine": lambda: engine.run(times=0) or engine.item((x * 2).sum()) == 20,
            "program": lambda: "x" in repr(program),
            "report": lambda report=tw.estimate(graph): "cycles" in report.json(),  # noqa: B008
            "target": lambda target=graph.target(): target.tiles() == 2,  # noqa: B008
            "array": lambda array=engine.read(x): array.sum() == 10,  # noqa: B008
        }

    for first, second in itertools.combinations(make(), 2):
        checks = make()
        del checks[first], checks[second]
        while checks:
            assert all(check() for check in checks.values())
            checks.popitem()


def streaming(backend="reference"):
    graph = tw.Graph()
    x = graph.variable("x", tw.i64, 3)
    graph.add_program("main", [tw.assign(x, x + 1), tw.to_host("out", x)])
    return tw.Engine(graph, backend=backend), x


def test_an_engine_that_its_callback_holds_is_freed():
    engine, _ = streaming()
    engine.connect("out", lambda _, engine=engine: None)
    watcher = weakref.ref(engine)
    del engine
    gc.collect()
    assert watcher() is None


def test_a_callback_may_drop_its_engine():
    held, seen = [streaming()[0]], []
    held[0].connect("out", lambda values: (held.clear(), gc.collect(), seen.append(values)))
    held[0].run(times=2)
    assert np.array(seen).tolist() == [[1] * 3, [2] * 3]


@pytest.mark.filterwarnings("ignore:nanobind")
def test_objects_that_were_never_made_are_refused():
    for kind in [tw.Tensor, tw.Program, tw.Graph, tw.Engine, tw.Target, tw.Report, tw.Ranks]:
        unmade = kind.__new__(kind)
        gc.collect()
        for use in [tw.sin, tw.sequence, tw.estimate, tw.Graph, tw.Engine.run, tw.Report.json]:
            with pytest.raises(TypeError):
                use(unmade)


def test_long_chains_are_freed():
    formula, program = tw.iota(2, 0), tw.Program()
    for _ in range(20_000):
        formula, program = formula + 1, tw.sequence([program, tw.repeat(0, [])])
    assert formula.shape == (2,)


@pytest.mark.parametrize("backend", tw.Backend)
def test_threads_that_share_an_engine_lose_no_run(backend):
    engine, x = streaming(backend)
    engine.connect("out", lambda _: None)

    def hammer(_):
        runs = 0
        for _ in range(200):
            with suppress(tw.Error):
                engine.run()
                runs += 1
                assert len(set(engine.read(x))) == 1
                engine.connect("out", lambda _: None)
        return runs

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(hammer, range(4))) == engine.item(x[0]) > 0


def test_a_graph_is_not_changed_under_a_thread_that_plans():
    graph = tw.Graph()
    x = graph.variable("x", tw.f32, (16, 16))
    graph.add_program("main", tw.assign(x, x @ x))
    stop = threading.Event()

    def change():
        for count in itertools.count():
            if stop.wait(0.001):
                return
            with suppress(tw.Error):
                graph.map(x[count % 16], count % 2)

    with ThreadPoolExecutor(3) as pool:
        changer = pool.submit(change)
        try:
            assert all(pool.map(lambda _: tw.estimate(graph).cycles, range(40)))
        finally:
            stop.set()
        changer.result()


@pytest.mark.parametrize("backend", ["opencl", "simulator"])
def test_the_interpreter_exits_under_daemon_threads(backend):
    printed = run_python(f"""
        import threading, time, numpy as np, tilewright as tw
        graph = tw.Graph()
        x = graph.variable("x", tw.i64, 64)
        graph.add_program("main", tw.assign(x, x + 1))
        graph.add_program("stream", tw.to_host("out", x))
        works = [
            lambda engine: engine.run("main", 10**15),
            lambda engine: engine.write(x, engine.read(x[::-1] + np.arange(64))),
            lambda engine: engine.connect("out", np.sort) or engine.run("stream", 10**15),
            lambda engine: engine.connect("out", lambda _: time.sleep(999)) or engine.run("stream"),
            lambda engine: x[[1, 2]] + [1, 2],
        ]
        started = threading.Barrier(len(works) + 1)
        def loop(work):
            engine = tw.Engine(graph, backend="{backend}")
            started.wait()
            while True:
                work(engine)
        for work in works:
            threading.Thread(target=loop, args=[work], daemon=True).start()

        class Last:
            engine = tw.Engine(graph, backend="reference")
            def __del__(self, x=x, sleep=time.sleep):
                sleep(0.2)  # so that the threads run into the exit
                print(self.engine.read(x[:2] + 1).tolist())
        import json
        json.last = Last()
        started.wait()
        time.sleep(0.3)
    """)
    assert printed == "[1, 1]\n"


def test_random_calls_raise_or_return(tmp_path):
    script = f"""
        import sys
        sys.path.append({str(ROOT / "python" / "tests")!r})
        import random_calls
        random_calls.main(seed=1, count=20_000)
    """
    assert int(run_python(script, tmp_path)) > 5_000
