"""Making, changing and saving a tile library."""

import shutil
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import smalti
from onnx import helper
from PIL import Image
from smalti.mosaic import TileLibrary
from support.jobs import run, save_model
from support.pictures import assert_same_bits, encode, mil, picture, upright

PHOTO = picture(96, 64)
LANCZOS = Image.Resampling.LANCZOS


def only_tile(library, side):
    return library.generate(np.zeros((8, 8), np.uint8), cell=8).render(width=side, adjust=0)


def error(pixels, expected):
    return np.abs(pixels - np.asarray(expected, float)).mean()


@pytest.fixture
def roll():
    Path("roll/2024").mkdir(parents=True)
    PHOTO.save("roll/2024/a.png")
    return Path("roll")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tile_is_the_upright_middle_of_its_photo(orientation):
    data = encode(PHOTO, "PNG", orientation)
    Path("a.png").write_bytes(data)
    photo = upright(data)
    library = TileLibrary("a.png", size=16)
    # The larger size comes from the original.
    for side in (16, 48):
        whole = np.asarray(photo.resize([n * side // 64 for n in photo.size], LANCZOS))
        top, left = ((n - side) // 2 for n in whole.shape[:2])
        assert_same_bits(only_tile(library, side), whole[top : top + side, left : left + side])


def test_a_large_jpeg_gives_the_same_tile_by_scaled_decoding():
    photo = PHOTO.resize((1536, 1024), LANCZOS)
    photo.save("a.jpg", quality=95)
    expected = photo.resize((96, 64), LANCZOS).crop((16, 0, 80, 64))
    assert error(only_tile(TileLibrary("a.jpg", size=64), 64), expected) < 2


def test_an_entropy_crop_finds_the_busy_part():
    pixels = np.full((32, 96, 3), 99, np.uint8)
    pixels[:, 64:] = picture(32, 32)
    Image.fromarray(pixels).save("a.png")
    assert (only_tile(TileLibrary("a.png", size=32), 32) == 99).all()
    assert_same_bits(only_tile(TileLibrary("a.png", size=16, crop="entropy"), 32), pixels[:, 64:])


def test_a_camera_roll_ignores_videos_and_lists_what_is_unreadable(roll):
    (roll / "clip.mov").write_bytes(b"\0\0\0\x14ftypqt  ")
    (roll / "cut.jpg").write_bytes(encode(PHOTO, "JPEG")[:900])
    with pytest.warns(UserWarning, match=r"skipped 1 photo \(cut.jpg\): truncated JPEG"):
        library = TileLibrary(roll)
    assert library.names == ["2024/a.png"]
    assert [name for name, _ in library.skipped] == ["cut.jpg"]
    with pytest.raises(smalti.InvalidInputError, match=r"none of the 1 photos .* truncated"):
        TileLibrary(roll / "cut.jpg")


@pytest.mark.skipif(not shutil.which("heif-enc"), reason="needs heif-enc, of libheif-examples")
def test_heic_is_read_through_libheif():
    smooth = picture(12, 8).resize((192, 128), LANCZOS)
    smooth.save("a.png")
    subprocess.run(["heif-enc", "-q", "95", "a.png", "-o", "a.HEIC"], check=True)
    library = TileLibrary("a.HEIC")
    assert error(only_tile(library, 128), smooth.crop((32, 0, 160, 128))) < 3
    assert error(library.generate("a.HEIC").render(scale=1, blend=1), smooth) < 3
    Path("cut.heic").write_bytes(Path("a.HEIC").read_bytes()[:500])
    with pytest.raises(smalti.InvalidInputError, match="damaged HEIC"):
        TileLibrary("cut.heic")


def test_without_libheif_the_count_and_the_fix_are_named(roll, monkeypatch):
    for name in "xyz":
        (roll / f"{name}.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    monkeypatch.setenv("SMALTI_LIBHEIF", "libheif-absent.so")
    done = run("mosaic", roll / "2024/a.png", roll, "-o", "out.jpg", "--scale", 1)
    assert "skipped 3 photos (x.heic, y.heic, z.heic)" in done.stderr
    assert "apt install libheif1" in done.stderr


def test_parquet_rows_are_tiles_and_originals(roll):
    files = [encode(picture(64, 64, seed), "PNG") for seed in range(9)]
    rows = [{"bytes": data, "path": f"p{row}" if row else None} for row, data in enumerate(files)]
    pq.write_table(pa.table({"image": rows}), "a.parquet", row_group_size=4)
    library = TileLibrary("a.parquet", size=16)
    assert library.names[:2] == ["a.parquet, row 0", "p1"]
    target = np.hstack([upright(files[row]) for row in (7, 2, 3)])
    assert_same_bits(library.generate(target, cell=64).render(scale=1), target)


@pytest.mark.parametrize("layout", ["png", "ndarray", "compressed_ndarray", "list", "tar", "paths"])
def test_every_layout_of_dataset_gives_the_same_tiles(library, folder, tiles, target, layout):
    source = "source"
    if layout == "tar":
        with tarfile.open(source := "source.tar", "w") as archive:
            for name in tiles:
                archive.add(folder / name, name)
    elif layout == "paths":
        pq.write_table(pa.table({"file": list(tiles)}), "source.parquet")
        source = smalti.open_dataset("source.parquet", image_root=folder)
    else:
        schema = {"frame": smalti.Field("uint8", (32, 32, 3), codec=layout)}
        smalti.write_dataset(source, [{"frame": one} for one in tiles.values()], schema=schema)
    other = TileLibrary(source, size=32, image="frame" if source == "source" else None)
    assert len(set(other.names)) == len(tiles)
    assert_same_bits(
        other.generate(target).render(scale=3), library.generate(target).render(scale=3)
    )


def test_adding_and_removing_equal_starting_afresh(folder, target):
    files = sorted(folder.iterdir())
    library = TileLibrary(files[:10], size=32)
    early = library.generate(target)
    picture_then = early.render(scale=2)
    assert library.add(files[10:20]) == 10
    with pytest.raises(smalti.InvalidInputError, match='no tile named "absent"'):
        library.remove([library.names[0], "absent"])
    library.remove(library.names[:15])
    assert (
        library.generate(target).cells == TileLibrary(files[15:20], size=32).generate(target).cells
    )
    library.remove(library.names)
    with pytest.raises(smalti.InvalidInputError, match="no tiles"):
        library.generate(target)
    assert_same_bits(early.render(scale=2), picture_then)


def test_a_library_needs_its_files_no_longer(folder, library, target):
    shutil.copytree(folder, "copy")
    resident = TileLibrary("copy", size=32)
    shutil.rmtree("copy")
    assert resident.generate(target).cells == library.generate(target).cells


def test_a_saved_library_is_an_ordinary_dataset_that_gives_the_same(library, tiles, target):
    library.save("library.parquet")
    table = pq.read_table("library.parquet")
    assert table.schema.metadata[b"smalti.tiles.version"] == b"1"
    assert table["name"].to_pylist() == list(tiles)
    assert_same_bits(tiles["03.png"], upright(table["image"][3].as_py()))
    again = TileLibrary("library.parquet")
    assert (again.size, again.names) == ((32, 32), list(tiles))
    assert again.generate(target).placement() == library.generate(target).placement()
    with pytest.raises(smalti.FileError, match="exists"):
        library.save("library.parquet")

    newer = table.schema.metadata | {b"smalti.tiles.version": b"2"}
    pq.write_table(table.replace_schema_metadata(newer), "newer.parquet")
    with pytest.raises(smalti.UnsupportedError, match="version 1, but got version 2"):
        TileLibrary("newer.parquet")


def test_a_saved_library_finds_originals_only_in_its_folder_or_where_it_is_told(roll):
    library = TileLibrary(roll, size=8, crop="entropy")
    sharp = only_tile(library, 64)
    library.save("here.parquet")
    assert_same_bits(only_tile(TileLibrary("here.parquet"), 64), sharp)

    Path("other").mkdir()
    table = pq.read_table("here.parquet")
    outside = table.set_column(4, "original_path", pa.array(["../roll/2024/a.png"]))
    pq.write_table(outside, "other/there.parquet")
    assert_same_bits(only_tile(TileLibrary("other/there.parquet", originals=roll), 64), sharp)

    def is_enlarged(library):
        with pytest.warns(UserWarning, match="1 of the photos had to be enlarged"):
            library.generate(sharp, cell=64).save("a.png", scale=1, overwrite=True)
        return error(sharp, Image.open("a.png")) > 5

    assert is_enlarged(TileLibrary("other/there.parquet"))
    stale = TileLibrary(roll, size=8, crop="entropy")
    picture(96, 64, seed=1).save(roll / "2024/a.png")
    assert is_enlarged(stale)


def test_threads_share_a_library(library, target):
    def make(cell):
        return library.generate(target, cell=cell).render(scale=1).tobytes()

    cells = [5, 9, 16, 23] * 3
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(make, cells)) == list(map(make, cells))


@pytest.mark.parametrize("version", [4, 5, 6])
def test_mosaic_magnifiques_libraries(library, tiles, target, version):
    Path("a.mil").write_bytes(whole := mil(version, tiles))
    assert TileLibrary("a.mil", size=32).generate(target).cells == library.generate(target).cells
    Path("a.mil").write_bytes(mil(version, {"é 🌸": tiles["00.png"]}))
    assert TileLibrary("a.mil").names == ["é 🌸"]
    for damaged in (whole[:3], whole[:15], whole[:-1], mil(3, tiles)):
        Path("a.mil").write_bytes(damaged)
        with pytest.raises(smalti.Error, match=r"a\.mil"):
            TileLibrary("a.mil")


def test_a_detector_chooses_the_crop():
    # It finds a thing in the last eighth of each picture's width.
    box = np.float32([[[7.5], [4], [1], [1], [0.9]]]).repeat(9, axis=2)
    nodes = [
        helper.make_node("ReduceMin", ["x"], ["least"], axes=[1, 2, 3], keepdims=0),
        helper.make_node("Add", ["least", "box"], ["head"]),
    ]
    save_model("finder.onnx", nodes, [1, 3, 8, 8], {"head": [1, 5, 9]}, {"box": box})
    pixels = np.zeros((20, 80, 3), np.uint8)
    pixels[:, 60:] = 200
    Image.fromarray(pixels).save("wide.png")
    finding = {"detector": "finder.onnx", "preprocess": {"size": 8, "fit": "letterbox"}}
    for options, grey in [({}, 0), ({"crop": "detect", **finding}, 200)]:
        mosaic = TileLibrary("wide.png", size=20, **options).generate(pixels[:, :20], across=1)
        assert (mosaic.render(scale=1, adjust=0) == grey).all()
    for options in [{"crop": "detect"}, finding]:
        with pytest.raises(smalti.InvalidInputError, match="go together"):
            TileLibrary("wide.png", **options)
