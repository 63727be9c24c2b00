"""Images that are not 8-bit RGB keep their meaning."""

import io
import json

import numpy as np
import pytest
import smalti
from PIL import Image, PngImagePlugin
from support.datasets import column
from support.jobs import report, write
from support.pictures import assert_same_bits, encode, picture, upright

RAMP = np.arange(256, dtype=np.uint16).reshape(16, 16)
INDICES = np.arange(16, dtype=np.uint8).reshape(4, 4) % 4


def pixels(file, **options):
    return smalti.Preprocess(dtype="uint8", layout="nhwc", **options)(file)[0]


def mask():
    image = Image.fromarray(INDICES, "P")
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0])
    return encode(image, "PNG")


def translucent():
    image = picture(16, 16)
    image.putalpha(Image.fromarray(RAMP.astype(np.uint8)))
    return image


@pytest.mark.parametrize(("step", "options"), [(257, {}), (16, {"bits": 12})])
def test_deep_grey_is_scaled(step, options):
    deep = RAMP * np.uint16(step)
    for source in (encode(Image.fromarray(deep), "PNG"), deep, Image.fromarray(deep)):
        assert (pixels(source, size=16, **options) == RAMP[..., None]).all()


@pytest.mark.parametrize(("format", "options"), [("PNG", {}), ("WEBP", {"lossless": True})])
def test_background_shows_through_as_in_pillow(format, options):
    file = encode(translucent(), format, **options)
    ground = Image.new("RGBA", (16, 16), (255, 128, 0, 255))
    expected = Image.alpha_composite(ground, Image.open(io.BytesIO(file))).convert("RGB")
    for source in (file, translucent()):
        assert_same_bits(pixels(source, size=16, background=[255, 128, 0]), expected)


def test_config_that_converts_to_rgb_lays_ink_on_white(tmp_path):
    config = {"image_processor_type": "CLIPImageProcessor", "do_convert_rgb": True}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config))
    clear, white = (Image.new("RGBA", (9, 9), colour) for colour in ((0, 0, 0, 0), "white"))
    recipe = smalti.Preprocess(tmp_path)
    assert_same_bits(recipe(encode(clear, "PNG")), recipe(encode(white, "PNG")))


def test_declared_mask_keeps_its_indices_through_a_recipe(tmp_path):
    path = write(tmp_path / "a.parquet", {"mask": [mask()]})
    dataset = smalti.open_dataset(path, schema={"mask": smalti.Field("uint8", (None, None))})
    recipe = smalti.Preprocess(size=8, filter="nearest", channels="gray", dtype="uint8")
    (found,) = column(dataset, "mask", preprocess=recipe)
    assert_same_bits(found[0], INDICES.repeat(2, 0).repeat(2, 1))


@pytest.mark.parametrize("codec", [[], ["--codec", "jpeg"]])
def test_pack_loses_no_depth_index_or_alpha(tmp_path, codec):
    files = [encode(Image.fromarray(RAMP * 257), "PNG"), mask(), encode(translucent(), "PNG")]
    source = write(tmp_path / "a.parquet", {"image": files})
    report("pack", source, "-o", tmp_path / "packed", *codec)
    packed = smalti.open_dataset(tmp_path / "packed", schema={"image": smalti.Field("bytes")})
    assert column(packed, "image") == files


@pytest.mark.parametrize("compressed", [False, True])
def test_orientation_in_imagemagicks_text_chunk(compressed):
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif[0x0112] = 6
    profile = f"\nexif\n{len(exif.tobytes()):8}\n{exif.tobytes().hex()}\n"
    text.add_text("Raw profile type exif", profile, zip=compressed)
    file = encode(picture(9, 5), "PNG", pnginfo=text)
    assert upright(file).size == (5, 9)
    assert_same_bits(smalti.image.decode(file), upright(file))


def test_thin_strip():
    strip = encode(Image.new("RGB", (30000, 3), (9, 99, 199)), "PNG")
    square = encode(Image.new("RGB", (9, 9), (9, 99, 199)), "PNG")
    assert_same_bits(*map(smalti.Preprocess("imagenet"), (strip, square)))
