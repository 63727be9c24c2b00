"""What the studio holds between requests, and the work that they ask for."""

import base64
import contextlib
import json
import math
import shlex
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from smalti._engine import InvalidInputError
from smalti.image import decode
from smalti.mosaic import Mosaic, TileLibrary

# Cells are compared at about so many pixels a side. Finer takes longer, and looks no different.
_COMPARED = 16
_SHAPES = ("square", "hexagon", "circle", "4:3", "3:4")


class CancelledError(Exception):
    """A newer request has come."""


class Session:
    """Work takes turns. Each new turn cancels those before it."""

    def __init__(self, tiles: str, folder: Path) -> None:
        self._tiles, self._folder = tiles, folder
        self._lock = threading.Lock()
        self._latest = self._running = object()
        self.progress = ("", 0, 0)
        self.library = TileLibrary(tiles, progress=self._note_progress)
        self.target_name: str | None = None
        self._target = np.zeros(0, np.uint8)
        self._made: tuple[Any, Mosaic] | None = None
        self._tile_of: dict[str, int] = {}
        self._layout: dict[str, Any] = {}
        self._layouts = 0
        self.exported: Path | None = None

    def cancel(self) -> None:
        self._latest = object()

    def set_target(self, name: str, file: bytes) -> None:
        pixels = decode(file)
        with self._turn():
            self.target_name, self._target, self._made = name, pixels, None

    def original(self) -> bytes:
        """Upright, and in a format that any browser shows."""
        with self._lock:
            self._running = self._latest
            whole = self.library.generate(self._checked_target(), across=1, detail=1)
            return self._jpeg(whole, 2400, blend=1)

    def preview(self, settings: dict[str, Any]) -> dict[str, Any]:
        with self._turn():
            mosaic, picture, command = self._mosaic(settings)
            picture |= {"background": "808080"} if picture["background"] == "transparent" else {}
            file = self._jpeg(mosaic, min(max(int(settings["side"]), 64), 2400), **picture)
            return {
                "picture": "data:image/jpeg;base64," + base64.b64encode(file).decode(),
                "layout": None if settings.get("shown") == self._layouts else self._layout,
                "shown": self._layouts,
                "command": command,
            }

    def export(self, settings: dict[str, Any]) -> None:
        with self._turn():
            mosaic, picture, _ = self._mosaic(settings)
            path, self.exported = self._folder / _output_name(settings), None
            mosaic.save(path, overwrite=True, **picture, **_paper(settings))
            self.exported = path

    def photo(self, name: str) -> bytes | None:
        with self._lock:
            if self._made is None or name not in self._tile_of:
                return None
            return self._made[1]._native.photo(self._tile_of[name])

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        self._latest = ticket = object()
        with self._lock:
            self._running = ticket
            self._note_progress("", 0, 0)
            yield

    def _note_progress(self, unit: str, done: int, total: int) -> None:
        if self._running is not self._latest:
            raise CancelledError
        self.progress = (unit, done, total)

    def _checked_target(self) -> Any:
        if self.target_name is None:
            raise InvalidInputError("choose a target first")
        return self._target

    def _jpeg(self, mosaic: Mosaic, side: int, **picture: Any) -> bytes:
        path, scale = self._folder / "preview.jpg", side / max(self._target.shape[:2])
        path.unlink(missing_ok=True)
        mosaic.save(path, scale=scale, quality=85, **picture)
        return path.read_bytes()

    def _mosaic(self, settings: dict[str, Any]) -> tuple[Mosaic, dict[str, Any], str]:
        """With how to draw it, and the command that gives the same bytes as an export."""
        target, across = self._checked_target(), int(settings["across"])
        if settings["shape"] not in _SHAPES:  # Or else it would be a path.
            raise InvalidInputError(f"the shape must be one of {', '.join(_SHAPES)}")
        full = min(target.shape[1] / max(across, 1), *self.library.size)
        cells: dict[str, Any] = {
            "across": across,
            "shape": settings["shape"],
            "steps": int(settings["steps"]),
            "repeat_penalty": int(settings["variety"]),
            "detail": min(math.ceil(100 * _COMPARED / full), 100),
        }
        banned, omit = list(map(str, settings["ban"])), base64.b64decode(settings["omit"])
        if self._made is None or self._made[0] != (cells, banned, omit):
            (mask := self._folder / "omit.png").write_bytes(omit)
            mosaic = self.library.generate(target, ban=banned, omit=mask if omit else None, **cells)
            self._made = (cells, banned, omit), mosaic
            self._layout, self._layouts = json.loads(mosaic._native.layout()), self._layouts + 1
            self._tile_of = {name: int(tile) for tile, name in self._layout["names"].items()}

        picture: dict[str, Any] = {name: float(settings[name]) for name in ("adjust", "blend")}
        picture["background"] = str(settings["background"])
        flags = cells | picture | _paper(settings) | ({"omit": "omit.png"} if omit else {})
        if cells["shape"] != "square":  # The command would give its tiles the shape's proportions.
            flags["tile_size"] = "{}x{}".format(*self.library.size)
        inputs = ["./" * one.startswith("-") + one for one in (self.target_name or "", self._tiles)]
        words = ["smalti", "mosaic", *inputs, "-o", _output_name(settings)]
        words += [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        return self._made[1], picture, shlex.join([*words, *(f"--ban={one}" for one in banned)])


def _paper(settings: dict[str, Any]) -> dict[str, Any]:
    return {"print_size": str(settings["paper"]), "dpi": int(settings["dpi"])}


def _output_name(settings: dict[str, Any]) -> str:
    if settings["format"] not in ("jpg", "png", "webp", "html"):
        raise InvalidInputError("the format must be jpg, png, webp or html")
    return f"mosaic.{settings['format']}"
