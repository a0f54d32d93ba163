"""What `run` and `item` cost from Python, beside the same calls from C++."""

import argparse
import subprocess
from collections.abc import Callable
from statistics import median
from time import perf_counter

import tilewright as tw

BATCH, SAMPLES = 200, 15


def microseconds(batch: Callable[[], object]) -> float:
    def once() -> float:
        start = perf_counter()
        batch()
        return (perf_counter() - start) / BATCH * 1e6

    once()
    return median(once() for _ in range(SAMPLES))


def from_python(backend: str) -> list[float]:
    graph = tw.Graph()
    count = graph.variable("count", tw.i64, ())
    graph.add_program("main", tw.assign(count, count + 1))
    engine = tw.Engine(graph, backend=backend)

    def runs() -> None:
        for _ in range(BATCH):
            engine.run()

    def items() -> None:
        for _ in range(BATCH):
            engine.item(count)

    times = [microseconds(runs), microseconds(items)]
    if engine.item(count) != BATCH * (SAMPLES + 1):
        raise SystemExit("the count differs from the number of runs")
    return times


def from_cpp(program: str, backend: str) -> list[float]:
    return [float(word) for word in subprocess.check_output([program, backend]).split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of tilewright-calls-bench")
    parser.add_argument("--rounds", type=int, default=15, help="in which the two sides take turns")
    arguments = parser.parse_args()

    print("OpenCL devices:", ", ".join(device.name for device in tw.devices()))
    print("| Backend | Call | C++, µs | Python, µs | More |\n|---|---|---|---|---|")
    for backend in tw.Backend:
        rounds = [
            (from_cpp(arguments.program, backend), from_python(backend))
            for _ in range(arguments.rounds)
        ]
        for at, call in enumerate(["run", "item"]):
            cpp, python = (
                median(times[at] for times in side) for side in zip(*rounds, strict=True)
            )
            print(f"| {backend.value} | `{call}` | {cpp:.2f} | {python:.2f} | {python - cpp:.2f} |")


if __name__ == "__main__":
    main()
