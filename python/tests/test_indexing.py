"""Indexing against NumPy's."""

import numpy as np
import pytest
from support import assert_same, holding

import tilewright as tw

VALUES = np.arange(3 * 4 * 5 * 2, dtype=np.int32).reshape(3, 4, 5, 2)


def random_item(random, with_arrays):
    def bound():
        return None if random.random() < 0.3 else int(random.integers(-7, 8))

    choices = [
        lambda: int(random.integers(-4, 4)),
        lambda: np.int16(random.integers(-2, 2)),
        lambda: slice(bound(), bound(), [None, 1, 2, -1, -3, 10**30][random.integers(6)]),
        lambda: slice(None),
        lambda: None,
        lambda: ...,
    ]
    arrays = [
        lambda: random.integers(-3, 3, [(2,), (3, 1), (1,), ()][random.integers(4)]),
        lambda: random.integers(-2, 2, 2).tolist(),
        lambda: random.random([(3,), (4,), (4, 5), (2,)][random.integers(4)]) < 0.5,
    ]
    choices += arrays * with_arrays
    return choices[random.integers(len(choices))]()


def random_keys(seed, with_arrays):
    random = np.random.default_rng(seed)
    for _ in range(1500):
        yield tuple(random_item(random, with_arrays) for _ in range(random.integers(6)))


def is_integer_array(item):
    return isinstance(item, np.ndarray) and item.dtype != bool


@pytest.mark.parametrize("with_arrays", [False, True])
def test_random_keys(with_arrays):
    engine, x = holding(VALUES)
    for key in random_keys(1, with_arrays):
        try:
            expected = VALUES[key]
        except IndexError:
            with pytest.raises(tw.Error):
                x[key]
            continue
        if np.size(expected) == 0 and with_arrays:
            continue  # NumPy lets indices be out of range where they select nothing
        assert_same(engine.read(x[key]), expected)
        if any(map(is_integer_array, key)):
            by_data = tuple(tw.constant(item) if is_integer_array(item) else item for item in key)
            assert_same(engine.read(x[by_data]), expected)


def test_basic_keys_give_views_that_can_be_written():
    engine, x = holding(VALUES)
    expected = VALUES.copy()
    for stamp, key in enumerate(random_keys(2, False)):
        try:
            expected[key] = stamp
        except IndexError:
            continue
        engine.write(x[key], stamp)
        assert_same(engine.read(x), expected)


def test_an_index_from_data_is_checked_on_each_axis():
    engine, x, i = holding(VALUES, np.array([0, 4]))
    with pytest.raises(tw.Error, match="out of range"):
        engine.read(x[i * 0, i])


@pytest.mark.parametrize(
    ("key", "words"),
    [
        (1.5, "no index"),
        ("a", "no index"),
        (True, "no index"),
        (slice(0, 1, 0), "step other than 0"),
        (slice(tw.Tensor(1), None), "use take"),
        (10**30, "out of range"),
        ([0, 3], "3 is out of range"),
        (tw.iota(3, 0) > 0, "depend on data"),
        (tw.iota(3, 0) * 0.5, "not integers"),
    ],
)
def test_bad_keys_are_named(key, words):
    _, x = holding(VALUES)
    with pytest.raises(tw.Error, match="^index: .*" + words):
        x[key]


def test_views_by_name():
    engine, x = holding(VALUES)
    for view, expected in [
        (x.reshape(-1, 10), VALUES.reshape(-1, 10)),
        (x.reshape((12, 10)).T, VALUES.reshape(12, 10).T),
        (x.transpose(1, 0, 3, 2), VALUES.transpose(1, 0, 3, 2)),
        (x.permute([3, 0, 1, 2]), VALUES.transpose(3, 0, 1, 2)),
        (x.index(2, -1), VALUES[:, :, -1]),
        (x.slice(1, slice(1, None, 2)), VALUES[:, 1::2]),
        (x.slice([slice(1), slice(-2, None)]), VALUES[:1, -2:]),
        (x.flatten().reverse(0).expand_dims(0), VALUES.flatten()[None, ::-1]),
        (tw.stack(list(x)), VALUES),
    ]:
        assert_same(engine.read(view), expected)
    assert (len(x), x.shape, x.ndim, x.size) == (3, VALUES.shape, 4, VALUES.size)
