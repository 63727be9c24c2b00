"""Paths: the type of users' own, and where the package keeps its headers and libraries."""

import os
from pathlib import Path
from typing import TypeAlias

Location: TypeAlias = str | os.PathLike[str]

_PACKAGE = Path(__file__).parent


def get_include() -> str:
    """The folder to pass to the compiler's `-I`, for `#include <smalti/model.h>`."""
    return str(_PACKAGE / "include")


def get_library_dir() -> str:
    """The folder with `libsmalti.so`, to pass to the linker's `-L` and `-rpath`."""
    return str(_PACKAGE / "lib")
