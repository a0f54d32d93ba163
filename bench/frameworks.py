"""What differs between the peers. `xp` holds the functions that they spell alike."""

import functools
import importlib
import os
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Array = Any
Arrays = tuple[Array, ...]
Step = Callable[..., Arrays]
Shape = Sequence[int]

DTYPES = {
    "boolean": "bool",
    "i32": "int32",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "c128": "complex128",
}


class Unsupported(Exception):
    """The peer has no such operation or type."""


def advance(step: Step, updates: int, arrays: Arrays) -> Arrays:
    """One step on (inputs..., other results...); its first results replace the first inputs."""
    results = step(*arrays)
    return results[:updates] + arrays[updates:] + results[updates:]


class NumPy:
    """Also the plain forms of what the others have faster."""

    def __init__(self, gpu: bool) -> None:
        if gpu:
            raise Unsupported
        self.xp: Any = np
        self.generator = np.random.default_rng(0)

    def describe(self) -> str:
        return f"NumPy {np.__version__}"

    def uniform(self, shape: Shape) -> Array:
        return np.asarray(self.generator.random(shape, np.float32))

    def from_host(self, array: Array) -> Array:
        return self.xp.asarray(array)

    def to_host(self, array: Array) -> Array:
        return np.asarray(self.cast(array, "c128"))

    def cast(self, array: Array, dtype: str) -> Array:
        if not hasattr(self.xp, DTYPES[dtype]):
            raise Unsupported
        return self.xp.asarray(array).astype(getattr(self.xp, DTYPES[dtype]))

    def runner(self, step: Step, updates: int, steps: int) -> Callable[[Arrays], Arrays]:
        """From the inputs to the inputs after `steps` steps, followed by any other results."""

        def run(inputs: Arrays) -> Arrays:
            arrays = inputs
            for _ in range(steps):
                arrays = advance(step, updates, arrays[: len(inputs)])
            return arrays

        return run

    def wait(self, arrays: Arrays) -> None:
        pass

    def forget(self) -> None:
        """Frees what the last case left behind."""

    def dense(self, x: Array) -> Array:
        return np.ascontiguousarray(x)

    def permute(self, x: Array, axes: Shape) -> Array:
        return self.xp.transpose(x, tuple(axes))

    def pad(self, x: Array, axis: int, before: int, after: int) -> Array:
        return self.xp.pad(x, [(before, after) if a == axis else (0, 0) for a in range(x.ndim)])

    def add_at(self, x: Array, index: tuple[int, ...], value: Array) -> Array:
        x[index] += value
        return x

    def softmax(self, x: Array) -> Array:
        e = self.xp.exp(x - x.max(-1, keepdims=True))
        return e / e.sum(-1, keepdims=True)

    def layer_norm(self, x: Array, gain: Array, bias: Array) -> Array:
        centred = x - x.mean(-1, keepdims=True)
        variance = (centred * centred).mean(-1, keepdims=True)
        return centred / self.xp.sqrt(variance + 1e-5) * gain + bias

    def take(self, table: Array, rows: Array) -> Array:
        return self.xp.take(table, rows, axis=0)

    def sort(self, x: Array, positions: bool) -> Array:
        return (self.xp.argsort if positions else self.xp.sort)(x, stable=True)

    def csr(self, starts: Array, columns: Array, entries: Array) -> Array:
        raise Unsupported

    def convolve(self, direction: str, a: Array, b: Array, shape: Shape, **conv: int) -> Array:
        raise Unsupported

    def gradients(self, loss: Callable[..., Array], *parameters: Array) -> Arrays:
        raise Unsupported

    def checkpointed(self, step: Callable[[Arrays], Arrays], state: Arrays, steps: int) -> Arrays:
        """A loop whose gradient keeps about 20 copies of the state."""
        raise Unsupported

    def max_pool(self, x: Array) -> Arrays:
        corners = self.xp.stack([x[:, :, i::2, j::2] for i in (0, 1) for j in (0, 1)])
        return corners.max(0), self.cast(corners.argmax(0), "i32")

    def pool_state(self, selectors: Array) -> Arrays:
        """What the forward pass would have left for max_pool_grad."""
        return (selectors,)

    def max_pool_grad(self, dy: Array, *state: Array) -> Array:
        n, c, h, w = dy.shape
        corner = self.xp.arange(4, dtype="int32").reshape(2, 1, 2)
        won = state[0].reshape(n, c, h, 1, w, 1) == corner
        return self.xp.where(won, dy.reshape(n, c, h, 1, w, 1), 0).reshape(n, c, 2 * h, 2 * w)


class Jax(NumPy):
    def __init__(self, gpu: bool) -> None:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        self.jax = importlib.import_module("jax")
        self.jax.config.update("jax_platforms", "cuda" if gpu else "cpu")
        self.jax.config.update("jax_enable_x64", True)
        self.jax.config.update("jax_default_matmul_precision", "highest")
        self.xp = self.jax.numpy
        self.draws = 0

    def describe(self) -> str:
        return f"JAX {self.jax.__version__} on {self.jax.devices()[0].device_kind}"

    def uniform(self, shape: Shape) -> Array:
        self.draws += 1
        return self.jax.random.uniform(self.jax.random.key(self.draws), shape, "float32")

    def runner(self, step: Step, updates: int, steps: int) -> Callable[[Arrays], Arrays]:
        def all_steps(state: Arrays, fixed: Arrays) -> Arrays:
            if steps == 1:
                return step(*state, *fixed)
            return tuple(self.jax.lax.fori_loop(0, steps, lambda _, s: step(*s, *fixed), state))

        compiled = self.jax.jit(all_steps, donate_argnums=0)
        return functools.partial(advance, lambda *a: compiled(a[:updates], a[updates:]), updates)

    def wait(self, arrays: Arrays) -> None:
        self.jax.block_until_ready(arrays)

    def dense(self, x: Array) -> Array:
        return x

    def add_at(self, x: Array, index: tuple[int, ...], value: Array) -> Array:
        return x.at[index].add(value)

    def softmax(self, x: Array) -> Array:
        return self.jax.nn.softmax(x)

    def gradients(self, loss: Callable[..., Array], *parameters: Array) -> Arrays:
        return tuple(self.jax.grad(loss, range(len(parameters)))(*parameters))

    def checkpointed(self, step: Callable[[Arrays], Arrays], state: Arrays, steps: int) -> Arrays:
        # Nested loops of five, each of which keeps the states of its own passes.
        length = 5 if steps % 5 == 0 else steps

        def part(before: Arrays) -> Arrays:
            if length == steps:
                return step(before)
            return self.checkpointed(step, before, steps // length)

        kept = self.jax.checkpoint(part, prevent_cse=False)
        return tuple(self.jax.lax.scan(lambda s, _: (kept(s), None), state, None, length)[0])

    def convolve(self, direction: str, a: Array, b: Array, shape: Shape, **conv: int) -> Array:
        forward = functools.partial(
            self.jax.lax.conv_general_dilated,
            window_strides=[conv["stride"]] * 2,
            padding=[(conv["padding"], conv["padding"])] * 2,
            feature_group_count=conv["groups"],
        )
        if direction == "forward":
            return forward(a, b)
        linear = (lambda x: forward(x, a)) if direction == "input-grad" else lambda w: forward(a, w)
        return self.jax.linear_transpose(linear, self.jax.ShapeDtypeStruct(shape, a.dtype))(b)[0]


class Torch(NumPy):
    def __init__(self, gpu: bool) -> None:
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # --jobs fills the cores
        self.xp = torch = importlib.import_module("torch")
        self.nn = torch.nn.functional
        self.device = "cuda" if gpu else "cpu"
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True

    def describe(self) -> str:
        device = self.xp.cuda.get_device_name() if self.device == "cuda" else "cpu"
        return f"PyTorch {self.xp.__version__} on {device}"

    def uniform(self, shape: Shape) -> Array:
        return self.xp.rand(shape, device=self.device)

    def from_host(self, array: Array) -> Array:
        return self.xp.tensor(array, device=self.device)

    def to_host(self, array: Array) -> Array:
        return self.cast(array, "c128").cpu().numpy()

    def cast(self, array: Array, dtype: str) -> Array:
        return array.to(getattr(self.xp, DTYPES[dtype]))

    def wait(self, arrays: Arrays) -> None:
        if self.device == "cuda":
            self.xp.cuda.synchronize()

    def forget(self) -> None:
        self.xp.cuda.empty_cache()

    def dense(self, x: Array) -> Array:
        return x.contiguous()

    def permute(self, x: Array, axes: Shape) -> Array:
        return x.permute(*axes)

    def pad(self, x: Array, axis: int, before: int, after: int) -> Array:
        return self.nn.pad(x, [0, 0] * (x.ndim - 1 - axis) + [before, after])

    def softmax(self, x: Array) -> Array:
        return x.softmax(-1)

    def layer_norm(self, x: Array, gain: Array, bias: Array) -> Array:
        return self.nn.layer_norm(x, gain.shape, gain, bias)

    def gradients(self, loss: Callable[..., Array], *parameters: Array) -> Arrays:
        leaves = [parameter.detach().requires_grad_() for parameter in parameters]
        return tuple(self.xp.autograd.grad(loss(*leaves), leaves))

    def take(self, table: Array, rows: Array) -> Array:
        return table.index_select(0, rows)

    def sort(self, x: Array, positions: bool) -> Array:
        return x.sort(stable=True)[positions]

    def csr(self, starts: Array, columns: Array, entries: Array) -> Array:
        arrays = map(self.from_host, (starts, columns, entries))
        return self.xp.sparse_csr_tensor(*arrays, [len(starts) - 1] * 2)

    def convolve(self, direction: str, a: Array, b: Array, shape: Shape, **conv: int) -> Array:
        if direction == "input-grad":
            return self.xp.nn.grad.conv2d_input(shape, a, b, **conv)
        if direction == "weight-grad":
            return self.xp.nn.grad.conv2d_weight(a, shape, b, **conv)
        return self.nn.conv2d(a, b, **conv)

    def max_pool(self, x: Array) -> Arrays:
        return tuple(self.nn.max_pool2d(x, 2, return_indices=True))

    def pool_state(self, selectors: Array) -> Arrays:
        n, c, h, w = selectors.shape
        rows = 2 * self.xp.arange(h, device=self.device)[:, None] + selectors // 2
        columns = 2 * self.xp.arange(w, device=self.device) + selectors % 2
        return rows * 2 * w + columns, self.uniform((n, c, 2 * h, 2 * w))

    def max_pool_grad(self, dy: Array, *state: Array) -> Array:
        indices, x = state
        backward = self.xp.ops.aten.max_pool2d_with_indices_backward
        return backward(dy, x, [2, 2], [2, 2], [0, 0], [1, 1], False, indices)


class TorchCompile(Torch):
    def runner(self, step: Step, updates: int, steps: int) -> Callable[[Arrays], Arrays]:
        return super().runner(self.xp.compile(step, dynamic=False), updates, steps)

    def forget(self) -> None:
        self.xp.compiler.reset()
        super().forget()


class TorchGraph(Torch):
    """Replays a network's eager kernels as one CUDA graph."""

    def describe(self) -> str:
        if self.device != "cuda":
            raise Unsupported("it needs an NVIDIA GPU")
        return super().describe()

    def runner(self, step: Step, updates: int, steps: int) -> Callable[[Arrays], Arrays]:
        if not isinstance(step, self.xp.nn.Module):
            raise Unsupported
        cuda = self.xp.cuda

        @functools.cache
        def captured(*inputs: Array) -> tuple[Any, Arrays]:
            graph = cuda.CUDAGraph()
            step(*inputs)  # cuDNN picks its kernels
            cuda.synchronize()
            with cuda.graph(graph):
                return graph, step(*inputs)

        def run(inputs: Arrays) -> Arrays:
            graph, results = captured(*inputs)
            graph.replay()
            return inputs + results

        return run


class OnnxRuntime(Torch):
    """Runs a network as PyTorch exports it. Inputs and results stay on the device."""

    def __init__(self, gpu: bool) -> None:
        super().__init__(gpu)
        self.runtime = importlib.import_module("onnxruntime")
        self.provider = "CUDAExecutionProvider" if gpu else "CPUExecutionProvider"
        if self.provider not in self.runtime.get_available_providers():
            raise Unsupported("install onnxruntime-gpu")

    def describe(self) -> str:
        return f"ONNX Runtime {self.runtime.__version__} with its {self.provider}"

    def runner(self, step: Step, updates: int, steps: int) -> Callable[[Arrays], Arrays]:
        if not isinstance(step, self.xp.nn.Module):
            raise Unsupported

        @functools.cache
        def bound(*inputs: Array) -> tuple[Any, Any, Arrays]:
            with tempfile.TemporaryDirectory() as folder:
                path = os.path.join(folder, "network.onnx")
                self.xp.onnx.export(step, inputs, path, dynamo=False)
                session = self.runtime.InferenceSession(path, providers=[self.provider])
            results = tuple(self.xp.empty_like(x).contiguous() for x in step(*inputs))
            binding = session.io_binding()
            for bind, names, arrays in (
                (binding.bind_input, session.get_inputs(), inputs),
                (binding.bind_output, session.get_outputs(), results),
            ):
                for named, x in zip(names, arrays, strict=True):
                    dtype = np.dtype(str(x.dtype).removeprefix("torch.")).type
                    bind(named.name, self.device, 0, dtype, tuple(x.shape), x.data_ptr())
            self.wait(results)
            return session, binding, results

        def run(inputs: Arrays) -> Arrays:
            session, binding, results = bound(*inputs)
            session.run_with_iobinding(binding)
            return inputs + results

        return run


PEERS: dict[str, type[NumPy]] = {
    "numpy": NumPy,
    "torch": Torch,
    "torch.compile": TorchCompile,
    "torch.graph": TorchGraph,
    "jax": Jax,
    "onnxruntime": OnnxRuntime,
}
