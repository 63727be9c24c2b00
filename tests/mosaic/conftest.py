import os

import numpy as np
import pytest
import smalti
from PIL import Image
from support.pictures import picture


@pytest.fixture(autouse=True)
def in_new_folder(tmp_path, monkeypatch):
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(os.path.abspath, filter(None, paths))))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def tiles():
    """Pictures of 32 by 32 in many colours, by name."""
    rng = np.random.default_rng(0)
    return {
        f"{index:02}.png": np.asarray(picture(32, 32, index)) // 3
        + rng.integers(1, 170, 3, np.uint8)
        for index in range(40)
    }


@pytest.fixture(scope="session")
def folder(tiles, tmp_path_factory):
    path = tmp_path_factory.mktemp("tiles")
    for name, pixels in tiles.items():
        Image.fromarray(pixels).save(path / name)
    return path


@pytest.fixture(scope="session")
def library(folder):
    return smalti.mosaic.TileLibrary(folder, size=32)


@pytest.fixture(scope="session")
def target():
    """Its size is no multiple of any cell's."""
    return np.asarray(picture(29, 23).resize((203, 150)))
