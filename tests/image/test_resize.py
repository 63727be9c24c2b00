import numpy as np
import pytest
import smalti
from PIL import Image
from smalti.image import resize
from support.pictures import FILTERS, assert_same_bits


def check(array, width, height, filter):
    # CMYK stands for four channels of which none is alpha.
    mode = {(): "L", (3,): "RGB", (4,): "CMYK"}[array.shape[2:]]
    image = Image.frombytes(mode, array.shape[1::-1], array.tobytes())
    assert_same_bits(
        resize(array, width=width, height=height, filter=filter),
        image.resize((width, height), FILTERS[filter]),
        (array.shape, width, height),
    )


@pytest.mark.parametrize("filter", FILTERS)
def test_random_shapes_equal_pillow(filter):
    rng = np.random.default_rng(0)
    for channels in [(), (3,), (4,)] * 100:
        rows, columns, height, width = (int(2 ** rng.uniform(0, 8)) for _ in range(4))
        check(rng.integers(0, 256, (rows, columns, *channels), np.uint8), width, height, filter)


@pytest.mark.parametrize("filter", FILTERS)
def test_ramps_noise_and_extremes_equal_pillow(filter):
    rng = np.random.default_rng(1)
    ramp = np.add.outer(np.arange(500), np.arange(500)).astype(np.uint8)
    noise = rng.integers(0, 256, (500, 500, 3), np.uint8)
    extremes = rng.integers(0, 2, (500, 500), np.uint8) * 255
    for array in [ramp, noise, extremes]:
        for size in [(480, 480), (500, 480), (520, 500), (500, 500), (97, 61), (1, 1), (2100, 30)]:
            check(array, *size, filter)


def test_order_of_the_passes_changes_where_pillows_does():
    array = np.random.default_rng(2).integers(0, 256, (100, 100), np.uint8)
    for size in [(80, 61), (80, 60), (80, 59), (120, 99), (120, 101), (200, 101)]:
        check(array, *size, "bicubic")


def test_views_and_two_channels():
    array = np.random.default_rng(3).integers(0, 256, (40, 50, 3), np.uint8)[::-1, ::2]
    whole = resize(array, width=30, height=20)
    assert_same_bits(whole, Image.fromarray(array).resize((30, 20), FILTERS["bilinear"]))
    assert_same_bits(resize(array[..., :2], width=30, height=20), whole[..., :2])


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "message"),
    [
        ((4, 4), "float32", {}, r"but got float32\[4,4\]"),
        ((3, 8, 8), "uint8", {}, r"but got uint8\[3,8,8\]"),
        ((0, 4), "uint8", {}, r"but got uint8\[0,4\]"),
        ((4, 4), "uint8", {"width": 0}, "positive width"),
        ((4, 4), "uint8", {"width": 2**20, "height": 2**20}, "SMALTI_MAX_PIXELS"),
        ((4, 4), "uint8", {"filter": "area"}, 'nearest.*but got "area"'),
    ],
)
def test_bad_input(shape, dtype, options, message):
    with pytest.raises(smalti.Error, match=message):
        resize(np.zeros(shape, dtype), **{"width": 2, "height": 2, **options})
