"""GIF, BMP, PNM, TIFF, AVIF and HEIC beside Pillow, from several writers."""

import io
import itertools
import struct

import numpy as np
import pytest
import smalti
from PIL import Image
from smalti.image import decode
from support.jobs import write
from support.pictures import assert_same_bits, bmp, encode, picture, upright

SIZES = [(1, 1), (2, 37), (67, 3), (131, 90)]
KINDS = [
    *[(mode, "BMP", {}) for mode in ("1", "L", "P", "RGB", "RGBA")],
    *[(mode, "PPM", {}) for mode in ("1", "L", "RGB")],
    *[(mode, "GIF", {"interlace": laced}) for mode in ("L", "P", "RGBA") for laced in (0, 1)],
    *[
        (mode, "TIFF", {})
        for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "RGBX", "CMYK", "I", "F")
    ],
    *[("RGB", "TIFF", {"compression": c}) for c in ("tiff_lzw", "tiff_adobe_deflate", "packbits")],
    *[(mode, "TIFF", {"compression": "jpeg"}) for mode in ("L", "RGB", "YCbCr")],
    ("YCbCr", "TIFF", {"compression": "tiff_lzw"}),
    ("1", "TIFF", {"compression": "group4"}),
    ("RGB", "TIFF", {"big_tiff": True}),
    *[("RGB", "AVIF", {"subsampling": s, "speed": 10}) for s in ("4:2:0", "4:2:2", "4:4:4")],
    ("RGB", "AVIF", {"range": "limited", "speed": 10}),
    *[(mode, "AVIF", {"speed": 10}) for mode in ("L", "RGBA")],
]
every_kind = pytest.mark.parametrize(("mode", "format", "options"), KINDS, ids=str)


def drawn(mode, width, height):
    image = picture(width, height).convert(mode)
    if mode in ("RGBA", "LA", "CMYK"):
        image = Image.merge(mode, [*image.split()[:-1], picture(width, height, 1).convert("L")])
    return image.point(lambda value: value * 1.7 - 99) if mode in "IF" else image


@every_kind
def test_equals_pillow(mode, format, options):
    for size in SIZES:
        data = encode(drawn(mode, *size), format, **options)
        assert_same_bits(decode(data), upright(data), size)
        crop = smalti.Preprocess(
            size=1 + size[1] // 2, resize=size[::-1], dtype="uint8", fit="crop"
        )
        assert_same_bits(crop(data), crop(decode(data)), size)


@every_kind
def test_a_cut_file_is_refused_or_loses_no_pixel(mode, format, options):
    data = encode(drawn(mode, 24, 19), format, **options)
    for length in range(0, len(data), 7):
        try:
            pixels = decode(data[:length])
        except smalti.Error:
            continue
        assert_same_bits(pixels, decode(data), length)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("mode", "format", "options"),
    [("RGB", "TIFF", {}), ("YCbCr", "TIFF", {"compression": "tiff_lzw"}), ("RGB", "AVIF", {})],
)
def test_orientation(mode, format, options, orientation):
    stored = decode(encode(drawn(mode, 30, 22), format, **options))
    data = encode(drawn(mode, 30, 22), format, orientation, **options)
    assert_same_bits(decode(data, exif=False), stored)
    assert_same_bits(decode(data), upright(encode(Image.fromarray(stored), "PNG", orientation)))
    if mode == "RGB":
        assert_same_bits(decode(data), upright(data))


@pytest.mark.parametrize(("mode", "format"), [("RGBA", "GIF"), ("LA", "TIFF"), ("RGBA", "AVIF")])
def test_transparency_is_laid_on_the_background(mode, format):
    image = drawn(mode, 16, 16)
    image.putalpha(image.getchannel("A").point(lambda alpha: 255 * (alpha > 128)))
    data = encode(image, format)
    recipe = smalti.Preprocess(size=16, background=[255, 0, 0], dtype="uint8")
    assert_same_bits(recipe(data), recipe(np.asarray(Image.open(io.BytesIO(data)).convert("RGBA"))))


def test_gif_gives_its_first_frame_wherever_that_lies():
    data = bytearray(
        encode(picture(20, 12), "GIF", save_all=True, append_images=[picture(20, 12, 1)])
    )
    assert_same_bits(decode(data), upright(data))
    struct.pack_into("<2H", data, data.index(b",\0\0\0\0\x14\0") + 1, 5, 3)
    struct.pack_into("<2H", data, 6, 40, 10)
    assert decode(data).shape == (15, 40, 3)
    assert_same_bits(decode(data), upright(data))


def test_bmp_as_other_programs_write_it():
    noise = np.random.default_rng(0).bytes
    runs = b"\3\x21\0\3\1\2\3\0\0\0" + b"\0\2\2\1" + b"\4\x35\0\0" + b"\6\7\0\1"
    for data in [
        bmp(5, -3, 24, noise(48)),
        bmp(5, 3, 4, noise(12), extra=noise(64)),
        bmp(5, 3, 8, noise(24), extra=noise(768), header=12),
        bmp(5, 3, 16, noise(36)),
        bmp(5, 3, 16, noise(36), 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F)),
        bmp(5, 3, 32, noise(60), 3, struct.pack("<4I", 0xFF, 0xFF00, 0xFF0000, 0xFF << 24), 56),
        bmp(6, 4, 8, runs, 1, noise(1024)),
        bmp(6, 4, 4, runs.replace(b"\1\2\3\0", b"\x12\x30"), 2, noise(64)),
    ]:
        assert_same_bits(decode(data), upright(data), data[:40])


@pytest.mark.parametrize(
    "data",
    [
        b"P1\n# a comment\n3 2\n010\n1 1 0\n",
        b"P2 3 2 15 0 3 7\r\n11 # another\n 15 1\n",
        b"P3\n2 1\n1000\n0 500 1000 1 2 999\n",
        b"P5 2 2 100\n\0\x0a\x32\x64",
        b"P6 1 2 65535\n" + bytes(range(100, 220, 10)),
    ],
)
def test_pnm_as_other_programs_write_it(data):
    assert_same_bits(decode(data), upright(data))


def test_tiff_in_tiles_planes_and_either_byte_order():
    import tifffile  # which scikit-image needs

    rng = np.random.default_rng(0)
    layouts = [{"rowsperstrip": 7}, {"tile": (16, 32)}]
    for layout, planes, order, dtype in itertools.product(layouts, [0, 1], "<>", ["u1", "u2"]):
        pixels = rng.integers(0, np.iinfo(dtype).max, (37, 45, 3), dtype)
        stored = pixels.transpose(2, 0, 1) if planes else pixels
        options = {"planarconfig": 1 + planes, "byteorder": order, "compression": "zlib", **layout}
        tifffile.imwrite(file := io.BytesIO(), stored, photometric="rgb", **options)
        assert_same_bits(decode(file.getvalue()), (pixels >> 8 * (dtype == "u2")).astype("u1"))
    for shape, options in [
        ((9, 7), {"photometric": "miniswhite"}),
        ((9, 7, 4), {"photometric": "rgb", "extrasamples": ["assocalpha"]}),
    ]:
        tifffile.imwrite(file := io.BytesIO(), rng.integers(0, 256, shape, "u1"), **options)
        assert_same_bits(decode(file.getvalue()), upright(file.getvalue()))
    bands = {"photometric": "minisblack", "planarconfig": "contig"}
    tifffile.imwrite(file := io.BytesIO(), np.zeros((9, 7, 5), "u2"), **bands)
    with pytest.raises(smalti.UnsupportedError, match="5 channels of 16 bits"):
        decode(file.getvalue())


@pytest.mark.parametrize(
    ("dtype", "format"),
    [("uint16", "PPM"), ("uint16", "TIFF"), ("int32", "TIFF"), ("float32", "TIFF")],
)
def test_deep_grey_keeps_its_samples(dtype, format, tmp_path):
    depths = np.random.default_rng(0).uniform(0, 65535, (9, 7)).astype(dtype)
    path = write(tmp_path / "a.parquet", {"depth": [encode(Image.fromarray(depths), format)]})
    # No picture can be made of the wider ones, so they need no field.
    schema = {"depth": smalti.Field(dtype, (None, None))} if dtype == "uint16" else {}
    (row,) = smalti.open_dataset(path, schema=schema).rows()
    assert_same_bits(row["depth"], depths)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 2}])
def test_jpeg_with_all_of_its_rows_decodes_whatever_follows(options):
    whole = encode(picture(64, 48), "JPEG", **options)
    video = b"\0\0\0\x18ftypmp42" + np.random.default_rng(0).bytes(20_000)
    for tail in [b"", b"\0" * 99, b"\xff\x02", b"\xff\xd8\xff\xe0", video, b"\xff\xd9" + video]:
        assert_same_bits(decode(whole[:-2] + tail), upright(whole), tail[:9])


@pytest.mark.heavy
@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L"])
def test_heic_beside_pillow_heif(mode, orientation):
    import pillow_heif

    pillow_heif.register_heif_opener()
    data = encode(drawn(mode, 96, 64), "HEIF", orientation, chroma=444)
    assert_same_bits(decode(data), upright(data))
    # Its libheif is newer, and rounds the colour of 4:2:0 in another way.
    data = encode(drawn(mode, 96, 64), "HEIF", orientation)
    assert np.abs(decode(data).astype(int) - upright(data)).max() <= 1
