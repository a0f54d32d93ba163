"""Published models through tilewright.onnx, against ONNX Runtime.

onnx_models.py export FOLDER [MODEL...]     needs torch, transformers, timm and onnxscript
onnx_models.py compare FOLDER [MODEL...]    needs tilewright and onnxruntime
onnx_models.py import FOLDER MODEL          the time and memory of one `load`
"""

import argparse
import resource
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Inputs = dict[str, Any]
BOUND = 1e-4  # of an output's range


def tokens(*names: str) -> Callable[[np.random.Generator], Inputs]:
    def draw(random: np.random.Generator) -> Inputs:
        positions = np.arange(128)[None]
        every = {
            "input_ids": random.integers(1000, 30000, (1, 128)),
            "attention_mask": (positions < random.integers(64, 128)).astype(np.int64),
            "token_type_ids": (positions >= 40).astype(np.int64),
        }
        return {name: every[name] for name in names}

    return draw


def reals(name: str, *shape: int) -> Callable[[np.random.Generator], Inputs]:
    return lambda random: {name: random.standard_normal(shape, np.float32)}


@dataclass(frozen=True)
class Published:
    repository: str
    loader: str  # a class of transformers, "timm", or "onnx" if it is published so
    inputs: Callable[[np.random.Generator], Inputs]


BERT_INPUTS = tokens("input_ids", "attention_mask", "token_type_ids")
MODELS = {
    "minilm": Published("Xenova/all-MiniLM-L6-v2", "onnx", BERT_INPUTS),
    "resnet18": Published("timm/resnet18.a1_in1k", "timm", reals("x", 1, 3, 224, 224)),
    "vit": Published(
        "google/vit-base-patch16-224",
        "AutoModelForImageClassification",
        reals("pixel_values", 1, 3, 224, 224),
    ),
    "distilgpt2": Published(
        "distilbert/distilgpt2", "AutoModelForCausalLM", tokens("input_ids", "attention_mask")
    ),
    "whisper": Published("openai/whisper-tiny", "AutoModel", reals("input_features", 1, 80, 3000)),
    "bert": Published("google-bert/bert-base-uncased", "AutoModel", BERT_INPUTS),
}


def export(name: str, path: Path, flags: argparse.Namespace) -> None:
    import huggingface_hub
    import timm
    import torch
    import transformers

    published = MODELS[name]
    if published.loader == "onnx":
        shutil.copyfile(
            huggingface_hub.hf_hub_download(published.repository, "onnx/model.onnx"), path
        )
        return
    if published.loader == "timm":
        network = timm.create_model(f"hf_hub:{published.repository}", pretrained=True)
    else:
        network = getattr(transformers, published.loader).from_pretrained(published.repository)
        network.config.use_cache = False
        network = network.get_encoder() if network.config.is_encoder_decoder else network
    inputs = published.inputs(np.random.default_rng(0))

    class FirstOutput(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = network

        def forward(self, *arrays: Any) -> Any:
            outputs = self.model(**dict(zip(inputs, arrays, strict=True)))
            return outputs if isinstance(outputs, torch.Tensor) else outputs[0]

    arrays = tuple(map(torch.from_numpy, inputs.values()))
    with torch.no_grad():
        torch.onnx.export(
            FirstOutput().eval(),
            arrays,
            path,
            input_names=list(inputs),
            output_names=["output"],
            dynamo=flags.dynamo,
        )


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def compare(name: str, path: Path, flags: argparse.Namespace) -> None:
    import onnxruntime

    import tilewright as tw
    import tilewright.onnx

    inputs = MODELS[name].inputs(np.random.default_rng(flags.seed))
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    expected = session.run(None, inputs)[0]
    peer = [timed(lambda: session.run(None, inputs))[1] for _ in range(flags.runs)]

    shapes = {key: array.shape for key, array in inputs.items()}
    target = tw.Target.preset(flags.target) if flags.target else None
    dtype = getattr(tw, flags.dtype) if flags.dtype else None
    graph, importing = timed(lambda: tilewright.onnx.load(path, shapes, target, dtype))
    engine, compiling = timed(lambda: tw.Engine(graph, backend=flags.backend))
    for key, array in inputs.items():
        engine.write(graph.find(key), array)
    first, *ours = (timed(engine.run)[1] for _ in range(1 + flags.runs))
    got = engine.read(graph.find(session.get_outputs()[0].name)).astype(np.float32)
    error = np.abs(got - expected).max() / np.ptp(expected)
    line = f"{name}: error {error:.1e} of the range; import {importing:.2f} s, "
    line += f"compile and first run {compiling + first:.1f} s"
    if flags.runs:
        line += f"; run {1e3 * statistics.median(ours):.0f} ms"
        line += f", ONNX Runtime {1e3 * statistics.median(peer):.0f} ms"
    device = f" ({tw.devices()[0].name})" if flags.backend == "opencl" else ""
    print(f"{line}; on {flags.backend}{device}", flush=True)
    if not flags.dtype and not error <= BOUND:
        sys.exit(f"{name} differs from ONNX Runtime by more than {BOUND}")


def measure_import(name: str, path: Path, flags: argparse.Namespace) -> None:
    import tilewright.onnx

    inputs = MODELS[name].inputs(np.random.default_rng(flags.seed))
    shapes = {key: array.shape for key, array in inputs.items()}
    seconds = timed(lambda: tilewright.onnx.load(path, shapes))[1]
    usage = resource.getrusage(resource.RUSAGE_SELF)
    size = sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*"))
    cpu, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024
    print(
        f"{name}: {seconds:.2f} s; the whole process used {cpu:.2f} s of CPU "
        f"and {peak / 2**20:.0f} MiB, {peak / size:.2f} times the file"
    )


def main() -> None:
    actions = {"export": export, "compare": compare, "import": measure_import}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("action", choices=actions)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", help=", ".join(MODELS))
    parser.add_argument(
        "--dynamo", action="store_true", help="export with torch.export, not by tracing"
    )
    parser.add_argument("--backend", default="opencl")
    parser.add_argument("--target")
    parser.add_argument("--dtype")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=5)
    flags = parser.parse_args()
    flags.folder.mkdir(parents=True, exist_ok=True)
    for name in flags.models or MODELS:
        actions[flags.action](name, flags.folder / f"{name}.onnx", flags)


if __name__ == "__main__":
    main()
