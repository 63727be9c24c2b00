"""Preprocessing recipes."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict, Unpack

import numpy as np

from smalti import _data as data
from smalti._engine import InvalidInputError
from smalti._hub import locate

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from smalti.image import Filter


class Options(TypedDict, total=False):
    size: int | tuple[int, int]
    fit: Literal["crop", "stretch", "letterbox", "random_crop", "own_size", "own_shape"]
    multiple: int
    resize: int | tuple[int, int]
    filter: Filter
    anchor: Literal["center", "top_left"]
    rounding: Literal["nearest", "down"]
    fill: int | Sequence[int] | Literal["mean"]
    area: tuple[float, float]
    aspect: tuple[float, float]
    flip: float
    scale: float
    mean: float | Sequence[float]
    std: float | Sequence[float]
    channels: Literal["rgb", "bgr", "gray"]
    layout: Literal["nchw", "nhwc"]
    dtype: DTypeLike
    background: int | Sequence[int] | Literal["none"]
    bits: int
    exif: bool
    fast_decode: bool


class Geometry(NamedTuple):
    """Where an upright image lies in its tensor: tensor coordinate = original * scale + offset."""

    width: int
    height: int
    scale_x: float
    scale_y: float
    offset_x: float
    offset_y: float


class Preprocess(data.Preprocess):
    """A recipe that turns images into a model's input. It may be used from many threads at once.

    `recipe` is a preset ("imagenet", "imagenet-train", "clip", "inception", "yolo"), a checkpoint's
    name, folder or config file, JSON as text or a dict, or another recipe.
    The options replace the recipe's, or spell one out: `size` is (height, width), and each value
    becomes (pixel * scale - mean) / std.
    """

    def __init__(
        self,
        recipe: str | os.PathLike[str] | Mapping[str, Any] | Preprocess = "{}",
        **options: Unpack[Options],
    ) -> None:
        if isinstance(recipe, Preprocess):
            recipe = recipe.to_json()
        elif isinstance(recipe, Mapping):
            recipe = _to_json(recipe)
        super().__init__(os.fsencode(locate(recipe, weights=False)), _to_json(options))
        self._options: dict[str, Any] = json.loads(self.to_json())

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one sample, without the batch axis."""
        return tuple(self._shape())

    @property
    def dtype(self) -> np.dtype[Any]:
        name: str = self._options["dtype"]
        return np.dtype(name)

    def __call__(self, images: Any, *, seed: int = 0, epoch: int = 0, row: int = 0) -> NDArray[Any]:
        """Makes a batch of one image, or of a list of them in parallel.

        An image is the bytes of a file, a uint8 or uint16 array of (height, width[, channels]), or
        a Pillow image. Random crops and flips are those that a dataset gives its rows from `row`
        on.
        """
        return self._run(self._arrays(images), seed, epoch, row)[0]

    def with_geometry(
        self, images: Any, *, seed: int = 0, epoch: int = 0, row: int = 0
    ) -> tuple[NDArray[Any], list[Geometry]]:
        """Makes a batch, and tells where each image lies in it."""
        batch, places = self._run(self._arrays(images), seed, epoch, row)
        return batch, [Geometry(*place) for place in places]

    def _arrays(self, images: Any) -> list[NDArray[Any]]:
        if getattr(images, "ndim", 0) != 4 and (array := self._array(images)) is not None:
            return [array]
        several = isinstance(images, Iterable) and not isinstance(images, str | Mapping)
        arrays = []
        for image in images if several else [images]:
            if (array := self._array(image)) is None:
                raise TypeError(
                    "expected the bytes of an image file, an array or a Pillow image, "
                    f"but got {type(image).__name__}"
                )
            arrays.append(array)
        return arrays

    def _array(self, image: Any) -> NDArray[Any] | None:
        """A file's bytes as a flat array, or pixels as a larger one. None for anything else."""
        image = pixels_of(image, exif=self._options["exif"], alpha="background" in self._options)
        if hasattr(image, "__array__"):
            array = np.asarray(image)
            return None if array.dtype == object else array
        try:
            return np.frombuffer(image, np.uint8)
        except TypeError:
            return None

    def __reduce__(self) -> tuple[type[Preprocess], tuple[str]]:
        return Preprocess, (self.to_json(),)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Preprocess) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash(self.to_json())

    def __repr__(self) -> str:
        options = (
            f"{name}={tuple(value) if isinstance(value, list) else value!r}"
            for name, value in self._options.items()
        )
        return f"Preprocess({', '.join(options)})"


def _to_json(options: Mapping[str, Any]) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, np.dtype | type):
            return np.dtype(value).name
        if hasattr(value, "tolist"):
            return value.tolist()
        raise InvalidInputError(f"preprocess: an option cannot be a {type(value).__name__}")

    return json.dumps(dict(options), default=plain)


def pixels_of(image: Any, *, exif: bool = True, alpha: bool = True) -> Any:
    """A Pillow image as an array. Anything else comes back as it is."""
    pillow = sys.modules.get("PIL.Image")
    if pillow is None or not isinstance(image, pillow.Image):
        return image
    if exif:
        from PIL import ImageOps

        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        return np.asarray(image).astype(np.uint16)
    if image.mode in ("I", "F") and image.getextrema()[1] > 255:
        raise InvalidInputError(
            f"a Pillow image of mode {image.mode} has values above 255, and no stated "
            "range; give it as an array of uint8 or uint16"
        )
    return np.asarray(image.convert("RGBA" if alpha and image.has_transparency_data else "RGB"))
