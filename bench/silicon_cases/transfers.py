"""Transfers on Wormhole and Blackhole.

They name their network, their size and who asks, which a plan decides for itself. So they go
through `replay`, which costs them as `estimate` costs a plan's.
"""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from .series import Json, Series, in_fitted_half, replayed

Place = tuple[int, int]  # x and y among the workers

WORKERS = {"wormhole": (8, 8), "blackhole": (11, 10)}  # of the chips that were measured
PAGES_OF_A_SHARED_BUFFER = 16


def rectangle(width: int, height: int, left: int = 0, top: int = 0) -> list[Place]:
    return [(left + x, top + y) for x in range(width) for y in range(height)]


def grid_named(text: str) -> tuple[int, int]:
    width, height = text.split("x")
    return int(width), int(height)


class Benchmark:
    """One series of Tenstorrent's data-movement tests, on the routers of a target."""

    def __init__(self, series: Json, chip: str, target: Json) -> None:
        self.series, self.target = series, target
        self.width, self.height = WORKERS[chip]

    def case(self, size: int, count: int) -> Any:
        title = self.series["file"]
        if title.startswith("Multicast Schemes"):
            return self.scheme(size, count)
        if title.startswith("Multi Interleaved"):
            cores = rectangle(*grid_named(self.series["Grid Dimensions"]))
            channels = len(self.target["dram"]["channels"])
            pages = [page % channels for page in range(PAGES_OF_A_SHARED_BUFFER)]
            return self.dram(cores, size, count, "Read" in title, [pages] * len(cores))
        if title.startswith("DRAM Interleaved Page"):
            return self.dram([(0, 0)], size, count, "Read" in title, [[]])
        if title.startswith("L1 Interleaved Page"):
            return self.pages_of_all(size, count, "Read" in title)
        return (self.in_l1 if self.series["memory"] == "L1" else self.in_dram)(size, count)

    def router(self, place: Place) -> list[int]:
        fabric = self.target["fabric"]
        return [fabric["columns"][place[0]], fabric["rows"][place[1]]]

    def unicast(self, core: Place, peers: list[Place], reads: bool, **message: int) -> Json:
        own, others = self.router(core), {"each": [self.router(peer) for peer in peers]}
        ends = {"from": others, "to": own} if reads else {"from": own, "to": others, "by": "sender"}
        return ends | message

    def multicast(self, core: Place, receivers: list[Place], **message: int) -> Json:
        return {"from": self.router(core), "to": {"all": [*map(self.router, receivers)]}} | message

    def scheme(self, size: int, count: int) -> list[Json]:
        side, _ = grid_named(next(v for key, v in self.series.items() if "Dimensions" in key))
        last, scheme = side - 1, int(self.series["Multicast Scheme Type"])
        inside = [(last, 0), (last, last), (0, last), (0, 0)]
        before, after = [(0, 1), (1, 0), (0, 0)], [(side, last), (last, side), (side, side)]
        offset = 1 if 5 <= scheme <= 7 else 0
        grid, noc = rectangle(side, side, offset, offset), int(self.series["NoC Index"])
        sender = (inside + before + after)[scheme - 1]
        return [self.multicast(sender, grid, bytes=size, count=count, noc=noc)]

    def dram(
        self, cores: list[Place], size: int, count: int, reads: bool, channels: list[list[int]]
    ) -> list[Json]:
        """Many cores are timed from the first one's start. They learn of it by reading one core's
        counter over and over, so their starts spread over at least the time of such a read."""
        poll = self.unicast(cores[-1], cores[:1], reads=True, bytes=4)
        launch = max(
            self.target["fabric"].get("launch_cycles", 0),
            replayed([[poll]], self.target)[0] / len(cores),
        )
        noc = self.series.get("noc", 0 if reads else 1)
        return [
            {"to" if reads else "from": self.router(core), "from" if reads else "to": {"dram": own}}
            | {"bytes": size, "count": count, "noc": noc, "start": round(at * launch)}
            for at, (core, own) in enumerate(zip(cores, channels, strict=True))
        ]

    def in_dram(self, size: int, count: int) -> list[Json]:
        pattern = self.series["pattern"]
        cores = rectangle(self.width, self.height) if pattern.startswith("all") else [(0, 0)]
        banks = len(self.target["dram"]["channels"])
        is_sharded = "Sharded" in self.series["memory"]
        channels = [[at % banks] if is_sharded else [] for at in range(len(cores))]
        return self.dram(cores, size, count, "from" in pattern, channels)

    def pages_of_all(self, size: int, count: int, reads: bool) -> list[Json]:
        banks = rectangle(self.width, self.height)[::-1]
        peers = [banks[page % len(banks)] for page in range(count)]
        return [self.unicast((0, 0), peers, reads, bytes=size, noc=0 if reads else 1)]

    def cores_and_peers(self) -> tuple[list[Place], list[Place]]:
        series = self.series
        who, _, whom = series["pattern"].split("_")
        is_multicast = series["mechanism"] != "unicast"
        side = round((series["subordinates"] + 1) ** 0.5)
        fills_chip = series["subordinates"] + 1 >= self.width * self.height
        peers = {
            "one": [(0, 1) if series["same_axis"] else (1, 1)],
            "row": rectangle(self.width, 1),
            "column": rectangle(1, self.height),
            "all": rectangle(self.width, self.height) if fills_chip else rectangle(side, side),
        }[whom]
        cores = [(0, 0)] if who == "one" else peers
        if is_multicast and not series["loopback"]:
            right, down = {"row": (0, 1), "column": (1, 0), "all": (side, 0)}[whom]
            cores = [(x + right, y + down) for x, y in cores]
        if not is_multicast and len(peers) == series["subordinates"] + 1 and whom != "one":
            peers = peers[1:]
        return cores, peers

    def in_l1(self, size: int, count: int) -> Json:
        cores, peers = self.cores_and_peers()
        mechanism, message = self.series["mechanism"], {"bytes": size, "noc": self.series["noc"]}
        if mechanism == "unicast":
            reads, each = "from" in self.series["pattern"], max(count // len(peers), 1)
            sent = [self.unicast(core, peers, reads, count=each, **message) for core in cores]
        else:
            # The last of a chain is not linked, so one alone is a plain multicast.
            linked = mechanism == "multicast_linked" and count > 1
            sent = [self.multicast(c, peers, count=count, linked=linked, **message) for c in cores]
        return {"transfers": sent, "timer": "median"}


def predict_benchmark(series: Json, chip: str, target: Json) -> list[float]:
    benchmark = Benchmark(series, chip, target)
    return replayed([benchmark.case(size, count) for size, count, _ in series["rows"]], target)


def data_movement(chip: str, path: Path) -> Iterator[Series]:
    for series in json.loads(path.read_bytes())["series"]:
        name = " ".join(str(value) for key, value in series.items() if key != "rows")
        name = name.removeprefix("Noc Estimator - ")
        measured = [cycles for _, _, cycles in series["rows"]]
        predict = partial(predict_benchmark, series, chip)
        yield Series(f"{chip} transfers", name, chip, measured, predict, in_fitted_half(name))


def remaps(path: Path) -> Iterator[Series]:
    transfers = json.loads(path.with_name("wormhole-transfers.json").read_bytes())
    for name, cycles in json.loads(path.read_bytes()).items():
        predict = partial(replayed, [transfers[name]])
        yield Series("wormhole remaps", name, "wormhole", [cycles], predict, in_fitted_half(name))


def predict_traced_reads(series: Json, target: Json) -> list[float]:
    """Tracing slows each read's issue to the gap that the trace shows."""
    gap = series["median_issue_gap"]
    reads = [
        {"from": {"dram": [bank]}, "to": reader["at"], "bytes": 2048, "start": round(at * gap)}
        for reader in series["readers"]
        for at, bank in enumerate(reader["banks"])
    ]
    return replayed([reads], target)


def traced_reads(path: Path) -> Iterator[Series]:
    for series in json.loads(path.read_bytes())["series"]:
        predict = partial(predict_traced_reads, series)
        yield Series(
            "wormhole traced reads", series["name"], "wormhole", [series["cycles"]], predict
        )


def predict_hop(sizes: list[int], target: Json) -> list[float]:
    cases = [[{"from": 0, "to": target["tiles_per_device"], "bytes": size}] for size in sizes]
    return replayed(cases, target | {"devices": 2})


def chip_links(path: Path) -> Iterator[Series]:
    for name, table in json.loads(path.read_bytes())["tables"].items():
        if not name.endswith(".latency"):
            continue
        chip = name.split("_")[0]
        clock = {"wormhole": 1.0, "blackhole": 1.35}[chip]
        for topology in sorted({row[1] for row in table["rows"]}):
            rows = [row for row in table["rows"] if row[1] == topology]
            measured = [row[5] * clock for row in rows]
            predict = partial(predict_hop, [row[3] for row in rows])
            is_fitted = topology == "Ring" and "galaxy" not in name
            yield Series(
                "hops between chips", f"{name} {topology}", chip, measured, predict, is_fitted
            )
