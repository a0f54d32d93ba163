"""bench/silicon.py, on measurements that are made up from a target with known figures."""

import json
import sys

import pytest
from support import ROOT

import tilewright as tw

sys.path.append(str(ROOT / "bench"))
import silicon  # noqa: E402

LATENCY, HOP = 260, 9


def write_reads(folder, count):
    """Lone reads along a row of a Wormhole, timed by hand for another latency than its own."""
    transfers, cycles = {}, {}
    for case in range(count):
        size = 512 * (case + 1)
        transfers[f"read{case}"] = [
            {"from": [1, 1], "to": [2 + case % 3, 1], "bytes": size, "noc": 0}
        ]
        fabric = json.loads(tw.Target.preset("wormhole").json())["fabric"]
        # The request and the data go once round the ring between them.
        way = HOP * fabric["width"]
        cycles[f"read{case}"] = LATENCY + way + size / fabric["packets"]["read_bytes_per_cycle"]
    (folder / "wormhole-transfers.json").write_text(json.dumps(transfers))
    (folder / "wormhole-cycles.json").write_text(json.dumps(cycles))


@pytest.fixture
def script(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["silicon.py", *map(str, arguments)])
        try:
            silicon.main()
        except SystemExit as stop:
            assert stop.code == 2
            return "refused: " + capsys.readouterr().err
        return capsys.readouterr().out

    return run


def left_out(printed, group):
    """The count and the mean error, in per cent, in a row of the table."""
    row = next(line for line in printed.splitlines() if line.startswith(f"| {group} |"))
    count, error = row.split("|")[2:4]
    return int(count), float(error.strip(" %"))


def test_a_fit_finds_the_figure_and_reports_on_the_other_series(tmp_path, script):
    write_reads(tmp_path, 6)
    assert left_out(script(tmp_path, "--on", "read[0-3]"), "wormhole remaps")[1] > 20
    saved, plot = tmp_path / "fitted.json", tmp_path / "errors.png"
    fit = ["--fit", "fabric.latency_cycles", "--on", "read[0-3]"]
    count, error = left_out(
        script(tmp_path, *fit, "--save", saved, "--plot", plot), "wormhole remaps"
    )
    assert count == 2 and error < 1
    fitted = json.loads(tw.Target.load(saved).json())
    assert fitted["fabric"]["latency_cycles"] == pytest.approx(LATENCY, rel=0.02)
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert left_out(script(tmp_path, "--target", saved, "--on", "none"), "wormhole remaps")[1] < 1


def test_products_are_built_and_cannot_beat_the_matrix_unit(tmp_path, script):
    row = {"m": 1024, "k": 1024, "n": 1024, "dtype": "bfloat16", "fidelity": "HiFi4"}
    row |= {"traced": True, "grid_xy": [4, 2], "device_utilisation_percent": 100}
    row |= {"a_in": "L1", "b_in": "DRAM", "out_in": "L1"}
    table = {"columns": list(row), "rows": [list(row.values())]}
    (tmp_path / "blackhole-gemm.json").write_text(json.dumps({"tables": {"tuned": table}}))
    case = next(line for line in script(tmp_path, "--cases").splitlines() if "against" in line)
    predicted, ideal = map(float, case.split("against"))
    assert ideal == 32**3 / 8 * 64
    assert ideal < predicted < 1.3 * ideal


def test_too_few_cases_are_refused(tmp_path, script):
    write_reads(tmp_path, 2)
    printed = script(
        tmp_path, "--on", "read", "--fit", "fabric.latency_cycles", "fabric.hop_cycles"
    )
    assert printed.startswith("refused") and "2 measured cases are too few" in printed


def test_bad_input_is_named(tmp_path, script):
    assert "has none of" in script(tmp_path)
    write_reads(tmp_path, 4)
    assert "'fabric.speed' is no positive figure" in script(
        tmp_path, "--on", "read", "--fit", "fabric.speed"
    )
    assert "no series" in script(tmp_path, "--only", "blackhole")
    (tmp_path / "wormhole-cycles.json").write_text('{"read0": 0}')
    assert "'read0' needs times" in script(tmp_path)
    (tmp_path / "wormhole-cycles.json").write_text('{"read0": ')
    assert "wormhole-cycles.json cannot be read" in script(tmp_path)
