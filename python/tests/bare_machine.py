"""What must work where there is no OpenCL driver and no MPI."""

from pathlib import Path

import tilewright as tw

graph = tw.Graph(tw.Target.preset("wormhole"))
x = graph.variable("x", tw.i32, 1000)
graph.add_program("main", tw.assign(x, x + tw.iota(1000, 0)))
engine = tw.Engine(graph, backend="simulator", ranks=tw.Ranks.launched())
engine.run()
assert engine.item(x.sum()) == sum(range(1000))
assert engine.report().cycles == tw.estimate(graph).cycles

assert tw.devices() == []
try:
    tw.Engine(graph)
except tw.Error as error:
    assert "OpenCL" in str(error)
else:
    raise AssertionError("an engine was made without a device")
assert "libmpi" not in Path("/proc/self/maps").read_text()
