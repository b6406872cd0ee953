import ml_dtypes
import numpy as np
import pytest

from nvshmem_lab.backends.reduction import keys_of
from nvshmem_lab.views.arrays.fields import fields_of
from nvshmem_lab.views.arrays.numbers import number_texts
from nvshmem_lab.views.arrays.summary import Column

NARROW = [
    "bfloat16",
    *(name for name in dir(ml_dtypes) if name.startswith(("float", "int", "uint"))),
]


def every_value(name):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    (field,) = fields_of(dtype)
    return field, np.arange(field.encoding.mask + 1).astype(f"u{dtype.itemsize}").view(dtype)


@pytest.mark.parametrize("name", ["bool", "int8", "float16", *NARROW])
def test_every_value_of_a_narrow_type_has_its_own_text(name):
    _, values = every_value(name)
    assert len(set(number_texts(values))) == len(values)


@pytest.mark.parametrize("name", ["int8", "uint16", "float16", *NARROW])
def test_keys_are_in_the_order_of_values_and_tell_which_are_finite(name):
    field, values = every_value(name)
    encoding = field.encoding
    keys = keys_of(encoding, values.view(f"u{encoding.size}")).astype(np.uint64)
    assert field.values(keys).tobytes() == values.tobytes()
    numbers = np.array([float(value) for value in values[np.argsort(keys)]])
    finite = set(range(encoding.least, encoding.most + 1)) - {encoding.nan_key or None}
    assert set(np.flatnonzero(np.isfinite(numbers)).tolist()) == finite
    assert (np.diff(numbers[np.isfinite(numbers)]) >= 0).all()


@pytest.mark.parametrize(
    "dtype", ["f4", "f8", "c8", "c16", "u8", "V40", "i2,f4", [("a", "f4", 30), ("b", "i1,f8", 2)]]
)
def test_any_one_bit_changes_an_elements_text(dtype):
    dtype = np.dtype(dtype)
    element = np.random.default_rng(0).integers(256, size=dtype.itemsize, dtype=np.uint8)
    flips = np.packbits(np.eye(8 * dtype.itemsize, dtype=bool), axis=1)
    values = (element ^ flips).view(dtype).ravel()
    assert len(set(number_texts(values))) == len(values)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_table_has_the_digits_that_it_takes_and_no_more(dtype):
    values = np.array([[1234.567, 1234.571, 0.1, 3, -0.0, 1e20, 2e-7, np.nan, -np.inf]], dtype)
    with np.printoptions(precision=2):
        cells = Column.of("x", values).cells()
    assert cells == ["[1234.567 1234.571 0.1 3 -0 1e+20 2e-07 nan -inf]"]
