"""mpirun -n 3 python ranks_job.py launched|mpi4py"""

import sys

import numpy as np
import pytest

import tilewright as tw


def check(ranks):
    graph = tw.Graph()
    u = graph.variable("u", tw.i32, (48, 40))
    graph.add_program("main", tw.assign(u, tw.shift(u, (1, 1), tw.Boundary.periodic()) + 1))
    engine = tw.Engine(graph, ranks=ranks)
    start = np.arange(u.size, dtype=np.int32).reshape(u.shape)
    for box in engine.local_boxes(u):
        engine.write_local(u[box], start[box])
    engine.run(times=5)
    assert (engine.traffic().bytes_sent > 0) == (ranks.size() > 1)

    expected = np.roll(start, (-5, -5), (0, 1)) + 5
    assert np.array_equal(engine.read(u), expected)
    gathered = engine.gather(u, root=0)
    assert np.array_equal(gathered, expected) if ranks.rank() == 0 else gathered is None

    # One rank's bad array is an Error on all.
    with pytest.raises(tw.Error, match="do not broadcast"):
        engine.write(u, start.T if ranks.rank() == 0 else start)
    assert engine.item(u.sum()) == expected.sum()


if sys.argv[1] == "launched":
    assert tw.Ranks.launched().size() == 3
    check(tw.Ranks.launched())
else:
    from mpi4py import MPI

    part = MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank // 2)
    ours = tw.ranks_of(part)
    assert (ours.rank(), ours.size()) == (part.rank, part.size)
    part.Free()
    check(ours)
    with pytest.raises(tw.Error, match="MPI_COMM_NULL"):
        tw.ranks_of(MPI.COMM_NULL)
