#!/usr/bin/env python3
"""Runs NumPy, PyTorch and JAX on the cases that tilewright-bench ran, and prints one table.

tilewright-bench --suite memory --json > ours.json && bench/peers.py ours.json
"""

import argparse
import contextlib
import fnmatch
import functools
import json
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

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
    work: workloads.Work = getattr(workloads, case["workload"])(fw, *inputs, **case["arguments"])
    fw.wait(work.inputs)
    return work


def median_seconds(fw: Framework, case: Json) -> float:
    """By the method of timing.cpp."""
    work = prepare(fw, case, fw.uniform)
    run = fw.runner(work.step, work.updates, work.steps)

    def seconds(runs: int) -> float:
        start = time.perf_counter()
        for _ in range(runs):
            arrays = run(work.inputs)
            work.inputs = arrays[: len(work.inputs)]
        fw.wait(arrays)
        return (time.perf_counter() - start) / runs

    first = seconds(1)
    if work.cold:
        return first
    once = seconds(1)
    batch = min(max(int(0.01 / once), 1), 200)
    samples = min(max(int(0.2 / (once * batch)), 5), 15)
    return statistics.median(seconds(batch) for _ in range(samples))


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


def fill_compile_cache(gpu: bool, case: Json) -> None:
    fw = framework("torch.compile", gpu)
    with contextlib.suppress(Exception):  # the timed run reports it
        work = prepare(fw, case, fw.uniform)
        fw.wait(fw.runner(work.step, work.updates, min(work.steps, 2))(work.inputs))
        del work
    fw.forget()


def run_case(case: Json, peers: dict[str, Framework], check: bool) -> None:
    first_results = None
    for peer, fw in peers.items():
        case["errors"].pop(peer, None)
        case["seconds"].pop(peer, None)
        try:
            if check:
                results = results_on_fixed_data(fw, case)
                first_results = first_results or results
                check_agreement(case, results, first_results)
            case["seconds"][peer] = seconds = median_seconds(fw, case)
            print(f"{case['name']}, {peer}: {seconds * 1e3:.4g} ms", file=sys.stderr, flush=True)
        except Unsupported:
            pass
        except Exception as error:  # one peer's failure should not cost the other figures
            case["errors"][peer] = f"{type(error).__name__}: {error}"[:300]
        fw.forget()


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
    add("--jobs", type=int, default=1, help="processes that fill torch.compile's cache beforehand")
    add("--save", type=Path, help="write the merged JSON here, after every case")
    return parser.parse_args()


def main() -> int:
    flags = parse_flags()
    try:
        results = json.loads(flags.results.read_bytes())
        gpu = results["kind"] == "gpu"
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{flags.results} is not the output of tilewright-bench --json: {error}")

    peers = {}
    for peer in [name for name in PEERS if name in (flags.peer or PEERS)]:
        try:
            peers[peer] = framework(peer, gpu)
            results.setdefault("peers", {})[peer] = peers[peer].describe()
        except (ImportError, Unsupported) as error:
            message = f"{peer} cannot run: {str(error) or 'it has no GPU form'}"
            if flags.peer:
                sys.exit(message)
            print(message, file=sys.stderr)

    cases = [case for case in results["cases"] if is_chosen(case, flags)]
    if not cases and (flags.suite or flags.only):
        sys.exit(f"no case with peers in {flags.results} matches --suite and --only")
    if flags.jobs > 1 and "torch.compile" in peers:
        with ProcessPoolExecutor(flags.jobs, multiprocessing.get_context("spawn")) as pool:
            list(pool.map(functools.partial(fill_compile_cache, gpu), cases))
    for case in cases:
        run_case(case, peers, flags.check)
        if flags.save:
            partial = flags.save.with_name(flags.save.name + ".partial")
            partial.write_text(json.dumps(results))
            partial.replace(flags.save)
    print(table(results))
    return int(any(case["errors"] for case in results["cases"]))


if __name__ == "__main__":
    sys.exit(main())
