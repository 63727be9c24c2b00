"""Random crops and flips."""

import numpy as np
import pytest
import smalti
from PIL import Image
from support.jobs import identity, predicted, write
from support.pictures import assert_same_bits, encode, picture, upright


def box_of(place, size):
    """The part of the image that fills the tensor, and whether it is mirrored."""
    xs = sorted(round((x - place.offset_x) / place.scale_x) for x in (0, size[1]))
    ys = [round((y - place.offset_y) / place.scale_y) for y in (0, size[0])]
    return (xs[0], ys[0], xs[1], ys[1]), place.scale_x < 0


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_bits_are_those_of_pillows_crop_resize_and_flip(format, orientation):
    file = encode(picture(131, 94), format, orientation)
    recipe = smalti.Preprocess("imagenet-train", size=(40, 56), dtype="uint8", layout="nhwc")
    for sample, place in zip(*recipe.with_geometry([file] * 20, seed=orientation), strict=True):
        box, flipped = box_of(place, (40, 56))
        expected = np.asarray(upright(file).crop(box).resize((56, 40), Image.Resampling.BILINEAR))
        assert_same_bits(sample, expected[:, ::-1] if flipped else expected, box)


def test_draws_depend_on_seed_epoch_and_row():
    file = encode(picture(60, 50), "PNG")
    recipe = smalti.Preprocess("imagenet-train", size=8)
    assert smalti.Preprocess(recipe.to_json()) == recipe
    assert_same_bits(
        recipe([file] * 4, seed=1)[3:], recipe(np.asarray(upright(file)), seed=1, row=3)
    )
    draws = [{}, {"seed": 1}, {"epoch": 1}, {"row": 1}]
    assert len({recipe(file, **draw).tobytes() for draw in draws}) == 4


def test_flip_alone_and_a_crop_that_cannot_fit():
    pixels = np.asarray(picture(9, 4))
    options = {"size": 12, "fit": "letterbox", "anchor": "top_left"}
    flipped = smalti.Preprocess(**options, flip=1)(pixels)
    assert_same_bits(flipped, smalti.Preprocess(**options)(pixels)[..., ::-1])
    recipe = smalti.Preprocess("imagenet-train", size=4, area=(1, 1), aspect=(1, 1))
    assert box_of(recipe.with_geometry(pixels)[1][0], (4, 4))[0] == (2, 0, 6, 4)


def test_fast_decode_shows_the_same_crop():
    ramp = np.linspace(0, 255, 800).astype(np.uint8)
    file = encode(
        Image.fromarray(np.stack(np.broadcast_arrays(ramp, ramp[:, None], 0), -1).astype(np.uint8)),
        "JPEG",
    )
    exact, fast = (
        smalti.Preprocess("imagenet-train", size=32, dtype="uint8", fast_decode=fast)([file] * 9)
        for fast in [False, True]
    )
    assert 0 < np.abs(exact.astype(int) - fast).max() <= 6


def test_bad_options_and_predicting_with_a_random_recipe_are_refused(tmp_path):
    for options in [{"area": (0, 1)}, {"area": (0.5, 2)}, {"aspect": (2, 1)}, {"flip": 2}]:
        with pytest.raises(smalti.InvalidInputError, match=next(iter(options))):
            smalti.Preprocess("imagenet-train", **options)
    with pytest.raises(smalti.InvalidInputError, match="random_crop"):
        smalti.Preprocess("imagenet", area=(0.5, 1))
    path = write(tmp_path / "a.parquet", {"image": [encode(picture(9, 9), "PNG")]})
    recipe = smalti.Preprocess("imagenet-train", size=8)
    with pytest.raises(smalti.InvalidInputError, match="training"):
        predicted(identity(tmp_path / "a.onnx"), path, preprocess=recipe)


@pytest.mark.heavy
@pytest.mark.parametrize("size", [(100, 75), (20, 150)])
def test_crops_have_torchvisions_distribution(size):
    import torch
    from scipy.stats import ks_2samp
    from torchvision.transforms import RandomResizedCrop

    torch.manual_seed(0)
    image = picture(*size)
    theirs = [RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(2000)]
    places = smalti.Preprocess("imagenet-train", size=2).with_geometry([np.asarray(image)] * 2000)[
        1
    ]
    boxes, flips = zip(*(box_of(place, (2, 2)) for place in places), strict=True)
    ours = [(top, left, bottom - top, right - left) for left, top, right, bottom in boxes]
    for one, other in zip(np.transpose(ours), np.transpose(theirs), strict=True):
        assert ks_2samp(one, other).pvalue > 0.001
    assert 900 < sum(flips) < 1100
