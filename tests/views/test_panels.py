import base64
import io
import re

import ml_dtypes
import numpy as np
import pytest
from PIL import Image

import nvshmem_lab as nl
from nvshmem_lab.views.browser import ArrayBrowser
from nvshmem_lab.views.html import MARKED
from nvshmem_lab.views.panels import first_window, odd_ones_out, panel_html
from nvshmem_lab.views.tables import duration
from nvshmem_lab.views.window import Sample, Source
from tests.helpers import cells_in, html_in


def panel(rows):
    source = Source.of("x", np.asarray(rows))
    return panel_html(source, first_window(source))


def images_in(html):
    found = re.findall(r"base64,([^\"]*)", html)
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(data)))) for data in found]


def test_a_table_marks_the_pe_that_differs():
    html = panel([[1, 2, 3], [1, 2, 3], [1, 9, 3]])
    assert cells_in(html) == list("123123193")
    assert re.findall(re.escape(MARKED) + r'">(\d)', html) == ["9"]


def test_with_no_majority_every_pe_is_marked():
    values = np.array([[1, np.nan, 5], [2, np.nan, 5], [2, np.nan, 5], [1, np.nan, 6]])
    assert odd_ones_out(values).T.tolist() == [[True] * 4, [False] * 4, [False] * 3 + [True]]


def test_a_heat_map_has_a_row_a_pe_and_a_strip_of_differences():
    rows = np.zeros((3, 100))
    rows[2, 40], rows[:, 7] = 1, np.nan
    heat, strip = images_in(panel(rows))
    assert heat.shape == (3, 100, 3)
    assert np.argwhere((heat != heat[0, 0]).any(axis=2)).tolist() == [
        [0, 7],
        [1, 7],
        [2, 7],
        [2, 40],
    ]
    assert np.flatnonzero(strip[0, :, 3] == 255).tolist() == [40]


def test_one_odd_element_among_thousands_is_marked():
    rows = np.zeros((3, 4096))
    rows[1, 1001] = 1
    _, strip = images_in(panel(rows))
    assert np.flatnonzero(strip[0, :, 3] == 255).tolist() == [1001 // 16]


def test_a_matrix_is_an_image_for_each_pe_on_one_scale():
    *images, _ = images_in(panel([np.full((20, 30), pe) for pe in range(3)]))
    assert [image.shape for image in images] == [(20, 30, 3)] * 3
    assert len({tuple(image[0, 0]) for image in images}) == 3


@pytest.mark.parametrize("shape", [(1 << 28,), (1 << 14, 1 << 14), (2, 1 << 27), (64, 64, 1 << 16)])
def test_a_huge_array_is_only_sampled(shape):
    asked = []

    def read(starts, columns):
        asked.append(len(starts) * len(columns))
        return Sample(np.zeros((64, len(starts), len(columns)), np.float32))

    html = html_in(ArrayBrowser(Source("x", shape, np.dtype("float32"), 64, read)))
    assert 0 < sum(asked) <= 48 * 48
    assert "Showing [" in html


@pytest.mark.parametrize(
    "dtype", [bool, np.uint64, np.float16, ml_dtypes.bfloat16, np.complex128, "i4,f8", "V3"]
)
@pytest.mark.parametrize("shape", [(2,), (99,), (2, 3), (40, 40)])
def test_any_bits_of_any_dtype_can_be_shown(dtype, shape):
    dtype, noise = np.dtype(dtype), np.random.default_rng(0)
    rows = np.frombuffer(noise.bytes(2 * np.prod(shape) * dtype.itemsize), dtype).reshape(2, *shape)
    html = panel(rows)
    assert "PEs differ" in html
    assert cells_in(html) or images_in(html)


def test_the_browser_pages_slices_and_survives_a_typo():
    browser = ArrayBrowser(Source.of("<b>$x$", np.arange(200).reshape(2, 100)))
    assert "&lt;b&gt;$x$" in html_in(browser)
    browser.index.value = "3:5"
    assert cells_in(html_in(browser)) == ["3", "4", "103", "104"]
    browser.index.value = "<i>"
    assert "&lt;i&gt;&#x27; is not an index" in html_in(browser)
    next(b for b in browser.children[0].children if b.tooltip == "Next page").click()
    assert cells_in(html_in(browser)) == ["5", "6", "105", "106"]


@pytest.mark.parametrize(("shape", "planes"), [((3, 50), [(3, 50)]), ((9, 4, 5), [(4, 5)] * 9)])
def test_a_plot_shows_every_pe(shape, planes):
    picture = nl.plot(np.arange(np.prod(shape)).reshape(shape), name="$a^$")
    assert [
        image.get_array().shape for axes in picture.figure.axes for image in axes.images
    ] == planes
    assert picture._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("bad", [3, [], ["a"], np.zeros((2, 2), "i4,f4")])
def test_plot_refuses_what_has_no_colour(bad):
    with pytest.raises(nl.ArgumentError):
        nl.plot(bad)


def test_durations_keep_three_digits():
    texts = ["0.00 µs", "2.50 µs", "999 µs", "1.00 ms", "12.3 ms", "1.00 s"]
    assert [duration(ms) for ms in (0, 0.0025, 0.999, 0.9999, 12.34, 999.9)] == texts
