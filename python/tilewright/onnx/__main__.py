"""`tilewright onnx`: from a model file to what it costs on a tile machine."""

import argparse
import sys
from pathlib import Path

import tilewright as tw

from .loading import load


def _shape(text: str) -> tuple[str, list[int]]:
    name, _, extents = text.rpartition("=")
    numbers = extents.replace("x", ",").split(",") if extents else []
    if not name or not all(number.strip().isdecimal() for number in numbers):
        raise argparse.ArgumentTypeError(f"write '{text}' as INPUT=1,128 or DIMENSION=128")
    return name, [int(number) for number in numbers]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "tilewright onnx", description="Count an ONNX model's cycles and memory on a tile machine."
    )
    flag = parser.add_argument
    flag("model", type=Path, help="an .onnx file")
    flag(
        "--shape",
        type=_shape,
        action="append",
        default=[],
        metavar="NAME=1,128",
        help="an input's shape, or a symbolic dimension's extent; may be repeated",
    )
    presets = ", ".join(tw.Target.preset_names())
    flag("--target", default="ipu-mk2", help=f"{presets} or a target's .json file (%(default)s)")
    flag("--target-devices", type=int, default=1, metavar="N", help="how many of that preset")
    flag("--dtype", choices=["f16", "bf16", "f32", "f64"], help="convert the model's reals")
    flag("--html", type=Path, metavar="FILE", help="write the report as a page")
    flag("--trace", type=Path, metavar="FILE", help="write the timeline as a Chrome trace")
    flag("--save", type=Path, metavar="FILE", help="write a graph file, for C++ and other commands")
    flag("--no-report", action="store_true", help="only --save, without the search for a mapping")
    flag("--json", action="store_true", help="print JSON")
    return parser


def _target(name: str, devices: int) -> tw.Target:
    if not {".", "/"} & set(name):
        return tw.Target.preset(name, devices)
    if devices != 1:
        raise tw.Error(f"--target-devices is for presets; set the devices in {name}")
    return tw.Target.load(name)


def _summary(report: tw.Report, target: tw.Target) -> str:
    peaks = report.peak_bytes
    rows = {
        "cycles": report.cycles,
        "  compute": report.compute_cycles,
        "  exchange": report.exchange_cycles,
        "  sync": report.sync_cycles,
        "exchanged": f"{report.exchange_bytes / 2**20:.1f} MiB",
        "tiles used": f"{sum(peak > 0 for peak in peaks)} of {target.tiles()}",
        "fullest tile": f"{peaks.index(max(peaks))}, with {max(peaks) / 2**10:.0f} KiB",
        "fits": "yes" if report.fits else "no",
    }
    return "\n".join(
        [*(f"{name:14}{value}" for name, value in rows.items()), "", *report.findings()]
    )


def _run(flags: argparse.Namespace) -> None:
    outputs = [path for path in (flags.html, flags.trace, flags.save) if path]
    if len({path.resolve() for path in (flags.model, *outputs)}) <= len(outputs):
        raise tw.Error("the model, --html, --trace and --save must be different files")
    for path in outputs:
        tw.check_writable(path)
    target = _target(flags.target, flags.target_devices)
    graph = load(flags.model, dict(flags.shape), target, flags.dtype and getattr(tw, flags.dtype))
    if flags.save:
        graph.save(flags.save)
    if flags.no_report:
        return
    report = tw.estimate(graph)
    if flags.html:
        report.save_html(flags.html)
    if flags.trace:
        report.save_trace(flags.trace)
    print(report.json() if flags.json else _summary(report, target))


def main(arguments: list[str]) -> int:
    parser = _parser()
    flags = parser.parse_args(arguments)
    if flags.no_report and (flags.html or flags.trace or flags.json or not flags.save):
        parser.error("--no-report goes with --save, and with no flag for the report")
    if len(dict(flags.shape)) < len(flags.shape):
        parser.error("--shape gives one name twice")
    try:
        _run(flags)
    except tw.Error as error:
        print(f"tilewright: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
