"""Programs, streams, files, mapping and reports."""

import html
import json
import os
import pickle

import numpy as np
import pyopencl as cl
import pytest
from support import assert_same, holding

import tilewright as tw


@pytest.fixture
def graph():
    graph = tw.Graph(tw.Target.uniform(4))
    u = graph.variable("u", tw.f32, (4, 4))
    graph.add_program("main", tw.assign(u, tw.shift(u, (1, 0)) + 1))
    return graph


@pytest.mark.parametrize("backend", tw.Backend)
def test_control_flow_and_streams(backend):
    graph = tw.Graph()
    a, b, fed = (graph.variable(name, tw.f16, (2, 1)) for name in ["a", "b", "fed"])
    swap = tw.assign([(a, b), (b, a + b)])
    show = tw.if_else(b[0] > 2, tw.to_host("seen", b), otherwise=tw.Program())
    start = (tw.from_host("feed", fed), tw.assign(b, fed))
    graph.add_program("main", [start, tw.repeat(2, swap), tw.while_loop(b[0] < 8, [swap, show])])
    engine = tw.Engine(graph, backend=backend)
    for feed in [lambda _: [[1], [2]], lambda place: np.copyto(place, [[1], [2]])]:
        seen = []
        engine.write(a, 0)
        engine.connect("feed", feed)
        engine.connect("seen", seen.append)
        engine.run()
        assert_same(np.array(seen), np.float16([[[3], [6]], [[5], [10]], [[8], [16]]]))


def test_what_a_callback_raises_reaches_the_caller():
    graph = tw.Graph()
    x = graph.variable("x", tw.i32, 2)
    graph.add_program("main", tw.from_host("feed", x))
    engine = tw.Engine(graph, backend="reference")
    for callback, raised, words in [
        (lambda _: 1 / 0, ZeroDivisionError, "zero"),
        (lambda _: engine.run(), tw.Error, "in another call"),
        (lambda _: [1, 2, 3], tw.Error, "stream 'feed'.*broadcast"),
        (lambda _: [0.5, 1], tw.Error, "do not convert"),
        (lambda values: values.resize(9, refcheck=False), (tw.Error, ValueError), None),
    ]:
        engine.connect("feed", callback)
        with pytest.raises(raised, match=words):
            engine.run()
    engine.connect("feed", lambda _: 4)
    engine.run()
    assert engine.read(x).tolist() == [4, 4]
    with pytest.raises(tw.Error, match="the streams are: 'feed'"):
        engine.connect("food", print)


def test_mistakes_are_one_exception(graph, tmp_path):
    itself = []
    itself.append(itself)
    for mistake, words in [
        (lambda: graph.find("v"), "find"),
        (lambda: graph.add_program("other", [graph.find("u")]), "not a Program"),
        (lambda: tw.Engine(graph, backend="cuda"), "choose opencl, simulator, reference"),
        (lambda: tw.Target.preset("abacus"), "abacus"),
        (lambda: tw.Graph.load(tmp_path / os.fsdecode(b"\xff.json")), r"\.json"),
        (lambda: tw.ranks_of("world"), "no communicator"),
    ]:
        with pytest.raises(tw.Error, match=words) as raised:
            mistake()
        assert type(pickle.loads(pickle.dumps(raised.value))) is tw.Error
    with pytest.raises(RecursionError):
        tw.sequence(itself)


def test_files(graph, tmp_path):
    u, values = graph.find("u"), np.arange(16, dtype=np.float32).reshape(4, 4)
    np.save(tmp_path / "u.npy", values)
    engine = tw.Engine(graph, backend="reference")
    engine.load(u, tmp_path / "u.npy")
    engine.save(u * 2, str(tmp_path / "twice.npy"))
    assert_same(np.load(tmp_path / "twice.npy"), values * 2)

    engine.save(tmp_path / "all.safetensors")
    graph.save(tmp_path / "graph.json")
    loaded = tw.Graph.load(tmp_path / "graph.json", tw.Target.uniform(9))
    assert (loaded.target().tiles(), loaded.program_names()) == (9, ["main"])
    again = tw.Engine(loaded, backend="simulator")
    again.load(tmp_path / "all.safetensors")
    assert_same(again.read(*loaded.variables()), values)


def test_a_file_of_one_s_own_is_saved_whole_or_not_at_all(tmp_path):
    path, kept = tmp_path / "notes", []
    tw.check_writable(path)
    tw.save_file(path, lambda write: (write(b"ab"), write(np.uint8([99])), kept.append(write)))
    with pytest.raises(ZeroDivisionError):
        tw.save_file(path, lambda write: (write(b"half"), 1 / 0))
    with pytest.raises(tw.Error, match="closed"):
        kept[0](b"late")
    assert path.read_bytes() == b"abc" and list(tmp_path.iterdir()) == [path]


def test_mapping(graph, tmp_path):
    u = graph.find("u")
    graph.map(u, tw.Layout.blocks((2, 2)))
    graph.map(u[0, 0], 3)
    assert graph.tile_mapping(u[0]) == [[(1, 2)], [(2, 4)], [], [(0, 1)]]
    assert graph.tile_mapping(graph.clone("v", u, tw.i8)) == graph.tile_mapping(u)
    (region, _), cursor = graph.contiguous_regions(u)[1], tw.RegionCursor()
    assert tw.cut_region(region, 1, cursor) == [tw.Interval(begin=2, end=3)]
    assert cursor.offset == 1

    (tmp_path / "mapping.json").write_text(tw.mapping_json(graph))
    graph.map(u, 0)
    tw.load_mapping(graph, tmp_path / "mapping.json")
    tw.auto_map(graph)
    assert graph.tile_mapping(u[0, 0])[3] == [(0, 1)]
    assert "mapped" in tw.explain_mapping(graph) and "stage" in tw.plan_text(graph)
    assert json.loads(tw.ranks_json(graph, 2))


def test_reports(graph, tmp_path):
    report = tw.estimate(graph)
    engine = tw.Engine(graph, backend="simulator")
    engine.run(times=3)
    assert engine.report().cycles == 3 * report.cycles > 0
    assert report.compute_cycles + report.exchange_cycles + report.sync_cycles == report.cycles
    assert report.fits and len(report.peak_bytes) == 4

    report.save_html(tmp_path / "one.html")
    report.save_html(tmp_path / "two.html", beside=engine.report())
    assert (tmp_path / "two.html").stat().st_size > (tmp_path / "one.html").stat().st_size
    frame, page, end = report._repr_html_().partition('srcdoc="')[2].partition('"')
    assert html.unescape(frame) == (tmp_path / "one.html").read_text()
    assert page + end == '"></iframe>'


def test_costs_by_layer_and_by_target(graph):
    u = graph.find("u")
    graph.add_program("layered", tw.assign(u, tw.named(u @ u, "block/product")))
    report = tw.estimate(graph, "layered")
    layers = {layer.name: layer for layer in report.layers()}
    assert layers["block"].cycles >= layers["block/product"].cycles > 0
    assert "product" in report.layers_text() and "product" not in report.layers_text(depth=1)
    assert "wormhole" in tw.compare_targets(graph, [tw.Target.preset("wormhole")], "layered")


def test_options_reach_the_engine(graph, tmp_path):
    schedule = tw.Schedule(form="gpu", all={"group_size": 8})
    schedule.save(tmp_path / "schedule.json")
    assert tw.Schedule.load(tmp_path / "schedule.json") == schedule != tw.Schedule()
    with pytest.raises(TypeError):
        schedule.all["group_size"] = 4
    assert tw.opencl_source(graph, schedule) != tw.opencl_source(graph, tw.Schedule("cpu"))
    assert tw.printed_after(tw.compiler_passes()[0], graph)

    engine = tw.Engine(graph, schedule=schedule, devices=0, profile=True)
    engine.run(times=2)
    assert engine.schedule().form == "gpu"
    entry = engine.profile().entries[0]
    assert (entry.kind, entry.calls) == ("kernel", 2) and entry.name in repr(entry)
    with pytest.raises(tw.Error, match="2 weights for 1 devices"):
        tw.Engine(graph, weights=[1, 2])


def test_the_tuner_calls_back(graph, monkeypatch, tmp_path):
    def listener(line):
        raise LookupError(line)

    monkeypatch.setenv("TILEWRIGHT_CACHE", str(tmp_path))
    with pytest.raises(LookupError, match="kernel 1 of"):
        tw.Engine(graph, tune=True, on_progress=listener)


def test_pyopencl_shares_a_queue_and_memory(graph):
    device = next(device for platform in cl.get_platforms() for device in platform.get_devices())
    queue = cl.CommandQueue(cl.Context([device]))
    engine, u = tw.Engine(graph, queue=queue), graph.find("u")
    (array,) = tw.device_arrays(engine, u)
    assert (u[array.box].shape, array.offset, array.strides) == ((4, 4), 0, (4, 1))
    values = np.arange(16, dtype=np.float32).reshape(4, 4)
    cl.enqueue_copy(queue, array.memory, values)
    engine.run()
    expected = np.vstack([values[1:], np.zeros((1, 4), np.float32)]) + 1
    del engine
    cl.enqueue_copy(queue, values, array.memory)
    assert_same(values, expected)
    with pytest.raises(tw.Error, match="no queue"):
        tw.Engine(graph, queue=queue.int_ptr)


def test_one_rank_holds_everything():
    engine, x = holding(np.zeros((2, 3)))
    (box,) = engine.local_boxes(x)
    engine.write_local(x[box], [1, 2, 3])
    assert engine.read_local(x[1]).tolist() == engine.gather(x[0]).tolist() == [1, 2, 3]
    assert (tw.Ranks.launched().size(), engine.traffic().bytes_sent) == (1, 0)
