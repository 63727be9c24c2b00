"""Which tile a cell gets, held to NumPy, scikit-image and SciPy."""

import colorsys
import resource
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import smalti
from PIL import Image
from scipy.optimize import linear_sum_assignment
from skimage.color import deltaE_cie76, deltaE_ciede2000, rgb2lab
from smalti.mosaic import TileLibrary
from support.pictures import picture

METRICS = {
    "rgb": lambda a, b: np.linalg.norm(a - b.astype(float), axis=-1),
    "cie76": lambda a, b: deltaE_cie76(rgb2lab(a), rgb2lab(b)),
    "ciede2000": lambda a, b: deltaE_ciede2000(rgb2lab(a), rgb2lab(b)),
}


def library_of(pictures, **options):
    Path("own").mkdir()
    for index, pixels in enumerate(pictures):
        Image.fromarray(np.asarray(pixels, np.uint8)).save(f"own/{index}.png")
    return TileLibrary("own", **options)


def flat(colour, side=8):
    return np.full((side, side, 3), colour, np.uint8)


def repeats(mosaic, right, down):
    """The cells that have a copy so many columns and rows away."""
    tiles = {(cell.x // cell.size, cell.y // cell.size): cell.tile for cell in mosaic.cells}
    return sum(tiles.get((x + right, y + down)) == tile for (x, y), tile in tiles.items())


@pytest.mark.parametrize("metric", METRICS)
def test_each_cell_gets_the_tile_with_the_least_sum_of_distances(library, tiles, target, metric):
    mosaic = library.generate(target[:70, :110], cell=32, metric=metric, repeat_range=0)
    stack = np.array(list(tiles.values()))
    assert [(cell.x, cell.y) for cell in mosaic.cells] == [
        (x, y) for y in (0, 32, 64) for x in (0, 32, 64, 96)
    ]
    for cell in mosaic.cells:
        part = target[:70, :110][cell.y : cell.y + 32, cell.x : cell.x + 32]
        shown = stack[:, : part.shape[0], : part.shape[1]]
        means = METRICS[metric](shown, np.broadcast_to(part, shown.shape)).mean(axis=(1, 2))
        assert cell.samples == part.size // 3
        assert cell.tile == list(tiles)[means.argmin()]
        assert cell.cost / 64 / cell.samples == pytest.approx(means.min(), abs=0.02)


def test_lab_is_scikit_images_for_dark_and_random_colours():
    rng = np.random.default_rng(0)
    colours = rng.integers(0, 256, (200, 200, 3), np.uint8) // rng.choice([1, 16], (200, 200, 1))
    colours = colours.astype(np.uint8)
    library = library_of([flat(rgb) for rgb in [(0, 0, 0), (255, 0, 0), (0, 0, 255)]])
    for name, rgb in [("0.png", (0, 0, 0)), ("1.png", (255, 0, 0)), ("2.png", (0, 0, 255))]:
        single = TileLibrary(f"own/{name}")
        costs = [cell.cost / 64 for cell in single.generate(colours, cell=1).cells]
        expected = METRICS["cie76"](colours, flat(rgb, 200))
        np.testing.assert_allclose(costs, expected.ravel(), atol=0.1)
    assert library.generate(flat(0), cell=8).error == 0


@pytest.mark.parametrize("seed", range(12))
def test_pruning_changes_nothing(library, target, seed):
    rng = np.random.default_rng(seed)
    options = {
        "cell": int(rng.integers(12, 60)),
        "shape": ["square", "hexagon", "3:2"][seed % 3],
        "metric": str(rng.choice(list(METRICS))),
        "scheme": str(rng.choice(["none", "triadic"])),
        "detail": rng.uniform(40, 100),
        "steps": seed % 2,
        "repeat_range": int(rng.integers(3)),
        "max_uses": 60 if seed % 4 == 0 else None,
    }
    expected = library.generate(target, exhaustive=True, **options).cells
    assert library.generate(target, **options).cells == expected


def test_ties_go_to_the_first_tile():
    library = library_of([flat(200), *[flat(90)] * 9])
    assert {cell.tile for cell in library.generate(flat(80, 64), repeat_range=0).cells} == {"1.png"}


@pytest.mark.parametrize(
    ("scheme", "turns"),
    {
        "complementary": [180],
        "triadic": [120, 240],
        "compound": [150, 210],
        "tetradic": [90, 180, 270],
        "analogous": [30, 60, 90],
    }.items(),
)
def test_a_scheme_matches_each_of_its_hues_and_no_other(scheme, turns):
    def colour(degrees):
        return np.round(np.multiply(colorsys.hsv_to_rgb(degrees / 360 % 1, 0.6, 1), 200))

    library_of([flat(colour(15 + turn)) for turn in range(0, 360, 30)])
    matching = [
        turn
        for index, turn in enumerate(range(0, 360, 30))
        if TileLibrary(f"own/{index}.png").generate(flat(colour(15)), scheme=scheme).error == 0
    ]
    assert matching == [0, *turns]


@pytest.mark.parametrize("cell", [4, 32, 100])
def test_the_penalty_is_as_strong_at_any_cell_size(cell):
    # The second tile is sqrt(3) * 10 further off.
    library = library_of([flat(100), flat(110)])
    target = flat(100, cell).repeat(2, axis=1)
    for penalty, second in [(17, "0.png"), (18, "1.png")]:
        mosaic = library.generate(
            target, cell=cell, metric="rgb", repeat_penalty=penalty, min_distance=1
        )
        assert [cell.tile for cell in mosaic.cells] == ["0.png", second]


@pytest.mark.parametrize(
    "options", [{}, {"shape": "hexagon"}, {"steps": 2, "entropy": 6}, {"use_all": True}]
)
def test_no_photo_touches_a_copy_of_itself(library, target, options):
    cells = library.generate(target, cell=12, **options).cells
    boxes = np.array([cell[:4] for cell in cells])
    low, high, names = (
        boxes[:, :2],
        boxes[:, :2] + boxes[:, 2:],
        np.array([cell.tile for cell in cells]),
    )
    touch = ((low[:, None] <= high) & (high[:, None] >= low)).all(axis=-1)
    assert (touch & (names[:, None] == names)).sum() == len(cells)


def test_a_flat_area_has_no_stripes_and_near_repeats_are_rarer(library):
    mosaic = library.generate(flat(100, 240), cell=4)
    for apart in (2, 3, 4):
        across, down = repeats(mosaic, apart, 0), repeats(mosaic, 0, apart)
        assert abs(across - down) < 60
    assert repeats(mosaic, 2, 0) < repeats(mosaic, 4, 0) / 2
    assert repeats(library.generate(flat(100, 240), cell=4, repeat_range=0), 1, 0) == 59 * 60


def test_copies_keep_their_distance_and_banned_photos_stay_out(library, target):
    mosaic = library.generate(
        target, cell=8, min_distance=3, repeat_range=0, ban=["07.png", "08.png"]
    )
    assert not any(repeats(mosaic, x, y) for x in range(-2, 3) for y in range(3) if x or y)
    assert not {"07.png", "08.png"} & {cell.tile for cell in mosaic.cells}
    assert not mosaic.approximate
    for ban, message in [("7.png", "7.png"), (library.names, "no tiles left")]:
        with pytest.raises(smalti.InvalidInputError, match=message):
            library.generate(target, ban=ban)


@pytest.mark.parametrize(
    ("cell", "cap", "use_all"), [(32, 1, False), (16, 4, False), (16, 4, True), (24, None, True)]
)
def test_limits_on_uses_are_met_at_the_least_cost(library, folder, target, cell, cap, use_all):
    alone = [TileLibrary(folder / name, size=32) for name in library.names]
    costs = np.array([[c.cost for c in one.generate(target, cell=cell).cells] for one in alone]).T
    # A column for each use of each tile. A bonus on first uses makes them all be taken.
    columns = np.tile(costs, cap or len(costs))
    columns[:, : len(library)] -= use_all << 40
    rows, chosen = linear_sum_assignment(columns)

    mosaic = library.generate(target, cell=cell, max_uses=cap, use_all=use_all, repeat_range=0)
    uses = Counter(cell.tile for cell in mosaic.cells)
    assert sum(cell.cost for cell in mosaic.cells) == costs[rows, chosen % len(library)].sum()
    assert max(uses.values()) <= (cap or len(costs))
    assert len(uses) == len(library) or not use_all
    assert not mosaic.approximate


def test_more_than_ten_thousand_cells_or_a_penalty_are_labelled_approximate(library, target):
    options = {"cell": 1, "max_uses": 260, "use_all": True, "repeat_range": 0}
    assert not library.generate(target[:100, :100], **options).approximate
    for mosaic, cap in [
        (library.generate(target[:101, :100], **options), 260),
        (library.generate(target, cell=16, max_uses=4, use_all=True), 4),
    ]:
        uses = Counter(cell.tile for cell in mosaic.cells)
        assert mosaic.approximate
        assert (len(uses), max(uses.values())) == (40, cap)


def test_too_few_tiles_for_the_cap_are_refused_with_the_cap_that_would_do(library, target):
    with pytest.raises(smalti.InvalidInputError, match=r"40 tiles .* 130 cells.* 4 would do"):
        library.generate(target, cell=16, max_uses=3)
    with pytest.raises(smalti.InvalidInputError, match="35 cells cannot show every one of 40"):
        library.generate(target, cell=32, use_all=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cell": 0}, "cell: expected 1"),
        ({"cell": 8, "across": 8}, "not both"),
        ({"across": 204}, "need at least one"),
        ({"cell": 4, "steps": 3}, "0.50 pixels"),
        ({"detail": float("nan")}, "detail"),
        ({"metric": "lab"}, "rgb, cie76, ciede2000"),
        ({"repeat_penalty": -1}, "repeat penalty"),
        ({"max_uses": 0}, "max uses"),
        ({"omit": np.zeros((2, 2))}, "cells to omit"),
        ({"shape": "blob"}, "square, hexagon"),
        ({"shape": "0:1"}, "ratio"),
    ],
)
def test_bad_options_are_refused(library, target, options, message):
    with pytest.raises(smalti.InvalidInputError, match=message):
        library.generate(target, **options)


def test_targets_may_be_grey_files_bytes_or_a_single_pixel(library, target):
    Image.fromarray(target[..., 0]).save("grey.png")
    expected = library.generate(target[..., [0, 0, 0]]).cells
    for same in [target[..., 0], "grey.png", Path("grey.png").read_bytes()]:
        assert library.generate(same).cells == expected
    assert len(library.generate(target[:1, :1]).cells) == 1
    with pytest.raises(smalti.InvalidInputError, match=r"the target: .*float64"):
        library.generate(target / 255)


def test_a_second_mosaic_touches_no_new_memory(folder):
    library = TileLibrary(folder, size=256, threads=1)
    target = np.asarray(picture(64, 64).resize((1500, 1500)))

    def page_faults():
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        library.generate(target, cell=256)
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    first, second = page_faults(), page_faults()
    assert second < 16 < first
