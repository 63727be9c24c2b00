"""A tiny file that declares something huge is refused within a second, under a cap of 2 GB."""

import io
import json
import pickle
import re
import resource
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import smalti
from PIL import Image
from support import symbols
from support.graphs import Graph
from support.pictures import bmp, encode, mcs, picture

BOMBS = {}
RUN = "model = smalti.load(path); model.run({})"
DECODE = "smalti.Preprocess(size=8)(open(path, 'rb').read())"
READ = "list(smalti.open_dataset(path).rows())"


def bomb(action, name="file"):
    """The function returns the file's bytes, or writes the file or folder that it is given."""
    return lambda make: BOMBS.setdefault(make.__name__, (make, action, name))


def png_of(width, height, kind=2):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 16, kind, 0, 0, 0)
    chunks = [header, b"IDAT" + zlib.compress(bytes(1000)), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


def jpeg_of(side, progressive):
    file = encode(picture(16, 16), "JPEG", progressive=progressive)
    at = re.search(b"\xff[\xc0\xc2]\0\x11\x08", file).end()
    return file[:at] + struct.pack(">HH", side, side) + file[at + 4 :]


@bomb(DECODE)
def png_above_the_limit(path):
    return png_of(2**31 - 1, 2**31 - 1)


@bomb(DECODE)
def png_just_within_it(path):
    return png_of(16384, 16384, kind=6)


@bomb(DECODE)
def jpeg_above_the_limit(path):
    return jpeg_of(65500, progressive=False)


@bomb(DECODE)
def jpeg_just_within_it(path):
    return jpeg_of(16384, progressive=False)


@bomb(DECODE)
def progressive_jpeg_just_within_it(path):
    return jpeg_of(16384, progressive=True)


def test_the_plainest_real_jpeg_of_a_large_size_is_no_bomb():
    flat = Image.new("L", (5000, 4000), 128)
    for options in ({"optimize": True}, {"progressive": True}):
        assert (smalti.image.decode(encode(flat, "JPEG", quality=1, **options)) == 128).all()


@bomb(DECODE)
def webp(path):
    file = encode(picture(16, 16), "WEBP", quality=50)
    return file[:26] + struct.pack("<HH", 16383, 16383) + file[30:]


@bomb(RUN)
def onnx_weight(path):
    g = Graph()
    y = g.Relu(g.normal(1))
    g.constants[0].dims[:] = [1 << 15, 1 << 15]
    return g.model(y).SerializeToString()


def computed(side, spell):
    g = Graph()
    return g.model(spell(g, [side, side])).SerializeToString()


@bomb(RUN)
def onnx_constant_above_the_limit(path):
    return computed(1 << 20, lambda g, shape: g.ConstantOfShape(shape))


@bomb(RUN)
def onnx_constant_within_it(path):
    return computed(1 << 15, lambda g, shape: g.Relu(g.Expand(1.0, shape)))


@bomb(RUN)
def onnx_nested_graphs(path):
    def field(number, body):
        return (
            bytes(
                [
                    number << 3 | 2,
                    len(body) & 127 | 128,
                    len(body) >> 7 & 127 | 128,
                    len(body) >> 14,
                ]
            )
            + body
        )

    graph = b""
    for _ in range(3000):
        graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
    return field(8, b"\x10\x11") + field(7, graph)


@bomb(RUN)
def onnx_functions_that_double(path):
    g = Graph()
    opsets = [onnx.helper.make_opsetid(*pair) for pair in [("", 19), ("f", 1)]]
    for level in range(30):
        op, domain = (f"F{level - 1}", "f") if level else ("Relu", "")
        nodes = [onnx.helper.make_node(op, [a], [b], domain=domain) for a, b in ["xt", "ty"]]
        g.functions.append(onnx.helper.make_function("f", f"F{level}", "x", "y", nodes, opsets))
    return g.model(g.F29(1.0, domain="f")).SerializeToString()


@bomb(RUN)
def mxnet_nested_json(path):
    return b'{"nodes": ' + b"[" * 50_000


def with_weights(path, record):
    path.with_name("net-0000.params").write_bytes(symbols.params_file([record], ["arg:w"]))
    s = symbols.Symbol()
    s.op("relu", s.variable("w"))
    return s.json()


@bomb(RUN, "net-symbol.json")
def mxnet_dense_weight(path):
    head = struct.pack("<Ii", symbols.MAGIC[2], 0) + symbols.shape_bytes([1 << 15, 1 << 15])
    return with_weights(path, head + struct.pack("<3i", 1, 0, 0))


@bomb(RUN, "net-symbol.json")
def mxnet_sparse_weight(path):
    shapes = symbols.shape_bytes([0, 1 << 15]) + symbols.shape_bytes([1 << 15, 1 << 15])
    rest = struct.pack("<4i", 1, 0, 0, 6) + symbols.shape_bytes([0])
    return with_weights(path, struct.pack("<Ii", symbols.MAGIC[2], 1) + shapes + rest)


def npy_header(shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue()


READ_ARRAY = (
    "field = smalti.Field('float32', (None,), codec='{}');"
    "list(smalti.open_dataset(path, schema={{'x': field}}).rows())"
)


@bomb(READ_ARRAY.format("ndarray"))
def npy(path):
    pq.write_table(pa.table({"x": [npy_header((1 << 30,))]}), path)


@bomb(READ_ARRAY.format("compressed_ndarray"))
def npz(path):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("arr.npy", npy_header((1 << 29,)))
    size = struct.pack("<I", len(npy_header((1 << 29,))))
    pq.write_table(pa.table({"x": [file.getvalue().replace(size, b"\xf0\xff\xff\x7f")]}), path)


def petastorm_folder(path, schema):
    path.mkdir()
    pq.write_table(table := pa.table({"x": [1]}), path / "0.parquet")
    described = table.schema.with_metadata({"dataset-toolkit.unischema.v1": schema})
    pq.write_metadata(described, path / "_common_metadata")


@bomb(READ)
def pickle_of_nested_lists(path):
    petastorm_folder(path, b"]" * 20_000 + b"a" * 19_999 + b".")


@bomb(READ)
def pickle_of_a_huge_string(path):
    petastorm_folder(path, pickle.BINBYTES8 + struct.pack("<Q", 1 << 40))


@bomb(READ, "file.tar")
def tar_member(path):
    entry = tarfile.TarInfo("0.png")
    entry.size = 1 << 32
    return entry.tobuf() + bytes(1024)


@bomb(READ, "file.tar")
def tar_long_name(path):
    entry = tarfile.TarInfo("././@LongLink")
    entry.size, entry.type = 1 << 32, tarfile.GNUTYPE_LONGNAME
    return entry.tobuf() + bytes(1024)


def zip_of(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.png", content)
    return file.getvalue()


@bomb(READ, "file.zip")
def zip_member(path):
    return zip_of(bytes(12345)).replace(struct.pack("<I", 12345), b"\xf0\xff\xff\xff")


@bomb(READ, "file.zip")
def zip_of_members_that_overlap(path):
    file = zip_of(bytes(100 << 20))
    start, end = file.rindex(b"PK\1\2"), file.rindex(b"PK\5\6")
    entries = b"".join(file[start:end].replace(b"a.png", b"%c.png" % (65 + n)) for n in range(26))
    return (
        file[:start] + entries + struct.pack("<4s4x2H2I2x", b"PK\5\6", 26, 26, len(entries), start)
    )


@bomb(DECODE)
def bmp_of_runs(path):
    return bmp(16000, 16000, 8, b"\0\1", 1, bytes(1024))


@bomb(DECODE)
def pnm(path):
    return b"P6 16000 16000 65535 " + bytes(99)


@bomb(DECODE)
def gif(path):
    return encode(picture(7, 5), "GIF").replace(b"\7\0\5\0", struct.pack("<2H", 16000, 16000))


@bomb(DECODE)
def gif_of_an_empty_screen(path):
    return encode(picture(7, 5), "GIF").replace(b"\7\0\5\0", struct.pack("<2H", 16000, 16000), 1)


@bomb(DECODE)
def tiff(path):
    file = encode(picture(77, 77), "TIFF", compression="tiff_lzw")
    return file.replace(b"\1\0\0\0\x4d\0\0\0", b"\1\0\0\0" + struct.pack("<I", 16000))


@bomb("smalti.Preprocess(path)", "file.json")
def nested_recipe(path):
    return b'{"mean": ' + b"[" * 50_000


@bomb("smalti.Preprocess(path)(numpy.zeros((2, 2), 'uint8'))", "file.json")
def recipe_of_a_huge_size(path):
    return json.dumps({"size": 16384, "fit": "stretch"}).encode()


SHAPE = (
    "pixels = numpy.zeros((64, 64), 'uint8');"
    "tiles = pyarrow.table({'image': [tile]});"
    "smalti.mosaic.TileLibrary(tiles).generate(pixels, cell=16, shape=path)"
)


@bomb(f"tile = {encode(picture(4, 4), 'PNG')!r};" + SHAPE, "file.mcs")
def cell_shape(path):
    file = mcs(7, np.ones((2, 2), bool), [2, 2, 2, 2, 0, 0], [0] * 4)
    return file.replace(struct.pack(">3I", 0, 2, 2), struct.pack(">3I", 0, 1 << 15, 1 << 15))


# The time is the process's own, so that a busy machine does not count.
SCRIPT = """if True:
    import sys, time, numpy, pyarrow, smalti, smalti.mosaic
    path, start = sys.argv[1], time.process_time()
    try:
        exec(sys.argv[2])
    except smalti.Error as error:
        print(time.process_time() - start, error)"""


@pytest.mark.parametrize("name", BOMBS)
def test_it_is_refused(name, tmp_path, monkeypatch):
    make, action, file_name = BOMBS[name]
    path = tmp_path / file_name
    if contents := make(path):
        path.write_bytes(contents)
    assert sum(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file()) < 200_000

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))

    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    command = [sys.executable, "-c", SCRIPT, path, action]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout, "it was accepted"
    assert float(done.stdout.split()[0]) < 1, done.stdout
