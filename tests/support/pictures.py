"""Seeded pictures and files, and Pillow's reading of them."""

import io
import struct

import numpy as np
from PIL import Image, ImageOps

FILTERS = {
    name: Image.Resampling[name.upper()]
    for name in ["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"]
}


def picture(width, height, seed=0):
    """Colourful blobs under noise, so that every pixel differs from its neighbours."""
    rng = np.random.default_rng([seed, width, height])
    blobs = rng.integers(0, 256, (height // 6 + 2, width // 6 + 2, 3), dtype=np.uint8)
    smooth = np.asarray(Image.fromarray(blobs).resize((width, height)))
    noisy = smooth + rng.integers(-12, 13, smooth.shape)
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def encode(image, format, orientation=None, **options):
    if orientation is not None:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = orientation
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def upright(data):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")


def assert_same_bits(actual, expected, note=""):
    np.testing.assert_array_equal(actual, np.asarray(expected), str(note), strict=True)


def mcs(version, mask, numbers, flips):
    """The numbers are the rows' and then the columns' spacing, alternate spacing and offset."""
    grey = mask * np.uint8(255)
    data = encode(Image.fromarray(grey), "PNG") if version == 8 else grey.tobytes()
    lead = b"" if version == 8 else struct.pack(">3I", 0, *mask.shape)
    head = struct.pack(">3I2s", 0x87AECFB1, version, 2, b"\0x")
    return head + lead + struct.pack(f">I{len(data)}s6i4?", len(data), data, *numbers, *flips)


def mil(version, photos):
    """MosaicMagnifique's library of `photos`, which are RGB arrays by name."""
    file = struct.pack(">4I", 0xADBE2480, version, 32, len(photos))
    for name, pixels in photos.items():
        data = (
            encode(Image.fromarray(pixels), "PNG") if version == 6 else pixels[..., ::-1].tobytes()
        )
        file += b"" if version == 6 else struct.pack(">3I", 16, *pixels.shape[:2])
        file += b"".join(
            struct.pack(">I", len(one)) + one for one in (data, name.encode("utf-16-be"))
        )
    return file


def bmp(width, height, bits, rows, compression=0, extra=b"", header=40):
    """`extra` has the masks or the palette."""
    head = struct.pack("<IiiHHI20x", header, width, height, 1, bits, compression) + extra
    if header == 12:
        head = struct.pack("<I4H", header, width, height, 1, bits) + extra
    return struct.pack("<2s8xI", b"BM", 14 + len(head)) + head + rows
