"""Photomosaics from a library of tiles that is prepared once and stays in memory.

library = smalti.mosaic.TileLibrary("my-pictures/")
library.generate("photo.jpg").save("mosaic.jpg")
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, TypedDict, Unpack

import numpy as np

from smalti import _data as _native
from smalti._dataset import Dataset, open_dataset
from smalti._engine import InvalidInputError
from smalti._model import Model, load
from smalti._paths import Location
from smalti._predict import Recipe, files_among, recipe_for
from smalti.image import decode

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

__all__ = ["Cell", "Mosaic", "Shape", "TileLibrary"]

Source: TypeAlias = Dataset | Location | Iterable[Location]
Flip: TypeAlias = Literal["none", "h", "v", "hv"]
Pair: TypeAlias = tuple[int, int] | str
Progress: TypeAlias = bool | Callable[[str, int, int], object]
Scheme: TypeAlias = Literal["none", "complementary", "triadic", "compound", "tetradic", "analogous"]


@dataclass(frozen=True)
class Shape:
    """A cell's outline, and how it repeats. Pairs are (x, y) or "x,y", in the mask's pixels.

    The mask is an image file, an array of booleans, or pixels that are above 127 inside the cell.
    `spacing` is by default the mask's size, and `alternate_spacing` follows even columns and rows.
    `offset` moves odd rows by x, and odd columns by y. Flips mirror the mask, never the photo.
    """

    mask: Location | ArrayLike
    _: KW_ONLY
    spacing: Pair | None = None
    alternate_spacing: Pair | None = None
    offset: Pair = (0, 0)
    flip_columns: Flip = "none"
    flip_rows: Flip = "none"


class Cell(NamedTuple):
    """A box in the target's pixels, and the name of its tile.

    `cost` is the sum of the distances of so many `samples`, in 64ths of the metric's unit.
    """

    x: int
    y: int
    size: int
    height: int
    tile: str
    cost: int
    samples: int


class Picture(TypedDict, total=False):
    """How a mosaic is drawn. By default it has a size fit to print.

    `print_size`, such as "60x40cm", is the paper that it must fit at `dpi`, which is 300. `adjust`
    moves each tile's mean colour towards its cell's, by 0.5, and `blend` lays the target over the
    mosaic, each from 0 to 1. `background` shows where no cell is: "black", "white", "ff8800",
    (255, 136, 0), "target" or "transparent".
    """

    width: int | None
    scale: float | None
    print_size: str | None
    dpi: int
    adjust: float
    blend: float
    background: str | Sequence[int]


class Mosaic:
    """A tile for each cell, from `TileLibrary.generate`. It shares the target's array."""

    def __init__(
        self, native: _native.Mosaic, manner: tuple[int, Progress], inputs: list[str]
    ) -> None:
        self._native = native
        self._manner = manner
        self._inputs = inputs

    @property
    def cells(self) -> list[Cell]:
        """Larger cells first, and then row by row."""
        return [Cell(*fields) for fields in self._native.cells()]

    @property
    def error(self) -> float:
        """The mean distance between the tiles' pixels and the target's, in the metric's unit."""
        return self._native.error()

    @property
    def approximate(self) -> bool:
        """Whether limits on uses were met by a method that may miss the least total cost."""
        return self._native.approximate()

    @property
    def stages(self) -> dict[str, float]:
        """The seconds of wall time that `generate` spent on each stage."""
        return dict(zip(("index", "cut", "match", "assign"), self._native.times(), strict=True))

    def placement(self) -> str:
        """The cells as JSON, as `smalti mosaic --placement` writes them."""
        return self._native.placement()

    def render(self, **picture: Unpack[Picture]) -> NDArray[np.uint8]:
        """The picture, of shape (height, width, 3), or 4 with a transparent background."""
        return self._native.render(_render_options(picture), self._manner)

    def save(
        self,
        path: Location,
        *,
        quality: int = 90,
        overwrite: bool = False,
        **picture: Unpack[Picture],
    ) -> tuple[int, int]:
        """Writes .jpg, .png, .webp or a zooming .html page. Returns the width and height."""
        options = _render_options(picture)
        for source in self._inputs:
            _native.check_not_input(path, source)
        columns, rows, warning = self._native.save(path, options, quality, overwrite, self._manner)
        if warning:
            warnings.warn(warning, stacklevel=2)
        return columns, rows

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.render(), dtype)


class TileLibrary:
    """The photos of any dataset, or a saved library, cropped and resized once.

    `size` is that of the stored tiles: one side, or the width and height. With the cells' `shape`,
    they take its proportions. `image` names the column if there are several, and `originals` the
    photos that a saved library was made from. Photos that cannot be read are skipped with a
    warning. Calls from several threads take turns. With `device="cuda"` the tiles stay on the GPU,
    which makes the very same mosaics.

    `crop="detect"` keeps what the model `detector` finds; a bare ONNX file needs its `preprocess`.
    `progress` shows a bar, or is called with a unit, the count so far and the total, and can stop
    the work by raising.
    """

    def __init__(
        self,
        source: Source,
        *,
        size: int | Pair | None = None,
        shape: Shape | Location | None = None,
        crop: Literal["center", "entropy", "detect"] = "center",
        detector: Model | Location | None = None,
        preprocess: Recipe = None,
        image: str | None = None,
        originals: Source | None = None,
        device: str = "cpu",
        threads: int | None = None,
        progress: Progress = False,
    ) -> None:
        self._manner = (threads or 0, progress if callable(progress) else bool(progress))
        sides = (size, size) if isinstance(size, int | np.integer) else _pair(size, "x")
        model = detector if isinstance(detector, Model | None) else load(detector)
        self._native = _native.TileLibrary(
            _dataset(source),
            sides,
            None if shape is None else _shape(shape),
            crop,
            image or "",
            _originals(originals),
            device,
            self._manner,
            None if model is None else model._native,
            None if model is None else recipe_for(model, preprocess),
        )
        self._warn(0)

    def __len__(self) -> int:
        return self._native.size()

    def __repr__(self) -> str:
        return f"<smalti.mosaic.TileLibrary: {len(self)} tiles of {self.size[0]}x{self.size[1]}>"

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of the stored tiles."""
        return self._native.tile_size()

    @property
    def names(self) -> list[str]:
        """The tiles, in order. Of those that cost the same, the first is chosen."""
        return self._native.names()

    @property
    def skipped(self) -> list[tuple[str, str]]:
        """The name of each photo that could not be read, and the reason."""
        return self._native.skipped()

    def add(
        self, source: Source, *, image: str | None = None, originals: Source | None = None
    ) -> int:
        """Adds the photos of another dataset. Returns how many could be read."""
        known = len(self.skipped)
        added = self._native.add(_dataset(source), image or "", _originals(originals), self._manner)
        self._warn(known)
        return added

    def remove(self, names: str | Iterable[str]) -> None:
        """Removes every tile of these names. If one is unknown, it raises and removes none."""
        self._native.remove([names] if isinstance(names, str) else list(names))

    def save(self, path: Location, *, overwrite: bool = False) -> None:
        """Writes a Parquet dataset, which is a source that loads quickly."""
        self._native.save(path, overwrite, self._manner)

    def generate(
        self,
        target: Location | bytes | ArrayLike,
        *,
        cell: int | None = None,
        across: int | None = None,
        shape: Shape | Location = "square",
        steps: int = 0,
        entropy: float = 5.6,
        omit: Location | ArrayLike | None = None,
        metric: Literal["rgb", "cie76", "ciede2000"] = "cie76",
        detail: float = 100,
        scheme: Scheme = "none",
        repeat_range: int = 8,
        repeat_penalty: float = 40,
        min_distance: int | None = None,
        ban: str | Iterable[str] = (),
        max_uses: int | None = None,
        use_all: bool = False,
        exhaustive: bool = False,
    ) -> Mosaic:
        """Chooses a tile for each cell of a photo: a file, its bytes, or uint8 pixels.

        Cells are `cell` pixels wide, or there are `across` columns: by default 60. `shape` is
        "square", "hexagon", "circle", a ratio such as "4:3", a mask image, a .mcs file or a
        `Shape`. Busy cells are halved up to `steps` times, and those where the mask `omit` is set
        are left out.

        For each use within `repeat_range` cells, a tile's mean distance grows by `repeat_penalty`
        over how far away that is. Copies lie `min_distance` apart where the library allows, and
        the tiles named in `ban` are not used. `max_uses` and `use_all` are met at the least total
        cost for up to 10,000 cells if that range is 0. `exhaustive` skips all pruning, which
        changes only the time.
        """
        options = _native.MosaicOptions(metric, scheme, None if omit is None else _mask(omit))
        options.cell, options.across, options.shape = cell, across, _shape(shape)
        options.steps, options.entropy, options.detail = steps, entropy, detail
        options.repeat_range, options.repeat_penalty = repeat_range, repeat_penalty
        options.min_distance, options.ban = min_distance, [ban] if isinstance(ban, str) else [*ban]
        options.max_uses, options.use_all = max_uses, bool(use_all)
        options.exhaustive = bool(exhaustive)
        inputs = [os.path.abspath(file) for file in files_among(target, omit, shape)]
        if isinstance(target, str | os.PathLike):
            target = _native.read_photo(target)
        elif isinstance(target, bytes | bytearray):
            target = decode(target)
        return Mosaic(self._native.generate(target, options, self._manner), self._manner, inputs)

    def _warn(self, first: int) -> None:
        for line in self._native.warnings(first):
            warnings.warn(line, stacklevel=3)


def _dataset(source: Source) -> Dataset:
    return source if isinstance(source, Dataset) else open_dataset(source)


def _originals(source: Source | None) -> Dataset | None:
    return None if source is None else _dataset(source)


def _mask(mask: Location | ArrayLike) -> NDArray[Any]:
    if isinstance(mask, str | os.PathLike):
        return _native.read_mask(mask)
    array = np.asarray(mask)
    return array * np.uint8(255) if array.dtype == bool else array


def _flip(name: str) -> tuple[bool, bool]:
    if name not in ("none", "h", "v", "hv"):
        raise InvalidInputError(f"a flip: expected h, v, hv or none, but got {name!r}")
    return "h" in name, "v" in name


def _shape(shape: Shape | Location) -> _native.CellShape:
    if not isinstance(shape, Shape):
        return _native.parse_shape(shape)
    flips = _flip(shape.flip_columns), _flip(shape.flip_rows)
    spacings = _pair(shape.spacing, ","), _pair(shape.alternate_spacing, ",")
    return _native.CellShape(
        _mask(shape.mask), *spacings, _pair(shape.offset, ",") or (0, 0), *flips
    )


def _pair(given: Pair | None, sign: str) -> tuple[int, int] | None:
    if not isinstance(given, str):
        return given
    try:
        first, second = map(int, given.split(sign))
    except ValueError:
        raise InvalidInputError(f"expected such as 4{sign}3, but got {given!r}") from None
    return first, second


def _render_options(picture: Picture) -> _native.RenderOptions:
    options = _native.RenderOptions()
    for name, value in picture.items():
        if name not in Picture.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if name not in ("print_size", "background"):
            setattr(options, name, value)
    if (size := picture.get("print_size")) is not None:
        options.set_print_size(size)
    colour = picture.get("background", "black")
    options.set_background(
        colour if isinstance(colour, str) else "".join(f"{one:02x}" for one in colour)
    )
    return options
