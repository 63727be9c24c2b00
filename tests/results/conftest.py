import pytest
import smalti
from support.checkpoints import save_checkpoint, tiny_vit
from support.pictures import picture

CLASSES = ["Ant", "=bee", "house"]


@pytest.fixture
def photos(tmp_path):
    """Sixty pictures in folders named nearly as the checkpoint's classes are, and a damaged one."""
    for number in range(60):
        (folder := tmp_path / "photos" / CLASSES[number % 3]).mkdir(parents=True, exist_ok=True)
        picture(4, 3, number).resize((40, 30)).save(folder / f"{number:02}.png")
    (folder / "99.png").write_bytes(b"damaged")
    return folder.parent


@pytest.fixture
def checkpoint(tmp_path):
    return save_checkpoint(tmp_path / "vit", *tiny_vit())


@pytest.fixture
def labelled(checkpoint, photos, tmp_path):
    smalti.predict(checkpoint, photos, path := tmp_path / "labels.parquet")
    return path


@pytest.fixture
def embedded(checkpoint, photos, tmp_path):
    (photos / "Ant/copy.png").write_bytes((photos / "house/02.png").read_bytes())
    smalti.predict(checkpoint, photos, path := tmp_path / "vectors.parquet", task="embed")
    return path
