"""Arrays on their way in and out."""

import array
import ctypes

import ml_dtypes
import numpy as np
import pytest
from support import assert_same, holding

import tilewright as tw


def sample(dtype, shape=(3, 4, 5)):
    random = np.random.default_rng(1)
    values = random.uniform(0, 100, shape)
    if dtype == tw.boolean:
        return values > 50
    return (values * (1 - 2j) if dtype.numpy.kind == "c" else values).astype(dtype)


def misaligned(values):
    memory = np.zeros(values.nbytes + 1, np.uint8)
    moved = memory[1:].view(values.dtype).reshape(values.shape)
    moved[...] = values
    return moved


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


class OnlyDLPack:
    """Another framework's array."""

    def __init__(self, values):
        self.__dlpack_device__ = values.__dlpack_device__
        self.values = values

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)


class Bfloat16ByDLPack(OnlyDLPack):
    """NumPy exports no bf16, so this exports u16 and corrects the type's code."""

    def __init__(self, values):
        super().__init__(values.view(np.uint16))

    def __dlpack__(self, **_):
        capsule = self.values.__dlpack__()
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        offset_of_code, code_of_bfloat = 20, 4
        ctypes.c_uint8.from_address(tensor + offset_of_code).value = code_of_bfloat
        return capsule


FORMS = {
    "plain": lambda a: a,
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "backward": lambda a: a[::-1, :, ::-1].copy()[::-1, :, ::-1],
    "read-only": read_only,
    "misaligned": misaligned,
}


@pytest.mark.parametrize("dtype", tw.DType)
def test_every_form_of_every_dtype_is_read_rightly(dtype):
    values = sample(dtype)
    forms = [form(values) for form in FORMS.values()]
    if dtype != tw.bf16:
        swapped = values.astype(values.dtype.newbyteorder(">"))
        forms += [swapped, np.asfortranarray(swapped), memoryview(swapped), values.tolist()]
        forms += [wrap(form) for form in forms[:5] for wrap in (memoryview, OnlyDLPack)]
    else:
        forms += [Bfloat16ByDLPack(form) for form in forms[:4]]
    engine, x = holding(values)
    for form in forms:
        engine.write(x, False)
        engine.write(x, form)
        assert_same(engine.read(x), values)
        assert_same(engine.read(tw.constant(form, dtype)), values)


@pytest.mark.parametrize("backend", tw.Backend)
def test_backends_take_and_give_every_dtype(backend):
    arrays = [sample(dtype) for dtype in tw.DType]
    engine, *variables = holding(*arrays, backend=backend)
    for x, values in zip(variables, arrays, strict=True):
        assert_same(engine.read(x), values)
        item, expected = engine.item(x[1, 2, 3]), values[1, 2, 3].item()
        assert (type(item), item) == (type(expected), expected)


@pytest.mark.parametrize("dtype", [tw.f32, tw.bf16, tw.boolean])
def test_reading_into_an_array_of_any_form(dtype):
    values = sample(dtype)
    engine, x = holding(values)
    shared = Bfloat16ByDLPack if dtype == tw.bf16 else OnlyDLPack
    for name in FORMS.keys() - {"read-only"}:
        for wrap in [np.asarray] + [shared] * (name != "misaligned"):
            out = FORMS[name](np.zeros_like(values))
            engine.read(x, out=wrap(out))
            assert_same(out, values)


def test_other_buffers_and_host_types():
    engine, x = holding(np.zeros(3, np.int32))
    for given in [b"\1\2\3", bytearray([1, 2, 3]), array.array("h", [1, 2, 3]), (1, 2, 3),
                  range(1, 4), np.array([1, 2, 3], ">u8")]:  # fmt: skip
        engine.write(x, 0)
        engine.write(x, given)
        assert engine.read(x).tolist() == [1, 2, 3]
    for dtype in [np.int16, np.uint16, np.uint64, np.longdouble, ml_dtypes.bfloat16, complex]:
        assert_same(engine.read(x, dtype), np.array([1, 2, 3], dtype))
    swapped = np.zeros(3, ">i2")
    engine.read(x, out=swapped)
    assert swapped.tolist() == [1, 2, 3]


def test_a_lazy_sign_of_pytorch_s_is_applied():
    class Negated(OnlyDLPack):
        detach = resolve_conj = lambda self: self

        def resolve_neg(self):
            return OnlyDLPack(-self.values)

    engine, x = holding(np.zeros(2))
    engine.write(x, Negated(np.array([1.0, 2.0])))
    assert engine.read(x).tolist() == [-1, -2]


def test_results_own_their_memory_and_can_be_shared():
    engine, x = holding(np.arange(4.0))
    values = engine.read(x)
    engine.write(x, 9)
    del engine
    np.from_dlpack(values)[0] = 7
    assert memoryview(values).tolist() == [7, 1, 2, 3]


def test_any_byte_but_zero_is_true():
    engine, x = holding(np.array([0, 2, 255], np.uint8).view(bool))
    assert engine.read(~x).tolist() == [True, False, False]
    assert engine.item(x.sum()) == 2


def test_values_broadcast_or_come_flat():
    engine, x = holding(np.zeros((2, 3), np.float32))
    for given in [7, np.float64(7), np.array(7), [1, 2, 3], [[1], [2]], np.ones((1, 2, 3))]:
        engine.write(x, given)
        expected = np.empty((2, 3), np.float32)
        expected[...] = given
        assert_same(engine.read(x), expected)
    engine.write(x.T, range(6))
    assert engine.read(x).tolist() == [[0, 2, 4], [1, 3, 5]]


def test_empty_and_scalar_tensors():
    engine, nothing, one = holding(np.zeros((0, 3), np.float32), np.array(5, np.int8))
    assert_same(engine.read(nothing), np.zeros((0, 3), np.float32))
    assert_same(engine.read(one), np.array(5, np.int8))
    engine.write(nothing, [])


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (np.zeros((3, 2), np.uint8), r"\[3, 2\] do not broadcast to the tensor's \[2, 3\]"),
        (np.full((2, 3), 1.5), "f64 values do not convert to u8"),
        (np.array([1, 2, 3, 4, 5, 256]), r"256.*\[1, 2\].*u8"),
        (np.full((2, 3), 2**63, np.uint64), "9223372036854775808"),
        (2**70, "integers that fit 64 bits"),
        (-1, "-1 does not fit u8"),
        ("text", "dtype <U4"),
        ([[1, 2, 3], [4]], "no array"),
        (np.zeros(6, "datetime64[s]"), "datetime64"),
        (tw.iota((2, 3), 0), "a tensor is a formula"),
    ],
)
def test_bad_values_are_named_and_change_nothing(given, words):
    engine, x = holding(np.ones((2, 3), np.uint8))
    with pytest.raises(tw.Error, match="^write: .*" + words):
        engine.write(x, given)
    assert engine.read(x).all()


def test_bad_reads_are_named():
    engine, x = holding(np.ones((2, 3), np.float32))
    for read, words in [
        (lambda: engine.read(x, out=read_only(np.zeros((2, 3)))), "writable"),
        (lambda: engine.read(x, out=[0] * 6), "writable"),
        (lambda: engine.read(x, out=np.zeros((3, 2))), "shape"),
        (lambda: engine.read(x, int), "do not convert"),
        (lambda: engine.read(x, "nonsense"), "no dtype"),
        (lambda: engine.read(x[0, 0].broadcast_to((10**7, 10**7))), "out of host memory"),
        (lambda: engine.item(x), "6 elements"),
    ]:
        with pytest.raises(tw.Error, match=words):
            read()


def test_dtypes_and_numpy_s_stand_for_each_other():
    graph = tw.Graph()
    for at, spelling in enumerate([tw.f32, np.float32, np.dtype(">f4"), "f32", "float32"]):
        assert graph.variable(f"x{at}", spelling, 3).dtype is tw.f32
    assert graph.variable("small", "i8", ()).dtype is tw.i8
    assert tw.f16 == np.float16 and np.dtype(np.float16) == tw.f16 and tw.f16 != tw.bf16
    with pytest.raises(tw.Error, match="cannot hold int16"):
        graph.variable("y", np.int16, 3)
