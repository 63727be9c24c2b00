"""Shapes, and the pictures that are drawn from them."""

import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import smalti
from PIL import Image
from smalti.mosaic import Shape, TileLibrary
from support.pictures import assert_same_bits, encode, mcs, picture

# No tile has a channel at zero, so black shows only where no cell is.
TRIANGLE = np.tri(20, dtype=bool)


def holes(pixels):
    return (pixels == 0).all(axis=-1)


def test_the_picture_is_the_chosen_tiles(library, tiles, target):
    mosaic = library.generate(target, cell=16)
    expected = np.zeros((320, 416, 3), np.uint8)
    for cell in mosaic.cells:
        expected[2 * cell.y :, 2 * cell.x :][:32, :32] = tiles[cell.tile]
    assert_same_bits(mosaic.render(scale=2, adjust=0), expected[:300, :406])


def test_defaults_are_sixty_columns_at_a_size_to_print(library, target):
    mosaic = library.generate(target[:7])
    assert sum(cell.y == 0 for cell in mosaic.cells) == 60
    assert np.asarray(mosaic).shape == (265, 7680, 3)


@pytest.mark.parametrize("metric", ["rgb", "cie76", "ciede2000"])
def test_no_detail_or_aspect_leaves_an_empty_cell_or_stripes(metric):
    colours = [(250, 20, 20), (20, 250, 20), (20, 20, 250), (240, 240, 240)]
    Path("odd").mkdir()
    for index, size in enumerate([(1, 1), (900, 7), (5, 400), (33, 47)]):
        Image.new("RGB", size, colours[index]).save(f"odd/{index}.png")
    library = TileLibrary("odd")
    # The last column and row of cells are a pixel wide.
    blocks = np.array(colours, np.uint8)[np.random.default_rng(0).integers(4, size=(4, 5))]
    target = blocks.repeat(25, 0).repeat(25, 1)[:76, :101]
    for detail in [0.1, *range(1, 101, 3)]:
        mosaic = library.generate(target, cell=25, metric=metric, detail=detail, repeat_range=0)
        assert_same_bits(mosaic.render(scale=1), target, detail)


@pytest.mark.parametrize("shape", ["square", "hexagon", "4:3", "1x5"])
@pytest.mark.parametrize("steps", [0, 2])
def test_cells_cover_the_picture_at_any_width(library, target, shape, steps):
    mosaic = library.generate(target, across=7, shape=shape, steps=steps, entropy=6.2)
    assert len({cell.size for cell in mosaic.cells}) > 1 or steps == 0
    for width in [9, 203, 500, 777]:
        pixels = mosaic.render(width=width)
        assert pixels.shape == (round(150 * width / 203), width, 3)
        assert not holes(pixels).any()


def test_only_busy_cells_are_halved(library):
    target = np.full((64, 64, 3), 90, np.uint8)
    target[:32, 32:] = np.arange(1024).reshape(32, 32, 1) % 64  # six bits, and five in a quarter
    boxes = [cell[:3] for cell in library.generate(target, cell=32, steps=2).cells]
    quarters = [(x, y, 16) for y in (0, 16) for x in (32, 48)]
    assert boxes == [(0, 0, 32), (0, 32, 32), (32, 32, 32), *quarters]
    assert len(library.generate(target, cell=32, steps=2, entropy=6.01).cells) == 4


def test_spacings_offsets_and_flips_place_the_mask(library, target):
    options = {"spacing": (50, 45), "alternate_spacing": (30, 25), "offset": (7, 3)}
    shape = Shape(TRIANGLE, **options, flip_columns="h", flip_rows="hv")
    expected = np.zeros((400, 500), bool)
    for row in range(-2, 6):
        for column in range(-2, 7):
            x = column // 2 * 80 + column % 2 * 30 + row % 2 * 7 + 100
            y = row // 2 * 70 + row % 2 * 25 + column % 2 * 3 + 100
            mask = TRIANGLE[:: -1 if row % 2 else 1, :: -1 if (row + column) % 2 else 1]
            expected[y : y + 20, x : x + 20] |= mask
    pixels = library.generate(target, cell=20, shape=shape).render(scale=1)
    assert_same_bits(~holes(pixels), expected[100:250, 100:303])

    for version in (7, 8):
        Path("a.mcs").write_bytes(mcs(version, TRIANGLE, [45, 50, 25, 30, 7, 3], [1, 0, 1, 1]))
        assert_same_bits(library.generate(target, cell=20, shape="a.mcs").render(scale=1), pixels)


def test_only_pixels_in_the_mask_are_compared(library, tiles):
    mask = np.tri(32, dtype=bool)
    target = np.where(mask[..., None], tiles["07.png"], tiles["08.png"])
    Image.fromarray(mask).save("white.png")
    Image.fromarray(np.dstack([mask * np.uint8(0), mask * np.uint8(255)])).save("opaque.png")
    for shape in [Shape(mask), "white.png", Shape("opaque.png")]:
        assert library.generate(target, cell=32, shape=shape).cells == [
            (0, 0, 32, 32, "07.png", 0, mask.sum())
        ]


def test_mosaic_magnifiques_own_shapes(library, target, test_data):
    def holes_with(name):
        mosaic = library.generate(target, cell=40, shape=test_data / "mosaic" / name)
        return holes(mosaic.render(width=600))

    for name in ["Hexagon", "IsocelesTriangle", "Puzzle"]:
        assert not holes_with(f"cells/{name}.mcs").any(), name
    # Circles that are packed as hexagons are leave 9.3% free.
    assert 0.06 < holes_with("cells/Circle.mcs").mean() < 0.093
    assert_same_bits(holes_with("cells-old/Hexagon-v7.mcs"), holes_with("cells/Hexagon.mcs"))
    for path in (test_data / "mosaic/cells").iterdir():
        assert holes_with(path).mean() < 0.5, path.name
    with pytest.raises(smalti.UnsupportedError, match="version 7 or 8, but got version 6"):
        holes_with("cells-old/Hexagon-v6.mcs")


@pytest.mark.parametrize("version", [7, 8])
def test_damaged_shapes_are_refused(library, target, version):
    whole = mcs(version, TRIANGLE[:3, :3], [3, 3, 3, 3, 0, 0], [0] * 4)
    damaged = [whole[:length] for length in range(len(whole))]
    damaged.append(mcs(version, TRIANGLE, [0, 0, 0, 0, 0, 0], [0] * 4))
    damaged.append(mcs(version, TRIANGLE, [9, 9, 9, 9, -(2**31), 0], [0] * 4))
    damaged.append(mcs(version, TRIANGLE & False, [9, 9, 9, 9, 0, 0], [0] * 4))
    for data in damaged:
        Path("bad.mcs").write_bytes(data)
        with pytest.raises(smalti.InvalidInputError):
            library.generate(target, shape="bad.mcs")


def test_omitted_cells_show_the_background(library, target):
    square = target[:128, :128]
    mosaic = library.generate(square, cell=16, omit=np.array([[True, False], [False, False]]))
    assert len(mosaic.cells) == 48
    assert (mosaic.render(scale=1, background=(1, 2, 3))[:64, :64] == (1, 2, 3)).all()
    assert_same_bits(mosaic.render(scale=1, background="target")[:64, :64], square[:64, :64])
    assert holes(library.generate(square, omit=[[True]], max_uses=1).render(scale=1)).all()


def test_adjusting_and_blending_move_towards_the_target(library, target):
    square = target[:128, :128] // 2 + 64
    mosaic = library.generate(square, cell=32)
    plain = mosaic.render(scale=1, adjust=0).astype(float)

    def means(pixels):
        return pixels.reshape(4, 32, 4, 32, 3).mean(axis=(1, 3))

    for part in (0.5, 1):
        wanted = plain + part * (square - plain)
        np.testing.assert_allclose(mosaic.render(scale=1, adjust=0, blend=part), wanted, atol=0.5)
        np.testing.assert_allclose(
            means(mosaic.render(scale=1, adjust=part)), means(wanted), atol=1
        )


def test_files_hold_the_picture(library, target):
    mosaic = library.generate(target, cell=16)
    pixels = mosaic.render(width=901)
    for name, quality in [("a.png", 90), ("a.webp", 100)]:
        assert mosaic.save(name, width=901, quality=quality) == (901, 666)
        assert_same_bits(pixels, Image.open(name))
    mosaic.save("a.JPG", width=901, quality=80)
    Path("b.jpg").write_bytes(encode(Image.fromarray(pixels), "JPEG", quality=80))
    assert_same_bits(np.asarray(Image.open("a.JPG")), Image.open("b.jpg"))

    before = sorted(Path().iterdir())
    for name, options, message in [
        ("a.png", {}, "exists"),
        ("c.gif", {}, r"\.jpg, \.png"),
        ("c.webp", {"width": 16384}, "at most 16383"),
        ("c.png", {"scale": 1e-9}, "the picture would be"),
        ("c.png", {"blend": 2}, "blend"),
        ("none/c.png", {}, "no folder"),
    ]:
        with pytest.raises(smalti.Error, match=message):
            mosaic.save(name, **options)
    assert sorted(Path().iterdir()) == before


def test_a_print_fits_its_paper_and_files_carry_their_resolution(library, target):
    mosaic = library.generate(target, across=5)
    for name, options, size, dpi in [
        ("a.jpg", {"width": 203}, (203, 150), 300),
        ("b.png", {"print_size": "2.03x9in", "dpi": 200}, (406, 300), 200),
        ("c.jpg", {"print_size": "90 X 2.54 CM"}, (406, 300), 300),
        ("d.png", {"print_size": "50.8mm"}, (600, 443), 300),
    ]:
        mosaic.save(name, **options)
        assert Image.open(name).size == size
        assert Image.open(name).info["dpi"] == pytest.approx((dpi, dpi), abs=0.02)
    for options in [
        {"print_size": "60x40"},
        {"print_size": "0cm"},
        {"print_size": "9cm", "width": 9},
        {"dpi": 0},
    ]:
        with pytest.raises(smalti.InvalidInputError, match=r"print|dpi"):
            mosaic.render(**options)


def test_gaps_between_circles_may_be_transparent(library, target):
    mosaic = library.generate(target, across=5, shape="circle")
    on_black = mosaic.render(width=700)
    assert 0.06 < holes(on_black).mean() < 0.22
    pixels = mosaic.render(width=700, background="transparent")
    assert_same_bits(pixels[..., 3] == 0, holes(on_black))
    assert_same_bits(pixels[..., :3][pixels[..., 3] == 255], on_black[~holes(on_black)])
    for name in ("a.png", "a.webp"):
        mosaic.save(name, width=700, background="transparent", quality=100)
        assert_same_bits(pixels[..., 3], Image.open(name).getchannel("A"))
    with pytest.raises(smalti.InvalidInputError, match="JPEG has no transparency"):
        mosaic.save("a.jpg", background="transparent")


def test_options_take_the_forms_that_the_command_does(folder, target):
    as_text = TileLibrary(folder, size="16x12").generate(
        target, across=5, shape=Shape(TRIANGLE, spacing="25,21", offset="3,-2")
    )
    as_numbers = TileLibrary(folder, size=(16, 12)).generate(
        target, across=5, shape=Shape(TRIANGLE, spacing=(25, 21), offset=(3, -2))
    )
    for text, colour in [
        ("ff00ff", (255, 0, 255)),
        ("#FF8000", (255, 128, 0)),
        ("white", [255] * 3),
    ]:
        assert_same_bits(
            as_text.render(scale=1, background=text), as_numbers.render(scale=1, background=colour)
        )
    for colour in ["pink", (1, 2), (1, 2, 300), (-1, 2, 3)]:
        with pytest.raises(smalti.InvalidInputError, match="background"):
            as_text.render(scale=1, background=colour)


@pytest.mark.heavy
@pytest.mark.parametrize("across", [2, 60])
def test_a_gigapixel_png_needs_under_a_gigabyte(across):
    Path("flat").mkdir()
    for grey in range(256):
        Image.new("L", (8, 8), grey).save(f"flat/{grey}.png")
    picture(120, 120).save("target.png")
    script = f"""if True:
        import smalti

        mosaic = smalti.mosaic.TileLibrary("flat").generate("target.png", across={across})
        mosaic.save("big.png", width=32_000)
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert struct.unpack(">2I", Path("big.png").read_bytes()[16:24]) == (32_000, 32_000)
    assert int(done.stdout) * 1024 < 1e9
