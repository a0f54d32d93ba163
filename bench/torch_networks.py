"""The networks of mapping/networks.cpp in PyTorch, with the data of networks/suite.cpp."""

import functools
import math
from collections.abc import Callable
from typing import Any

from frameworks import Array, Arrays, OnnxRuntime, Shape, Torch, Unsupported
from frameworks import NumPy as Framework
from workloads import Work

WIDTH, HEADS, HIDDEN = 768, 12, 3072
PRIME = 2147483647


def torch_of(fw: Framework) -> Torch:
    if not isinstance(fw, Torch):
        raise Unsupported
    return fw


def module(fw: Torch, forward: Callable[..., Array]) -> Any:
    members = {"forward": lambda _, *inputs: (forward(*inputs),)}
    return type("Network", (fw.xp.nn.Module,), members)().eval()


def attention(fw: Framework, *inputs: Array, causal: bool) -> Work:
    torch = torch_of(fw)
    if causal and isinstance(fw, OnnxRuntime):
        raise Unsupported  # PyTorch exports the mask, and so all that follows it, in f32
    attend = functools.partial(torch.nn.scaled_dot_product_attention, is_causal=causal)
    return Work(module(torch, attend), inputs)


class Layers:
    """Each variable is made when a first, eager run asks for it."""

    def __init__(self, fw: Framework, seed: int, layers: int, **check: Any) -> None:
        self.fw = torch_of(fw)
        self.torch, self.nn = self.fw.xp, self.fw.nn
        self.seed, self.check = seed, check
        self.names = [f"layer{number}" for number in range(layers)]
        # A CPU has no quick f16, so its peers get the same numbers in f32.
        self.dtype = self.torch.float16 if self.fw.device == "cuda" else self.torch.float32
        self.variables: dict[str, Array] = {}

    def noise(self, name: str, shape: Shape) -> Array:
        salt = functools.reduce(lambda s, c: (s * 131 + ord(c)) % PRIME, name, self.seed % PRIME)
        at = self.torch.arange(math.prod(shape), device=self.fw.device)
        first = (at * 48271 + salt) % PRIME
        second = (first * first + at) % PRIME
        return ((second * second % PRIME % 2048 - 1024) / 1024).reshape(shape)

    def variable(
        self, name: str, shape: Shape, made: Callable[[Array], Array] = lambda x: x
    ) -> Array:
        if name not in self.variables:
            self.variables[name] = made(self.noise(name, shape)).half().to(self.dtype)
        return self.variables[name]

    def words(self, name: str, shape: Shape) -> Array:
        return ((self.noise(name, shape) + 1) * 8192).long()

    def images(self, batch: int, side: int) -> Array:
        return self.variable("images", (batch, 3, side, side))

    def bias(self, name: str, outputs: int) -> Array:
        return self.variable(name + ".bias", (outputs,), lambda x: x / 8)

    def dense(self, name: str, x: Array, outputs: int) -> Array:
        inputs = x.shape[-1]
        weight = self.variable(
            name + ".weight", (inputs, outputs), lambda w: w.T.contiguous() * (3 / inputs) ** 0.5
        )
        return self.nn.linear(x, weight, self.bias(name, outputs))

    def conv(self, name: str, x: Array, outputs: int, taps: int, stride: int = 1) -> Array:
        shape = (outputs, x.shape[1], taps, taps)
        weight = self.variable(
            name + ".weight", shape, lambda w: self.channels_last(w * (3 / w[0].numel()) ** 0.5)
        )
        return self.nn.conv2d(x, weight, self.bias(name, outputs), stride, taps % 2 * (taps // 2))

    def channels_last(self, x: Array) -> Array:
        return x.contiguous(memory_format=self.torch.channels_last)

    def norm(self, name: str, x: Array) -> Array:
        gain = self.variable(name + ".weight", (WIDTH,), lambda g: 1 + g / 8)
        return self.nn.layer_norm(x, (WIDTH,), gain, self.bias(name, WIDTH))

    def attend(self, name: str, x: Array, context: int = 0) -> Array:
        """With a context, x is its last token."""

        def heads(part: str) -> Array:
            y = self.dense(f"{name}/attention/{part}", x, WIDTH)
            y = y.reshape(*x.shape[:2], HEADS, -1).transpose(1, 2)
            if not context or part == "q":
                return y
            shape = (x.shape[0], HEADS, context, WIDTH // HEADS)
            cache = self.variable(f"{name}/attention/{part}.cache", shape)
            if self.torch.onnx.is_in_onnx_export():
                return self.torch.cat([cache[:, :, :-1], y], 2)
            cache[:, :, -1:] = y
            return cache

        mixed = self.nn.scaled_dot_product_attention(heads("q"), heads("k"), heads("v"))
        return self.dense(name + "/attention/out", mixed.transpose(1, 2).flatten(2), WIDTH)

    def feed_forward(self, name: str, x: Array) -> Array:
        up = self.dense(name + "/mlp/up", x, HIDDEN)
        return self.dense(name + "/mlp/down", self.nn.gelu(up), WIDTH)

    def normalised_first(self, x: Array, context: int = 0) -> Array:
        for name in self.names:
            x = x + self.attend(name, self.norm(name + "/norm1", x), context)
            x = x + self.feed_forward(name, self.norm(name + "/norm2", x))
        return x

    def work(self, forward: Callable[[Array], Array], x: Array) -> Work:
        """Checks Tilewright's results against PyTorch's first."""
        results = forward(x).flatten().float().cpu()
        allowed = self.check["tolerance"] * float(results.abs().max())
        for at, value in self.check["samples"]:
            if not abs(value - float(results[at])) < allowed:
                raise ValueError(f"element {at} is {results[at]}, and Tilewright's is {value}")
        inputs: Arrays = (x,)
        return Work(module(self.fw, forward), inputs)


def resnet50(fw: Framework, sizes: Array, **arguments: Any) -> Work:
    net = Layers(fw, **arguments)

    def forward(images: Array) -> Array:
        x = net.conv("stem/conv", net.channels_last(images), 64, 7, 2).relu_()
        x = net.nn.max_pool2d(x, 3, 2, 1)
        for group, blocks in enumerate([3, 4, 6, 3]):
            for block in range(blocks):
                name, narrow = f"block{group + 1}.{block}", 64 << group
                stride = 2 if block == 0 and group > 0 else 1
                inner = net.conv(name + "/conv1", x, narrow, 1).relu_()
                inner = net.conv(name + "/conv2", inner, narrow, 3, stride).relu_()
                if block == 0:
                    x = net.conv(name + "/skip", x, 4 * narrow, 1, stride)
                x = (net.conv(name + "/conv3", inner, 4 * narrow, 1) + x).relu_()
        return net.dense("classes", x.mean((2, 3)), 1000)

    return net.work(forward, net.images(*sizes.shape))


def bert(fw: Framework, sizes: Array, **arguments: Any) -> Work:
    net = Layers(fw, **arguments)

    def forward(ids: Array) -> Array:
        x = net.nn.embedding(ids, net.variable("words", (30522, WIDTH)))
        x = net.norm("embedding/norm", x + net.variable("positions", x.shape[1:]))
        for name in net.names:
            x = net.norm(name + "/norm1", x + net.attend(name, x))
            x = net.norm(name + "/norm2", x + net.feed_forward(name, x))
        return x

    return net.work(forward, net.words("ids", sizes.shape))


def vit(fw: Framework, sizes: Array, **arguments: Any) -> Work:
    net = Layers(fw, **arguments)

    def forward(images: Array) -> Array:
        patches = net.conv("patches", images, WIDTH, 16, 16).flatten(2).transpose(1, 2)
        x = net.torch.cat([net.variable("class", (WIDTH,)).expand(len(sizes), 1, -1), patches], 1)
        x = net.normalised_first(x + net.variable("positions", x.shape[1:]))
        return net.dense("classes", net.norm("norm", x[:, 0]), 1000)

    return net.work(forward, net.images(*sizes.shape))


def decoder_step(fw: Framework, sizes: Array, **arguments: Any) -> Work:
    net = Layers(fw, **arguments)
    batch, context = sizes.shape

    def forward(tokens: Array) -> Array:
        words = net.variable("words", (50257, WIDTH))
        x = net.nn.embedding(tokens, words) + net.variable("positions", (context, WIDTH))[-1]
        return net.nn.linear(net.norm("norm", net.normalised_first(x, context)), words)

    return net.work(forward, net.words("tokens", (batch, 1)))
