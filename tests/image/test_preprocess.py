import io
import json
import pickle
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import smalti
from PIL import Image, ImageOps
from smalti._preprocess import Geometry, Preprocess
from support.pictures import FILTERS, assert_same_bits, encode, picture, upright

PIXELS = {"dtype": "uint8", "layout": "nhwc"}
SIZES = [(500, 375), (343, 256), (256, 345), (224, 224), (37, 301), (150, 100)]


def photo(width=120, height=90, format="JPEG", **options):
    return encode(picture(width, height), format, **options)


@pytest.mark.parametrize("size", SIZES)
def test_imagenet_is_pillow_then_numpy(size):
    data = photo(*size)
    width, height = (256 * side // min(size) for side in size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    pixels = np.float32(upright(data).resize((width, height), FILTERS["bilinear"]))
    crop = pixels[top : top + 224, left : left + 224]
    values = (crop / 255 - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    batch, places = Preprocess("imagenet").with_geometry(data)
    assert_same_bits(batch, values.transpose(2, 0, 1)[None])
    assert places == [Geometry(*size, width / size[0], height / size[1], -left, -top)]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_bits_are_those_of_turning_then_resizing_then_cropping(orientation):
    rng = np.random.default_rng(orientation)
    for filter in [*FILTERS] * 5:
        data = photo(*rng.integers(1, 140, 2), rng.choice(["JPEG", "PNG"]), orientation=orientation)
        image = upright(data)
        resized = [int(rng.choice([side, *rng.integers(1, 140, 3)])) for side in image.size]
        width, height = rng.integers(1, np.add(resized, 1))
        left, top = (resized[0] - width) // 2, (resized[1] - height) // 2
        recipe = Preprocess(
            size=(height, width), resize=resized[::-1], filter=filter, rounding="down", **PIXELS
        )
        whole = np.asarray(image.resize(resized, FILTERS[filter]))
        assert_same_bits(recipe(data)[0], whole[top : top + height, left : left + width], recipe)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}])
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_fast_decode_is_pillows_draft(orientation, options):
    data = photo(651, 490, orientation=orientation, **options)
    for side in [300, 245, 122, 100, 61, 20]:
        image = Image.open(io.BytesIO(data))
        image.draft("RGB", (side, side))
        recipe = Preprocess(size=side * 3 // 4, resize=side, fast_decode=True, **PIXELS)
        batch, [place] = recipe.with_geometry(data)
        assert_same_bits(batch, recipe(np.asarray(ImageOps.exif_transpose(image))), side)
        assert place[:2] == upright(data).size


def test_letterbox_pads_and_tells_where():
    image = picture(200, 101)
    small = np.asarray(image.resize((64, 32), FILTERS["bilinear"]))
    for anchor, top in [("center", 8), ("top_left", 0)]:
        recipe = Preprocess(size=(49, 64), fit="letterbox", fill=(1, 2, 3), anchor=anchor, **PIXELS)
        expected = np.full((1, 49, 64, 3), (1, 2, 3), np.uint8)
        expected[0, top : top + 32] = small
        batch, places = recipe.with_geometry(image)
        assert_same_bits(batch, expected)
        assert places == [(200, 101, 64 / 200, 32 / 101, 0, top)]
    padded = Preprocess("imagenet", size=64, fit="letterbox", fill="mean")(picture(1, 300))
    assert np.count_nonzero(padded.any(axis=(0, 1, 2))) == 1


def test_channels_and_layouts():
    image = picture(70, 50)
    stretch = Preprocess(size=(24, 32), fit="stretch", scale=1, mean=127, std=128)
    values = (np.float32(image.resize((32, 24), FILTERS["bilinear"]))[None] - 127) / 128
    grey = (np.float32(image.convert("L").resize((32, 24), FILTERS["bilinear"])) - 127) / 128
    assert_same_bits(stretch(image), values.transpose(0, 3, 1, 2))
    assert_same_bits(Preprocess(stretch, layout="nhwc", channels="bgr")(image), values[..., ::-1])
    assert_same_bits(Preprocess(stretch, channels="gray")(image), grey[None, None])
    assert_same_bits(stretch(np.asarray(image.convert("L"))), np.stack([grey] * 3)[None])
    black = Preprocess(size=1, channels="bgr", mean=(1, 2, 3))(np.zeros((1, 1), np.uint8))
    assert black.ravel().tolist() == [-1, -2, -3]
    assert Preprocess("inception", channels="gray").shape == (1, 299, 299)
    rgb = Preprocess("imagenet")
    assert_same_bits(Preprocess(rgb, channels="bgr")(image), rgb(image)[:, ::-1])


@pytest.mark.parametrize("scale", [1 / 255, 1e-7, 2**-25, 17, 257, -1000])
def test_float16_is_rounded_as_numpy_rounds(scale):
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16)
    with np.errstate(over="ignore"):
        expected = Preprocess(size=16, scale=scale)(ramp).astype(np.float16)
    assert_same_bits(Preprocess(size=16, scale=scale, dtype=np.float16)(ramp), expected)


def test_every_form_of_input_gives_the_same_bits():
    data = photo(orientation=6)
    recipe = Preprocess("clip", size=32)
    expected = recipe(data)
    pixels = np.asarray(upright(data))
    forms = [
        bytearray(data),
        memoryview(data),
        np.frombuffer(data, np.uint8),
        Image.open(io.BytesIO(data)),
        upright(data),
        pixels,
        np.asfortranarray(pixels),
        np.asarray(upright(data).convert("RGBA")),
    ]
    for form in forms:
        assert_same_bits(recipe(form), expected, type(form))
    assert_same_bits(recipe(forms), expected.repeat(len(forms), 0))
    assert_same_bits(recipe(np.stack([pixels, pixels])), expected.repeat(2, 0))
    assert recipe([]).shape == (0, *recipe.shape) == (0, 3, 32, 32)
    stored = Preprocess(recipe, exif=False)
    assert_same_bits(stored(data), stored(Image.open(io.BytesIO(data))))
    assert not np.array_equal(stored(data), expected)


def test_many_threads_share_a_recipe():
    files = [photo(40 + 7 * i, 160 - 3 * i, ["JPEG", "PNG", "WEBP"][i % 3]) for i in range(24)]
    recipe = Preprocess("imagenet", size=48)
    serial = np.concatenate([recipe(file) for file in files])
    assert_same_bits(recipe(files), serial)
    with ThreadPoolExecutor(8) as callers:
        assert_same_bits(np.concatenate(list(callers.map(recipe, files))), serial)


def test_bad_images_are_named():
    recipe = Preprocess(size=8)
    with pytest.raises(smalti.InvalidInputError, match="image 1: truncated JPEG"):
        recipe([photo(), photo()[:800]])
    with pytest.raises(smalti.InvalidInputError, match=r"but got float64\[4,4,3\]"):
        recipe(np.zeros((4, 4, 3)))
    with pytest.raises(smalti.LimitError, match="the resized image"):
        Preprocess("imagenet")(np.zeros((1, 10_000_000), np.uint8))
    for wrong, name in [("cat.jpg", "str"), ([photo(), None], "NoneType")]:
        with pytest.raises(TypeError, match=f"but got {name}"):
            recipe(wrong)


@pytest.mark.parametrize(
    "options",
    [
        {"recipe": "imagenet", "fast_decode": True},
        {"recipe": "inception", "dtype": "uint8", "exif": False},
        {"size": (24, 32), "resize": (30, 40), "mean": 1 / 3, "channels": "gray"},
        {"size": 8, "fit": "letterbox", "fill": "mean", "dtype": "float16"},
    ],
)
def test_recipes_survive_json_pickle_and_repr(options):
    recipe = Preprocess(**options)
    assert recipe != Preprocess("clip")
    for copy in [
        Preprocess(recipe.to_json()),
        Preprocess(json.loads(recipe.to_json())),
        pickle.loads(pickle.dumps(recipe)),
        eval(repr(recipe)),
    ]:
        assert {copy} == {recipe}
        assert_same_bits(copy(photo()), recipe(photo()))
        assert copy(photo()).dtype == copy.dtype


def test_a_new_size_keeps_the_share_that_is_cropped():
    assert Preprocess("imagenet", size=384) == Preprocess("imagenet", size=384, resize=438)
    assert Preprocess('{"preset": "imagenet", "size": 384}') == Preprocess("imagenet", size=384)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs a size or a preset"),
        ({"recipe": "imagenet1k"}, 'expected a preset .* but got "imagenet1k"'),
        ({"recipe": "missing.json"}, "cannot open missing.json"),
        ({"recipe": '{"size": 8,}'}, "invalid JSON: .*line 1, column 12"),
        ({"recipe": '{"size": ' + "[" * 100_000}, "SMALTI_MAX_NESTING"),
        ({"recipe": {"preset": "vit"}}, "preset: expected one of imagenet"),
        ({"size": 8, "sdt": 1}, 'unknown option "sdt"'),
        ({"size": (8, 8, 3)}, r"size: expected a number or \[height, width\], but got \[8,8,3\]"),
        ({"size": 0}, "size: expected a whole number from 1"),
        ({"size": 8.5}, "but got 8.5"),
        ({"size": 2**20}, "SMALTI_MAX_PIXELS"),
        ({"size": 8, "fit": "pad"}, 'one of crop, stretch, letterbox, .*, but got "pad"'),
        ({"size": 8, "fit": "stretch", "resize": 9}, 'only the fit "crop"'),
        ({"size": 8, "std": (1, 0, 1)}, "std: expected no zero"),
        ({"size": 8, "mean": ()}, "mean: expected one number"),
        ({"size": 8, "fill": 256}, "fill: expected a whole number from 0 to 255"),
        ({"size": 8, "exif": "no"}, "exif: expected true or false"),
        ({"size": 8, "dtype": "uint8", "mean": 3}, "takes no scale, mean or std"),
        ({"recipe": "imagenet", "channels": "gray"}, "each channel of gray, but got 3"),
    ],
)
def test_bad_recipes(options, message):
    with pytest.raises(smalti.Error, match=message):
        Preprocess(**options)


@pytest.mark.heavy
def test_presets_equal_torchvision():
    from torchvision import models
    from torchvision import transforms as t

    def compose(resize, crop, mean, std):
        return t.Compose([resize, t.CenterCrop(crop), t.ToTensor(), t.Normalize(mean, std)])

    clip = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
    peers = {
        Preprocess("imagenet"): models.ResNet18_Weights.IMAGENET1K_V1.transforms(),
        Preprocess("imagenet", resize=232): models.ResNet50_Weights.IMAGENET1K_V2.transforms(),
        Preprocess("clip"): compose(t.Resize(224, FILTERS["bicubic"]), 224, *clip),
        Preprocess("inception"): compose(t.Resize(342), 299, 0.5, 0.5),
        Preprocess(size=(90, 99), resize=64): compose(t.Resize(64), (90, 99), 0, 1),
    }
    for size in SIZES:
        data = photo(*size)
        for recipe, peer in peers.items():
            assert_same_bits(recipe(data)[0], peer(upright(data)), (size, recipe))


@pytest.mark.heavy
@pytest.mark.parametrize("sampling", ["4x2", "2x4", "3x1", "1x3", "3x2", "1x4"])
def test_rare_chroma_samplings_at_every_reduction(sampling):
    source = encode(picture(413, 259), "PPM")
    data = subprocess.check_output(["cjpeg", "-sample", sampling], input=source)
    for side in [259, 129, 64, 32]:
        image = Image.open(io.BytesIO(data))
        image.draft("RGB", (side, side))
        recipe = Preprocess(size=side // 2, resize=side, fast_decode=True)
        assert_same_bits(recipe(data), recipe(image), side)


@pytest.mark.heavy
@pytest.mark.parametrize("sampling", ["411", "420", "422", "440", "444"])
def test_every_chroma_sampling_at_every_reduction(sampling):
    import cv2

    factor = getattr(cv2, f"IMWRITE_JPEG_SAMPLING_FACTOR_{sampling}")
    rng = np.random.default_rng(0)
    for restarts in [0, 5] * 20:
        settings = [
            cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
            factor,
            cv2.IMWRITE_JPEG_RST_INTERVAL,
            restarts,
        ]
        data = cv2.imencode(".jpg", np.asarray(picture(*rng.integers(30, 400, 2))), settings)[1]
        image = Image.open(io.BytesIO(data))
        side = min(image.size) // int(rng.integers(1, 10))
        image.draft("RGB", (side, side))
        recipe = Preprocess(size=rng.integers(1, side + 1, 2), resize=side, fast_decode=True)
        assert_same_bits(recipe(data), recipe(image), recipe)


@pytest.mark.heavy
@pytest.mark.parametrize(("size", "inside"), [((1500, 801), (640, 342)), ((91, 200), (291, 640))])
def test_yolo_is_within_a_level_of_opencvs_letterbox(size, inside):
    import cv2

    pixels = np.asarray(picture(*size))
    left, top = ((640 - side) // 2 for side in inside)
    expected = np.full((640, 640, 3), 114)
    expected[top : top + inside[1], left : left + inside[0]] = cv2.resize(pixels, inside)
    assert np.abs(Preprocess("yolo", dtype="uint8", layout="nhwc")(pixels) - expected).max() <= 1
