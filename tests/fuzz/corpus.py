"""Sound files for each fuzzer to start from: corpus.py TARGET FOLDER"""

import gzip
import importlib
import io
import itertools
import json
import pickle
import pickletools
import struct
import sys
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy
import smalti
from PIL import Image
from support import symbols
from support.checkpoints import tiny_vit
from support.conformance import CASES
from support.networks import Network
from support.pictures import bmp, encode, mcs, mil, picture
from support.samples import SCHEMA, sample_rows

MOST_BYTES = 6000


def onnx_seeds():
    """ONNX's cases, with each input but the first as a weight, so that mutations reach them."""
    for folder in CASES:
        model = onnx.load(folder / "model.onnx")
        if model.ByteSize() > MOST_BYTES:
            continue
        for index, value in list(enumerate(model.graph.input))[1:]:
            file = folder / f"test_data_set_0/input_{index}.pb"
            if value.type.HasField("tensor_type") and file.exists():
                model.graph.initializer.append(onnx.load_tensor(file))
                model.graph.initializer[-1].name = value.name
        yield model.SerializeToString()
    for net in map(Network, range(150)):
        yield net.g.model(*net.outputs).SerializeToString()


def checkpoint_seeds():
    config, weights = tiny_vit()
    for dtype in (np.float32, np.float16):
        stored = safetensors.numpy.save({name: x.astype(dtype) for name, x in weights.items()})
        yield json.dumps(config).encode() + b"\0" + stored


def mxnet_seeds():
    operators = importlib.import_module("import.test_mxnet_operators")
    s = symbols.classifier()
    models = [(s.json(), s.params(), {"data": np.empty((1, 3, 8, 8))})]
    for graph, weights, feeds in models + [operators.files(*c.values, 1) for c in operators.CASES]:
        shape = next((array.shape for array in feeds.values()), ())
        if len(shape) <= 5 and max(shape, default=0) < 256:
            text = json.dumps(json.loads(graph), separators=(",", ":")).encode()
            yield bytes([len(shape), *shape]).ljust(6, b"\1") + text + b"\0" + weights


def params_seeds():
    arrays = [symbols.normal(2, 3), np.arange(4), np.ones((1, 2, 2), np.float16)]
    for version in range(4):
        yield symbols.params_file(
            [symbols.record(a, version) for a in arrays], ["arg:a", "aux:b", "c"]
        )
    # Rows, and then compressed rows, of a sparse 3x2 matrix.
    for kind, stored, indices in [(1, (1, 2), [[1]]), (2, (2,), [[0, 1, 1, 2], [0, 1]])]:
        record = struct.pack("<Ii", symbols.MAGIC[2], kind) + symbols.shape_bytes(stored)
        record += symbols.shape_bytes((3, 2)) + struct.pack("<3i", 1, 0, 0)
        record += b"".join(struct.pack("<i", 6) + symbols.shape_bytes([len(i)]) for i in indices)
        record += np.float32([1, 2]).tobytes() + b"".join(np.int64(i).tobytes() for i in indices)
        yield symbols.params_file([record])


def png_seeds():
    """As files, and with their rows uncompressed in the chunk that the fuzzer compresses."""
    pictures = [
        picture(9, 5).convert(mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
    ]
    for image in [*pictures, picture(40, 6)]:
        file = encode(image, "PNG", orientation=6)
        start = file.index(b"IDAT") - 4
        (length,) = struct.unpack_from(">I", file, start)
        rows = zlib.decompress(file[start + 8 : start + 8 + length])
        raw = (
            file[:start]
            + struct.pack(">I", len(rows))
            + b"RDAT"
            + rows
            + file[start + 8 + length :]
        )
        yield from (file, raw, raw[:28] + b"\1" + raw[29:])


def image_seeds():
    for mode in ("L", "RGB", "CMYK"):
        for progressive in (False, True):
            yield encode(picture(33, 18).convert(mode), "JPEG", 3, progressive=progressive)
    yield from (encode(picture(9, 7), "WEBP", 8, lossless=exact) for exact in (False, True))
    yield smalti.Preprocess(size=6, fit="letterbox", mean=[0.1, 0.2, 0.3]).to_json().encode()
    yield smalti.Preprocess("imagenet-train", size=6).to_json().encode()
    sizes = {"size": {"shortest_edge": 9}, "crop_size": {"height": 6, "width": 6}, "resample": 3}
    yield json.dumps({"image_processor_type": "CLIPImageProcessor", **sizes}).encode()


def raster_seeds():
    for mode, format in itertools.product(["1", "L", "P", "RGB", "RGBA"], ["BMP", "GIF", "TIFF"]):
        yield encode(picture(9, 5).convert(mode), format)
    for mode in ("1", "I;16", "RGB"):
        yield encode(picture(9, 5).convert(mode), "PPM")
    for mode in ("CMYK", "F", "YCbCr"):
        yield encode(picture(9, 5).convert(mode), "TIFF", 6, compression="tiff_lzw")
    yield from (b"P1 2 1 01", b"P2\n# a\n2 1 9 3 4", b"P3 1 1 300 1 2 3")
    for bits, compression in [(8, 1), (4, 2), (16, 3), (32, 3)]:
        yield bmp(
            6, 2, bits, b"\3\x21\0\3\1\2\3\0\0\2\1\1\0\1" * 4, compression, bytes(range(1, 17))
        )


def exif_seeds():
    for order in "<>":
        exif = Image.Exif()
        exif.endian, exif[0x0112], exif[0x010F] = order, 6, "maker"
        yield exif.tobytes()
    yield from (b'<a tiff:Orientation="3"/>', b"<tiff:Orientation>8</tiff:Orientation>")


def mcs_seeds():
    for version in (7, 8):
        yield mcs(version, np.tri(6, 5, dtype=bool), [6, 5, 3, 4, 2, 1], [1, 0, 1, 1])


def mil_seeds():
    for version in (5, 6):
        yield mil(version, {name: np.asarray(picture(3, 3)) for name in ("a", "é")})


def pickle_seeds():
    with tempfile.TemporaryDirectory() as folder:
        smalti.write_dataset(folder, sample_rows(1), schema=SCHEMA)
        pairs = pq.read_metadata(f"{folder}/_common_metadata").metadata
    schema = pairs[b"dataset-toolkit.unischema.v1"]
    yield from (schema, pickletools.optimize(schema))
    shared = [1.5, None, True, 1 << 70, b"\xff", "é", {3, 4}, frozenset([5]), bytearray(b"x")]
    value = {"a": (shared, shared), "b": np.int64(3), "c": Path("x"), "d": np.zeros(2)}
    yield from (pickle.dumps(value, protocol) for protocol in range(6))


def npy_seeds():
    numbers = np.arange(6).reshape(2, 3)
    for array in [numbers, numbers.T.astype(">f4"), np.array(["a", "bé"]), np.datetime64(1, "D")]:
        for save in (np.save, np.savez, np.savez_compressed):
            save(file := io.BytesIO(), array)
            yield file.getvalue()


def tar_seeds():
    members = {"0.png": encode(picture(2, 2), "PNG"), "0.cls": b"3", f"{'é' * 60}/1.json": b"{}"}
    for kind in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT, tarfile.USTAR_FORMAT):
        with tarfile.open(None, "w", file := io.BytesIO(), format=kind) as archive:
            for name, data in members.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
            end = archive.offset + 1024
        yield from (file.getvalue()[:end], gzip.compress(file.getvalue(), mtime=0))


def tar_index_seeds():
    records = b"\0\0\2ab\2\x09\2\1" + b"\0\1\1c\2\x09\2\1" * 15
    yield b"\1\2.a\3" + b"\1\2\3png\3cls" + records * 2


def zip_seeds():
    for method, limit in itertools.product([0, 8], [10, zipfile.ZIP64_LIMIT]):
        file = io.BytesIO()
        with (
            mock.patch("zipfile.ZIP64_LIMIT", limit),
            zipfile.ZipFile(file, "w", method) as archive,
        ):
            for name in ("a/1.png", "b/", "./é", "a/1.txt"):
                archive.writestr(name, encode(picture(2, 2), "PNG"))
        yield file.getvalue()


def csv_seeds():
    yield from (b"path,n\na.jpg,1\n", b'Title;;\r\n;;\r\nf;n;\r\n"a;""b.png";0,5;\r\n', b"a.jpg\t1")
    yield from (b"sep=|\nx|y\n1|2\n", b"{0..3}{a,b}")


def parquet_seeds():
    """Images alone, as Smalti reads their pages itself."""
    cells = [encode(picture(2, 2), "PNG"), None, bytes(90), b"", bytes(90)]
    columns = [pa.array(cells), pa.array([{"bytes": cell, "path": None} for cell in cells])]
    encodings = [{"use_dictionary": True}, {"use_dictionary": False, "write_batch_size": 2}]
    for column, encoding, codec, version in itertools.product(
        columns, encodings, ["none", "snappy", "zstd"], ["1.0", "2.0"]
    ):
        options = {"compression": codec, "data_page_version": version, "data_page_size": 50}
        options |= {"store_schema": False, "write_statistics": False, **encoding}
        pq.write_table(pa.table({"image": column}), file := io.BytesIO(), **options)
        yield file.getvalue()


def page_seeds():
    """The bodies of pages, which a Parquet file has only where its values are large."""
    noise = np.random.default_rng(0).bytes(300)
    for page in (noise, noise + noise[:20] + bytes(9), bytes(9) + noise):
        yield from (pa.compress(page, codec).to_pybytes() for codec in ("snappy", "zstd"))


TARGETS = [name.removesuffix("_seeds") for name in globals() if name.endswith("_seeds")]


def write(target, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(globals()[f"{target}_seeds"]()):
        if len(seed) <= MOST_BYTES:
            (folder / f"seed-{number:04}").write_bytes(seed)


if __name__ == "__main__":
    write(sys.argv[1], Path(sys.argv[2]))
