#!/usr/bin/env python3
"""Runs NumPy, PyTorch and JAX on the cases that tilewright-bench ran, and prints one table.

tilewright-bench --suite memory --json > ours.json && bench/peers.py ours.json
"""

import argparse
import contextlib
import fnmatch
import functools
import importlib
import json
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from threading import Barrier, Lock

import numpy as np

import workloads
from frameworks import PEERS, Array, Arrays, Shape, Unsupported
from frameworks import NumPy as Framework
from table import Json, table


def prepare(fw: Framework, case: Json, uniform: Callable[[Shape], Array]) -> workloads.Work:
    def noise(shape: Shape, dtype: str) -> Array:
        values = 2 * uniform(shape) - 1
        if dtype in ("c64", "c128"):
            values = values + 1j * (2 * uniform(shape) - 1)
        # A workload makes its own indices and masks from real noise.
        return values if dtype in ("boolean", "i32") else fw.cast(values, dtype)

    inputs = [noise(**described) for described in case["inputs"]]
    module, _, name = case["workload"].rpartition(".")
    workload = getattr(importlib.import_module(module or "workloads"), name)
    work: workloads.Work = workload(fw, *inputs, **case["arguments"])
    fw.wait(work.inputs)
    return work


def timer(fw: Framework, case: Json) -> Callable[[], float]:
    """Compiles the case. The result gives its median time, by the method of timing.cpp."""
    work = prepare(fw, case, fw.uniform)
    run = fw.runner(work.step, work.updates, work.steps)

    def seconds(runs: int) -> float:
        start = time.perf_counter()
        for _ in range(runs):
            arrays = run(work.inputs)
            work.inputs = arrays[: len(work.inputs)]
        fw.wait(arrays)
        return (time.perf_counter() - start) / runs

    def median() -> float:
        once = seconds(1)
        if work.cold:
            return once
        batch = min(max(int(0.01 / once), 1), 200)
        samples = min(max(int(0.2 / (once * batch)), 5), 15)
        return statistics.median(seconds(batch) for _ in range(samples))

    if not work.cold:
        seconds(1)
    return median


def results_on_fixed_data(fw: Framework, case: Json) -> Arrays:
    generator = np.random.default_rng(1)
    work = prepare(fw, case, lambda shape: fw.from_host(generator.random(shape, np.float32)))
    arrays = fw.runner(work.step, work.updates, work.steps)(work.inputs)
    results = arrays[: work.updates] + arrays[len(work.inputs) :]
    return tuple(fw.to_host(result) for result in results[: work.compared])


def check_agreement(case: Json, ours: Arrays, theirs: Arrays) -> None:
    tolerance = 0.02 if case["inputs"][0]["dtype"] in ("f16", "bf16") else 1e-3
    for a, b in zip(ours, theirs, strict=True):
        if a.shape != b.shape or not abs(a - b).max() <= tolerance * abs(b).max():
            raise ValueError("its result differs from the first peer's")


@functools.cache
def framework(peer: str, gpu: bool) -> Framework:
    return PEERS[peer](gpu)


def measure(gpu: bool, ready: Barrier, turn: Lock, peer: str, case: Json) -> float:
    """Compiles beside the rest of its round, and then has the machine to itself."""
    try:
        median = timer(framework(peer, gpu), case)
    finally:
        ready.wait()
    with turn:
        seconds = median()
        del median
        framework(peer, gpu).forget()
    return seconds


def check_case(gpu: bool, peers: list[str], case: Json) -> None:
    first_results = None
    for peer in peers:
        with noting_failure(case, peer):
            results = results_on_fixed_data(framework(peer, gpu), case)
            first_results = first_results or results
            check_agreement(case, results, first_results)
        framework(peer, gpu).forget()


@contextlib.contextmanager
def noting_failure(case: Json, peer: str) -> Iterator[None]:
    try:
        yield
    except Unsupported:
        pass
    except Exception as error:  # one peer's failure should not cost the other figures
        case["errors"][peer] = f"{type(error).__name__}: {error}"[:300]


def run_rounds(gpu: bool, tasks: list[tuple[str, Json]], jobs: int) -> Iterator[None]:
    """Puts each time into its case, and yields after every `jobs` of them."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(jobs, context) as pool, context.Manager() as shared:
        for first in range(0, len(tasks), jobs):
            together = tasks[first : first + jobs]
            ready, turn = shared.Barrier(len(together)), shared.Lock()
            times = [pool.submit(measure, gpu, ready, turn, *task) for task in together]
            for (peer, case), seconds in zip(together, times, strict=True):
                with noting_failure(case, peer):
                    case["seconds"][peer] = seconds.result()
                    print(f"{case['name']}, {peer}: {seconds.result():.4g} s", file=sys.stderr)
            yield


def is_chosen(case: Json, flags: argparse.Namespace) -> bool:
    names = case["name"], case["name"].partition("/")[0]
    return (
        bool(case["workload"])
        and (not flags.suite or case["suite"] in flags.suite)
        and (not flags.only or any(fnmatch.filter(names, pattern) for pattern in flags.only))
    )


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("results", type=Path, help="from tilewright-bench --json, or from --save")
    add("--suite", action="append", help="run this suite; may be repeated")
    add("--only", action="append", help="run this case, group or pattern; may be repeated")
    add("--peer", action="append", choices=[*PEERS, "none"], help="default: all that can run")
    add("--check", action="store_true", help="compare the peers' results too; use a small --scale")
    add("--jobs", type=int, default=1, help="how many cases to compile at once")
    add("--save", type=Path, help="write the merged JSON here, as it goes")
    flags = parser.parse_args()
    if flags.jobs < 1:
        parser.error("--jobs must be 1 or more")
    return flags


def main() -> int:
    flags = parse_flags()
    try:
        results = json.loads(flags.results.read_bytes())
        gpu = results["kind"] == "gpu"
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{flags.results} is not the output of tilewright-bench --json: {error}")

    peers = []
    for peer in [name for name in PEERS if name in (flags.peer or PEERS)]:
        try:
            results.setdefault("peers", {})[peer] = framework(peer, gpu).describe()
            peers.append(peer)
        except (ImportError, Unsupported) as error:
            message = f"{peer} cannot run: {str(error) or 'it has no GPU form'}"
            if flags.peer:
                sys.exit(message)
            print(message, file=sys.stderr)

    cases = [case for case in results["cases"] if is_chosen(case, flags)]
    if not cases and (flags.suite or flags.only):
        sys.exit(f"no case with peers in {flags.results} matches --suite and --only")
    tasks = [(peer, case) for peer in peers for case in cases]
    for peer, case in tasks:
        case["errors"].pop(peer, None)
        case["seconds"].pop(peer, None)
    for case in cases if flags.check else ():
        check_case(gpu, peers, case)
    for _ in run_rounds(gpu, tasks, flags.jobs):
        if flags.save:
            partial = flags.save.with_name(flags.save.name + ".partial")
            partial.write_text(json.dumps(results))
            partial.replace(flags.save)
    print(table(results))
    return int(any(case["errors"] for case in results["cases"]))


if __name__ == "__main__":
    sys.exit(main())
