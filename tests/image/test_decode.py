import io
import struct
import zlib

import numpy as np
import pytest
import smalti
from PIL import Image, PngImagePlugin
from smalti._preprocess import Preprocess
from smalti.image import decode
from support.pictures import assert_same_bits, encode, picture, upright

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL")

KINDS = {
    "jpeg-420": ("RGB", "JPEG", {}),
    "jpeg-422": ("RGB", "JPEG", {"subsampling": 1}),
    "jpeg-444": ("RGB", "JPEG", {"subsampling": 0, "quality": 98}),
    "jpeg-rgb": ("RGB", "JPEG", {"keep_rgb": True}),
    "jpeg-restarts": ("RGB", "JPEG", {"restart_marker_blocks": 3}),
    "jpeg-progressive": ("RGB", "JPEG", {"progressive": True}),
    "jpeg-grey": ("L", "JPEG", {}),
    "jpeg-cmyk": ("CMYK", "JPEG", {}),
    "png-rgb": ("RGB", "PNG", {}),
    "png-rgba": ("RGBA", "PNG", {"optimize": True}),
    "png-grey": ("L", "PNG", {}),
    "png-grey-alpha": ("LA", "PNG", {}),
    "png-palette": ("P", "PNG", {}),
    "png-1-bit": ("1", "PNG", {}),
    "webp-lossy": ("RGB", "WEBP", {"method": 0}),
    "webp-alpha": ("RGBA", "WEBP", {"method": 0}),
    "webp-lossless": ("RGBA", "WEBP", {"lossless": True, "method": 0, "quality": 0}),
}


def file_of(kind, width, height, **more):
    mode, format, options = KINDS[kind]
    image = picture(width, height).convert(mode)
    if mode in ("RGBA", "LA", "CMYK"):
        image = Image.merge(mode, [*image.split()[:-1], picture(width, height, 1).convert("L")])
    return encode(image, format, **options, **more)


def png_of(width, height, stream, colour=2):
    def chunk(name, data):
        return (
            struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        )

    header = struct.pack(">IIBBBBB", width, height, 8, colour, 0, 0, 0)
    pieces = [chunk(b"IDAT", piece) for piece in (stream[:5], b"", stream[5:])]
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + b"".join(pieces) + chunk(b"IEND", b"")


def or_none(read, data, errors):
    try:
        return np.asarray(read(data))
    except errors:
        return None


@pytest.mark.parametrize("kind", KINDS)
def test_equals_pillow(kind):
    for size in [(1, 1), (2, 37), (67, 3), (203, 171)]:
        data = file_of(kind, *size)
        assert_same_bits(decode(data), upright(data), size)


@pytest.mark.parametrize("kind", KINDS)
def test_decoding_a_part_gives_the_pixels_of_the_whole(kind):
    rng = np.random.default_rng(0)
    for _ in range(12):
        width, height = rng.integers(1, 160, 2)
        data = file_of(kind, width, height, orientation=int(rng.integers(1, 9)))
        pixels = decode(data)
        for anchor in ["center", "top_left"]:
            size = rng.integers(1, np.add(pixels.shape[:2], 1))
            crop = Preprocess(size=size, resize=pixels.shape[:2], anchor=anchor, dtype="uint8")
            assert_same_bits(crop(data), crop(pixels), (width, height, size))


def test_ycck_jpeg():
    data = bytearray(file_of("jpeg-cmyk", 50, 40))
    data[data.index(b"Adobe") + 11] = 2  # the colour transform
    assert_same_bits(decode(data), upright(data))


def test_pngsuite(test_data):
    files = sorted((test_data / "pngsuite").glob("*.png"))
    assert len(files) > 150
    for file in files:
        data = file.read_bytes()
        if file.name.startswith("x"):
            with pytest.raises(smalti.InvalidInputError):
                decode(data)
        elif (image := Image.open(file)).mode == "I;16":  # Pillow would clip these to white.
            assert (decode(data) == np.asarray(image)[..., None] >> 8).all(), file.name
        else:
            assert_same_bits(decode(data), upright(data), file.name)


@pytest.mark.parametrize("folder", ["exif", "photos/targets", "photos/tiles"])
def test_real_photos(test_data, folder):
    files = sorted((test_data / folder).glob("*.??g"))
    assert files
    for file in files[:8]:
        assert_same_bits(decode(file.read_bytes()), upright(file.read_bytes()), file.name)


@pytest.mark.parametrize(("colour", "channels"), [(0, 1), (4, 2), (2, 3), (6, 4)])
def test_png_with_every_filter_and_data_to_spare(colour, channels):
    rng = np.random.default_rng(colour)
    rows = rng.integers(0, 256, (70, 1 + 61 * channels), dtype=np.uint8)
    rows[:, 0] = rng.integers(0, 5, len(rows))
    for height in [70, 60]:
        data = png_of(61, height, zlib.compress(rows.tobytes()), colour)
        assert_same_bits(decode(data), upright(data))


@pytest.mark.parametrize("format", ["PNG", "WEBP"])
def test_animation_gives_its_first_frame(format):
    first = Image.new("RGBA", (40, 30))
    first.paste(picture(12, 10), (8, 6))
    data = encode(first, format, save_all=True, append_images=[picture(40, 30).convert("RGBA")])
    assert_same_bits(decode(data), upright(data))


@pytest.mark.parametrize("kind", ["jpeg-420", "png-rgb", "png-grey", "webp-lossy"])
@pytest.mark.parametrize("orientation", range(10))
def test_orientation_is_applied_once_or_on_request_not_at_all(kind, orientation):
    data = file_of(kind, 83, 70, orientation=orientation)
    assert_same_bits(decode(data), upright(data))
    assert_same_bits(decode(data, exif=False), Image.open(io.BytesIO(data)).convert("RGB"))


def test_orientation_in_little_endian_exif_or_in_xmp():
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x0112, 3, 1, 6, 0)
    xmp = b'<rdf:Description tiff:Orientation="8"/>'
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "<tiff:Orientation>5</tiff:Orientation>")
    for data in [
        file_of("jpeg-420", 20, 10, exif=exif),
        file_of("jpeg-420", 20, 10, exif=exif, xmp=xmp),
        file_of("jpeg-420", 20, 10, xmp=xmp),
        file_of("webp-lossy", 20, 10, xmp=xmp),
        file_of("png-rgb", 20, 10, pnginfo=text),
    ]:
        assert decode(data).shape == (20, 10, 3)
        assert_same_bits(decode(data), upright(data))
    for cut in range(6, len(exif) - 4):
        assert decode(file_of("jpeg-420", 20, 10, exif=exif[:cut])).shape == (10, 20, 3)


@pytest.mark.parametrize("kind", KINDS)
def test_every_truncation_is_refused_or_loses_no_pixel(kind):
    data = file_of(kind, 24, 40)
    whole = decode(data)
    corner = Preprocess(size=4, resize=(40, 24), anchor="top_left")
    for length in range(len(data)):
        pixels = or_none(decode, data[:length], smalti.InvalidInputError)
        part = or_none(corner, data[:length], smalti.InvalidInputError)
        assert (pixels is None) == (part is None), length
        if pixels is not None:
            assert length >= len(data) - 12
            assert_same_bits(pixels, whole)


@pytest.mark.parametrize("kind", KINDS)
def test_what_pillow_refuses_as_corrupt_is_refused(kind):
    data = file_of(kind, 40, 56)
    corner = Preprocess(size=4, resize=(56, 40), anchor="top_left")
    first = data.index(b"\xff\xda") if kind.startswith("jpeg") else 30
    rng = np.random.default_rng(1)
    for position in rng.integers(first, len(data) - 12, 60):
        damaged = bytearray(data)
        damaged[position] = rng.choice([0xFF, rng.integers(256)])
        ours = or_none(decode, damaged, smalti.Error)
        theirs = or_none(upright, damaged, (OSError, SyntaxError, ValueError))
        assert (ours is None) == (or_none(corner, damaged, smalti.Error) is None), position
        if kind.startswith("png"):
            assert (ours is None) == (damaged != data), position
        else:
            assert (ours is None) == (theirs is None), position


def test_messages_say_what_is_wrong():
    jpeg = file_of("jpeg-420", 64, 64)
    png = file_of("png-rgb", 64, 64)
    for data, message in [
        (b"", "but got no bytes"),
        (b"<html>404\xff", r'10 bytes that begin "<html>404\\xff"'),
        (jpeg[:900], "truncated JPEG: it ends after 900 bytes"),
        (png[:900], "truncated PNG: it ends after 900 bytes"),
        (png[:900] + b"1234" + png[904:], "IDAT chunk fails its checksum"),
        (png_of(1, 1, zlib.compress(b"\7abc")), "row 0 has the unknown filter 7"),
        (png_of(1, 2, zlib.compress(b"\0abc")), "ends before its last row"),
        (png_of(9000, 9000, zlib.compress(b"\0abc")), "12 bytes cannot hold 9000x9000 pixels"),
    ]:
        with pytest.raises(smalti.InvalidInputError, match=message):
            decode(data)


@pytest.mark.parametrize(("format", "name"), [("JPEG2000", "JPEG 2000"), ("PDF", "PDF")])
def test_other_formats_are_named(format, name):
    with pytest.raises(smalti.UnsupportedError, match=f"but got {name}"):
        decode(encode(picture(8, 8), format))


def test_limit_on_pixels():
    jpeg = bytearray(file_of("jpeg-420", 8, 8))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 60000, 60000)
    for data in [jpeg, png_of(2**31 - 1, 2**31 - 1, zlib.compress(b"\0abc"))]:
        with pytest.raises(smalti.LimitError, match="SMALTI_MAX_PIXELS"):
            decode(data)
